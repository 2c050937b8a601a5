package service_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service"
)

const (
	basePath   = "--management.endpoints.web.base-path="
	healthKeys = "--management.endpoint.health."
)

var forwarded = header("X-Forwarded-For", "192.0.2.1")

func ownRoutes(paths ...string) *http.ServeMux {
	mux := http.NewServeMux()
	for _, path := range paths {
		mux.Handle(path, text("my own"))
	}
	return mux
}

func TestEndpointsAndTheirAccessRuleFollowTheBasePath(t *testing.T) {
	t.Parallel()
	svc := launch(t, ledger(ownRoutes("/manage/users", "/actuator/info")), basePath+"manage/",
		"--management.endpoints.web.path-mapping.prometheus=scrape/here", "--server.servlet.context-path=/shop")
	svc.Manage("mine", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.URL.EscapedPath()) }))
	svc.expect(t, "GET /manage/health", 200, "components")
	svc.expect(t, "GET /shop/manage/health", 200, bareUp, forwarded)
	svc.expect(t, "GET /manage/scrape/here", 200, "process_uptime_seconds")
	svc.expect(t, "GET /manage/mine/a%2Fb", 200, "/actuator/mine/a%2Fb")
	svc.expect(t, "GET /shop/manage", 200, `/shop/manage/scrape/here"`)
	svc.expect(t, "GET /shop/manage/users", 200, "my own", forwarded)
	svc.expect(t, "GET /shop/actuator/info", 200, "my own")
	for _, request := range []string{"GET /actuator/health", "GET /manage/prometheus", "GET /managers/health"} {
		svc.expect(t, request, 404, "")
	}
	for _, request := range []string{"GET /manage", "GET /manage/scrape/here", "POST /shop/manage/refresh", "POST /manage/bus-refresh", "POST /manage/loggers/ROOT {}"} {
		svc.expect(t, request, 403, "", forwarded)
	}
}

func TestAtTheRootOnlyListedEndpointsOutrankOwnRoutes(t *testing.T) {
	t.Parallel()
	mux := ownRoutes("/{$}", "/info", "/health", "/loggers")
	for _, handler := range []http.Handler{mux, http.HandlerFunc(mux.ServeHTTP)} {
		svc := launch(t, ledger(handler), basePath+"/")
		svc.expect(t, "GET /", 200, "my own")
		svc.expect(t, "GET /info", 200, "my own")
		svc.expect(t, "GET /health", 200, "components")
		svc.expect(t, "GET /prometheus", 200, "process_uptime_seconds")
		svc.expect(t, "GET /prometheus", 403, "", forwarded)

		svc = launch(t, ledger(handler), basePath, "--management.endpoints.web.exposure.include=info")
		svc.expect(t, "GET /info", 200, "build")
		svc.expect(t, "GET /loggers", 200, "my own")
	}
}

func TestAManagementPortHasItsOwnPrefix(t *testing.T) {
	t.Parallel()
	port := strconv.Itoa(testkit.FreePort(t))
	var metadata map[string]string
	app := ledger(ownRoutes("/status"))
	app.Modules = []service.Module{{Registry: func(env service.Env) (*service.Registry, error) {
		metadata = env.Self.Metadata
		return nil, nil
	}}}
	svc := launch(t, app, basePath+"/", "--management.server.port="+port, "--management.server.base-path=/ops",
		"--management.endpoints.web.path-mapping.health=status", healthKeys+"group.quick.additional-path=management:/quick")
	for path, want := range map[string]int{"/ops/status": 200, "/ops/info": 200, "/ops/quick": 200, "/info": 404, "/ops/actuator/info": 404} {
		if status, body := send(t, http.MethodGet, "http://127.0.0.1:"+port+path, ""); status != want {
			t.Errorf("%s = %d %s, want %d", path, status, body, want)
		}
	}
	svc.expect(t, "GET /status", 200, "my own")
	svc.expect(t, "GET /status/readiness", 200, bareUp)
	svc.expect(t, "GET /info", 404, "")
	svc.expect(t, "GET /quick", 404, "")
	if got, want := fmt.Sprint(metadata), "map[health.path:status management.context-path:/ops management.port:"+port+"]"; got != want {
		t.Errorf("the metadata is %s, want %s", got, want)
	}
}

func TestHealthGroups(t *testing.T) {
	t.Parallel()
	var runs atomic.Int32
	app := ledger(nil)
	app.Build = func(svc *service.Service) (http.Handler, error) {
		svc.AddHealthCheck("db", func(context.Context) error { return nil })
		svc.AddHealthCheck("mail", func(context.Context) error { runs.Add(1); return errors.New("no server") })
		return http.NewServeMux(), nil
	}
	svc := launch(t, app, healthKeys+"probes.add-additional-paths=true", healthKeys+"group.liveness.show-details=never",
		healthKeys+"group.readiness.include=readinessState,db,diskSpace",
		healthKeys+"group.rest.exclude=db", healthKeys+"group.rest.additional-path=server:/restz", healthKeys+"group.rest.status.http-mapping.down=418")
	svc.expect(t, "GET /livez", 200, bareUp)
	svc.expect(t, "GET /readyz", 200, bareUp, forwarded)
	svc.expect(t, "GET /actuator/health/readiness", 200, `{"status":"UP","components":{"db":{"status":"UP"},"readinessState":{"status":"UP"}}}`)
	svc.expect(t, "GET /actuator/health/readiness/db", 200, bareUp)
	if n := runs.Load(); n != 0 {
		t.Errorf("the probes ran a check outside their groups %d times", n)
	}
	svc.expect(t, "GET /restz", 418, "no server")
	svc.expect(t, "GET /restz", 418, `{"status":"DOWN"}`, forwarded)
	svc.expect(t, "GET /actuator/health/rest/mail", 403, "", forwarded)
	svc.expect(t, "GET /actuator/health/rest/db", 404, "")
	svc.expect(t, "GET /actuator/health", 503, `"groups":["liveness","readiness","rest"]`)

	svc.expect(t, `POST /actuator/serviceregistry {"status":"OUT_OF_SERVICE"}`, 204, "")
	svc.expect(t, "GET /readyz", 503, `{"status":"OUT_OF_SERVICE"}`, forwarded)
	svc.expect(t, "GET /livez", 200, bareUp)
	if log := svc.log.String(); strings.Count(log, "does not have") != 1 || !strings.Contains(log, "group=readiness check=diskSpace") {
		t.Error("want one warning, about diskSpace")
	}
}

func TestWithoutKeysReadinessHasEveryCheck(t *testing.T) {
	t.Parallel()
	svc := launch(t, ledger(ownRoutes("/livez")))
	svc.AddHealthCheck("db", func(context.Context) error { return errors.New("no database") })
	svc.expect(t, "GET /actuator/health/readiness", 503, `{"status":"DOWN"}`)
	svc.expect(t, "GET /livez", 200, "my own")
}
