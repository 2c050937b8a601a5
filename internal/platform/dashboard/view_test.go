package dashboard

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/internal/telemetry"
	"github.com/virga/virga/registry"
)

// caller makes so many calls a second to users, of which some time out.
func caller(calls, timeouts int64, breaker string, p99 telemetry.Millis, peers ...telemetry.Peer) *script {
	return says(func(s *telemetry.Instance, seconds int64, _ string) {
		s.Circuits = []telemetry.Circuit{{
			Name: "Users#Get", Group: "users", State: breaker, Window: 10_000, Latency: telemetry.Latency{P99: p99},
			Total: telemetry.Counts{Calls: calls * seconds, Timeout: timeouts * seconds}, Waited: telemetry.Millis(calls*seconds) * p99 / 2,
		}}
		s.Services = []telemetry.Service{{Name: "users", Calls: uint64(calls * seconds), Failures: uint64(timeouts * seconds), Peers: peers}}
	})
}

func TestCircuitsAreSummedOverInstances(t *testing.T) {
	r := newRig(t, Settings{})
	users := r.serve("users", healthy())
	r.serve("users", healthy())
	r.serve("shop", caller(30, 0, "closed", 40))
	r.serve("shop", caller(10, 10, "open", 200, telemetry.Peer{Address: users.Addr(), Ejected: true, Latency: 80}))

	v := r.await("", func(v view) bool {
		return v.Totals.Instances == 4 && v.Totals.Rate == 40 && v.Circuits.Items[0].Rate == 40
	})
	c := v.Circuits.Items[0]
	got := fmt.Sprintf("%s %d/%d failing %v (%s) wait %v p99 %v", c.Target, c.Open, c.Hosts, c.Failing, c.Causes, c.Wait, c.P99)
	if want := "users 1/2 failing 10 (25% timed out) wait 40 p99 200"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if last := len(c.History.Rate) - 1; c.History.Rate[last] != 40 || c.History.Open[last] != 1 {
		t.Errorf("the history is %+v", c.History)
	}
	if e := v.Graph.Edges; len(e) != 1 || e[0].From != "shop" || e[0].To != "users" || !e[0].Open {
		t.Errorf("the graph is %s", encoded(t, view{Graph: v.Graph}))
	}
	want := []string{"Circuit Users#Get is open in 1 of 2 instances of shop", "1 of 2 instances of users is slow or failing"}
	r.await("", func(v view) bool { return slices.Equal(titles(v), want) })

	v = r.settled("page=service&service=USERS", 4)
	if first := v.Instances.Items[0]; first.Addr != users.Addr() || first.Health != "Ejected" || first.Latency != 80 || v.Service.Level != bad {
		t.Errorf("users is %s", encoded(t, v))
	}
}

func TestARestartIsNoDipAndNoSpike(t *testing.T) {
	before := &report{Instance: telemetry.Instance{Started: time.Unix(1, 0), Now: time.Unix(100, 0), Circuits: []telemetry.Circuit{{Total: telemetry.Counts{Calls: 1e6}}}}}
	after := &report{Instance: telemetry.Instance{Started: time.Unix(101, 0), Now: time.Unix(111, 0), Circuits: []telemetry.Circuit{
		{Total: telemetry.Counts{Calls: 70}, Rolling: telemetry.Counts{Calls: 70}, Window: 10_000},
	}}}
	if after.measure(before); after.circuitFlows[0].calls != 7 {
		t.Errorf("got %+v, want 7 calls a second", after.circuitFlows)
	}
}

