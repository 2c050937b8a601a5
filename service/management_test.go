package service_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service"
)

const bareUp = `{"status":"UP"}`

func TestManagementWithoutCredentialsIsForLocalCallers(t *testing.T) {
	svc := launch(t, ledger(http.NewServeMux()), "--virga.security.anonymous=true")
	svc.expect(t, "GET /actuator/health", 200, `"hystrix":{"status":"UP"}`)
	svc.expect(t, "POST /actuator/refresh", 200, "[]")
	for _, untrusted := range []func(*http.Request){
		header("X-Forwarded-For", "192.0.2.1"),
		header("Sec-Fetch-Site", "cross-site"),
		func(r *http.Request) { r.Host = "rebound.example" },
	} {
		svc.expect(t, "GET /actuator/health", 200, bareUp, untrusted)
		svc.expect(t, "GET /actuator/health/readiness", 200, bareUp, untrusted)
		for _, request := range []string{
			"POST /actuator/refresh", "POST /refresh", "POST /bus/refresh", "POST /actuator/busrefresh/x", "GET /actuator/info",
			"GET /actuator", "GET /hystrix.stream", "GET /actuator/health/config", "POST /actuator/serviceregistry",
		} {
			svc.expect(t, request, 403, "", untrusted)
		}
	}
}

func TestManagementWithCredentialsNeedsThem(t *testing.T) {
	svc := launch(t, ledger(http.NewServeMux()), "--security.user.name=ops", "--spring.security.user.password=hunter2",
		"--info.app.owner=payments", "--info.app.db-password=hunter2")
	login := func(r *http.Request) { r.SetBasicAuth("ops", "hunter2") }
	svc.expect(t, "GET /health", 200, bareUp)
	svc.expect(t, "GET /health", 200, "components", login)
	svc.expect(t, "GET /actuator", 401, "")
	svc.expect(t, "POST /actuator/refresh", 401, "")
	svc.expect(t, "POST /actuator/refresh", 200, "[]", login, header("X-Forwarded-For", "192.0.2.1"))
	svc.expect(t, "GET /actuator/info", 200, `"owner":"payments"`, login)
	if _, info := send(t, http.MethodGet, svc.URL()+"/actuator/info", "", login); strings.Contains(info+svc.log.String(), "hunter2") {
		t.Errorf("the password shows in %s or the log", info)
	}
}

func TestAServerOfThePlatformIsNotExposedByAccident(t *testing.T) {
	app := service.App{Name: "registry", Role: "registry"}
	// The start fails before anything is bound.
	if err := app.Run(t.Context(), isolated(t, t.Output(), "--server.address=192.0.2.1")...); err == nil || !strings.Contains(err.Error(), "without credentials") {
		t.Errorf("Run = %v", err)
	}
}

func TestOldPathsGiveWayToTheServicesOwnRoutes(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("GET /health", text("my own"))
	mux.HandleFunc("POST /refresh", func(w http.ResponseWriter, r *http.Request) {
		httpapi.WriteError(w, r, httpapi.NewError(http.StatusNotFound, "no_token", ""))
	})
	for _, handler := range []http.Handler{mux, http.HandlerFunc(mux.ServeHTTP)} {
		svc := launch(t, ledger(handler))
		svc.expect(t, "GET /health", 200, "my own")
		svc.expect(t, "POST /refresh", 404, "no_token")
		svc.expect(t, "POST /bus/refresh", 404, "virga.bus.url")
		svc.expect(t, "GET /actuator/health", 200, "components")
	}
}

func TestContextPathManagementPortAndExposure(t *testing.T) {
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, "[%s]", r.URL.EscapedPath()) })
	svc := launch(t, ledger(echo), "--server.servlet.context-path=/accounts/", "--management.endpoints.web.exposure.exclude=info")
	svc.expect(t, "GET /accounts/a%2Fb", 200, "[/a%2Fb]")
	svc.expect(t, "GET /accounts", 200, "[/]")
	svc.expect(t, "GET /accountsx", 404, "")
	svc.expect(t, "GET /accounts/actuator/health", 200, "UP")
	svc.expect(t, "GET /actuator/health", 200, "UP")
	svc.expect(t, "GET /actuator/info", 404, "")

	svc = launch(t, ledger(http.NewServeMux()), "--management.server.port=0")
	svc.expect(t, "POST /actuator/refresh", 404, "")
	svc.expect(t, "GET /actuator", 404, "")
	svc.expect(t, "GET /actuator/health", 200, bareUp)
	svc.awaitLog(t, "management listening")
	addr := regexp.MustCompile(`management listening" address=(\S+)`).FindStringSubmatch(svc.log.String())[1]
	if status, body := send(t, http.MethodPost, "http://"+addr+"/actuator/refresh", ""); status != 200 {
		t.Errorf("refresh on the management port = %d %s", status, body)
	}
}

func TestIndexLinksToWhatIsServed(t *testing.T) {
	svc := launch(t, ledger(http.NewServeMux()), "--server.servlet.context-path=/accounts",
		"--management.endpoints.web.exposure.include=health,info,own,busrefresh,refresh", "--management.endpoint.refresh.access=none")
	svc.Manage("own", text("mine"))
	const want = `{"_links":{"health":{"href":"@/health","templated":false},"health-path":{"href":"@/health/{*path}","templated":true},` +
		`"info":{"href":"@/info","templated":false},"own":{"href":"@/own","templated":false},"self":{"href":"@","templated":false}}}`
	for _, path := range []string{"/actuator", "/accounts/actuator"} {
		svc.expect(t, "GET "+path+"?a=b", 200, strings.ReplaceAll(want, "@", "http://"+svc.Addr()+path))
	}
	launch(t, ledger(http.NewServeMux()), "--management.endpoints.web.discovery.enabled=false").expect(t, "GET /actuator", 404, "")
}

