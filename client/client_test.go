package client_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/lb"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/static"
	"github.com/virga/virga/resilience"
)

func discovery(t testing.TB, w registry.Watcher) client.Options {
	options := commands(t, resilience.Settings{})
	options.Discovery = registry.NewCache(w, registry.CacheOptions{})
	t.Cleanup(options.Discovery.Close)
	return options
}

func listed(t testing.TB, servers ...*instance) (instances []registry.Instance) {
	for _, s := range servers {
		one, err := static.Parse("", s.addr)
		if err != nil {
			t.Fatal(err)
		}
		instances = append(instances, one...)
	}
	return instances
}

func (c *caller) getFrom(host string) result {
	req := c.request(c.t.Context(), "GET", "/", nil)
	req.URL.Host, req.Host = host, ""
	return finish(c.RoundTrip(req))
}

func TestOnlyHealthyInstancesAreCalled(t *testing.T) {
	t.Parallel()
	eachFront(t, func(t *testing.T, front string) {
		reg, a, b := static.New(), serve(t, echo), serve(t, echo)
		c := newCaller(t, client.Service{Balancer: &lb.Settings{Rule: lb.RoundRobin}}, discovery(t, reg))
		set := func(status registry.Status, up int) {
			instances := listed(t, a, b)
			instances[1].Status = status
			reg.Set(c.name, instances)
			c.via(front, "GET", nil).want(t, 200, "")
			testkit.Eventually(t, "the change", func() bool { return len(c.Stats()[0].Instances) == up })
			b.hits.Store(0)
			for range 50 {
				c.via(front, "GET", nil).want(t, 200, "")
			}
		}
		for _, status := range []registry.Status{registry.Up, registry.Down, registry.Up} {
			up := 2 - int(status)
			if set(status, up); b.hits.Load() != int64(25*(up-1)) {
				t.Errorf("an instance that is %v got %d of 50 calls", status, b.hits.Load())
			}
		}
	})
}

func TestServerListWinsOverDiscoveryLive(t *testing.T) {
	t.Parallel()
	reg := static.New()
	c := newCaller(t, client.Service{}, discovery(t, reg))
	reg.Set(c.name, listed(t, serve(t, answer(200, "discovered"))))
	c.get().want(t, 200, "discovered")

	update := func(s client.Service) error { return c.Update(c.settings(s)) }
	if err := update(client.Service{Servers: []string{serve(t, answer(200, "listed")).addr}}); err != nil {
		t.Fatal(err)
	}
	c.get().want(t, 200, "listed")
	if err := update(client.Service{ReadTimeout: -1}); err == nil {
		t.Error("bad settings were accepted")
	}
	c.get().want(t, 200, "listed")
	if err := update(client.Service{}); err != nil {
		t.Fatal(err)
	}
	testkit.Eventually(t, "discovery to take over", func() bool { return c.get().body == "discovered" })
}

func TestUpdateKeepsConnectionsAndMovesTheDerivedTimeout(t *testing.T) {
	t.Parallel()
	eachFront(t, func(t *testing.T, front string) {
		inst := serve(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.RemoteAddr) })
		options := commands(t, resilience.Settings{})
		c := newCaller(t, client.Service{Servers: []string{inst.addr}}, options)
		conn := c.via(front, "GET", nil).body
		if err := c.Update(c.settings(client.Service{Servers: []string{inst.addr}, ReadTimeout: time.Minute, Retry: retries(1, 2)})); err != nil {
			t.Fatal(err)
		}
		c.via(front, "GET", nil).want(t, 200, conn)
		if got, want := options.Commands.Circuits()[0].Settings().Timeout, 6*(testkit.MaxWait+time.Minute); got != want {
			t.Errorf("timeout = %v, want %v", got, want)
		}
	})
}

