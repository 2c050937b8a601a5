package client_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/lb"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// An instance is a real server that counts the requests it gets.
type instance struct {
	*httptest.Server
	addr string
	hits atomic.Int64
}

func serve(t testing.TB, h http.HandlerFunc) *instance {
	t.Helper()
	inst := &instance{}
	inst.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		inst.hits.Add(1)
		h(w, r)
	}))
	inst.addr = inst.Listener.Addr().String()
	t.Cleanup(func() {
		inst.CloseClientConnections()
		inst.Close()
	})
	return inst
}

func answer(status int, text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, text)
	}
}

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = w.Write(body)
}

// stopped returns the address of an instance that has been stopped. Its port
// stays taken, as the local end of a connection, so that no other test gets it.
func stopped(t testing.TB) string {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", testkit.Listen(t).Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn.LocalAddr().String()
}

// inOrder picks the first listed instance that a call has not tried.
var inOrder = &lb.Settings{
	Custom:   func(lb.Request, lb.Candidates) int { return 0 },
	Ejection: lb.Ejection{Disabled: true},
}

func retries(same, next int) *client.Retry {
	r := client.DefaultRetry()
	r.SameInstance, r.NextInstance = same, next
	return &r
}

// A caller is a client for one service, with a record of its calls.
type caller struct {
	*client.Client
	t    testing.TB
	name string

	mu    sync.Mutex
	calls []client.Call
}

var serial atomic.Int64

// uniqueName keeps tests apart, since hystrix-go's circuits are global.
func uniqueName() string { return "stock" + strconv.FormatInt(serial.Add(1), 10) }

func newCaller(t testing.TB, s client.Service, o client.Options) *caller {
	t.Helper()
	c := &caller{t: t, name: uniqueName()}
	if o.Hooks.CallEnd == nil {
		o.Hooks.CallEnd = func(_ context.Context, call client.Call) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.calls = append(c.calls, call)
		}
	}
	var err error
	if c.Client, err = client.New(c.settings(s), o); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

// settings leaves a busy machine all the time it needs, unless s says otherwise.
func (c *caller) settings(s client.Service) client.Settings {
	return client.Settings{
		Default:  client.Service{ConnectTimeout: testkit.MaxWait, ReadTimeout: testkit.MaxWait},
		Services: map[string]client.Service{c.name: s},

		DisableFastPath: !testkit.FastPath(),
	}
}

func (c *caller) request(ctx context.Context, method, path string, body io.Reader) *http.Request {
	c.t.Helper()
	req, err := http.NewRequestWithContext(ctx, method, "http://"+c.name+path, body)
	if err != nil {
		c.t.Fatal(err)
	}
	return req
}

type result struct {
	status int
	body   string
	err    error
}

func finish(resp *http.Response, err error) result {
	if err != nil {
		return result{err: err}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return result{resp.StatusCode, string(body), err}
}

func (c *caller) get() result {
	return finish(c.RoundTrip(c.request(c.t.Context(), http.MethodGet, "/", nil)))
}

func (c *caller) post(body io.Reader) result {
	return finish(c.RoundTrip(c.request(c.t.Context(), http.MethodPost, "/", body)))
}

func (c *caller) forward(req *http.Request) (*http.Response, error) {
	req.Host = ""
	return c.Forward(req, client.Route{Service: c.name})
}

// fronts are the ways in that must behave alike.
func (c *caller) fronts() map[string]func(*http.Request) result {
	return map[string]func(*http.Request) result{
		"raw":     func(req *http.Request) result { return finish(c.RoundTrip(req)) },
		"forward": func(req *http.Request) result { return finish(c.forward(req)) },
		"typed":   func(req *http.Request) result { return finish(c.Fetch(c.name, req)) },
	}
}

// eachFront runs test once for each front, with a caller of its own.
func eachFront(t *testing.T, test func(t *testing.T, front string)) {
	for _, front := range []string{"raw", "forward", "typed"} {
		t.Run(front, func(t *testing.T) {
			t.Parallel()
			test(t, front)
		})
	}
}

func (c *caller) via(front, method string, body io.Reader) result {
	return c.fronts()[front](c.request(c.t.Context(), method, "/", body))
}

func (c *caller) last() client.Call {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.calls[len(c.calls)-1]
}

// wantOutcomes checks the attempts of the last call.
func (c *caller) wantOutcomes(want string) {
	c.t.Helper()
	var got []string
	for _, a := range c.last().Attempts {
		got = append(got, a.Outcome.String())
	}
	if strings.Join(got, ", ") != want {
		c.t.Errorf("attempts = %v, want %s", c.last().Attempts, want)
	}
}

func (c *caller) wantIdle() {
	c.t.Helper()
	testkit.Eventually(c.t, "every pick to be released", func() bool {
		for _, s := range c.Stats() {
			for _, inst := range s.Instances {
				if inst.Active != 0 {
					return false
				}
			}
		}
		return true
	})
}

func (r result) want(t testing.TB, status int, body string) {
	t.Helper()
	if r.err != nil || r.status != status || r.body != body {
		t.Fatalf("got %d %.80q, error %v; want %d %.80q", r.status, r.body, r.err, status, body)
	}
}

func (r result) wantErr(t testing.TB, target error) {
	t.Helper()
	if !errors.Is(r.err, target) {
		t.Fatalf("got %d %q, error %v; want error %v", r.status, r.body, r.err, target)
	}
}

// oneShot hides a reader's type, so that its request gets no length or GetBody.
type oneShot struct {
	io.Reader
	closes atomic.Int32
}

func (o *oneShot) Close() error {
	o.closes.Add(1)
	return nil
}

// parallel runs n calls on the given number of workers.
func parallel(workers, n int, call func()) {
	var wg sync.WaitGroup
	var next atomic.Int64
	for range workers {
		wg.Go(func() {
			for next.Add(1) <= int64(n) {
				call()
			}
		})
	}
	wg.Wait()
}

// brief is a timeout that tests wait out. A loaded machine must still get a
// request to a local handler within it.
const brief = 400 * time.Millisecond