func TestActuatorMediaTypes(t *testing.T) {
	svc := launch(t, ledger(http.NewServeMux()))
	const plain, v2, v3 = "application/json", "application/vnd.spring-boot.actuator.v2+json", "application/vnd.spring-boot.actuator.v3+json"
	for _, c := range []struct{ accept, want, field string }{
		{"", plain, "components"}, {"*/*", plain, "components"}, {v3 + ", " + v2 + ", " + plain, v3, "components"}, {v2, v2, "details"},
	} {
		svc.expect(t, "GET /actuator/health", 200, `{"status":"UP","`+c.field+`":{"config":`, header("Accept", c.accept))
		svc.expect(t, "GET /actuator/health", 200, bareUp, header("Accept", c.accept), header("X-Forwarded-For", "192.0.2.1"))
		for _, path := range []string{"/actuator", "/actuator/health", "/actuator/info"} {
			req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, svc.URL()+path, nil)
			req.Header.Set("Accept", c.accept)
			resp, err := http.DefaultClient.Do(req)
			if status, body := testkit.Answer(resp, err); status != 200 || resp.Header.Get("Content-Type") != c.want {
				t.Errorf("%s for %q: %d %s, want %s", path, c.accept, status, body, c.want)
			}
		}
	}
}

func TestAConfigServerRegistersItsPath(t *testing.T) {
	for flags, want := range map[string]string{
		"--spring.cloud.config.server.prefix=":                                           "",
		"--spring.cloud.config.server.prefix=config/":                                    "/config",
		"--spring.cloud.config.server.prefix=/config --server.servlet.context-path=/ops": "/ops/config",
	} {
		var got string
		app := service.App{Name: "configserver", Role: "config", Modules: []service.Module{{
			Registry: func(env service.Env) (*service.Registry, error) {
				got = env.Self.Metadata["configPath"]
				return nil, nil
			},
		}}}
		svc, err := app.New(t.Context(), isolated(t, t.Output(), strings.Fields(flags)...)...)
		if err != nil {
			t.Fatal(err)
		}
		svc.Close()
		if got != want {
			t.Errorf("%s: configPath is %q, want %q", flags, got, want)
		}
	}
}

func TestHealthChecksThatFailHangOrPanic(t *testing.T) {
	svc := launch(t, ledger(http.NewServeMux()), "--virga.health.timeout=300")
	release := make(chan struct{})
	defer close(release)
	var started atomic.Int32
	svc.AddHealthCheck("db", func(context.Context) error { return errors.New("no database") })
	svc.AddHealthCheck("cache", func(context.Context) error { panic("oops") })
	svc.AddHealthCheck("disk", func(context.Context) error { started.Add(1); <-release; return nil })
	svc.expect(t, "GET /actuator/health", 503, `"db":{"status":"DOWN","details":{"error":"no database"}}`)
	svc.expect(t, "GET /actuator/health/cache", 503, "panic: oops")
	svc.expect(t, "GET /actuator/health/disk", 503, "no answer in 300ms")
	svc.expect(t, "GET /actuator/health/liveness", 200, bareUp)
	if n := started.Load(); n != 1 {
		t.Errorf("the hanging check was started %d times", n)
	}
}

func TestRefreshAppliesRefusesAndReports(t *testing.T) {
	file := filepath.Join(t.TempDir(), "application.yml")
	save := func(yaml string) {
		if err := os.WriteFile(file, []byte(yaml), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	save("hystrix.shareSecurityContext: true\n")
	svc := launch(t, ledger(http.NewServeMux()), "--spring.config.location="+file)
	svc.awaitLog(t, "application.yml:1")

	save("logging.level.root: debug\nribbon.ReadTimeout: banana\n")
	svc.expect(t, "POST /actuator/refresh", 422, "application.yml:2: ribbon.ReadTimeout")
	svc.expect(t, "GET /actuator/health", 200, `"config":{"status":"REFUSED"`)
	svc.Logger().Debug("too early")

	save("logging.level.root: debug\nserver.max-http-header-size: 1MB\n")
	svc.expect(t, "POST /actuator/refresh", 200, "")
	svc.expect(t, "GET /actuator/health", 200, `"config":{"status":"UP"`)
	svc.Logger().Debug("in time")
	svc.awaitLog(t, `next start" key=server.max-http-header-size`)
	if log := svc.log.String(); strings.Contains(log, "too early") || !strings.Contains(log, "in time") {
		t.Error("the log level did not follow the accepted configuration alone")
	}
}

func TestTheCallersDeadlineReachesTheHandler(t *testing.T) {
	svc := launch(t, ledger(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		deadline, _ := r.Context().Deadline()
		fmt.Fprint(w, time.Until(deadline).Round(time.Hour))
	})))
	svc.expect(t, "GET /", 200, "2h0m", header(httpapi.TimeoutHeader, "7200000"))
	svc.expect(t, "GET /", 504, "expired", header(httpapi.TimeoutHeader, "0"))
}

func TestAnOpenStreamOrASilentConnectionDoesNotHoldUpShutdown(t *testing.T) {
	svc := launch(t, ledger(http.NewServeMux()), "--spring.lifecycle.timeout-per-shutdown-phase=4s")
	silent, err := new(net.Dialer).DialContext(t.Context(), "tcp", svc.Addr())
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	resp, err := (&http.Client{Timeout: testkit.MaxWait}).Get(svc.URL() + "/actuator/hystrix.stream")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if err := svc.stop(); err != nil {
		t.Error(err)
	}
}
