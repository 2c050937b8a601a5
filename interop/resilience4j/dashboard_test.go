package resilience4j

import (
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/virga/virga/internal/platform"
	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/internal/test/consultest"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service"
)

// registries holds the keys that name a Eureka server, and those that name a Consul agent.
type registries struct{ eureka, consul []string }

func startRegistries(t *testing.T) registries {
	return registries{
		eureka: []string{"eureka.client.service-url.defaultZone=" + start(t, servers.Registry()) + "/eureka/"},
		consul: []string{"spring.cloud.consul.host=127.0.0.1", fmt.Sprint("spring.cloud.consul.port=", consultest.Start(t, consultest.Options{}).Port)},
	}
}

// javaKeys have one application register with both. They leave out two of Spring's
// configurations, which expect a single registry.
func (r registries) javaKeys() []string {
	const registry = "org.springframework.cloud.client.serviceregistry."
	return slices.Concat(r.eureka, r.consul, []string{
		"spring.application.name=orders", "eureka.instance.hostname=127.0.0.1", "management.health.livenessstate.enabled=true",
		"spring.cloud.consul.discovery.hostname=127.0.0.1", "spring.cloud.consul.discovery.health-check-interval=1s",
		"spring.autoconfigure.exclude=" + registry + "ServiceRegistryAutoConfiguration," + registry + "AutoServiceRegistrationAutoConfiguration",
	})
}

func start(t *testing.T, app service.App, keys ...string) (url string) {
	flags := []string{"--server.port=0"}
	for _, key := range keys {
		flags = append(flags, "--"+key)
	}
	m, err := platform.Start(t.Context(), app, flags, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.Kill)
	return m.URL()
}

// A page is part of what the dashboard shows of one service.
type page struct {
	Service   struct{ Rate, Failing float64 }
	Instances struct {
		Items []struct {
			Health  string
			Started int64
		}
	}
	Problems struct{ Items []struct{ Title string } }
	Circuits struct {
		Items []struct {
			Name, Causes string
			Rate, Wait   float64
		}
	}
}

// watch checks what a dashboard on each registry shows of the Java application.
func (w twins) watch(t *testing.T, r registries) {
	var dashboards []string
	for _, keys := range [][]string{r.eureka, r.consul} {
		dashboards = append(dashboards, start(t, servers.Dashboard(nil), append(keys, "virga.dashboard.interval=200", "virga.dashboard.timeout=30s")...))
	}
	// expect makes the call, unless that is empty, until both show what is wanted.
	expect := func(what, call, query string, shown func(page) bool) {
		t.Helper()
		for _, dashboard := range dashboards {
			var last page
			defer func() {
				if t.Failed() {
					t.Logf("%s: %+v", what, last)
				}
			}()
			testkit.Eventually(t, what, func() bool {
				if call != "" {
					fetch(t, w.java+"/call/"+call, nil)
				}
				last = fetchJSON[page](t, dashboard+"/api/view?service=orders&"+query, nil)
				return shown(last)
			})
		}
	}
	const service, circuit = "page=service&limit=400", "page=circuits&q=Usersgetlong"
	isOpen := func(p page) bool {
		return slices.Contains(p.Problems.Items, struct{ Title string }{"Circuit Usersgetlong is open in orders"})
	}
	expect("its health and requests", "Get/200", service, func(p page) bool {
		instances := p.Instances.Items
		return len(instances) == 1 && instances[0].Health == "Up" && instances[0].Started > 0 && p.Service.Rate > 0 && p.Service.Failing == 0 && !isOpen(p)
	})
	expect("a circuit's traffic", "Get/200", circuit, func(p page) bool {
		return len(p.Circuits.Items) == 1 && p.Circuits.Items[0].Rate > 0 && p.Circuits.Items[0].Wait > 0 && p.Circuits.Items[0].Causes == ""
	})
	expect("an open circuit", "Get/500", service, isOpen)
	expect("short circuits", "Get/200", circuit, func(p page) bool { return p.Circuits.Items[0].Causes == "100% short-circuited" })
	fetch(t, w.java+"/actuator/circuitbreakers/Usersgetlong", map[string]string{"updateState": "CLOSE"})
	expect("no traffic but its own", "", service, func(p page) bool { return !isOpen(p) && p.Service.Rate == 0 })

	fetch(t, w.java+"/break", nil)
	expect("a failing health check", "", service, func(p page) bool { return p.Instances.Items[0].Health == "Down" })
}