func TestWhatIsWrongWithInstancesIsSaid(t *testing.T) {
	r := newRig(t, Settings{})
	r.serve("fine", healthy())
	r.serve("sick", says(func(s *telemetry.Instance, _ int64, _ string) {
		s.Health = telemetry.Health{Status: "DOWN", Components: map[string]telemetry.Component{"db": {Status: "DOWN", Error: "postgres://u:hunter2@db is away"}}}
	}))
	r.serve("picky", says(func(s *telemetry.Instance, _ int64, _ string) {
		s.Config = telemetry.Config{Version: "v1", Refused: "a.yml:3: banana"}
	}))
	r.serve("picky", says(func(s *telemetry.Instance, _ int64, _ string) { s.Config.Version = "v2" }))
	resting := listen(t, "fine", healthy())
	resting.Status = registry.OutOfService
	r.register(resting.Instance)
	crashing := r.serve("crashing", healthy())
	r.settled("", 6)
	crashing.stop()

	want := []string{"crashing has stopped answering", "sick is down", "1 of 2 instances of picky refused its new configuration"}
	v := r.await("", func(v view) bool { return slices.Equal(titles(v), want) })
	if detail := v.Problems.Items[1].Detail; detail != "db: postgres://db is away" || v.Totals.Up != 3 || v.Totals.Grave != 2 {
		t.Errorf("got %q and %+v", detail, v.Totals)
	}
	var order []string
	for _, svc := range r.settled("page=services", 6).Services.Items {
		order = append(order, svc.Name)
	}
	if want := []string{"crashing", "sick", "picky", "fine"}; !slices.Equal(order, want) {
		t.Errorf("the services are in the order %v, want %v", order, want)
	}
	configs := r.settled("page=config&q=PICKY", 6).Configs.Items
	if len(configs) != 2 || configs[0].Version != "v1" || configs[0].Error != "a.yml:3: banana" || configs[1].Status != "Versions differ" {
		t.Errorf("got %s", encoded(t, view{Configs: &list[*config]{Items: configs}}))
	}

	r.registry.Set("crashing", nil)
	want[0] = "crashing has left without deregistering"
	r.await("", func(v view) bool { return v.Totals.Services == 4 && slices.Equal(titles(v), want) })
	r.serve("crashing", healthy())
	r.await("", func(v view) bool { return v.Totals.Instances == 6 && slices.Equal(titles(v), want[1:]) })
}

func TestSecretsInMetadataAreMasked(t *testing.T) {
	r := newRig(t, Settings{})
	s := listen(t, "shop", healthy())
	s.Metadata = map[string]string{"user.password": "hunter2", "apiKey": "hunter2", "db": "mysql://root:hunter2@db/x", "team": "payments"}
	s.Tags = []string{"token=hunter2"}
	r.register(s.Instance)
	if text := encoded(t, r.settled("page=service&service=shop", 1)); strings.Contains(text, "hunter2") || !strings.Contains(text, `["team","payments"]`) {
		t.Error(text)
	}
}

func TestAFloodOfShortCircuitsDoesNotHideItsCause(t *testing.T) {
	r := newRig(t, Settings{})
	r.serve("shop", says(func(s *telemetry.Instance, seconds int64, since string) {
		s.Seq = uint64(seconds)
		for i := range uint64(maxPerKind) {
			s.Calls = append(s.Calls, telemetry.Call{
				ID: s.Seq*1000 + i, Start: s.Now, Service: "users", Command: "Users#Get",
				Outcome: telemetry.ShortCircuited, Cause: "the circuit was open", Fallback: telemetry.FallbackAnswered,
			})
		}
		if since == "0" {
			s.Calls = append(s.Calls, telemetry.Call{
				ID: 1, Start: s.Now.Add(-time.Second), Service: "users", Command: "Users#Get", TraceID: "4bf92f35",
				Outcome: telemetry.TimedOut, Cause: "no answer in time", Fallback: telemetry.FallbackAnswered, Deadline: 1000,
				Attempts: []telemetry.Attempt{{Instance: "a:1", Outcome: "answered", Status: 503}, {Instance: "b:1", Outcome: "timed out"}},
			})
		}
	}))
	v := r.await("page=calls", func(v view) bool { return v.Kinds.Total == 2 && v.Kinds.Items[0].More })
	if flood := v.Kinds.Items[0]; flood.Count != maxPerKind || flood.Before != "No answer in time." {
		t.Errorf("the flood is %+v", flood)
	}
	found := r.settled("page=calls&q=4bf92f35", 1).Kinds.Items
	if len(found) != 1 || found[0].Result != "fallback" || found[0].Attempts[0].Outcome != "answered 503" {
		t.Fatalf("the trace id finds %+v", found)
	}
	// The instance's clock is decades out.
	if age := time.Since(time.UnixMilli(found[0].At)); age < time.Second || age > time.Hour {
		t.Errorf("the call is %v old", age)
	}
	if calls := r.settled("page=calls&kind="+found[0].Kind, 1).Calls; calls.Total != 1 {
		t.Errorf("its kind has %d calls", calls.Total)
	}
}

