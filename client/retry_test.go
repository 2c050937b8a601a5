package client_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/lb"
)

func TestWhatIsRetried(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	draining := func(w http.ResponseWriter, _ *http.Request) { httpapi.Refuse(w, httpapi.Draining) }
	all, listed := retries(0, 1), retries(0, 1)
	all.AllMethods, listed.Statuses = true, []int{500}
	for _, tt := range []struct {
		name, method string
		first        http.HandlerFunc // nil is a stopped instance
		retry        *client.Retry
		want         string
	}{
		{"GET never sent", "GET", nil, nil, "not sent, answered"},
		{"POST never sent", "POST", nil, nil, "not sent, answered"},
		{"POST refused", "POST", draining, nil, "refused, answered"},
		{"GET broken", "GET", testkit.HangUp, nil, "broken, answered"},
		{"HEAD 503", "HEAD", answer(503, ""), nil, "answered, answered"},
		{"GET 502", "GET", answer(502, ""), nil, "answered, answered"},
		{"GET 504", "GET", answer(504, ""), nil, "answered, answered"},
		{"GET 500", "GET", answer(500, ""), nil, "answered"},
		{"GET 404", "GET", answer(404, ""), nil, "answered"},
		{"GET 429", "GET", answer(429, ""), nil, "answered"},
		{"GET listed 500", "GET", answer(500, ""), listed, "answered, answered"},
		{"POST listed 500", "POST", answer(500, ""), listed, "answered"},
		{"POST 503", "POST", answer(503, ""), nil, "answered"},
		{"POST broken", "POST", testkit.HangUp, nil, "broken"},
		{"PUT broken", "PUT", testkit.HangUp, nil, "broken"},
		{"DELETE 503", "DELETE", answer(503, ""), nil, "answered"},
		{"POST broken by opt-in", "POST", testkit.HangUp, all, "broken, answered"},
		{"retries off", "GET", nil, &client.Retry{}, "not sent"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			eachFront(t, func(t *testing.T, front string) {
				first := stopped(t)
				if tt.first != nil {
					first = serve(t, tt.first).addr
				}
				c := newCaller(t, client.Service{
					Servers: []string{first, serve(t, echo).addr}, Balancer: inOrder, Retry: tt.retry,
				}, client.Options{})
				var body string
				if tt.method[0] == 'P' {
					body = "charge"
				}
				got := c.via(front, tt.method, strings.NewReader(body))
				c.wantOutcomes(tt.want)
				if strings.Contains(tt.want, ",") {
					got.want(t, 200, body)
				}
				c.wantIdle()
			})
		})
	}
}

func TestPostIsNeverAppliedTwice(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]http.HandlerFunc{"stall": testkit.Hang, "close": testkit.HangUp} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachFront(t, func(t *testing.T, front string) {
				a, b := serve(t, fault), serve(t, fault)
				c := newCaller(t, client.Service{Servers: []string{a.addr, b.addr}, ReadTimeout: brief, Retry: retries(0, 2)}, client.Options{})
				if got := c.via(front, "POST", strings.NewReader("charge")); got.err == nil {
					t.Errorf("got %d, want an error", got.status)
				}
				if n := a.hits.Load() + b.hits.Load(); n > 1 || len(c.last().Attempts) != 1 {
					t.Errorf("%d charges, attempts %v", n, c.last().Attempts)
				}
			})
		})
	}
}

func TestIdempotencyKeyIsNoLicenceToResend(t *testing.T) {
	t.Parallel()
	for _, body := range []string{"", "charge"} {
		var charges atomic.Int32
		inst := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost && r.Header.Get("Idempotency-Key") == "k" {
				charges.Add(1)
				testkit.HangUp(w, r)
			}
		})
		c := newCaller(t, client.Service{Servers: []string{inst.addr}}, client.Options{})
		c.get().want(t, 200, "") // net/http resends only on a connection it has used
		req := c.request(t.Context(), "POST", "/", strings.NewReader(body))
		req.Header.Set("Idempotency-Key", "k")
		if got := finish(c.RoundTrip(req)); got.err == nil || charges.Load() != 1 {
			t.Errorf("body %q: %d charges, error %v", body, charges.Load(), got.err)
		}
	}
}

func TestIdempotentContextRetriesAPost(t *testing.T) {
	t.Parallel()
	c := newCaller(t, client.Service{Servers: []string{serve(t, testkit.HangUp).addr, serve(t, echo).addr}, Balancer: inOrder}, client.Options{})
	finish(c.RoundTrip(c.request(client.Idempotent(t.Context()), "POST", "/", strings.NewReader("x")))).want(t, 200, "x")
}

