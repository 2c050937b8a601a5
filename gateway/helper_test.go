package gateway_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/gateway"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/internal/transport/http1"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/static"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// A rig is a gateway on a real socket, with a registry to put backends in.
type rig struct {
	*gateway.Gateway
	t        *testing.T
	registry *static.Registry
	cache    *registry.Cache
	client   *client.Client
	server   *httptest.Server
	log      testkit.Log
}

func newRig(t *testing.T, tune ...func(*client.Settings)) *rig {
	t.Helper()
	r := &rig{t: t, registry: static.New()}
	r.cache = registry.NewCache(r.registry, registry.CacheOptions{})
	t.Cleanup(r.cache.Close)
	s := client.Settings{Default: client.Service{ConnectTimeout: testkit.MaxWait, ReadTimeout: testkit.MaxWait}}
	s.DisableFastPath = !testkit.FastPath()
	for _, change := range tune {
		change(&s)
	}
	r.client = must(client.New(s, client.Options{Discovery: r.cache}))
	t.Cleanup(r.client.Close)
	return r
}

// backend starts an instance of a service.
func (r *rig) backend(service string, h http.HandlerFunc) (*httptest.Server, registry.Instance) {
	r.t.Helper()
	s := httptest.NewServer(h)
	r.t.Cleanup(s.Close)
	addr := s.Listener.Addr().(*net.TCPAddr)
	inst := registry.Instance{ID: addr.String(), Service: service, Host: "127.0.0.1", Port: addr.Port}
	r.register(inst)
	return s, inst
}

func (r *rig) register(inst registry.Instance) {
	r.t.Helper()
	if err := r.registry.Register(r.t.Context(), inst); err != nil {
		r.t.Fatal(err)
	}
}

// echoes starts, for each service, a backend that answers with what it got.
func (r *rig) echoes(services ...string) *rig {
	for _, service := range services {
		r.backend(service, echo(service))
	}
	return r
}

// seen is what a backend got.
type seen struct {
	Service, Method, URI, Host, Body string
	Header, Trailer                  http.Header
}

func echo(service string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_ = json.NewEncoder(w).Encode(seen{service, r.Method, r.RequestURI, r.Host, string(body), r.Header, r.Trailer})
	}
}

func (r *rig) build(s gateway.Settings, opts ...gateway.Options) {
	r.t.Helper()
	var o gateway.Options
	if len(opts) > 0 {
		o = opts[0]
	}
	o.Services, o.Name, o.Logger = r.cache, "edge", slog.New(slog.NewTextHandler(&r.log, nil))
	var err error
	if r.Gateway, err = gateway.New(r.client, s, o); err != nil {
		r.t.Fatal(err)
	}
	r.server = httptest.NewUnstartedServer(r.Gateway)
	r.t.Cleanup(r.server.Close)
	r.t.Cleanup(r.Close)
}

func (r *rig) start(s gateway.Settings, opts ...gateway.Options) *rig {
	r.t.Helper()
	return r.startOn(serviceServer, s, opts...)
}

// A host is a kind of server that a gateway runs in.
type host string

const (
	serviceServer host = "service" // as package service serves plain HTTP/1.1
	plainServer   host = "http1"
	secureServer  host = "http2"
)

func (r *rig) startOn(h host, s gateway.Settings, opts ...gateway.Options) *rig {
	r.t.Helper()
	switch r.build(s, opts...); h {
	case plainServer:
		r.server.Start()
	case secureServer:
		r.server.EnableHTTP2 = true
		r.server.StartTLS()
	case serviceServer:
		// httptest's own server is left with no connections, and only gives a client.
		ln, own := r.server.Listener, http1.NewServer(&http.Server{Handler: r.Gateway, ErrorLog: log.New(io.Discard, "", 0)})
		own.Bypass = !testkit.FastPath()
		r.server.Listener = unused{testkit.Listen(r.t), ln.Addr()}
		r.server.Start()
		var serving sync.WaitGroup
		serving.Go(func() { _ = own.Serve(ln) })
		r.t.Cleanup(func() {
			_ = own.Close()
			serving.Wait()
		})
	}
	return r
}

