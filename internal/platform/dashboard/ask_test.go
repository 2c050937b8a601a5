package dashboard

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/access"
	"github.com/virga/virga/internal/telemetry"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/static"
	"github.com/virga/virga/resilience"
)

func answers(contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		_, _ = io.WriteString(w, body)
	}
}

func TestLoginsGoOnlyToInstancesThatAskForThem(t *testing.T) {
	r := newRig(t, Settings{Login: Login{Password: "hunter2"}, Logins: map[string]Login{"OWN_LOGIN": {"ops", "hunter3"}}})
	var leaks atomic.Int64
	curious := func(next http.Handler) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "" {
				leaks.Add(1)
			}
			next.ServeHTTP(w, r)
		}
	}
	elsewhere := listen(t, "", healthy())
	guard := access.Policy{Password: "hunter2"}
	r.serve("open", curious(healthy()))
	r.serve("guarded", guard.Protect(healthy()))
	r.serve("own-login", access.Policy{Username: "ops", Password: "hunter3"}.Protect(healthy()))
	r.serve("other-login", access.Policy{Password: "another"}.Protect(healthy()))
	r.serve("moved", guard.Protect(http.RedirectHandler(elsewhere.URL()+telemetry.Path, http.StatusTemporaryRedirect)))

	v := r.settled("page=services", 5)
	want := map[string]string{"other-login": "It refuses the dashboard's user name and password.", "moved": noteAbsent}
	for _, svc := range v.Services.Items {
		if svc.Note != want[svc.Name] {
			t.Errorf("%s: got %q, want %q", svc.Name, svc.Note, want[svc.Name])
		}
	}
	if leaks.Load() > 0 || elsewhere.asked.Load() > 0 || strings.Contains(encoded(t, v), "hunter") {
		t.Errorf("%d logins were sent unasked, and %d redirects followed", leaks.Load(), elsewhere.asked.Load())
	}
}

func TestInstancesThatTellNothingStillAppear(t *testing.T) {
	r := newRig(t, Settings{Ignored: []string{"REDIS"}})
	redis := r.serve("redis", healthy())
	want := map[string]string{"redis": "ignored-services"}
	for name, c := range map[string]struct {
		handler http.Handler
		note    string
	}{
		"java":      {http.NotFoundHandler(), noteAbsent},
		"catch-all": {answers("text/html", "<h1>shop</h1>"), noteAbsent},
		"json":      {answers("application/json", `{"code":404}`), noteAbsent},
		"guarded":   {access.Policy{Password: "x"}.Protect(healthy()), "set virga.dashboard.instances.password"},
		"long":      {answers("application/json", strings.Repeat(" ", maxAnswer+1)), "over 4 MiB"},
		"wide":      {answers("application/json", `{"circuits":[`+strings.Repeat("{},", maxValues+1)+`{}]}`), "200000 values"},
	} {
		r.serve(name, c.handler)
		want[name] = c.note
	}
	v := r.settled("page=services", len(want))
	for _, svc := range v.Services.Items {
		if !strings.Contains(svc.Note, want[svc.Name]) || svc.Level != unknown || svc.Up != 1 {
			t.Errorf("%s is %+v, want the note %q", svc.Name, svc, want[svc.Name])
		}
	}
	if v.Totals.Limited != len(want) || v.Totals.Problems != 0 || redis.asked.Load() != 0 {
		t.Errorf("got %+v, with %d requests to an ignored service", v.Totals, redis.asked.Load())
	}
}

func TestManagementIsFoundWhereTheMetadataSays(t *testing.T) {
	r := newRig(t, Settings{})
	main, management := listen(t, "shop", http.NotFoundHandler()), listen(t, "", http.StripPrefix("/ops", healthy()))
	main.Metadata = map[string]string{"management.port": strconv.Itoa(management.Port), "management.context-path": "ops/actuator"}
	r.register(main.Instance)
	if v := r.settled("", 1); v.Totals.Limited != 0 || main.asked.Load() != 0 {
		t.Errorf("got %+v, with %d requests to the main port", v.Totals, main.asked.Load())
	}
}