func TestArbitraryHostsLeaveNoState(t *testing.T) {
	t.Parallel()
	servers := []string{serve(t, echo).addr}
	for name, options := range map[string]client.Options{"discovery": discovery(t, static.New()), "none": commands(t, resilience.Settings{})} {
		c := newCaller(t, client.Service{Servers: servers}, options)
		for i := range 200 {
			c.getFrom(fmt.Sprintf("host%d.invalid", i)).wantErr(t, client.ErrNoInstance)
			if call := c.last(); call.Service != "" || call.Err == nil {
				t.Fatalf("the hook saw %+v", call)
			}
			c.getFrom(strings.ToUpper(c.name)+strings.Repeat("-", i)+":8080").want(t, 200, "")
		}
		if len(c.Stats()) != 1 || len(options.Commands.Circuits()) != 1 {
			t.Errorf("%s: %d services, %d circuits", name, len(c.Stats()), len(options.Commands.Circuits()))
		}
	}

	c := newCaller(t, client.Service{}, client.Options{})
	if err := c.Update(client.Settings{Default: client.Service{Servers: servers}}); err != nil {
		t.Fatal(err)
	}
	for i := range 20 {
		c.getFrom(fmt.Sprintf("host%d.invalid", i)).want(t, 200, "")
	}
	if n := len(c.Stats()); n != 1 {
		t.Errorf("a default server list: %d services", n)
	}
}

func TestServiceThatAppearsLaterIsFound(t *testing.T) {
	t.Parallel()
	reg := static.New()
	c := newCaller(t, client.Service{}, discovery(t, reg))
	c.get().wantErr(t, client.ErrNoInstance)
	reg.Set(c.name, listed(t, serve(t, echo)))
	testkit.Eventually(t, "the service", func() bool { return c.get().status == 200 })
}

func TestWaitingForTheFirstInstanceOpensNoCircuit(t *testing.T) {
	t.Parallel()
	for _, front := range []string{"forward", "typed"} {
		reg := static.New()
		c := newCaller(t, client.Service{}, discovery(t, reg))
		for range 50 {
			c.via(front, "GET", nil).wantErr(t, client.ErrNoInstance)
		}
		reg.Set(c.name, listed(t, serve(t, echo)))
		testkit.Eventually(t, "the instance", func() bool { return len(c.Stats()[0].Instances) == 1 })
		c.via(front, "GET", nil).want(t, 200, "")
	}
}

type brokenRegistry struct{}

func (brokenRegistry) Watch(context.Context, string, registry.Version) ([]registry.Instance, registry.Version, error) {
	return nil, 0, errors.New("no leader")
}

func TestRegistryFailureIsNamed(t *testing.T) {
	t.Parallel()
	eachFront(t, func(t *testing.T, front string) {
		got := newCaller(t, client.Service{}, discovery(t, brokenRegistry{})).via(front, "GET", nil)
		if got.wantErr(t, client.ErrNoInstance); !strings.Contains(got.err.Error(), "no leader") {
			t.Errorf("error = %v", got.err)
		}
	})
}

func TestSteer(t *testing.T) {
	t.Parallel()
	reg, instances := static.New(), listed(t, serve(t, answer(200, "1")), serve(t, answer(200, "2")))
	instances[1].Metadata = map[string]string{"version": "2"}
	c := newCaller(t, client.Service{}, discovery(t, reg))
	reg.Set(c.name, instances)
	ctx := client.Steer(t.Context(), lb.Request{Require: instances[1].Metadata})
	for range 10 {
		finish(c.RoundTrip(c.request(ctx, "GET", "/", nil))).want(t, 200, "2")
	}
}

func TestRequestArrivesAsWrittenAndIsLeftAlone(t *testing.T) {
	t.Parallel()
	mux := http.NewServeMux()
	mux.HandleFunc("/base/bins/{code}", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.PathValue("code"), "|", r.URL.Query(), "|", r.Header["X-Team"], r.Header["X-Zone"], "|", r.Host)
	})
	inst := serve(t, mux.ServeHTTP)
	c := newCaller(t, client.Service{
		URL:    inst.URL + "/base/",
		Header: http.Header{"x-team": {"north"}, "X-Zone": {"a"}}, Query: url.Values{"tag": {"none"}, "key": {"a b"}},
	}, client.Options{})
	for _, code := range []string{"row/4", "50% off", "k:9", "größe"} {
		for _, front := range []string{"raw", "typed"} {
			req := c.request(t.Context(), "GET", "/bins/"+url.PathEscape(code)+"?tag="+url.QueryEscape("c++ & go"), nil)
			req.Header.Set("X-Zone", "b")
			before := fmt.Sprint(req.URL, req.Header, req.Host)
			c.fronts()[front](req).want(t, 200, code+"|map[key:[a b] tag:[c++ & go]]|[north] [b]|"+inst.addr)
			if now := fmt.Sprint(req.URL, req.Header, req.Host); front == "raw" && now != before {
				t.Errorf("the request changed from %s to %s", before, now)
			}
		}
	}
}

