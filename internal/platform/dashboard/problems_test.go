package dashboard

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/telemetry"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry"
)

func (r *rig) awaitProblems(want ...string) view {
	r.t.Helper()
	return r.await("", func(v view) bool { return v.Totals.Pending == 0 && slices.Equal(titles(v), want) })
}

func TestAPeerIsBlamedOnlyForWhatLasts(t *testing.T) {
	fast := telemetry.Peer{Address: "fast", Latency: 10}
	for name, c := range map[string]struct {
		before, now telemetry.Peer
		calls       uint64
		want        bool
	}{
		"no success since it failed": {telemetry.Peer{Failures: 1, Streak: 1}, telemetry.Peer{Failures: 1, Streak: 1}, 5, true},
		"more failures":              {telemetry.Peer{Failures: 7, Streak: 1}, telemetry.Peer{Failures: 9, Streak: 3}, 5, true},
		"slow twice":                 {telemetry.Peer{Latency: 900}, telemetry.Peer{Latency: 600}, 5, true},
		"one failure just now":       {telemetry.Peer{}, telemetry.Peer{Failures: 1, Streak: 1}, 5, false},
		"successes between failures": {telemetry.Peer{Failures: 7, Streak: 1}, telemetry.Peer{Failures: 8, Streak: 1}, 5, false},
		"slow once":                  {telemetry.Peer{Latency: 12}, telemetry.Peer{Latency: 600}, 5, false},
		"in another zone":            {telemetry.Peer{Latency: 150}, telemetry.Peer{Latency: 150}, 5, false},
		"no longer called":           {telemetry.Peer{Failures: 1, Streak: 1}, telemetry.Peer{Failures: 1, Streak: 1}, 0, false},
	} {
		before, now := &report{}, &report{}
		before.Services = []telemetry.Service{{Peers: []telemetry.Peer{fast, c.before}}}
		now.Services = []telemetry.Service{{Calls: c.calls, Peers: []telemetry.Peer{fast, c.now}}}
		now.Now = now.Now.Add(2 * idleAfter)
		now.measure(before)
		if now.distrusts[pair{}] != c.want || now.distrusts[pair{name: "fast"}] {
			t.Errorf("%s: it distrusts %v", name, now.distrusts)
		}
	}
}

func TestOnlyACrashOrTheLastDepartureIsMissed(t *testing.T) {
	r := newRig(t, Settings{})
	var stopping atomic.Bool
	crashing, staying := r.serve("users", healthy()), r.serve("users", healthy())
	leaving := r.serve("users", says(func(s *telemetry.Instance, _ int64, _ string) {
		if stopping.Load() {
			s.Health.Status = "OUT_OF_SERVICE"
		}
	}))
	r.settled("", 3)

	// A registry that is polled lists an instance for a while after it has stopped.
	stopping.Store(true)
	r.await("", func(v view) bool { return v.Totals.Up == 2 })
	leaving.stop()
	r.awaitProblems("1 of 3 instances of users has stopped answering")
	r.registry.Set("users", []registry.Instance{crashing.Instance, staying.Instance})
	r.awaitProblems()

	crashing.stop()
	r.awaitProblems("1 of 2 instances of users has stopped answering")
	r.registry.Set("users", []registry.Instance{staying.Instance})
	r.awaitProblems("1 of 2 instances of users has left without deregistering")
	r.serve("users", healthy())
	r.awaitProblems()

	r.registry.Set("users", nil)
	r.awaitProblems("users has no instance left")
}

func TestAServiceThatFailsCallersOutsideTheFleetIsAProblem(t *testing.T) {
	r := newRig(t, Settings{})
	r.serve("edge", says(func(s *telemetry.Instance, seconds int64, _ string) {
		s.Served = telemetry.Served{Requests: uint64(10 * seconds), Errors: uint64(2 * seconds)}
	}))
	r.serve("fine", says(func(s *telemetry.Instance, seconds int64, _ string) {
		s.Served = telemetry.Served{Requests: uint64(100 * seconds), Errors: uint64(seconds)}
	}))
	r.awaitProblems("20% of requests to edge fail")
}

