package client_test

import (
	"context"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/test/testkit"
)

var atOnce = &client.Hedge{Enabled: true, Delay: time.Millisecond}

func after(d time.Duration, h http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(d)
		h(w, r)
	}
}

func TestHedgeOvertakesAHungInstance(t *testing.T) {
	t.Parallel()
	eachFront(t, func(t *testing.T, front string) {
		c := newCaller(t, client.Service{Servers: []string{serve(t, testkit.Hang).addr, serve(t, echo).addr}, Balancer: inOrder, Hedge: atOnce}, client.Options{})
		c.fronts()[front](c.request(client.Idempotent(t.Context()), "PUT", "/", strings.NewReader("x"))).want(t, 200, "x")
		c.wantOutcomes("canceled, answered")
		c.wantIdle()
		if s := c.Stats()[0]; s.Hedges != 1 || s.Retries != 0 || s.Instances[0].Failures != 0 || !c.last().Attempts[1].Hedge {
			t.Errorf("stats = %+v", s)
		}
	})
}

func TestFailedHedgeDoesNotSpoilTheFirstAttempt(t *testing.T) {
	t.Parallel()
	hedged := make(chan struct{})
	first := serve(t, func(w http.ResponseWriter, r *http.Request) { <-hedged; answer(200, "first")(w, r) })
	c := newCaller(t, client.Service{Servers: []string{first.addr, serve(t, answer(503, "")).addr}, Balancer: inOrder, Hedge: atOnce},
		client.Options{Hooks: client.Hooks{AttemptEnd: func(_ context.Context, a client.Attempt) {
			if a.Hedge {
				close(hedged)
			}
		}}})
	c.get().want(t, 200, "first")
	c.wantIdle()
}

func TestWhatIsNotHedged(t *testing.T) {
	t.Parallel()
	slow := after(20*time.Millisecond, echo)
	two := []string{serve(t, slow).addr, serve(t, slow).addr}
	all := retries(0, 1)
	all.AllMethods = true
	for name, tt := range map[string]struct {
		method  string
		service client.Service
	}{
		"POST":         {"POST", client.Service{Servers: two, Hedge: atOnce, Retry: all}},
		"by default":   {"GET", client.Service{Servers: two}},
		"one instance": {"GET", client.Service{Servers: two[:1], Hedge: atOnce}},
		"no budget":    {"GET", client.Service{Servers: two, Hedge: atOnce, Retry: &client.Retry{}}},
		"no samples":   {"GET", client.Service{Servers: two, Hedge: &client.Hedge{Enabled: true}}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCaller(t, tt.service, client.Options{})
			c.via("raw", tt.method, nil).want(t, 200, "")
			c.wantOutcomes("answered")
			c.wantIdle()
		})
	}
}

func TestHedgeDelayFollowsLatency(t *testing.T) {
	t.Parallel()
	var sick atomic.Bool
	first := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if time.Sleep(3 * time.Millisecond); sick.Load() {
			testkit.Hang(w, r)
		}
	})
	c := newCaller(t, client.Service{Servers: []string{first.addr, serve(t, echo).addr}, Balancer: inOrder, Hedge: &client.Hedge{Enabled: true}}, client.Options{})
	parallel(4, 32, func() { c.get() })
	if d := c.Stats()[0].HedgeDelay; d < 3*time.Millisecond {
		t.Fatalf("delay = %v", d)
	}
	sick.Store(true)
	c.get().want(t, 200, "")
	c.wantOutcomes("canceled, answered")
}

// Whatever mix of faults, timeouts, hedges and changes of settings a call meets,
// no POST is applied twice, its body is closed, and nothing is left held.
func TestRandomFaults(t *testing.T) {
	t.Parallel()
	const calls = 600
	var applied [calls]atomic.Int32
	faulty := func(seed uint64) string {
		return serve(t, func(w http.ResponseWriter, r *http.Request) {
			id, _ := strconv.Atoi(r.URL.Path[1:])
			fault := rand.New(rand.NewPCG(seed, uint64(id))).IntN(8)
			if fault == 0 {
				httpapi.Refuse(w, httpapi.Overloaded)
				return
			}
			if r.Method == http.MethodPost {
				applied[id].Add(1)
			}
			[]http.HandlerFunc{1: testkit.Hang, testkit.HangUp, answer(503, "no"), stall, after(2*time.Millisecond, echo), echo, echo}[fault](w, r)
		}).addr
	}
	service := client.Service{
		Servers: []string{faulty(1), faulty(2), faulty(3), stopped(t)}, ReadTimeout: 15 * time.Millisecond,
		Retry: retries(1, 2), Hedge: atOnce, Breaker: new(false),
	}
	service.Retry.BudgetPercent, service.Retry.Backoff = 500, time.Millisecond
	c := newCaller(t, service, client.Options{})
	var next atomic.Int64
	parallel(16, calls, func() {
		id := next.Add(1) - 1
		rng := rand.New(rand.NewPCG(7, uint64(id)))
		if id%50 == 0 {
			changed := service
			changed.IdleTimeout = time.Duration(id+1) * time.Second
			if err := c.Update(c.settings(changed)); err != nil {
				t.Error(err)
			}
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(5+rng.IntN(60))*time.Millisecond)
		defer cancel()
		req := c.request(ctx, []string{"GET", "POST"}[rng.IntN(2)], "/"+strconv.FormatInt(id, 10), strings.NewReader("x"))
		body := &oneShot{Reader: req.Body}
		streamed := rng.IntN(3) == 0
		if streamed {
			req.Body, req.GetBody, req.ContentLength = body, nil, int64(rng.IntN(2))
		}
		front := []string{"raw", "forward", "typed"}[rng.IntN(3)]
		if got := c.fronts()[front](req); got.err == nil && got.status == 200 && got.body != "x" {
			t.Errorf("call %d: body = %q", id, got.body)
		}
		if streamed && front != "typed" {
			testkit.Eventually(t, "the body to be closed once", func() bool { return body.closes.Load() == 1 })
		}
	})
	c.wantIdle()
	for id := range applied {
		if n := applied[id].Load(); n > 1 {
			t.Errorf("POST %d was applied %d times", id, n)
		}
	}
}