func TestCircuitsAreReadFromHystrixStream(t *testing.T) {
	set, err := resilience.NewSet(resilience.Config{}, resilience.Options{CircuitPrefix: t.Name()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(set.Close)
	mux := http.NewServeMux()
	mux.Handle("/hystrix.stream", set.StreamHandler())
	r := newRig(t, Settings{})
	r.serve("idle", mux)
	r.serve("users", http.NotFoundHandler())
	event := `data: {"type":"HystrixCommand","name":"Users#get(long)","group":"USERS","isCircuitBreakerOpen":true,"rollingCountSuccess":10,` +
		`"rollingCountShortCircuited":30,"latencyTotal":{"99":250},"propertyValue_metricsRollingStatisticalWindowInMilliseconds":10000}` + "\n\n"
	r.serve("java", answers("text/event-stream;charset=UTF-8", "ping: \n\n"+`data: {"type":"HystrixThreadPool","name":"p"}`+"\n\ndata: {\n\n"+event+event))

	v := r.await("", func(v view) bool { return v.Totals.Instances == 3 && v.Totals.Pending == 0 && v.Circuits.Total == 1 })
	c := v.Circuits.Items[0]
	if c.Hosts != 1 || c.Open != 1 || c.Rate != 4 || c.Failing != 3 || c.P99 != 250 || c.Target != "users" || v.Totals.Limited != 1 || !v.Graph.Edges[0].Open {
		t.Errorf("got %s", encoded(t, v))
	}
}

func TestSilentInstancesHoldUpNoOthers(t *testing.T) {
	r := newRig(t, Settings{})
	silent := listen(t, "asleep", http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	var many []registry.Instance
	for i := range 100 {
		inst := silent.Instance
		inst.ID = fmt.Sprint(i)
		many = append(many, inst)
	}
	r.registry.Set("asleep", many)
	awake := r.serve("awake", healthy())
	r.await("", func(v view) bool {
		return v.Totals.Pending == 100 && awake.asked.Load() > 5 && silent.asked.Load() == 100
	})
}

func TestInstancesAreAskedNoFasterThanTheRate(t *testing.T) {
	const perSecond = 50
	r := newRig(t, Settings{Rate: perSecond})
	one := listen(t, "shop", healthy())
	for i := range 40 {
		one.ID = fmt.Sprint(i)
		r.register(one.Instance)
	}
	began := time.Now()
	v := r.settled("", 40)
	if asked, most := one.asked.Load(), int64(time.Since(began).Seconds()*perSecond)+2; asked > most || v.Round != 800 {
		t.Errorf("%d requests, want at most %d, and a round of %d ms", asked, most, v.Round)
	}
}

func TestInstancesAreAskedOnlyWhileSomeoneWatches(t *testing.T) {
	r := newRig(t, Settings{Linger: 300 * time.Millisecond})
	shop := r.serve("shop", healthy())
	expectQuiet := func() {
		t.Helper()
		before := shop.asked.Load()
		time.Sleep(5 * r.settings.Interval)
		if n := shop.asked.Load() - before; n > 1 { // one may have been on its way
			t.Fatalf("%d requests with nobody watching", n)
		}
	}
	for range 2 {
		expectQuiet()
		r.settled("", 1)
		testkit.Eventually(t, "the dashboard to rest", func() bool { return r.session.Load().latest.Load() == nil })
	}
}

// A flakyRegistry fails to list its services while it is down.
type flakyRegistry struct {
	*static.Registry
	down atomic.Bool
}

func (f *flakyRegistry) Services(ctx context.Context, since registry.Version) ([]string, registry.Version, error) {
	if f.down.Load() {
		return nil, 0, errors.New("connection refused")
	}
	return f.Registry.Services(ctx, since)
}

func TestALostRegistryIsSaidAndItsInstancesKept(t *testing.T) {
	flaky := &flakyRegistry{Registry: static.New(listen(t, "shop", healthy()).Instance)}
	cache := registry.NewCache(flaky, registry.CacheOptions{})
	defer cache.Close()
	r := &rig{t: t, Dashboard: New(Settings{Interval: 40 * time.Millisecond, Timeout: testkit.MaxWait}, Options{Discovery: cache})}
	defer r.Close()
	r.settled("", 1)
	flaky.down.Store(true)
	flaky.Set("none", nil) // ends the request that is waiting
	r.await("", func(v view) bool { return v.Registry.Error == "connection refused" && v.Totals.Up == 1 })
	flaky.down.Store(false)
	r.await("", func(v view) bool { return v.Registry == registryStatus{Known: true} })
}

// Whatever one instance says, every page must still encode for everyone.
func FuzzAnswer(f *testing.F) {
	const head = `{"started":"2001-01-01T00:00:00Z","now":"2001-01-01T00:00:01Z",`
	f.Add(head + `"circuits":[{"name":"a","windowMs":1e-300,"waitedMs":1e308,"rolling":{"calls":9223372036854775807,"failure":-1},"latency":{"mean":1e308,"p99":1e308}}]}`)
	f.Add(head + `"services":[{"name":"shop","calls":18446744073709551615,"instances":[{"address":":0","latencyMs":1e308,"ejected":true}]},{"name":"shop"}],"routes":[{}]}`)
	f.Add(head + `"calls":[{"count":-5,"start":"9999-01-01T00:00:00Z","attempts":[{"durationMs":-1}]},{"outcome":"short-circuited"}],"health":{"status":"DOWN"}}`)
	f.Add(`data: {"type":"HystrixCommand","name":"shop","rollingCountSuccess":9223372036854775807,"rollingCountFailure":5,"latencyTotal_mean":1e308}`)
	f.Add("resilience4j_circuitbreaker_calls_seconds_sum{name=\"shop\"} NaN\nresilience4j_circuitbreaker_state{state=\"open\"} 1\nprocess_start_time_seconds 1e300")
	f.Fuzz(func(t *testing.T, said string) {
		cache := registry.NewCache(static.New(), registry.CacheOptions{})
		defer cache.Close()
		c := newCollector(Settings{Interval: time.Second, Rate: 1}, follow(cache), newAsker(Settings{}))
		defer c.listing.close()
		c.members = []*member{{Instance: registry.Instance{Service: "shop"}}}
		for round := range 2 {
			r, err := readState(strings.NewReader(said))
			if err != nil {
				r = readStream(strings.NewReader(said))
			}
			if err != nil && len(r.Circuits) == 0 {
				r = &report{source: fromActuator}
				_, _ = r.readMetrics(strings.NewReader(said), "actuator"), r.readBreakers(strings.NewReader(said))
				r.bound()
			}
			r.Now = r.Now.Add(time.Duration(round))
			c.record(c.members[0], answer{report: r})
			s := c.summarise(time.Now())
			for _, page := range []string{"overview", "service", "services", "circuits", "calls", "config", "routes"} {
				encoded(t, s.view(query{page: page, service: "shop"}))
			}
		}
	})
}
