package consul_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/consul"
)

func mock(t *testing.T, handler http.HandlerFunc) consul.Settings {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return consul.Settings{Agent: consul.Agent{Address: server.URL}}
}

func answer(w http.ResponseWriter, index int, ids ...string) {
	w.Header().Set("X-Consul-Index", fmt.Sprint(index))
	w.Header().Set("X-Consul-LastContact", "0")
	entries := []string{"null", "{}"}
	for _, id := range ids {
		entries = append(entries, fmt.Sprintf(`{"Node":{"Node":"n"},"Service":{"ID":%q},"Checks":[null]}`, id))
	}
	fmt.Fprintf(w, "[%s]", strings.Join(entries, ","))
}

func TestIndexThatGoesBackOrStaysAtZero(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	s := mock(t, func(w http.ResponseWriter, _ *http.Request) {
		switch requests.Add(1) {
		case 1:
			answer(w, 800, "a")
		case 2:
			answer(w, 12, "a", "b")
		default:
			answer(w, 0, "a", "b")
		}
	})
	follow(newCache(t, open(t, s), registry.CacheHooks{}), "ledger").await(t, "a=UP b=UP")
	testkit.Eventually(t, "the first burst", func() bool { return requests.Load() >= 9 })
	began, before := time.Now(), requests.Load()
	testkit.Eventually(t, "four more requests", func() bool { return requests.Load() >= before+4 })
	if rate := float64(requests.Load()-before) / time.Since(began).Seconds(); rate > 8 {
		t.Errorf("%.0f requests a second, want a few", rate)
	}
}

func TestFrozenConsulHoldsNoCallForEver(t *testing.T) {
	t.Parallel()
	s := mock(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	s.Agent.Timeout, s.Agent.WaitTime = 20*time.Millisecond, 20*time.Millisecond
	c, ctx, inst := open(t, s), t.Context(), instance("ledger", "a")
	_, _, direct := c.Watch(ctx, "ledger", 5)
	c.UseUpWatches()
	_, _, shared := c.Watch(ctx, "ledger", 5)
	_, _, list := c.Services(ctx, 0)
	for i, err := range []error{direct, shared, list, c.Register(ctx, inst), c.Renew(ctx, inst), c.Deregister(ctx, inst)} {
		if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, registry.ErrNotRegistered) {
			t.Errorf("call %d: %v", i, err)
		}
	}
}

func TestInstanceOfALostAgentIsOnlyALastResort(t *testing.T) {
	const orphan = `{"Node":{"Node":"m"},"Service":{"ID":"a"},"Checks":[{"CheckID":"serfHealth","Status":"critical"}]}`
	for other, want := range map[string]string{"passing": "a=UNKNOWN b=UP", "critical": "a=UP b=DOWN"} {
		c := open(t, mock(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Consul-LastContact", "0")
			fmt.Fprintf(w, `[%s,{"Node":{"Node":"n"},"Service":{"ID":"b"},"Checks":[{"Status":%q}]}]`, orphan, other)
		}))
		if got := describe(lookUp(t, c, "ledger")); got != want {
			t.Errorf("beside a %s instance: %s, want %s", other, got, want)
		}
	}
}

func TestServiceHiddenByACLsIsAnError(t *testing.T) {
	c := open(t, mock(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Consul-LastContact", "0")
		w.Header().Set("X-Consul-Results-Filtered-By-ACLs", "true")
		fmt.Fprint(w, "[]")
	}))
	_, _, err := c.Watch(t.Context(), "ledger", 0)
	wantError(t, err, "read access")
}

func TestWhatConsulWouldRefuseIsNamed(t *testing.T) {
	c := open(t, mock(t, func(http.ResponseWriter, *http.Request) { t.Error("Consul was asked") }))
	many := map[string]string{}
	for i := range 64 {
		many[fmt.Sprint("k", i)] = ""
	}
	for mention, metadata := range map[string]map[string]string{
		`"notes" has 513 bytes`: {"notes": strings.Repeat("x", 513)},
		"takes 129 bytes":       {strings.Repeat("k", 129): ""},
		"65 metadata entries":   many,
	} {
		inst := instance("ledger", "a")
		inst.Metadata = metadata
		wantError(t, c.Register(t.Context(), inst), mention)
	}
	wantError(t, c.Register(t.Context(), registry.Instance{}), "no service name")
}

func TestBadSettings(t *testing.T) {
	for mention, s := range map[string]consul.Settings{
		"-1s":         {Check: consul.Check{TTL: -time.Second}},
		"70000":       {Check: consul.Check{Port: 70000}},
		"check URL":   {Check: consul.Check{URL: "/health"}},
		"eventual":    {Consistency: "eventual"},
		"watches":     {MaxWatches: -1},
		"ftp":         {Agent: consul.Agent{Address: "ftp://127.0.0.1"}},
		"credentials": {Agent: consul.Agent{Address: "http://u:p@127.0.0.1"}},
		"not https":   {Agent: consul.Agent{Address: "127.0.0.1:8500", CAFile: "ca.pem"}},
		"missing.pem": {Agent: consul.Agent{Address: "https://127.0.0.1:8500", CAFile: "missing.pem"}},
		"both":        {Agent: consul.Agent{CertFile: "cert.pem"}},
		"wait time":   {Agent: consul.Agent{WaitTime: time.Hour}},
	} {
		_, err := consul.New(s)
		wantError(t, err, mention)
	}
}

func TestARefusedRegistrationSaysWhy(t *testing.T) {
	t.Parallel()
	c := open(t, mock(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "ACL not found", http.StatusForbidden) }))
	wantError(t, c.Register(t.Context(), instance("ledger", "a")), "ACL not found")
}
