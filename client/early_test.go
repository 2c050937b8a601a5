package client_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/test/testkit"
)

// frozen returns the address of an instance whose kernel accepts connections and
// whose process does nothing.
func frozen(t testing.TB) string { return testkit.Listen(t).Addr().String() }

// probed serves h, and passes it "OPTIONS *" too.
func probed(t testing.TB, h http.HandlerFunc) string {
	s := httptest.NewUnstartedServer(h)
	s.Config.DisableGeneralOptionsHandler = true
	s.Start()
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	return s.Listener.Addr().String()
}

// within makes a call whose deadline leaves no time to retry after the read timeout.
func within(t *testing.T, deadline time.Duration, front, method string, s client.Service) (*caller, result) {
	s.Balancer, s.ReadTimeout = inOrder, deadline
	c := newCaller(t, s, client.Options{})
	ctx, cancel := context.WithTimeout(t.Context(), deadline)
	defer cancel()
	return c, c.fronts()[front](c.request(ctx, method, "/", strings.NewReader("")))
}

func TestAStoppedInstanceIsRetriedBeforeTheDeadline(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	eachFront(t, func(t *testing.T, front string) {
		c, got := within(t, 6*time.Second, front, "GET", client.Service{Servers: []string{frozen(t), serve(t, answer(200, "")).addr}})
		got.want(t, 200, "")
		c.wantOutcomes("canceled, answered")
		c.wantIdle()
	})
}

func TestAnInstanceThatStopsAfterAProbeIsRetriedToo(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	var probes atomic.Int64
	first := probed(t, func(w http.ResponseWriter, r *http.Request) {
		if r.RequestURI != "*" || probes.Add(1) > 1 {
			testkit.Hang(w, r)
		}
	})
	_, got := within(t, 8*time.Second, "raw", "GET", client.Service{Servers: []string{first, serve(t, answer(200, "")).addr}})
	got.want(t, 200, "")
}

func TestASlowCallToALiveInstanceRunsOnce(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	eachFront(t, func(t *testing.T, front string) {
		var probes atomic.Int64
		ready := make(chan struct{})
		first := probed(t, func(w http.ResponseWriter, r *http.Request) {
			if r.RequestURI == "*" {
				w.WriteHeader(http.StatusBadRequest) // any answer will do
				if probes.Add(1) == 2 {
					close(ready)
				}
				return
			}
			<-ready
		})
		c, got := within(t, 8*time.Second, front, "GET", client.Service{Servers: []string{first, serve(t, answer(200, "other")).addr}})
		got.want(t, 200, "")
		c.wantOutcomes("answered")
	})
}

func TestWhatIsNotRetriedEarly(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	for method, retry := range map[string]*client.Retry{"POST": nil, "GET": retries(0, 0)} {
		t.Run(method, func(t *testing.T) {
			t.Parallel()
			other := serve(t, answer(200, ""))
			_, got := within(t, 2*time.Second, "raw", method, client.Service{Servers: []string{frozen(t), other.addr}, Retry: retry})
			got.wantErr(t, client.ErrTimeout)
			if n := other.hits.Load(); n != 0 {
				t.Errorf("the other instance got %d requests", n)
			}
		})
	}
}
