package servers

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/internal/test/spring"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service"
)

const (
	actuatorV2 = "application/vnd.spring-boot.actuator.v2+json"
	actuatorV3 = "application/vnd.spring-boot.actuator.v3+json"
)

// An adminInstance is what Spring Boot Admin knows of an instance.
type adminInstance struct {
	ID           string
	Registration struct{ Name string }
	StatusInfo   struct {
		Status  string
		Details map[string]any
	}
	Endpoints []struct{ ID string }
	Info      map[string]any
}

func (i adminInstance) endpoints() string {
	var ids []string
	for _, e := range i.Endpoints {
		ids = append(ids, e.ID)
	}
	slices.Sort(ids)
	return strings.Join(ids, " ")
}

// adminSees waits until the Admin server has an instance of a service for which
// done is true.
func adminSees(t *testing.T, admin *spring.App, name string, done func(adminInstance) bool) (found adminInstance) {
	t.Helper()
	testkit.Eventually(t, "Admin to see "+name, func() bool {
		for _, inst := range decode[[]adminInstance](t, get(t, admin.URL+"/admin/instances", "Accept: application/json")) {
			if strings.EqualFold(inst.Registration.Name, name) {
				found = inst
			}
		}
		return done(found)
	})
	return found
}

func TestSpringBootAdmin(t *testing.T) {
	spring.Each(t, func(t *testing.T, g spring.Generation) {
		registry := launch(t, servers.Registry()).URL()
		shown := []string{
			"management.endpoints.web.exposure.include=health,info,loggers,refresh", "management.endpoint.health.show-details=always",
			"management.info.env.enabled=true", "info.team=payments",
		}
		start := func(app service.App, keys ...string) instance {
			return launch(t, app, slices.Concat(eurekaClient(registry, keys...), shown)...)
		}
		failing := idle("failing")
		failing.Build = func(svc *service.Service) (http.Handler, error) {
			svc.AddHealthCheck("db", func(context.Context) error { return errors.New("no database") })
			return http.NewServeMux(), nil
		}
		shop := start(idle("shop"))
		start(idle("prefixed"), "server.servlet.context-path=/accounts")
		start(idle("apart"), "management.server.port=0")
		start(idle("moved"), "management.endpoints.web.base-path=/manage", "management.endpoints.web.path-mapping.health=up")
		start(idle("trusting"), "spring.security.user.password=pw", "eureka.instance.metadata-map.user.name=user", "eureka.instance.metadata-map.user.password=pw")
		start(idle("locked"), "spring.security.user.password=pw")
		start(failing, "eureka.client.healthcheck.enabled=false")
		admin := startJavaService(t, g, registry, shown...)

		t.Run("the same answers as Boot's", func(t *testing.T) { compareActuators(t, shop.URL(), admin.URL) })

		complete := func(i adminInstance) bool { return i.Info["team"] == "payments" }
		want := adminSees(t, admin, "admin", complete)
		for _, name := range []string{"shop", "prefixed", "apart", "moved", "trusting"} {
			got := adminSees(t, admin, name, complete)
			if got.endpoints() != want.endpoints() || got.StatusInfo.Status != "UP" || keysOf(got.StatusInfo.Details) != "config hystrix registry" {
				t.Errorf("%s: got %+v, want the endpoints %s", name, got, want.endpoints())
			}
			// The headers are those of a browser on Admin's page.
			actuator, browser := admin.URL+"/admin/instances/"+got.ID+"/actuator/", []string{"Origin: " + admin.URL, "Sec-Fetch-Site: same-origin"}
			if r := send(t, http.MethodPost, actuator+"refresh", "", browser...); r.status != http.StatusOK {
				t.Errorf("%s: a refresh through Admin: %+v", name, r)
			}
			send(t, http.MethodPost, actuator+"loggers/virga", `{"configuredLevel":"ERROR"}`, browser...)
			if r := get(t, actuator+"loggers", browser...); !strings.Contains(r.body, `"virga.client":{"effectiveLevel":"ERROR"}`) {
				t.Errorf("%s: the loggers after a change through Admin: %+v", name, r)
			}
		}

		down := adminSees(t, admin, "failing", func(i adminInstance) bool { return i.StatusInfo.Status == "DOWN" })
		if keysOf(down.StatusInfo.Details) != "config db hystrix registry" {
			t.Errorf("failing: got %+v", down)
		}
		locked := adminSees(t, admin, "locked", func(i adminInstance) bool { return i.StatusInfo.Status == "UP" })
		if locked.endpoints() != "health" || len(locked.StatusInfo.Details)+len(locked.Info) > 0 {
			t.Errorf("without the password, Admin has %+v", locked)
		}
	})
}

func compareActuators(t *testing.T, ours, theirs string) {
	for _, accept := range []string{actuatorV3, actuatorV2, "application/json", actuatorV3 + ", " + actuatorV2 + ", application/json"} {
		for _, path := range []string{"/actuator", "/actuator/health", "/actuator/info"} {
			got, want := get(t, ours+path, "Accept: "+accept), get(t, theirs+path, "Accept: "+accept)
			gotFields, wantFields := decode[map[string]any](t, got), decode[map[string]any](t, want)
			delete(gotFields, "build")   // Go always has build information
			delete(wantFields, "groups") // the probes
			if got.mediaType != want.mediaType || keysOf(gotFields) != keysOf(wantFields) {
				t.Errorf("%s as %s:\n   got %+v\nSpring %+v", path, accept, got, want)
			}
		}
	}
	type link struct {
		Href      string
		Templated bool
	}
	links := func(server string) map[string]link {
		r := get(t, server+"/actuator")
		r.body = strings.ReplaceAll(r.body, server, "http://server")
		return decode[map[string]map[string]link](t, r)["_links"]
	}
	compareValues(t, "the index", links(ours), links(theirs))
}