func TestRetryAvoidsTheInstanceItTried(t *testing.T) {
	t.Parallel()
	// Without ejection, half of all calls need their retry: far past the budget,
	// which a refused connection does not draw on.
	stubborn := &lb.Settings{Rule: lb.RoundRobin, Ejection: lb.Ejection{Disabled: true}}
	for _, balancer := range []*lb.Settings{nil, stubborn} {
		c := newCaller(t, client.Service{Servers: []string{stopped(t), serve(t, answer(200, "ok")).addr}, Balancer: balancer}, client.Options{})
		parallel(32, 1000, func() {
			if got := c.get(); got.status != 200 {
				t.Errorf("got %d, %v", got.status, got.err)
			}
		})
	}
}

func TestSameInstanceComesBeforeTheNext(t *testing.T) {
	t.Parallel()
	a, b := serve(t, answer(503, "a")), serve(t, answer(503, "b"))
	c := newCaller(t, client.Service{Servers: []string{a.addr, b.addr}, Balancer: inOrder, Retry: retries(1, 1)}, client.Options{})
	c.get().want(t, 503, "b")
	attempts := c.last().Attempts
	if len(attempts) != 4 {
		t.Fatalf("attempts = %v", attempts)
	}
	for i, want := range []string{a.addr, a.addr, b.addr, b.addr} {
		if attempts[i].Instance != want || attempts[i].Number != i+1 {
			t.Errorf("attempts = %v", attempts)
		}
	}
	if gap := attempts[1].Start.Sub(attempts[0].Start); gap < 25*time.Millisecond {
		t.Errorf("came back to an instance after %v", gap)
	}
	c.wantIdle()
}

func TestBudgetBoundsRetryLoad(t *testing.T) {
	t.Parallel()
	a, b := serve(t, answer(503, "")), serve(t, answer(503, ""))
	retry := retries(0, 3)
	retry.Backoff, retry.BudgetMinimum = 0, 10
	c := newCaller(t, client.Service{Servers: []string{a.addr, b.addr}, Retry: retry, Breaker: new(false)}, client.Options{})
	parallel(4, 500, func() { c.get() })
	stats := c.Stats()[0]
	extra := a.hits.Load() + b.hits.Load() - 500
	if extra < 90 || extra > 120 || stats.Retries != uint64(extra) || stats.Denied == 0 || stats.Failures != 500 {
		t.Errorf("%d extra requests, stats %+v", extra, stats)
	}
}

func TestRetryAfter(t *testing.T) {
	t.Parallel()
	busy := func(seconds string) http.HandlerFunc {
		var once sync.Once
		return func(w http.ResponseWriter, _ *http.Request) {
			once.Do(func() {
				w.Header().Set("Retry-After", seconds)
				w.WriteHeader(http.StatusServiceUnavailable)
			})
		}
	}
	t.Run("is obeyed", func(t *testing.T) {
		t.Parallel()
		c := newCaller(t, client.Service{Servers: []string{serve(t, busy("1")).addr}}, client.Options{})
		c.get().want(t, 200, "")
		if d := c.last().Duration; d < time.Second {
			t.Errorf("retried after %v", d)
		}
	})
	t.Run("too long gives the response", func(t *testing.T) {
		t.Parallel()
		c := newCaller(t, client.Service{Servers: []string{serve(t, busy("3600")).addr}}, client.Options{})
		c.get().want(t, 503, "")
	})
	t.Run("binds no other instance", func(t *testing.T) {
		t.Parallel()
		c := newCaller(t, client.Service{Servers: []string{serve(t, busy("3600")).addr, serve(t, echo).addr}, Balancer: inOrder}, client.Options{})
		c.get().want(t, 200, "")
	})
	t.Run("ends with the caller", func(t *testing.T) {
		t.Parallel()
		ctx, cancel := context.WithCancel(t.Context())
		c := newCaller(t, client.Service{Servers: []string{serve(t, busy("20")).addr}}, client.Options{Hooks: client.Hooks{
			AttemptEnd: func(context.Context, client.Attempt) { time.AfterFunc(20*time.Millisecond, cancel) },
		}})
		finish(c.RoundTrip(c.request(ctx, "GET", "/", nil))).wantErr(t, context.Canceled)
		c.wantIdle()
	})
}

func TestConnectionsDroppedWhileIdle(t *testing.T) {
	t.Parallel()
	var posts atomic.Int32
	srv := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			posts.Add(1)
		}
	}))
	srv.Start()
	defer srv.Close()
	c := newCaller(t, client.Service{Servers: []string{srv.URL}, Breaker: new(false)}, client.Options{})
	for range 50 {
		srv.CloseClientConnections()
		c.get().want(t, 200, "")
		srv.CloseClientConnections()
		posts.Store(0)
		got := c.post(&oneShot{Reader: strings.NewReader("x")})
		if n := posts.Load(); n > 1 || got.err == nil && n != 1 {
			t.Fatalf("applied %d times, error %v", n, got.err)
		}
	}
}

