package client_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/static"
)

// A checked instance answers calls with its name, and /health as it is told.
type checked struct {
	*instance
	sick   atomic.Bool
	checks atomic.Int64
}

func serveChecked(t *testing.T, name string) *checked {
	c := &checked{}
	c.instance = serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/health" {
			answer(http.StatusOK, name)(w, r)
			return
		}
		c.checks.Add(1)
		if c.sick.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	return c
}

func instancesAt(t *testing.T, addrs ...string) []registry.Instance {
	t.Helper()
	instances, err := static.Parse("", strings.Join(addrs, ","))
	if err != nil {
		t.Fatal(err)
	}
	return instances
}

func TestOnlyInstancesThatPassTheirHealthCheckGetCalls(t *testing.T) {
	a, b := serveChecked(t, "a"), serveChecked(t, "b")
	a.sick.Store(true)
	s := client.Service{
		Servers: []string{serve(t, testkit.Hang).addr, a.addr, b.addr}, Balancer: inOrder,
		HealthCheck: &client.HealthCheck{Path: "/health", Interval: 5 * time.Millisecond},
	}
	c := newCaller(t, s, client.Options{})
	if got := c.get(); got.body != "b" {
		t.Fatalf("the first call: %+v", got)
	}
	a.sick.Store(false)
	testkit.Eventually(t, "a is used again", func() bool { return c.get().body == "a" })

	s.Servers = s.Servers[1:]
	if err := c.Update(c.settings(s)); err != nil {
		t.Fatal(err)
	}
	a.sick.Store(true)
	b.sick.Store(true)
	testkit.Eventually(t, "no instance is used", func() bool { return errors.Is(c.get().err, client.ErrNoInstance) })

	s.HealthCheck = nil
	if err := c.Update(c.settings(s)); err != nil {
		t.Fatal(err)
	}
	if got := c.get(); got.body != "a" {
		t.Errorf("without checks: %+v", got)
	}
}

func TestAnUpdateDoesNotRestartHealthChecks(t *testing.T) {
	a := serveChecked(t, "a")
	s := client.Service{Servers: []string{a.addr}, HealthCheck: &client.HealthCheck{Path: "/health", Interval: time.Hour}}
	c := newCaller(t, s, client.Options{})
	for range 5 {
		if got, err := c.get(), c.Update(c.settings(s)); got.body != "a" || err != nil {
			t.Fatal(got, err)
		}
	}
	if n := a.checks.Load(); n != 1 {
		t.Errorf("%d checks", n)
	}
}

func TestTheWaitForAHealthCheckEndsWithTheCall(t *testing.T) {
	c := newCaller(t, client.Service{Servers: []string{serve(t, testkit.Hang).addr}, HealthCheck: &client.HealthCheck{Path: "/"}}, client.Options{})
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if got := finish(c.RoundTrip(c.request(ctx, http.MethodGet, "/", nil))); !errors.Is(got.err, context.DeadlineExceeded) {
		t.Errorf("got %+v", got)
	}
}

func TestFixedInstancesStandInForDiscovery(t *testing.T) {
	fixed, registered := instancesAt(t, serveChecked(t, "fixed").addr), instancesAt(t, serveChecked(t, "registered").addr)
	newCallerOn := func(w registry.Watcher, first bool) *caller {
		cache := registry.NewCache(w, registry.CacheOptions{})
		t.Cleanup(cache.Close)
		return newCaller(t, client.Service{Instances: fixed, DiscoveryFirst: first}, client.Options{Discovery: cache})
	}
	reg := static.New()
	for first, want := range map[bool]string{true: "registered", false: "fixed"} {
		c := newCallerOn(reg, first)
		reg.Set(c.name, registered)
		if got := c.get(); got.body != want {
			t.Errorf("DiscoveryFirst %v: %+v", first, got)
		}
		reg.Set(c.name, nil)
		testkit.Eventually(t, "the fixed instance is used", func() bool { return c.get().body == "fixed" })
	}
	if got := newCallerOn(brokenRegistry{}, true).get(); got.body != "fixed" {
		t.Errorf("with the registry down: %+v", got)
	}
}

func TestAffinity(t *testing.T) {
	cookies := func(w http.ResponseWriter, r *http.Request) { answer(http.StatusOK, r.Header.Get("Cookie"))(w, r) }
	instances := instancesAt(t, serve(t, cookies).addr, serve(t, cookies).addr, serve(t, cookies).addr, stopped(t))
	for i, id := range []string{"red", "green", "blue", "stopped"} {
		instances[i].ID, instances[i].Metadata = id, map[string]string{"hint": id}
	}
	c := newCaller(t, client.Service{
		Instances: instances, Balancer: inOrder,
		Affinity: &client.Affinity{Hint: "green", HintHeader: "x-hint", Cookie: "node", SendCookie: "node"},
	}, client.Options{})
	for header, want := range map[[2]string]string{
		{"Accept", "*/*"}:                   "node=green",
		{"X-Hint", "blue"}:                  "node=blue",
		{"X-Hint", "none"}:                  "node=red",
		{"Cookie", `a="1"; node=blue; b=2`}: `a="1"; b=2; node=blue`,
		{"Cookie", "node=stopped"}:          "node=green",
	} {
		for _, send := range []func(*http.Request) (*http.Response, error){c.RoundTrip, c.forward} {
			req := c.request(t.Context(), http.MethodGet, "/", nil)
			req.Header.Set(header[0], header[1])
			if got := finish(send(req)); got.body != want {
				t.Errorf("%v: got %+v, want %q", header, got, want)
			}
		}
	}
}
