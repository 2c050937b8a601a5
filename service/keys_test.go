package service_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virga/virga/client"
	"github.com/virga/virga/gateway/zuul"
	"github.com/virga/virga/internal/platform"
	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/service"
)

const resourceServer = "spring.security.oauth2.resourceserver"

func TestUnenforcedProtectionStopsTheStartUnlessClaimed(t *testing.T) {
	const flag = "--" + resourceServer + ".jwt.audiences[0]=shop"
	app := ledger(text("own"))
	runErr := app.Run(t.Context(), isolated(t, t.Output(), flag)...)
	_, startErr := platform.Start(t.Context(), app, []string{"--server.port=0", flag}, t.Output()) // as virga dev does
	for _, err := range []error{runErr, startErr} {
		if err == nil || !strings.Contains(err.Error(), `svc.ClaimKeys("`+resourceServer+`")`) {
			t.Errorf("got %v", err)
		}
	}
	app.Build = func(svc *service.Service) (http.Handler, error) {
		svc.ClaimKeys(resourceServer)
		return text("own"), nil
	}
	launch(t, app, flag).expect(t, "GET /", 200, "own")
}

func TestARefreshMayAddOnlyProtectionThatIsEnforced(t *testing.T) {
	dir := t.TempDir()
	write := func(text string) {
		if err := os.WriteFile(filepath.Join(dir, "a.properties"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("")
	backend := launch(t, ledger(text("own")))
	gateway := launch(t, zuul.App(nil), "--spring.config.location="+filepath.Join(dir, "a.properties"), "--virga.config.watch=false",
		"--virga.shutdown.linger=0", "--zuul.routes.a.url="+backend.URL())
	gateway.expect(t, "GET /a/", 200, "own")

	write("\n" + resourceServer + ".opaquetoken.introspection-uri=" + backend.URL())
	gateway.expect(t, "POST /actuator/refresh", 422, "a.properties:2: "+resourceServer+".opaquetoken.introspection-uri")
	write(resourceServer + ".jwt.jwk-set-uri=" + backend.URL() + "\n" + resourceServer + ".jwt.audiences[0]=shop")
	gateway.expect(t, "POST /actuator/refresh", 200, "jwk-set-uri")
	gateway.expect(t, "GET /a/", 401, "")
}

func TestEndpointsAreTurnedOff(t *testing.T) {
	requests := []string{"GET /actuator/health", "GET /actuator/info", "POST /refresh", "GET /actuator/serviceregistry", "GET /actuator/health/config"}
	for flags, want := range map[string][5]int{
		"management.endpoint.info.enabled=true":                                                               {200, 200, 200, 200, 200},
		"management.endpoint.service-registry.enabled=false endpoints.refresh.enabled=false":                  {200, 200, 404, 404, 200},
		"management.endpoints.enabled-by-default=false management.endpoint.info.enabled=on":                   {404, 200, 404, 404, 404},
		"management.endpoints.access.default=none management.endpoint.health.access=read-only":                {200, 404, 404, 404, 200},
		"management.endpoints.access.max-permitted=read-only management.endpoint.refresh.access=unrestricted": {200, 200, 405, 200, 200},
		"management.endpoints.web.exposure.include=":                                                          {200, 404, 404, 404, 200},
		"management.endpoints.web.exposure.include=info":                                                      {200, 200, 404, 404, 404},
		"management.endpoint.health.show-details=never":                                                       {200, 200, 200, 200, 404},
		"management.server.port=-1":                                                                           {404, 404, 404, 404, 404},
	} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			svc := launch(t, ledger(http.NewServeMux()), strings.Fields("--"+strings.ReplaceAll(flags, " ", " --"))...)
			for i, request := range requests {
				svc.expect(t, request, want[i], "")
			}
		})
	}
}

func TestHealthHidesWhatItsKeysSay(t *testing.T) {
	const health = "--management.endpoint.health."
	authorized := health + "show-details=when_authorized " + health + "roles=ROLE_ADMIN"
	for flags, want := range map[string]struct{ components, details bool }{
		authorized: {},
		authorized + " --spring.security.user.roles=ADMIN":                 {true, true},
		health + "show-details=never " + health + "show-components=always": {true, false},
	} {
		svc := launch(t, ledger(text("")), append(strings.Fields(flags), "--spring.security.user.password=x")...)
		_, body := send(t, "GET", svc.URL()+"/actuator/health", "", func(r *http.Request) { r.SetBasicAuth("user", "x") })
		if !strings.Contains(body, "UP") || strings.Contains(body, "components") != want.components || strings.Contains(body, "details") != want.details {
			t.Errorf("%s: %s", flags, body)
		}
	}
}

func TestAHealthDetailThatPanicsLeavesTheServiceUp(t *testing.T) {
	svc := launch(t, ledger(text("")))
	svc.AddHealthDetail("cache", func() error { panic("broken detail") })
	svc.expect(t, "GET /actuator/health", 200, "broken detail")
}

func TestNamesThatMatchNothingAreReported(t *testing.T) {
	app := ledger(nil)
	app.Build = func(svc *service.Service) (http.Handler, error) {
		client.NewMethod[int, string](client.NewAPI(svc.Client(), "Users", "user-center"), "Get", "GET /", nil)
		return text(""), nil
	}
	keys := []string{"--spring.cloud.openfeign.client.config.default.read-timeout=9"}
	for _, name := range []string{"UsersgetLong", "user-center", "backendA"} {
		keys = append(keys, "--resilience4j.retry.instances."+name+".max-attempts=2")
	}
	for _, name := range []string{"user-center", "remoteUserService"} {
		keys = append(keys, "--spring.cloud.openfeign.client.config."+name+".read-timeout=9")
	}
	launch(t, app, keys...).awaitLog(t, `names="backendA, remoteUserService"`)
}

func TestBodyLimits(t *testing.T) {
	svc := launch(t, ledger(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.Copy(io.Discard, r.Body); err != nil {
			w.WriteHeader(http.StatusBadRequest)
		}
	})), "--spring.servlet.multipart.max-request-size=20B", "--server.tomcat.max-http-form-post-size=10", "--server.undertow.max-http-post-size=30")
	for kind, limit := range map[string]int{"Multipart/form-data; boundary=x": 20, "application/x-www-form-urlencoded": 10, "text/plain": 30} {
		full, kind := "POST / "+strings.Repeat("x", limit), header("Content-Type", kind)
		chunked := func(r *http.Request) { r.ContentLength = -1 }
		svc.expect(t, full, 200, "", kind)
		svc.expect(t, full, 200, "", kind, chunked)
		svc.expect(t, full+"x", 413, `"body_too_large"`, kind)
		svc.expect(t, full+"x", 400, "", kind, chunked)
	}
	svc.expect(t, "GET /actuator/prometheus", 200, `status="413"`)
}

func TestTheRegistrysPageIsTurnedOff(t *testing.T) {
	registry := launch(t, servers.Registry(), "--eureka.dashboard.enabled=false", "--virga.shutdown.linger=0")
	registry.expect(t, "GET /", 404, "")
	registry.expect(t, "GET /eureka/apps", 200, "")
}
