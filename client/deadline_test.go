package client_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/resilience"
)

// commands returns options whose commands all have the given settings.
func commands(t testing.TB, s resilience.Settings) client.Options {
	t.Helper()
	set, err := resilience.NewSet(resilience.Config{Commands: map[string]resilience.Settings{resilience.Default: s}}, resilience.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(set.Close)
	return client.Options{Commands: set}
}

// A timeline is the order in which things happened.
type timeline struct {
	mu     sync.Mutex
	events []string
}

func (l *timeline) add(event string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.events = append(l.events, event)
}

func (l *timeline) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.events, ", ")
}

func (c *caller) getOrFallBack(events *timeline) result {
	return finish(c.FetchOr(c.name, c.request(c.t.Context(), "GET", "/", nil), func(_ context.Context, cause error) (*http.Response, error) {
		if !errors.Is(cause, client.ErrTimeout) {
			c.t.Errorf("cause = %v", cause)
		}
		events.add("fallback")
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("guest"))}, nil
	}))
}

func TestUninterruptedCallRunsOnAndRetries(t *testing.T) {
	t.Parallel()
	var events timeline
	done := make(chan struct{})
	defer close(done)
	provider := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		events.add("start" + r.Header.Get(httpapi.TimeoutHeader))
		<-done
	})
	c := newCaller(t, client.Service{Servers: []string{provider.addr}, ReadTimeout: 3 * brief},
		commands(t, resilience.Settings{Timeout: brief, InterruptOnTimeout: new(false)}))
	c.getOrFallBack(&events).want(t, 200, "guest")
	c.wantOutcomes("running")
	testkit.Eventually(t, "the retry", func() bool { return strings.Count(events.String(), "start") == 2 })
	if got := events.String(); got != "start, fallback, start" {
		t.Errorf("events = %s", got)
	}
}

func TestTimeoutCancelsTheProviderAndEndsTheCall(t *testing.T) {
	t.Parallel()
	var told atomic.Int64
	left := make(chan struct{})
	provider := serve(t, httpapi.Deadline(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d, _ := httpapi.Timeout(r.Header)
		told.Store(int64(d))
		<-r.Context().Done()
		httpapi.WriteError(w, r, r.Context().Err())
		close(left)
	})).ServeHTTP)
	c := newCaller(t, client.Service{Servers: []string{provider.addr}}, commands(t, resilience.Settings{Timeout: brief}))
	c.getOrFallBack(&timeline{}).want(t, 200, "guest")
	<-left
	c.wantIdle()
	c.wantOutcomes("timed out")
	if d := time.Duration(told.Load()); d <= 0 || d > brief || !c.last().Fallback || c.Stats()[0].Retries != 0 {
		t.Errorf("told %v; call %+v", d, c.last())
	}
}

func TestShortReadTimeoutLeavesTimeForARealAnswer(t *testing.T) {
	t.Parallel()
	var events timeline
	c := newCaller(t, client.Service{
		Servers: []string{serve(t, testkit.Hang).addr, serve(t, answer(200, "Ada")).addr}, Balancer: inOrder, ReadTimeout: brief,
	}, commands(t, resilience.Settings{Timeout: testkit.MaxWait}))
	c.getOrFallBack(&events).want(t, 200, "Ada")
	c.wantOutcomes("timed out, answered")
}

// hasty gives up just before the deadline that it is told of.
func hasty(w http.ResponseWriter, r *http.Request) {
	left, _ := httpapi.Timeout(r.Header)
	time.Sleep(left - 4*time.Millisecond)
	w.WriteHeader(http.StatusGatewayTimeout)
}

func TestProvidersTimeoutIsOurs(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	eachFront(t, func(t *testing.T, front string) {
		servers := []string{serve(t, hasty).addr, serve(t, echo).addr}

		c := newCaller(t, client.Service{Servers: servers, Balancer: inOrder}, commands(t, resilience.Settings{Timeout: brief}))
		c.via(front, "GET", nil).wantErr(t, client.ErrTimeout)
		c.wantOutcomes("timed out")

		c = newCaller(t, client.Service{Servers: servers, Balancer: inOrder, ReadTimeout: brief}, client.Options{})
		c.via(front, "POST", nil).wantErr(t, client.ErrTimeout)
		c.wantOutcomes("timed out")
	})
}