func TestPausesAroundTheInstancesIdleLimit(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	var wg sync.WaitGroup
	for _, idle := range []time.Duration{0, 100 * time.Millisecond} {
		for _, pause := range []int{250, 290, 298, 300, 302, 310, 400, 600} {
			var posts atomic.Int32
			srv := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodPost {
					posts.Add(1)
				}
			}))
			srv.Config.IdleTimeout = 300 * time.Millisecond
			srv.Start()
			t.Cleanup(srv.Close)
			c := newCaller(t, client.Service{Servers: []string{srv.URL}, IdleTimeout: idle}, client.Options{})
			wg.Go(func() {
				for range 3 {
					if got := c.get(); got.err != nil {
						t.Errorf("GET after %d ms: %v", pause, got.err)
					}
					time.Sleep(time.Duration(pause) * time.Millisecond)
					got := c.post(strings.NewReader("x"))
					if n := posts.Swap(0); n > 1 || got.err == nil && n != 1 || got.err != nil && idle > 0 {
						t.Errorf("POST after %d ms, with an idle limit of %v: applied %d times, error %v", pause, idle, n, got.err)
					}
					time.Sleep(time.Duration(pause) * time.Millisecond)
				}
			})
		}
	}
	wg.Wait()
}

func TestIdleTimeoutClosesConnections(t *testing.T) {
	t.Parallel()
	closed := make(chan struct{}, 1)
	srv := httptest.NewUnstartedServer(http.HandlerFunc(echo))
	srv.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			closed <- struct{}{}
		}
	}
	srv.Start()
	defer srv.Close()
	c := newCaller(t, client.Service{Servers: []string{srv.URL}, IdleTimeout: 20 * time.Millisecond}, client.Options{})
	for range 3 {
		c.post(strings.NewReader("x")).want(t, 200, "x")
		select {
		case <-closed:
		case <-time.After(10 * time.Second):
			t.Fatal("the connection was kept")
		}
	}
}

// large is too large to be held in memory.
var large = strings.Repeat("0123456789", 7000)

func TestOneShotBody(t *testing.T) {
	t.Parallel()
	all := retries(0, 1)
	all.AllMethods = true
	eachFront(t, func(t *testing.T, front string) {
		good := serve(t, echo).addr
		for _, tt := range []struct {
			servers []string
			want    string
		}{
			{[]string{stopped(t), good}, "not sent, answered"},
			{[]string{serve(t, testkit.HangUp).addr, good}, "broken"},
			{[]string{stopped(t)}, "not sent, not sent"},
			{nil, ""},
		} {
			c := newCaller(t, client.Service{Servers: tt.servers, Balancer: inOrder, Retry: all}, client.Options{})
			body := &oneShot{Reader: strings.NewReader(large)}
			got := c.via(front, "POST", body)
			c.wantOutcomes(tt.want)
			if strings.HasSuffix(tt.want, "answered") {
				got.want(t, 200, large)
			}
			testkit.Eventually(t, "the body to be closed once after "+tt.want, func() bool { return body.closes.Load() == 1 })
		}
	})
}

func TestLargeReplayableBodyIsResentWhole(t *testing.T) {
	t.Parallel()
	body := strings.Repeat("0123456789", 50_000)
	eachFront(t, func(t *testing.T, front string) {
		c := newCaller(t, client.Service{Servers: []string{serve(t, testkit.HangUp).addr, serve(t, echo).addr}, Balancer: inOrder}, client.Options{})
		c.fronts()[front](c.request(client.Idempotent(t.Context()), "PUT", "/", strings.NewReader(body))).want(t, 200, body)
	})
}

func TestCallersMistakesBlameNoInstance(t *testing.T) {
	t.Parallel()
	broken := errors.New("disk error")
	eachFront(t, func(t *testing.T, front string) {
		c := newCaller(t, client.Service{Servers: []string{serve(t, echo).addr}}, client.Options{})
		do := c.fronts()[front]
		for range 8 {
			got := c.via(front, "POST", io.MultiReader(strings.NewReader("x"), iotest.ErrReader(broken)))
			got.wantErr(t, client.ErrRequestBody)
			got.wantErr(t, broken)

			short := c.request(t.Context(), "POST", "/", &oneShot{Reader: strings.NewReader("x")})
			short.ContentLength = 5
			do(short).wantErr(t, client.ErrRequestBody)

			header, query := c.request(t.Context(), "GET", "/", nil), c.request(t.Context(), "GET", "/", nil)
			header.Header.Set("X-Token", "secret\r\nX: y")
			query.URL.RawQuery = "secret\n"
			for _, req := range []*http.Request{header, query} {
				if err := do(req).err; err == nil || !strings.Contains(err.Error(), "invalid request") || strings.Contains(err.Error(), "secret") {
					t.Fatalf("error = %v", err)
				}
				c.wantOutcomes("canceled")
			}
		}
		c.via(front, "GET", nil).want(t, 200, "")
		if n := c.Stats()[0].Instances[0].Failures; n != 0 {
			t.Errorf("%d failures held against the instance", n)
		}
	})
}
