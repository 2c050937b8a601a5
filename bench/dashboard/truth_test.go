package dashboard

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/virga/virga/examples/shop-business/business"
	"github.com/virga/virga/examples/shop-user-center/usercenter"
	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/internal/telemetry"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/observe"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/eureka"
	"github.com/virga/virga/service/servicetest"
)

// A scene is one fleet in one browser. Each case has services of its own in it.
type scene struct {
	tab
	fleet     *servicetest.Fleet
	registrar *eureka.Client
	repo      string
}

func TestThePageTellsTheTruth(t *testing.T) {
	repo := t.TempDir()
	fleet := servicetest.New(t, servicetest.WithConfigDir(repo))
	b, _ := watch(t, fleet)
	registrar, err := eureka.New(eureka.Settings{URLs: []string{fleet.Registry().URL() + "/eureka/"}}, eureka.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer registrar.Close()
	// They run in the test itself, since the fleet fails that.
	s := scene{b, fleet, registrar, repo}
	s.findsOneCall()
	s.saysWhyConfigurationIsOld()
	s.saysWhatGatewaysHide()
	s.keepsAServiceThatIsGone()
	s.admitsWhatAStreamLeavesOut()
	s.fitsLongNames()
}

func write(t testing.TB, file, text string) {
	t.Helper()
	if err := os.WriteFile(file, []byte(text+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
}

// register lists a handler as an instance that is no virga service.
func (s scene) register(service string, handler http.HandlerFunc) {
	server := httptest.NewServer(handler)
	s.t.Cleanup(server.Close)
	addr := netip.MustParseAddrPort(server.Listener.Addr().String())
	if err := s.registrar.Register(s.t.Context(), registry.Instance{ID: service, Service: service, Host: addr.Addr().String(), Port: int(addr.Port())}); err != nil {
		s.t.Fatal(err)
	}
}

func (s scene) findsOneCall() {
	users := s.fleet.StartN(2, usercenter.App())
	s.fleet.Start(business.App(), "shop-user-center.ribbon.ReadTimeout=100", "hystrix.command.default.circuitBreaker.sleepWindowInMilliseconds=600000")
	gateway := s.fleet.Start(servers.Gateway(), "virga.gateway.access-log=true")
	call := func(traceparent string) (id string) {
		req, _ := http.NewRequestWithContext(s.t.Context(), http.MethodGet, gateway.URL()+"/shop-business/api/v1/business/get/11", nil)
		req.Header.Set("Traceparent", traceparent)
		resp, err := http.DefaultClient.Do(req)
		if status, body := testkit.Answer(resp, err); status != http.StatusOK {
			s.t.Fatal(status, body)
		}
		return resp.Header.Get(observe.TraceIDHeader)
	}
	good := call("")
	for _, u := range users {
		u.Slow(testkit.MaxWait)
	}
	timedOut := call("")
	for _, u := range users {
		u.Fail(http.StatusServiceUnavailable)
	}
	testkit.Eventually(s.t, "the circuit to open", func() bool {
		call("")
		return eval[bool](s.tab, `document.body.innerText.includes("is open")`)
	})
	const own = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
	if id := call(own); !strings.Contains(own, "-"+id+"-") || !strings.Contains(gateway.Log(), "trace_id="+timedOut) {
		s.t.Errorf("the gateway returned %q, and logged:\n%s", id, gateway.Log())
	}
	for range 150 { // more than the journals keep
		call("")
	}

	for query, want := range map[string]string{
		own: "The circuit was open", timedOut: "timed out", good: "Only a sample is kept", "fell back": "Fell back", "read timeout": "timed out",
	} {
		s.visit("/circuits", "Circuits")
		s.visit("/calls?q="+query, "Calls")
		s.shows(":is(.call, .empty)", want)
	}
	s.visit("/circuits", "Circuits")
	s.visit("/calls", "Calls")
	s.click(".call a.trace")
	s.shows(".heading", "The calls of one trace")
	s.shows(".call:only-child", "Trace")
	s.inspect("trace")
	s.visit("/calls?kind=unknown", "Calls")
	s.shows(".empty", "no longer held")

	s.visit("/service?service=shop-user-center", "shop-user-center")
	s.filter(users[1].Service().Addr())
	s.shows("tbody tr:only-child", users[1].Service().Addr())
	s.inspect("instances")

	s.do(chromedp.EmulateViewport(1366, 300))
	s.visit("/overview", "attention")
	eval[any](s.tab, `scrollTo(0, 250)`)
	s.visit("/routes", "Routes")
	eval[any](s.tab, `history.back()`)
	s.shows("h1", "attention")
	if y := eval[int](s.tab, `Math.round(scrollY)`); y != 250 {
		s.t.Errorf("Back leaves the page at %d", y)
	}
}

func (s scene) saysWhyConfigurationIsOld() {
	shared, local := filepath.Join(s.repo, "picky.yml"), filepath.Join(s.t.TempDir(), "application.yml")
	write(s.t, local, "info.colour: red")
	picky := s.fleet.Start(business.App(), "spring.application.name=picky", "spring.config.location="+local)
	push := func(text string) {
		write(s.t, shared, text)
		_, _ = picky.Service().Config().Refresh(s.t.Context()) // the page has to say why it fails
	}
	s.visit("/config?q=picky", "Configuration")
	push("shop.coupons:\n  new-recommender: flase")
	s.shows("pre.error", "flase")
	push("shop.coupons:\n\tnew-recommender: false")
	s.shows("td .badge", "Source has an error")
	s.shows("pre.error", "picky.yml")
	s.shows(`nav [href="#/config"] .alerts`, "1")
	s.inspect("broken-source")
	if text := eval[string](s.tab, `document.body.innerText`); strings.Contains(text, "flase") {
		s.t.Errorf("the page has the old reason: %s", text)
	}
	push("shop.coupons:\n  new-recommender: false")
	s.shows("td .badge", "In use")
	write(s.t, local, "info.colour: green")
	s.shows("td.changed", "info.colour")

	for _, typo := range []string{"ture", "fasle"} {
		file := filepath.Join(s.t.TempDir(), "application.yml")
		write(s.t, file, "info.colour: red")
		s.fleet.Start(business.App(), "spring.application.name=twins", "spring.config.location="+file)
		write(s.t, file, "shop.coupons.new-recommender: "+typo)
	}
	s.visit("/config?q=twins", "Configuration")
	s.shows("pre.error", "ture")
	s.shows("pre.error", "fasle")
}

func (s scene) saysWhatGatewaysHide() {
	file := filepath.Join(s.t.TempDir(), "application.yml")
	write(s.t, file, "zuul.routes.shop.service-id: shop-business")
	s.fleet.Start(servers.Gateway(), "spring.application.name=edited", "spring.config.location="+file)
	s.fleet.Start(servers.Gateway(), "spring.application.name=locked", "spring.security.user.password=hunter2")
	write(s.t, file, "zuul.routes.shop.strip-prefix: perhaps\nzuul.routes.lost.service-id: nowhere")
	s.visit("/routes", "Routes")
	s.shows(".problems", "edited refused its new configuration")
	s.shows(".unseen", "lockedIt wants a password")
	s.inspect("hidden-routes")
	s.visit("/config", "Configuration")
	s.shows(".unseen", "lockedIt wants a password")
}

func (s scene) keepsAServiceThatIsGone() {
	s.fleet.Start(usercenter.App(), "spring.application.name=resting", "eureka.instance.instance-id=resting")
	lone := s.fleet.Start(usercenter.App(), "spring.application.name=lone", "eureka.instance.instance-id=lone")
	s.visit("/service?service=lone", "lone")
	s.shows("td .badge", "Up")
	lone.Kill()
	s.shows(".problems", "lone has stopped answering")
	// To its clients, a registry that evicts an instance is one that has been told to drop it.
	if err := s.registrar.Deregister(s.t.Context(), registry.Instance{Service: "lone", ID: "lone"}); err != nil {
		s.t.Fatal(err)
	}
	s.keepsShowing(".problems", "lone has left without deregistering", 3)

	req, _ := http.NewRequestWithContext(s.t.Context(), http.MethodPut, s.fleet.Registry().URL()+"/eureka/apps/RESTING/resting/status?value=OUT_OF_SERVICE", nil)
	if status, body := testkit.Answer(http.DefaultClient.Do(req)); status != http.StatusOK {
		s.t.Fatal(status, body)
	}
	s.visit("/service?service=resting", "resting")
	s.shows(".verdict.bad .problems", "resting has no instance in service")
	s.visit("/services", "Services")
	s.inspect("gone")
}

func (s scene) admitsWhatAStreamLeavesOut() {
	s.register("legacy", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/hystrix.stream" {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, strings.Repeat(`data: {"type":"HystrixCommand","name":"Stock#get","isCircuitBreakerOpen":true,"rollingCountFailure":9}`+"\n\n", 2))
	})
	s.visit("/service?service=legacy", "legacy")
	s.click(".problems a")
	s.shows("h1", "Circuits")
	s.click(".circuits .num a")
	s.shows(".unseen", "Only its circuits are known")
	s.shows(".empty", "Calls may be failing all the same")
}

func (s scene) fitsLongNames() {
	const host = "orders-7d9f8c6b5-x2k4p.orders.production.svc.cluster.example:8080"
	callees := []string{strings.Repeat("w", 40), strings.Repeat("👩‍🚀", 20)}
	s.register("verbose", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(telemetry.Instance{
			Started: time.Unix(1, 0), Now: time.Unix(2, 0),
			Services: []telemetry.Service{{Name: callees[0], Calls: 1}, {Name: callees[1], Calls: 1}},
			Calls:    []telemetry.Call{{Start: time.Unix(2, 0), Outcome: telemetry.Failed, Attempts: []telemetry.Attempt{{Instance: host, Outcome: "timed out"}}}},
		})
	})
	s.visit("/service?service=verbose", "verbose")
	s.shows(".who", host)
	s.shows(".node .label", "👩‍🚀…👩‍🚀")
	s.inspect("long-names")
	if eval[bool](s.tab, `[...document.querySelectorAll(".node text")].some((e) => e.getBBox().x + e.getBBox().width > 196)`) {
		s.t.Error("a name overruns its box")
	}
}