func TestOneDeadlineGovernsAllAttempts(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	for _, whose := range []string{"command", "caller"} {
		t.Run(whose, func(t *testing.T) {
			t.Parallel()
			eachFront(t, func(t *testing.T, front string) {
				var running atomic.Int32
				inst := serve(t, func(w http.ResponseWriter, r *http.Request) {
					running.Add(1)
					defer running.Add(-1)
					testkit.Hang(w, r)
				})
				const total = 500 * time.Millisecond
				ctx, options := t.Context(), client.Options{}
				if whose == "command" {
					options = commands(t, resilience.Settings{Timeout: total})
				} else {
					var cancel context.CancelFunc
					ctx, cancel = context.WithTimeout(ctx, total)
					defer cancel()
				}
				c := newCaller(t, client.Service{Servers: []string{inst.addr}, ReadTimeout: 300 * time.Millisecond, Retry: retries(0, 5)}, options)
				got := c.fronts()[front](c.request(ctx, "GET", "/", nil))
				got.wantErr(t, client.ErrTimeout)
				got.wantErr(t, context.DeadlineExceeded)
				c.wantIdle()
				testkit.Eventually(t, "the instance to be cancelled", func() bool { return running.Load() == 0 })
				if n := c.Stats()[0].Retries; n > 1 {
					t.Errorf("%d retries", n)
				}
			})
		})
	}
}

func TestDeadlineHeader(t *testing.T) {
	t.Parallel()
	inst := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, strings.Join(r.Header[httpapi.TimeoutHeader], ","))
	})
	eachFront(t, func(t *testing.T, front string) {
		c := newCaller(t, client.Service{Servers: []string{inst.addr}, ReadTimeout: time.Hour}, client.Options{})
		told := func(ctx context.Context, body io.Reader) time.Duration {
			req := c.request(ctx, "POST", "/", body)
			req.Header.Set(httpapi.TimeoutHeader, "1") // left over from another request
			d, _ := httpapi.Timeout(http.Header{httpapi.TimeoutHeader: {c.fronts()[front](req).body}})
			return d
		}
		hurried, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		if d := told(t.Context(), strings.NewReader("x")); d != time.Hour {
			t.Errorf("told %v, want the read timeout", d)
		}
		// A stalled machine may now and then take a small body for an upload.
		testkit.Eventually(t, "a small body of unknown length to get the read timeout", func() bool {
			return told(t.Context(), &oneShot{Reader: strings.NewReader("x")}) == time.Hour
		})
		if d := told(t.Context(), &oneShot{Reader: strings.NewReader(large)}); d != 0 {
			t.Errorf("told %v of an upload, want nothing", d)
		}
		for _, body := range []io.Reader{nil, &oneShot{Reader: strings.NewReader(large)}} {
			if d := told(hurried, body); d > 10*time.Minute || d < 9*time.Minute {
				t.Errorf("told %v, want the caller's time", d)
			}
		}
	})
}

func TestConnectTimeoutIsNeverSent(t *testing.T) {
	t.Parallel()
	// Nothing accepts, so the TLS handshake never ends.
	silent := "https://" + testkit.Listen(t).Addr().String()
	c := newCaller(t, client.Service{Servers: []string{silent, serve(t, echo).addr}, Balancer: inOrder, ConnectTimeout: brief}, client.Options{})
	c.post(strings.NewReader("x")).want(t, 200, "x")
	c.wantOutcomes("not sent, answered")
	if err := c.last().Attempts[0].Err; !errors.Is(err, client.ErrTimeout) || err.Error() != "connect timeout" {
		t.Errorf("error = %v", err)
	}
}