func TestHTTPClientFollowsARelativeRedirect(t *testing.T) {
	t.Parallel()
	mux := http.NewServeMux()
	mux.Handle("/old", http.RedirectHandler("/new", http.StatusTemporaryRedirect))
	mux.HandleFunc("/new", echo)
	c := newCaller(t, client.Service{Servers: []string{serve(t, mux.ServeHTTP).addr}}, client.Options{})
	finish((&http.Client{Transport: c}).Do(c.request(t.Context(), "POST", "/old", strings.NewReader("x")))).want(t, 200, "x")
}

func TestErrorTellsTheStoryAndNoSecret(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	dead, rude := stopped(t), serve(t, testkit.HangUp).addr
	c := newCaller(t, client.Service{Servers: []string{dead, rude}, Balancer: inOrder, Log: new(true)},
		client.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	req := c.request(t.Context(), "GET", "/users?token=hunter2", nil)
	req.URL.User = url.UserPassword("me", "hunter2")
	req.Header.Set("Authorization", "hunter2")
	_, err := c.RoundTrip(req)

	want := fmt.Sprintf(`^GET %s failed after \S+: .+ \[%s not sent after \S+ \(.*refused.*\); %s broken after \S+ \(.+\); \S+ left; breaker closed\]$`, c.name, dead, rude)
	e, ok := errors.AsType[*client.Error](err)
	if !ok || !regexp.MustCompile(want).MatchString(err.Error()) || e.StatusCode() != 502 || e.Left <= 0 || e.Timeout() {
		t.Errorf("error = %v", err)
	}
	if !strings.Contains(log.String(), "path=/users") || strings.Contains(err.Error()+log.String(), "hunter2") {
		t.Errorf("error %v, log %s", err, &log)
	}
}

func TestFailingFallback(t *testing.T) {
	t.Parallel()
	c := newCaller(t, client.Service{}, client.Options{})
	fail := func(with func(cause error) error) *client.Error {
		_, err := c.FetchOr(c.name, c.request(t.Context(), "GET", "/", nil), func(_ context.Context, cause error) (*http.Response, error) {
			return nil, with(cause)
		})
		e, ok := errors.AsType[*client.Error](err)
		if !ok || !errors.Is(e, client.ErrNoInstance) || strings.Count(e.Error(), "no instance") != 1 {
			t.Fatalf("error = %v", err)
		}
		return e
	}
	if e := fail(func(cause error) error { return cause }); e.Fallback != nil {
		t.Errorf("error = %v", e)
	}
	if e := fail(func(error) error { return io.ErrClosedPipe }); !errors.Is(e, io.ErrClosedPipe) {
		t.Errorf("error = %v", e)
	}
}

func TestHooksCarryContextsAndHeaders(t *testing.T) {
	t.Parallel()
	type spanKey struct{}
	eachFront(t, func(t *testing.T, front string) {
		var events timeline
		var ejected atomic.Bool
		balancer := *inOrder
		balancer.Ejection = lb.Ejection{Failures: 1}
		traced := serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header["Trace"]) })
		c := newCaller(t, client.Service{Servers: []string{serve(t, answer(503, "")).addr, traced.addr}, Balancer: &balancer}, client.Options{Hooks: client.Hooks{
			CallStart: func(ctx context.Context, _ client.Call) context.Context {
				return context.WithValue(ctx, spanKey{}, "call")
			},
			AttemptStart: func(ctx context.Context, a client.Attempt, h http.Header) context.Context {
				span := fmt.Sprint(ctx.Value(spanKey{}), "/", a.Number)
				h.Set("Trace", span)
				return context.WithValue(ctx, spanKey{}, span)
			},
			AttemptEnd: func(ctx context.Context, a client.Attempt) {
				events.add(fmt.Sprint(ctx.Value(spanKey{}), " ", a.Status))
			},
			CallEnd: func(ctx context.Context, call client.Call) {
				events.add(fmt.Sprint(ctx.Value(spanKey{}), " ", call.Status, len(call.Attempts), call.Deadline.After(call.Start), call.Err))
			},
			Balancer: lb.Hooks{Ejected: func(registry.Instance, time.Duration) { ejected.Store(true) }},
		}})
		c.via(front, "GET", nil).want(t, 200, "[call/2]")
		if got := events.String(); got != "call/1 503, call/2 200, call 200 2 true <nil>" || !ejected.Load() {
			t.Errorf("events = %s; ejected = %v", got, &ejected)
		}
	})
}

