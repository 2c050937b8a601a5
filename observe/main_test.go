package observe_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/lb"
	"github.com/virga/virga/observe"
	"github.com/virga/virga/resilience"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func newObserver(t testing.TB, s observe.Settings, opts observe.Options) *observe.Observer {
	t.Helper()
	o, err := observe.New(s, opts)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func scrape(o *observe.Observer) string {
	w := httptest.NewRecorder()
	o.MetricsHandler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	return w.Body.String()
}

func expectSeries(t *testing.T, o *observe.Observer, lines ...string) {
	t.Helper()
	if _, err := o.Gatherer().Gather(); err != nil {
		t.Error(err)
	}
	page := scrape(o)
	for _, line := range lines {
		if !strings.Contains(page, "\n"+line+"\n") {
			name, _, _ := strings.Cut(line, "{")
			t.Errorf("no line %s among:\n%s", line, linesOf(page, name))
		}
	}
}

func linesOf(page, prefix string) string {
	var found strings.Builder
	for line := range strings.Lines(page) {
		if strings.HasPrefix(line, prefix) {
			found.WriteString(line)
		}
	}
	return found.String()
}

func serve(h http.Handler, method, target string, headers ...string) {
	r := httptest.NewRequest(method, target, nil)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	h.ServeHTTP(httptest.NewRecorder(), r)
}

// backend returns the address of a server that lasts as long as the test.
func backend(t *testing.T, h http.HandlerFunc) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func answering(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, "a private body")
	}
}

func users(servers ...string) client.Settings {
	return client.Settings{Services: map[string]client.Service{
		"users": {Servers: servers, Balancer: &lb.Settings{Rule: lb.RoundRobin}},
	}}
}

// newClient returns an observed client of the service "users".
func newClient(t *testing.T, o *observe.Observer, servers ...string) *client.Client {
	t.Helper()
	commands, err := resilience.NewSet(
		resilience.Config{Commands: map[string]resilience.Settings{resilience.Default: {Breaker: resilience.BreakerSettings{Kind: resilience.Native, SleepWindow: testkit.MaxWait}}}},
		resilience.Options{Hooks: o.CommandHooks()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(commands.Close)
	c, err := client.New(users(servers...), client.Options{Commands: commands, Hooks: o.ClientHooks()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	if err := o.Watch(observe.Sources{Client: c, Commands: commands}); err != nil {
		t.Fatal(err)
	}
	return c
}

func getUser(c *client.Client) *client.Method[struct{}, string] {
	return client.NewMethod[struct{}, string](client.NewAPI(c, "Users", "users"), "Get", "GET /user", nil)
}
