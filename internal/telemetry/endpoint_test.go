package telemetry_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/telemetry"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/resilience"
	"github.com/virga/virga/service"
	"github.com/virga/virga/service/servicetest"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// app answers every request with status.
func app(name string, status int) service.App {
	return service.App{Name: name, Build: func(*service.Service) (http.Handler, error) {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "a private body", status) }), nil
	}}
}

func poll(t *testing.T, inst *servicetest.Instance, since uint64) (s telemetry.Instance) {
	t.Helper()
	status, body := inst.Get(fmt.Sprint(telemetry.Path, "?since=", since))
	if err := json.Unmarshal([]byte(body), &s); err != nil || status != http.StatusOK || strings.Contains(body, "private") {
		t.Fatalf("%d, %v: %s", status, err, body)
	}
	return s
}

func getUser(caller *servicetest.Instance) func(context.Context) {
	m := client.NewMethod[string, string](client.NewAPI(caller.Service().Client(), "Users", "users"), "Get", "GET /get/{id}",
		func(r *client.Request, id string) { r.Path("id", id); r.Query("token", id) })
	m.Fallback = func(context.Context, string, error) (string, error) { return "guest", nil }
	return func(ctx context.Context) { _, _ = m.Call(ctx, "private") }
}

func TestTheCallsThatOpenedACircuitOutlastItsShortCircuits(t *testing.T) {
	fleet := servicetest.New(t)
	fleet.Start(app("users", 500))
	caller := fleet.Start(app("shop", 200), "hystrix.command.default.circuitBreaker.sleepWindowInMilliseconds=600000")
	get := getUser(caller)
	var calls int64
	testkit.Eventually(t, "the circuit to open", func() bool {
		get(t.Context())
		calls++
		return poll(t, caller, 0).Circuits[0].State == "open"
	})
	before := poll(t, caller, 0)
	for range 1000 {
		get(t.Context())
	}
	caller.Get("/")

	s := poll(t, caller, 0)
	flood, opener, circuit := s.Calls[0], s.Calls[len(s.Calls)-1], s.Circuits[0]
	if flood.Outcome != telemetry.ShortCircuited || flood.Count < 1000 || flood.Fallback != telemetry.FallbackAnswered || flood.Breaker != "open" {
		t.Errorf("the flood: %+v", flood)
	}
	if opener.Cause != "the service answered 500 Internal Server Error" || opener.Route != "/get/{id}" || opener.Breaker != "closed" ||
		opener.Fallback != telemetry.FallbackAnswered || len(opener.Attempts) != 1 || opener.Attempts[0].Status != 500 || opener.Deadline == 0 {
		t.Errorf("the first failure: %+v", opener)
	}
	if total := circuit.Total; total.Calls != calls+1000 || total.Fallback != total.Calls || total.Failure != int64(len(s.Calls)-1) || circuit.Latency.Max == 0 {
		t.Errorf("after %d calls, %d entries and %+v", calls+1000, len(s.Calls), circuit)
	}
	if s.Name != "shop" || s.Health.Status != "UP" || s.Health.Components["hystrix"].Status != "CIRCUIT_OPEN" || s.Served.Requests != 1 ||
		s.Services[0].Name != "users" || s.Services[0].Peers[0].Failures == 0 {
		t.Errorf("%+v", s)
	}
	if changed := poll(t, caller, before.Seq).Calls; len(changed) != 1 || changed[0].ID != flood.ID {
		t.Errorf("since %d: %+v", before.Seq, changed)
	}
	if status, _ := caller.Get(telemetry.Path + "?since=yesterday"); status != http.StatusBadRequest {
		t.Errorf("a bad since got %d", status)
	}
}

func TestATimeoutNamesTheClockThatRanOut(t *testing.T) {
	fleet := servicetest.New(t)
	fleet.Start(app("users", 200)).Slow(time.Hour)
	for _, c := range []struct {
		key, want string
		timeLimit time.Duration
	}{
		{"hystrix.command.default.execution.isolation.thread.timeoutInMilliseconds=500", "the command's timeout of 5", time.Hour},
		{"ribbon.ReadTimeout=60000", "that the caller had left", 500 * time.Millisecond},
		{"ribbon.ReadTimeout=50", "read", time.Hour},
	} {
		caller := fleet.Start(app("shop", 200), c.key)
		get := getUser(caller)
		testkit.Eventually(t, c.want, func() bool { // a stalled machine can let another clock win
			ctx, cancel := context.WithTimeout(t.Context(), c.timeLimit)
			defer cancel()
			get(ctx)
			call := poll(t, caller, 0).Calls[0]
			t.Log(call.Cause)
			return call.Outcome == telemetry.TimedOut && strings.Contains(call.Cause, c.want)
		})
	}
}

func TestAGatewayTellsOfItsRoutesAndFallbacks(t *testing.T) {
	fleet := servicetest.New(t)
	gateway := fleet.Gateway()
	if err := fleet.Configure("gateway", "zuul.routes.coupons.path=/c/**", "zuul.routes.users.path=/u/**", "virga.gateway.fallbacks.coupons.body=[]"); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{"/c/private?private", "/c/private", "/u/private"} {
		gateway.Get(path)
	}
	testkit.Eventually(t, "the requests to end", func() bool { return poll(t, gateway, 0).Served.Requests == 3 })
	s := poll(t, gateway, 0)
	var got []string
	for _, c := range s.Calls {
		got = append(got, fmt.Sprintf("%s:%d:%s:%s", c.Service, c.Count, c.Outcome, c.Fallback))
	}
	if fmt.Sprint(got) != "[users:1:no instance: coupons:2:no instance:answered]" || len(s.Routes) != 2 || s.Routes[0].Path != "/c/**" {
		t.Errorf("calls %q, routes %+v", got, s.Routes)
	}
}

func TestOwnCommandsShowAndAHungCheckHoldsUpNoPoll(t *testing.T) {
	fleet := servicetest.New(t)
	inst := fleet.Start(app("shop", 200), "virga.health.interval=1ms", "virga.health.timeout=1h")
	circuit, err := inst.Service().Commands().Define(resilience.Spec{Name: "Charge", Settings: resilience.Settings{Timeout: time.Hour}})
	if err != nil {
		t.Fatal(err)
	}
	_, _ = resilience.For[int](circuit).Do(t.Context(),
		func(context.Context) (int, error) {
			return 0, errors.New("POST https://bank/pay?card=private: declined")
		},
		func(context.Context, error) (int, error) { return 0, nil })
	inst.Service().AddHealthCheck("hung", func(ctx context.Context) error { <-ctx.Done(); return nil })

	s := poll(t, inst, 0)
	if c := s.Calls[0]; len(s.Calls) != 1 || c.Command != "Charge" || c.Fallback != telemetry.FallbackAnswered || !strings.HasSuffix(c.Cause, "declined") {
		t.Errorf("%+v", s.Calls)
	}
	if s.Config.Version == "" {
		t.Errorf("%+v", s.Config)
	}
}

// BenchmarkPoll includes the poller's side of the socket.
func BenchmarkPoll(b *testing.B) {
	fleet := servicetest.New(b)
	fleet.StartN(3, app("users", 200))
	caller := fleet.Start(app("shop", 200))
	getUser(caller)(b.Context())
	for b.Loop() {
		_, body := caller.Get(telemetry.Path)
		b.SetBytes(int64(len(body)))
	}
}