func TestClosedClientRefusesCalls(t *testing.T) {
	t.Parallel()
	eachFront(t, func(t *testing.T, front string) {
		c := newCaller(t, client.Service{Servers: []string{serve(t, echo).addr}}, client.Options{})
		c.via(front, "GET", nil).want(t, 200, "")
		c.Close()
		c.via(front, "GET", nil).wantErr(t, client.ErrClosed)
		if err := c.Update(client.Settings{}); !errors.Is(err, client.ErrClosed) {
			t.Errorf("Update: %v", err)
		}
	})
}

func TestValidate(t *testing.T) {
	t.Parallel()
	for want, s := range map[string]client.Service{
		"read timeout -1ns":     {ReadTimeout: -1},
		"connect timeout 48h":   {ConnectTimeout: 48 * time.Hour},
		"port":                  {Servers: []string{"a:0"}},
		"http(s)://host":        {URL: "ftp://a"},
		"credentials":           {URL: "http://me:hunter2@a"},
		"query":                 {URL: "http://a?key=hunter2"},
		"retry count 101":       {Retry: retries(101, 0)},
		"budget is zero":        {Retry: &client.Retry{NextInstance: 1}},
		"status 200":            {Retry: &client.Retry{Statuses: []int{200}}},
		"percentile 100":        {Hedge: &client.Hedge{Percentile: 100}},
		"wheel":                 {Balancer: &lb.Settings{Rule: "wheel"}},
		"missing.pem":           {TLS: &client.TLS{CAFile: "missing.pem"}},
		"and a key file":        {TLS: &client.TLS{CertFile: "cert.pem"}},
		"header X-Token":        {Header: http.Header{"X-Token": {"hunter2\n"}}},
		"connection limit -1":   {MaxConnections: -1},
		"response size limit -": {MaxResponseBytes: -1},
	} {
		err := client.Settings{Services: map[string]client.Service{"stock": s}}.Validate()
		if text := fmt.Sprint(err); !strings.Contains(text, want) || !strings.Contains(text, `"stock"`) || strings.Contains(text, "hunter2") {
			t.Errorf("error = %v, want %s", err, want)
		}
	}
	if err := (client.Settings{Services: map[string]client.Service{"a-b": {}, "A_B": {}}}).Validate(); err == nil {
		t.Error("two spellings of one service were accepted")
	}
}

func FuzzRetryAfter(f *testing.F) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for value, want := range map[string]time.Duration{
		"": 0, "0": 0, "-1": 0, "soon": 0, "1.5": 0, "2": 2 * time.Second, "99999999999999999999": (1<<32 - 1) * time.Second,
		"Tue, 01 Jan 2030 00:00:03 GMT": 3 * time.Second, "Mon, 01 Jan 2001 00:00:03 GMT": 0,
	} {
		if got := client.RetryAfter(value, now); got != want {
			f.Errorf("%q gives %v, want %v", value, got, want)
		}
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if d := client.RetryAfter(value, now); d < 0 || d+time.Hour < 0 {
			t.Errorf("%q gives %v", value, d)
		}
	})
}