func TestClientErrorsLeaveTheBreakerClosed(t *testing.T) {
	t.Parallel()
	eachFront(t, func(t *testing.T, front string) {
		var status atomic.Int64
		inst := serve(t, func(w http.ResponseWriter, r *http.Request) { answer(int(status.Load()), "why")(w, r) })
		c := newCaller(t, client.Service{Servers: []string{inst.addr}, Retry: &client.Retry{}}, client.Options{})
		statuses := []int{400, 404, 409}
		if front == "forward" {
			statuses = append(statuses, 500, 502, 503, 504)
		}
		for i := range 100 {
			status.Store(int64(statuses[i%len(statuses)]))
			c.via(front, "GET", nil).want(t, int(status.Load()), "why")
		}
		status.Store(200)
		c.via(front, "GET", nil).want(t, 200, "why")

		status.Store(503)
		c.via(front, "GET", nil).want(t, 503, "why")
		if front == "forward" {
			inst.Close() // no answer of the backend counts there
		}
		var got result
		testkit.Eventually(t, "the circuit to open", func() bool {
			got = c.via(front, "GET", nil)
			return errors.Is(got.err, resilience.ErrOpen)
		})
		if e, _ := errors.AsType[*client.Error](got.err); e.Breaker != resilience.Open || e.StatusCode() != 503 {
			t.Errorf("error = %v", e)
		}
	})
}

func TestCancellationCountsForNothing(t *testing.T) {
	t.Parallel()
	eachFront(t, func(t *testing.T, front string) {
		arrived := make(chan struct{}, 100)
		inst := serve(t, func(w http.ResponseWriter, r *http.Request) {
			arrived <- struct{}{}
			testkit.Hang(w, r)
		})
		options := commands(t, resilience.Settings{Timeout: testkit.MaxWait})
		c := newCaller(t, client.Service{Servers: []string{inst.addr}}, options)
		for range 60 {
			ctx, cancel := context.WithCancel(t.Context())
			go func() { <-arrived; cancel() }()
			c.fronts()[front](c.request(ctx, "GET", "/", nil)).wantErr(t, context.Canceled)
			c.wantOutcomes("canceled")
		}
		c.wantIdle()
		circuit, stats := options.Commands.Circuits()[0], c.Stats()[0]
		if circuit.Stats().Requests != 0 || stats.Failures != 0 || stats.Instances[0].Failures != 0 {
			t.Errorf("circuit %+v, client %+v", circuit.Stats(), stats)
		}

		err := options.Commands.Update(resilience.Config{Commands: map[string]resilience.Settings{resilience.Default: {Timeout: 20 * time.Millisecond}}})
		if err != nil {
			t.Fatal(err)
		}
		parallel(10, 60, func() { c.via(front, "GET", nil) })
		testkit.Eventually(t, "timeouts to open the circuit", func() bool { return circuit.State() == resilience.Open })
	})
}

func TestForwardedDeadlineCountsForNothing(t *testing.T) {
	t.Parallel()
	for _, h := range []http.HandlerFunc{testkit.Hang, answer(504, "")} {
		options := commands(t, resilience.Settings{Timeout: 3 * brief})
		c := newCaller(t, client.Service{Servers: []string{serve(t, h).addr}}, options)
		ctx, cancel := context.WithTimeout(t.Context(), 2*brief)
		finish(c.forward(c.request(ctx, "GET", "/", nil)))
		cancel()
		if s := options.Commands.Circuits()[0].Stats(); s.Errors != 0 || c.Stats()[0].Instances[0].Failures != 0 {
			t.Errorf("circuit %+v, client %+v", s, c.Stats())
		}
	}
}

func TestCallCutShortByItsCallerIsNoServerError(t *testing.T) {
	t.Parallel()
	var reported int
	ctx, leave := context.WithCancel(httpapi.WithErrorHook(t.Context(), func(_ *http.Request, status int, _ error) { reported = status }))
	defer leave()
	provider := serve(t, func(w http.ResponseWriter, r *http.Request) { leave(); testkit.Hang(w, r) })
	c := newCaller(t, client.Service{Servers: []string{provider.addr}}, client.Options{})
	req := c.request(ctx, "GET", "/", nil)
	httpapi.WriteError(httptest.NewRecorder(), req, c.fronts()["typed"](req).err)
	if reported != 499 {
		t.Errorf("reported as %d", reported)
	}
}
