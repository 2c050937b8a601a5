package eureka_test

import (
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/virga/virga/access"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/eureka"
	"github.com/virga/virga/registry/eureka/server"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// settle gives watchers, on synctest's clock, the moment that they need.
func settle() { time.Sleep(30 * time.Millisecond) }

func newServer(t testing.TB) *server.Server {
	t.Helper()
	s, err := server.New(server.Settings{}, server.Options{Access: access.Policy{Anonymous: true}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func newClient(t testing.TB, settings eureka.Settings, opts eureka.Options) *eureka.Client {
	t.Helper()
	c, err := eureka.New(settings, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

// connect returns a client, on its defaults, of some hosts of a network.
func connect(t testing.TB, network http.RoundTripper, hosts ...string) *eureka.Client {
	t.Helper()
	var settings eureka.Settings
	for _, host := range hosts {
		settings.URLs = append(settings.URLs, "http://"+host+"/eureka")
	}
	return newClient(t, settings, eureka.Options{Transport: network})
}

// stock hides virga's headers in both directions, leaving the standard protocol.
func stock(h http.Handler) http.Handler {
	ours := func(name string, _ []string) bool { return strings.HasPrefix(name, "X-Virga-") }
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		maps.DeleteFunc(r.Header, ours)
		answer := httptest.NewRecorder()
		h.ServeHTTP(answer, r)
		maps.Copy(w.Header(), answer.Header())
		maps.DeleteFunc(w.Header(), ours)
		w.WriteHeader(answer.Code)
		_, _ = io.Copy(w, answer.Body)
	})
}

// A tap records the fetches that pass through it.
type tap struct {
	next http.Handler

	mu    sync.Mutex
	paths []string
	text  strings.Builder
}

func (p *tap) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.next.ServeHTTP(w, r)
	if r.Method == http.MethodGet {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.paths = append(p.paths, strings.TrimPrefix(r.URL.Path, "/eureka/"))
		p.text.Write(w.(*httptest.ResponseRecorder).Body.Bytes())
	}
}

// take returns the paths fetched and the instances sent since the last take.
func (p *tap) take() (paths []string, instances int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.text.Reset()
	paths, p.paths = p.paths, nil
	return paths, strings.Count(p.text.String(), `"instanceId"`)
}

func instance(service, id string) registry.Instance {
	return registry.Instance{ID: id, Service: service, Host: "127.0.0.1", Port: 8081}
}

// each calls a Registrar's method for instances of a service.
func each(t testing.TB, method func(context.Context, registry.Instance) error, service string, ids ...string) {
	t.Helper()
	for _, id := range ids {
		if err := method(t.Context(), instance(service, id)); err != nil {
			t.Fatal(err)
		}
	}
}

// A history is everything that a watcher was told, with "!" for an error.
type history struct {
	mu    sync.Mutex
	steps []string
}

func follow(t testing.TB, c *eureka.Client, service string) *history {
	h := new(history)
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		var since registry.Version
		for {
			instances, version, err := c.Watch(t.Context(), service, since)
			if t.Context().Err() != nil {
				return
			}
			step := "!"
			if since = version; err == nil {
				step = describe(instances)
			}
			h.mu.Lock()
			if len(h.steps) == 0 || h.steps[len(h.steps)-1] != step {
				h.steps = append(h.steps, step)
			}
			h.mu.Unlock()
		}
	})
	return h
}

// describe lists ids, with a minus for an instance that is not up.
func describe(instances []registry.Instance) string {
	var ids []string
	for _, inst := range instances {
		if inst.Status != registry.Up {
			inst.ID = "-" + inst.ID
		}
		ids = append(ids, inst.ID)
	}
	return "[" + strings.Join(ids, " ") + "]"
}

func (h *history) String() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return strings.Join(h.steps, " ")
}

func (h *history) is(t testing.TB, want string) {
	t.Helper()
	if got := h.String(); got != want {
		t.Fatalf("the watcher was told %s, want %s", got, want)
	}
}
