// Package actuator gives a Spring Boot service and a Go one the same keys, and
// compares their management endpoints, compression, metrics and traces.
package actuator

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/test/spring"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/observe/otlp"
	"github.com/virga/virga/resilience"
	"github.com/virga/virga/service"
)

// A peer stands for what both services call: a backend that answers with the trace
// headers it got, and a collector.
type peer struct {
	url    string
	apiKey atomic.Pointer[string] // of the last export
}

func startPeer(t *testing.T) *peer {
	p := new(peer)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.URL.Path == "/v1/traces" {
			p.apiKey.Store(new(r.Header.Get("X-Api-Team")))
			return
		}
		heard := map[string]string{}
		for _, name := range []string{"traceparent", "b3", "x-b3-traceid"} {
			if value := r.Header.Get(name); value != "" {
				heard[name] = value
			}
		}
		_ = json.NewEncoder(w).Encode(heard)
	}))
	t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

// keys returns those that point a service at the peer, in a generation's spelling.
func (p *peer) keys(g spring.Generation) []string {
	prefix := "management.otlp.tracing."
	if g == spring.Boot4 {
		prefix = "management.opentelemetry.tracing.export.otlp."
	}
	return []string{
		"backend=" + p.url, "backend.ribbon.listOfServers=" + strings.TrimPrefix(p.url, "http://"),
		prefix + "endpoint=" + p.url + "/v1/traces", prefix + "headers.x-api-team=hunter2", "management.tracing.sampling.probability=1",
		"management.health.diskspace.threshold=1000000TB", // makes that check fail
	}
}

// A side is one of the two services.
type side struct {
	url, management string
	peer            *peer
}

type twins struct{ ours, theirs side }

// startTwins gives both services the keys. In them, PORT stands for a free port.
func startTwins(t *testing.T, g spring.Generation, keys ...string) twins {
	start := func(run func(keys []string) string) side {
		p, port := startPeer(t), strconv.Itoa(testkit.FreePort(t))
		all := slices.Concat(p.keys(g), keys)
		for i := range all {
			all[i] = strings.Replace(all[i], "PORT", port, 1)
		}
		return side{run(all), "http://127.0.0.1:" + port, p}
	}
	return twins{
		ours:   start(func(keys []string) string { return startGo(t, keys) }),
		theirs: start(func(keys []string) string { return g.Start(t, "app", keys...).URL }),
	}
}

func startGo(t *testing.T, keys []string) string {
	args := []string{"--server.port=0", "--virga.shutdown.linger=0"}
	for _, key := range keys {
		args = append(args, "--"+key)
	}
	app := service.App{Name: "shop", Modules: []service.Module{otlp.Module()}}
	svc, err := app.New(t.Context(), service.WithArgs(args...), service.WithEnviron(), service.WithDir(""), service.WithLogOutput(t.Output()))
	if err != nil {
		t.Fatal(err)
	}
	svc.AddHealthCheck("diskSpace", func(context.Context) error { return errors.New("full") })
	svc.NamedLogger("shop.orders.store")
	svc.NamedLogger("shop.billing")
	if _, err := svc.Commands().Define(resilience.Spec{Name: "stock"}); err != nil {
		t.Fatal(err)
	}
	handler, done := routes(svc), make(chan error, 1)
	go func() { done <- svc.Run(t.Context(), handler) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return svc.URL()
}

// routes are those of the Java program.
func routes(svc *service.Service) http.Handler {
	heard := client.NewMethod[string, string](client.NewAPI(svc.Client(), "Backend", "backend"), "Heard", "GET /heard/{id}",
		func(r *client.Request, id string) { r.Path("id", id) })
	mux := http.NewServeMux()
	mux.HandleFunc("GET /relay/{id}", func(w http.ResponseWriter, r *http.Request) {
		answer, err := heard.Call(r.Context(), r.PathValue("id"))
		if err != nil {
			w.WriteHeader(http.StatusInternalServerError)
		}
		_, _ = io.WriteString(w, answer)
	})
	mux.HandleFunc("GET /text", func(w http.ResponseWriter, r *http.Request) {
		size, _ := strconv.Atoi(r.FormValue("size"))
		w.Header().Set("Content-Type", r.FormValue("type"))
		w.Header().Set("Content-Length", r.FormValue("size"))
		if etag := r.FormValue("etag"); etag != "" {
			w.Header().Set("ETag", etag)
		}
		_, _ = io.WriteString(w, strings.Repeat("a", size))
	})
	for _, path := range []string{"/info", "/manage/own"} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "own") })
	}
	return mux
}

type reply struct {
	status int
	header http.Header
	body   string
}

// send makes a request such as "GET /path" or "POST /path BODY". Each of headers is
// "Name: value". The body is not decompressed.
func send(t *testing.T, server, request string, headers ...string) reply {
	t.Helper()
	method, path, _ := strings.Cut(request, " ")
	path, body, _ := strings.Cut(path, " ")
	req, err := http.NewRequestWithContext(t.Context(), method, server+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Content-Type", "application/json")
	for _, h := range headers {
		name, value, _ := strings.Cut(h, ": ")
		req.Header.Set(name, value)
	}
	resp, err := (&http.Transport{DisableCompression: true, DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	status, text := testkit.Answer(resp, nil)
	return reply{status, resp.Header, text}
}

// compare checks that both sides give the same view of something.
func (w twins) compare(t *testing.T, what string, view func(side) string) {
	t.Helper()
	if got, want := view(w.ours), view(w.theirs); got != want {
		t.Errorf("%s:\n   got %s\nSpring %s", what, got, want)
	} else {
		t.Logf("%s: %.300s", what, got)
	}
}