func TestCallsAreCountedOnceAndNoneIsLostToARestart(t *testing.T) {
	r := newRig(t, Settings{})
	var run atomic.Int64
	instance := says(func(s *telemetry.Instance, _ int64, since string) {
		if s.Seq = uint64(run.Load()); since != fmt.Sprint(s.Seq) {
			s.Calls = []telemetry.Call{{ID: 1, Count: run.Load(), Start: s.Now, Outcome: telemetry.Rejected}}
		}
	})
	counts := func(want int64) {
		t.Helper()
		r.await("page=calls", func(v view) bool { return v.Kinds.Total == 1 && v.Kinds.Items[0].Count == want })
	}
	run.Store(3)
	r.serve("shop", instance)
	counts(3)
	run.Store(7)
	counts(7)
	instance.restart() // and by chance its Seq is what it was
	counts(14)
}

func TestTheJournalIsBounded(t *testing.T) {
	j, now := newJournal(), time.Now()
	for i := range 3 * maxKinds {
		j.add(registry.Instance{}, &report{received: now, Instance: telemetry.Instance{Now: now, Calls: []telemetry.Call{{ID: uint64(i), Start: now, Command: fmt.Sprint(i)}}}})
	}
	if kinds := j.list(now); len(kinds) != maxKinds || len(j.kindOf) != maxKinds {
		t.Errorf("%d kinds and %d calls are held", len(kinds), len(j.kindOf))
	}
	if kinds := j.list(now.Add(remembered + time.Second)); len(kinds)+len(j.kinds)+len(j.kindOf) != 0 {
		t.Errorf("%d kinds outlast their time", len(kinds))
	}
}

func TestRoutesKeepTheirOrderAndShowTheirTargets(t *testing.T) {
	r := newRig(t, Settings{})
	r.serve("users", healthy())
	for range 2 {
		r.serve("gateway", says(func(s *telemetry.Instance, _ int64, _ string) {
			s.Routes = []telemetry.Route{{Path: "/u/**", Location: "USERS"}, {Path: "/old/**", Location: "http://me:hunter2@legacy"}, {Path: "/**", Location: "gone"}}
		}))
	}
	var got []string
	for _, route := range r.settled("page=routes", 3).Routes.Items {
		got = append(got, fmt.Sprint(route.Path, " ", route.Target, " ", route.Holders, " ", route.Status))
	}
	if want := []string{"/u/** users 2 1 of 1 up", "/old/** http://legacy 2 Fixed address", "/** gone 2 Not in the registry"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRoutesThatDifferOnlyInPredicatesAreListedApart(t *testing.T) {
	r := newRig(t, Settings{})
	r.serve("gateway", says(func(s *telemetry.Instance, _ int64, _ string) {
		s.Routes = []telemetry.Route{
			{ID: "a", Path: "/**", Location: "users", Predicates: []string{"Host=a"}},
			{ID: "b", Path: "/**", Location: "users", Predicates: []string{"Method=GET", "Path=/**"}, Filters: []string{"StripPrefix=1"}},
			{ID: "c", Path: "/own", Location: "forward:/own", Predicates: []string{"Path=/own"}},
		}
	}))
	var got []string
	for _, route := range r.settled("page=routes", 1).Routes.Items {
		got = append(got, fmt.Sprintln(route.ID, route.Conditions, route.Filters, route.Holders, route.Status))
	}
	want := []string{"a [Host=a] [] 1 Not in the registry\n", "b [Method=GET] [StripPrefix=1] 1 Not in the registry\n", "c [] [] 1 The gateway itself\n"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAViewDoesNotGrowWithTheFleet(t *testing.T) {
	r := newRig(t, Settings{})
	r.serve("hub", says(func(s *telemetry.Instance, _ int64, _ string) {
		for i := range 1000 {
			name := fmt.Sprint("spoke-", i)
			s.Circuits = append(s.Circuits, telemetry.Circuit{Name: name, State: "open"})
			s.Services = append(s.Services, telemetry.Service{Name: name, Calls: 1})
		}
	}))
	v := r.settled("", 1)
	if v.Problems.Total != 1000 || len(v.Problems.Items) != excerptProblems || len(v.Graph.Nodes) != graphNodes || v.Graph.Hidden+len(v.Graph.Edges) != 1000 {
		t.Errorf("got %s", encoded(t, v))
	}
	for query, want := range map[string]int{"": pageRows, "&limit=100": 100, "&limit=99999": maxRows, "&limit=-1": pageRows, "&q=open+spoke-99": 11} {
		if got := len(r.settled("page=circuits"+query, 1).Circuits.Items); got != want {
			t.Errorf("%q gives %d circuits, want %d", query, got, want)
		}
	}
}
