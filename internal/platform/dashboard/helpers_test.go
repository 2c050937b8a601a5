package dashboard

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	swaggerui "github.com/swaggest/swgui/v5/static"

	"github.com/virga/virga/internal/telemetry"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/static"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// A rig is a dashboard on a registry that the test fills.
type rig struct {
	*Dashboard
	t        *testing.T
	registry *static.Registry
}

func newRig(t *testing.T, s Settings) *rig {
	s.Interval, s.Timeout = cmp.Or(s.Interval, 40*time.Millisecond), cmp.Or(s.Timeout, testkit.MaxWait)
	r := &rig{t: t, registry: static.New()}
	cache := registry.NewCache(r.registry, registry.CacheOptions{})
	t.Cleanup(cache.Close)
	r.Dashboard = New(s, Options{Discovery: cache, SwaggerUI: swaggerui.FS})
	t.Cleanup(r.Close)
	return r
}

// A served instance counts the requests that it gets.
type served struct {
	registry.Instance
	server *httptest.Server
	asked  atomic.Int64
}

func listen(t *testing.T, service string, handler http.Handler) *served {
	s := &served{}
	s.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.asked.Add(1)
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(s.stop)
	addr := netip.MustParseAddrPort(s.server.Listener.Addr().String())
	s.Instance = registry.Instance{ID: addr.String(), Service: service, Host: addr.Addr().String(), Port: int(addr.Port())}
	return s
}

func (s *served) stop() {
	_ = s.server.Listener.Close()
	s.server.CloseClientConnections()
	s.server.Close()
}

func (r *rig) register(inst registry.Instance) {
	if err := r.registry.Register(r.t.Context(), inst); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) serve(service string, handler http.Handler) *served {
	s := listen(r.t, service, handler)
	r.register(s.Instance)
	return s
}

// A script is an instance whose clock moves on by a second at each request, so
// that its rates do not depend on the machine's speed.
type script struct {
	mu      sync.Mutex
	seconds int64
	started time.Time
	fill    func(s *telemetry.Instance, seconds int64, since string)
}

func says(fill func(s *telemetry.Instance, seconds int64, since string)) *script {
	return &script{started: time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC), fill: fill}
}

func healthy() *script { return says(func(*telemetry.Instance, int64, string) {}) }

func (s *script) restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seconds, s.started = 0, s.started.Add(time.Hour)
}

func (s *script) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != telemetry.Path {
		http.NotFound(w, r)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seconds++
	answer := telemetry.Instance{Started: s.started, Now: s.started.Add(time.Duration(s.seconds) * time.Second), Health: telemetry.Health{Status: "UP"}}
	s.fill(&answer, s.seconds, r.URL.Query().Get("since"))
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer)
}

// await returns the first view for the query of which done is true.
func (r *rig) await(query string, done func(view) bool) (v view) {
	r.t.Helper()
	values, err := url.ParseQuery(query)
	if err != nil {
		r.t.Fatal(err)
	}
	found := false
	defer func() {
		if !found {
			r.t.Log("the last view:", encoded(r.t, v))
		}
	}()
	testkit.Eventually(r.t, "a view of "+query, func() bool {
		s, err := r.current(r.t.Context())
		if err != nil {
			r.t.Fatal(err)
		}
		v = s.view(parseQuery(values))
		found = done(v)
		return found
	})
	return v
}

// settled waits until n instances have been asked.
func (r *rig) settled(query string, n int) view {
	r.t.Helper()
	return r.await(query, func(v view) bool { return v.Totals.Instances == n && v.Totals.Pending == 0 })
}

func encoded(t testing.TB, v view) string {
	text, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func titles(v view) (all []string) {
	for _, p := range v.Problems.Items {
		all = append(all, p.Title)
	}
	return all
}