func TestAServerThatIsDownStandsForThoseThatMissIt(t *testing.T) {
	node := listen(t, "", http.NotFoundHandler())
	server, err := parseServer(theConfigServer, node.URL())
	if err != nil {
		t.Fatal(err)
	}
	r := newRig(t, Settings{Servers: []Server{server}})
	r.serve("shop", says(func(s *telemetry.Instance, _ int64, _ string) {
		s.Health.Components = map[string]telemetry.Component{"config": {Status: telemetry.Unreachable}}
	}))
	r.awaitProblems("shop cannot reach the config server")
	node.stop()
	if v := r.awaitProblems("the config server does not answer"); v.Totals.Instances != 1 || v.Totals.Services != 1 {
		t.Errorf("the server is counted: %+v", v.Totals)
	}
}

func TestAServerThatRefusesTheDashboardIsNotTakenForHealthy(t *testing.T) {
	for status, want := range map[int]int{http.StatusUnauthorized: 1, http.StatusNotFound: 0} {
		node := listen(t, "", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
		server, err := parseServer(theConfigServer, node.URL())
		if err != nil {
			t.Fatal(err)
		}
		r := newRig(t, Settings{Servers: []Server{server}})
		r.serve("shop", says(func(*telemetry.Instance, int64, string) {}))
		testkit.Eventually(t, fmt.Sprint("a verdict on the status ", status), func() bool {
			v := r.settled("", 1)
			return node.asked.Load() > 0 && v.Totals.ClosedServers == want && v.Totals.Problems == 0
		})
	}
}

func TestServersComeFromTheKeys(t *testing.T) {
	const own = "eureka.client.service-url.defaultZone: http://ops:pw@a/eureka/,https://b/eureka/\nvirga.bus.url: c\n"
	for keys, want := range map[string]string{
		own: "[the registry a:80 ops the registry b:443  the bus c:4222 ] <nil>",
		own + "virga.dashboard.servers: {registry: '', config: 'http://d:8888'}": "[the config server d:8888  the bus c:4222 ] <nil>",
	} {
		snapshot, err := configcenter.Parse("a.yml", keys)
		if err != nil {
			t.Fatal(err)
		}
		s, err := springkeys.Read(snapshot, ReadSettings)
		var servers []string
		for _, server := range s.Servers {
			servers = append(servers, server.instance.Service, server.instance.Addr(), server.login.Username)
		}
		if got := fmt.Sprint(servers, err); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if _, err := parseServer(theRegistry, "nats://a"); err == nil {
		t.Error("a bus is taken for a registry")
	}
}

func TestInstancesThatRefuseForDifferentReasonsHaveARowEach(t *testing.T) {
	r := newRig(t, Settings{})
	for _, why := range []string{"banana", "cherry"} {
		r.serve("picky", says(func(s *telemetry.Instance, _ int64, _ string) {
			s.Config = telemetry.Config{Version: "v1", Refused: why}
		}))
	}
	if rows := r.settled("page=config", 2).Configs.Items; len(rows) != 2 || rows[0].Error == rows[1].Error {
		t.Errorf("got %+v", rows)
	}
}

func TestActuatorIsReadAsFarAsItIsExposed(t *testing.T) {
	r := newRig(t, Settings{})
	down, open := http.NewServeMux(), http.NewServeMux()
	down.HandleFunc(healthPath, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/vnd.spring-boot.actuator.v3+json")
		w.WriteHeader(http.StatusServiceUnavailable)
		fmt.Fprint(w, `{"status":"DOWN","components":{"db":{"status":"DOWN","details":{"error":"no connection"}}}}`)
	})
	open.Handle(healthPath, answers("application/json", `{"status":"UP"}`))
	open.Handle(breakersPath, answers("application/json", `{"circuitBreakers":{"stock":{"state":"OPEN"},"idle":{"state":"DISABLED"}}}`))
	r.serve("down", down)
	r.serve("open", open)
	v := r.awaitProblems("Circuit stock is open in open", "down is down")
	if p := v.Problems.Items; p[0].Page != "circuits" || p[1].Detail != "db: no connection" || v.Circuits.Total != 2 {
		t.Errorf("got %s", encoded(t, v))
	}
}

func TestTheLoginInAServersURLGoesOnlyToThatServer(t *testing.T) {
	server, err := parseServer(theConfigServer, "http://ops:hunter2@config:8888")
	if err != nil {
		t.Fatal(err)
	}
	a, namesake := newAsker(Settings{Servers: []Server{server}}), server.instance
	namesake.Host = "elsewhere"
	if own, other := a.loginFor(server.instance), a.loginFor(namesake); own != (Login{"ops", "hunter2"}) || other != (Login{}) {
		t.Errorf("the server gets %v, and an instance of its name %v", own, other)
	}
}