// unused is a listener that gives another's address.
type unused struct {
	net.Listener
	addr net.Addr
}

func (u unused) Addr() net.Addr { return u.addr }

func eachHost(t *testing.T, test func(t *testing.T, h host)) {
	t.Parallel()
	for _, h := range []host{serviceServer, plainServer, secureServer} {
		t.Run(string(h), func(t *testing.T) { t.Parallel(); test(t, h) })
	}
}

func (r *rig) update(s gateway.Settings) {
	r.t.Helper()
	if err := r.Update(s); err != nil {
		r.t.Fatal(err)
	}
}

type answer struct {
	*http.Response
	body string
	seen seen // if an echo answered
}

// where returns the service and URI that the request reached, or else the status.
func (a answer) where() string {
	if a.seen.Service == "" {
		return fmt.Sprint(a.StatusCode)
	}
	return a.seen.Service + " " + a.seen.URI
}

func (r *rig) dial() net.Conn {
	r.t.Helper()
	conn, err := new(net.Dialer).DialContext(r.t.Context(), "tcp", r.server.Listener.Addr().String())
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(testkit.MaxWait))
	return conn
}

// send writes a request by hand, so that no client tidies it.
func (r *rig) send(method, target, body string, headers ...string) answer {
	r.t.Helper()
	conn := r.dial()
	defer conn.Close()
	if body != "" && !strings.Contains(strings.Join(headers, ""), "chunked") {
		headers = append(headers, fmt.Sprint("Content-Length: ", len(body)))
	}
	fmt.Fprintf(conn, "%s %s HTTP/1.1\r\nHost: shop.example\r\n%s\r\n%s", method, target, strings.Join(append(headers, ""), "\r\n"), body)
	return readAnswer(r.t, conn, method)
}

func (r *rig) get(target string, headers ...string) answer {
	r.t.Helper()
	return r.send(http.MethodGet, target, "", headers...)
}

func readAnswer(t *testing.T, conn net.Conn, method string) answer {
	t.Helper()
	resp, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: method})
	if err != nil {
		t.Fatal(err)
	}
	return answerOf(t, resp)
}

func answerOf(t *testing.T, resp *http.Response) answer {
	t.Helper()
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	a := answer{Response: resp, body: string(body)}
	_ = json.Unmarshal(body, &a.seen)
	return a
}

func (r *rig) request(method, path string, body io.Reader) *http.Request {
	r.t.Helper()
	req, err := http.NewRequestWithContext(r.t.Context(), method, r.server.URL+path, body)
	if err != nil {
		r.t.Fatal(err)
	}
	return req
}

func (r *rig) do(req *http.Request) *http.Response {
	r.t.Helper()
	resp, err := r.server.Client().Do(req)
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = resp.Body.Close() })
	return resp
}

// expect checks where each target goes.
func (r *rig) expect(cases map[string]string, headers ...string) {
	r.t.Helper()
	for target, want := range cases {
		if got := r.get(target, headers...).where(); got != want {
			r.t.Errorf("%s: got %s, want %s", target, got, want)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// wantHeaders checks headers' joined values, where "" means absent.
func wantHeaders(t *testing.T, h http.Header, want map[string]string) {
	t.Helper()
	for name, value := range want {
		equal(t, name, strings.Join(h.Values(name), "|"), value)
	}
}

func receive[T any](t *testing.T, what string, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(testkit.MaxWait):
		t.Fatalf("timed out waiting for %s", what)
		panic("unreachable")
	}
}

// results returns options that report how each request ended.
func results() (gateway.Options, <-chan gateway.Result) {
	c := make(chan gateway.Result, 1000)
	return gateway.Options{Hooks: gateway.Hooks{Done: func(_ *gateway.Exchange, r gateway.Result) { c <- r }}}, c
}
