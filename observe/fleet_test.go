package observe_test

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/observe"
	"github.com/virga/virga/service"
	"github.com/virga/virga/service/servicetest"
)

func TestAGatewayKeepsNothingOfAServiceThatHasLeft(t *testing.T) {
	testkit.Slow(t, "simulates many requests")
	fleet := servicetest.New(t)
	serving := func(name string) service.App {
		return service.App{Name: name, Build: func(*service.Service) (http.Handler, error) { return answering(200), nil }}
	}
	fleet.Start(serving("staying"))
	leaving := fleet.Start(serving("leaving"))
	gateway := fleet.Gateway()
	mentions := func(name string) int {
		_, page := gateway.Get("/actuator/prometheus")
		return strings.Count(page, name)
	}
	for _, name := range []string{"staying", "leaving"} {
		if status, _ := gateway.Get("/" + name + "/7"); status != 200 || mentions(name) == 0 {
			t.Fatalf("%s: status %d, %d mentions in the metrics", name, status, mentions(name))
		}
	}
	before := mentions("staying")

	leaving.Stop()
	testkit.Eventually(t, "its series to go", func() bool { return mentions("leaving") == 0 })
	if held := gateway.Service().Client().Stats(); len(held) != 1 || mentions("staying") != before {
		t.Errorf("the client holds %+v, and the other service has %d of %d mentions", held, mentions("staying"), before)
	}
	fleet.Start(serving("leaving"))
	testkit.Eventually(t, "it to be called again", func() bool {
		status, _ := gateway.Get("/leaving/7")
		return status == 200
	})
}

// TestAFleetsMetricsAreThoseOfTheManual brings every metric about, at a gateway.
func TestAFleetsMetricsAreThoseOfTheManual(t *testing.T) {
	fleet := servicetest.New(t, servicetest.WithBus())
	instances := fleet.StartN(2, service.App{Name: "users", Build: func(*service.Service) (http.Handler, error) { return answering(200), nil }})
	gateway := fleet.Gateway()
	getUser(gateway.Service().Client()) // a command with a pool
	for _, inst := range instances {
		inst.Kill()
	}
	var page string
	testkit.Eventually(t, "the circuit to open", func() bool {
		gateway.Get("/users/7")
		_, page = gateway.Get("/actuator/prometheus")
		return strings.Contains(page, `reason="unavailable"`)
	})
	problems, err := promlint.New(strings.NewReader(page)).Lint()
	// Spring Cloud Gateway's labels are in camel case.
	problems = slices.DeleteFunc(problems, func(p promlint.Problem) bool { return strings.HasPrefix(p.Metric, "spring_cloud_gateway") })
	if err != nil || len(problems) > 0 {
		t.Errorf("promlint: %v, %v", problems, err)
	}

	families, err := gateway.Service().Observer().Gatherer().Gather()
	if err != nil {
		t.Fatal(err)
	}
	served := map[string]string{}
	for _, f := range families {
		var labels []string
		for _, l := range f.GetMetric()[0].GetLabel() {
			labels = append(labels, l.GetName())
		}
		if name := f.GetName(); !strings.HasPrefix(name, "go_") && !strings.HasPrefix(name, "process_") {
			served[name] = fmt.Sprint(strings.ToLower(f.GetType().String()), " ", strings.Join(labels, ", "))
			for _, label := range labels {
				expectReserved(t, label)
			}
		}
	}
	manual, err := os.ReadFile("../docs/observability.md")
	if err != nil {
		t.Fatal(err)
	}
	documented := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `(\\w+)` \\| (counter|gauge|histogram) \\|([^|]*)\\|").FindAllStringSubmatch(string(manual), -1) {
		documented[row[1]] = row[2] + " " + strings.TrimSpace(row[3])
	}
	for _, name := range slices.Concat(slices.Collect(maps.Keys(served)), slices.Collect(maps.Keys(documented))) {
		if served[name] != documented[name] {
			t.Errorf("%s is served as %q and documented as %q", name, served[name], documented[name])
		}
	}
	for _, name := range regexp.MustCompile(`\b(virga|http_server)_\w+`).FindAllString(string(manual), -1) {
		if !strings.Contains(page, "\n"+name) {
			t.Errorf("the manual speaks of %s, which is not served", name)
		}
	}
}

func expectReserved(t *testing.T, label string) {
	t.Helper()
	if (observe.Settings{Labels: map[string]string{label: "x"}}).Validate() == nil {
		t.Errorf("a common label could clash with %q", label)
	}
}
