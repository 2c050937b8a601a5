package zuul_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virga/virga/gateway"
	"github.com/virga/virga/gateway/zuul"
	"github.com/virga/virga/internal/platform"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service"
)

func startWith(t *testing.T, app service.App, yaml string) (*platform.Member, error) {
	file := filepath.Join(t.TempDir(), "application.yml")
	if err := os.WriteFile(file, []byte(yaml), 0o600); err != nil {
		t.Fatal(err)
	}
	m, err := platform.Start(t.Context(), app, []string{"--server.port=0", "--spring.config.location=" + file}, io.Discard)
	if err == nil {
		t.Cleanup(m.Kill)
	}
	return m, err
}

func TestYAMLUsesAFilterWrittenInGo(t *testing.T) {
	const yaml = "spring.cloud.gateway.routes: [{id: hello, uri: 'no://op', predicates: [Path=/hello], filters: [Greet=Ada]}]"
	if _, err := startWith(t, zuul.App(nil), yaml); err == nil || !strings.Contains(err.Error(), "route hello: Greet") {
		t.Errorf("without the filter: %v", err)
	}
	m, err := startWith(t, zuul.App(func(_ *service.Service, opts *gateway.Options) error {
		opts.Extensions.Filters = map[string]func(gateway.Args) (gateway.RouteFilter, error){"Greet": func(args gateway.Args) (gateway.RouteFilter, error) {
			return gateway.RouteFilter{Request: func(x *gateway.Exchange) error {
				x.Respond(gateway.Reply{Body: "Hello, " + args.Get("name", 0)})
				return nil
			}}, nil
		}}
		return nil
	}), yaml)
	if err != nil {
		t.Fatal(err)
	}
	const listed = `{"predicate":"Path=/hello","route_id":"hello","filters":["Greet=******"],"uri":"no://op","order":0}`
	for _, c := range []struct{ path, want string }{
		{"/hello", "Hello, Ada"}, {"/actuator/gateway/routes", "[" + listed + "]"}, {"/actuator/gateway/routes/hello", listed},
		{"/actuator/prometheus", `uri="/hello"`},
	} {
		testkit.Eventually(t, c.path+" to have "+c.want, func() bool {
			_, body := testkit.Answer(http.Get("http://" + m.Addr() + c.path))
			return strings.Contains(body, c.want)
		})
	}
}

func TestOnlyAServletGatewayHasAContextPath(t *testing.T) {
	for prefix, want := range map[string]string{"": "", "server.webflux.": "", "server.webmvc.": "/ctx"} {
		gw, err := startWith(t, zuul.App(nil), "server.servlet.context-path: /ctx\nspring.cloud.gateway."+prefix+"routes: [{uri: 'no://op', predicates: Path=/c}]")
		if err != nil {
			t.Fatal(err)
		}
		if status, _ := testkit.Answer(http.Get(strings.TrimSuffix(gw.URL(), "/ctx") + want + "/c")); status != http.StatusOK {
			t.Errorf("%s: %d", prefix, status)
		}
	}
	gw, err := startWith(t, zuul.App(nil), "server.servlet.context-path: /ctx\nspring.cloud.gateway: {enabled: false, routes: [{uri: 'no://op'}]}")
	if err != nil || !strings.HasSuffix(gw.URL(), "/ctx") {
		t.Errorf("with routes that are turned off: %v", err)
	}
}

func TestSharedRateLimitsNeedTheModule(t *testing.T) {
	const redis, limiter = "spring.data.redis.host: 127.0.0.1\n", "{name: RequestRateLimiter, args: {key-resolver: address, redis-rate-limiter.replenishRate: 1}}"
	route := func(filter string) string {
		return "spring.cloud.gateway.routes: [{uri: 'no://op', predicates: Path=/**, filters: [" + filter + "]}]"
	}
	for yaml, refused := range map[string]bool{redis + route(limiter): true, redis + route(""): false, route(limiter): false} {
		if _, err := startWith(t, zuul.App(nil), yaml); (err != nil) != refused || refused && !strings.Contains(err.Error(), "redislimit.Module()") {
			t.Errorf("%s: %v", yaml, err)
		}
	}
}

// A configuration that all services share may have one for the callers of that service.
func TestARateLimiterOfResilience4jLeavesRoutesAlone(t *testing.T) {
	backend := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer backend.Close()
	m, err := startWith(t, zuul.App(nil), `
resilience4j.ratelimiter.instances.orders: {limitForPeriod: 1, limitRefreshPeriod: 1h, timeoutDuration: 0}
spring.cloud.gateway.routes: [{uri: '`+backend.URL+`', predicates: Path=/**, filters: [CircuitBreaker=orders]}]`)
	if err != nil {
		t.Fatal(err)
	}
	for range 3 {
		if status, body := testkit.Answer(http.Get("http://" + m.Addr() + "/a")); status != http.StatusOK {
			t.Fatalf("got %d %s", status, body)
		}
	}
}

func TestRemoteAddrFollowsTheForwardHeadersStrategy(t *testing.T) {
	const (
		route   = "\nspring.cloud.gateway.routes: [{uri: 'no://op', predicates: [RemoteAddr=127.0.0.0/8]}]"
		trusted = "\nvirga.gateway.trusted-proxies: 127.0.0.1"
		native  = "\nserver.forward-headers-strategy: NATIVE"
		inPod   = "\nKUBERNETES_SERVICE_HOST: 127.0.0.1"
	)
	for keys, want := range map[string]int{trusted: 200, trusted + native: 404, trusted + inPod: 404, inPod: 200} {
		m, err := startWith(t, zuul.App(nil), keys+route)
		if err != nil {
			t.Fatal(err)
		}
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+m.Addr()+"/a", nil)
		req.Header.Set("X-Forwarded-For", "203.0.113.9")
		if status, _ := testkit.Answer(http.DefaultClient.Do(req)); status != want {
			t.Errorf("%s: got %d, want %d", keys, status, want)
		}
	}
	for keys, want := range map[string]string{native: "set trusted-proxies", "spring.webflux.base-path: /a": "before each Path pattern"} {
		if _, err := startWith(t, zuul.App(nil), keys+route); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", keys, err)
		}
	}
}

func TestTheLocatorRoutesToSimpleInstances(t *testing.T) {
	backend := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer backend.Close()
	for enabled, want := range map[string]int{"true": 200, "false": 404} {
		m, err := startWith(t, zuul.App(nil), "spring.cloud.gateway.discovery.locator.enabled: "+enabled+
			"\nspring.cloud.gateway.default-filters: []\nspring.cloud.discovery.client.simple.instances.orders[0].uri: "+backend.URL)
		if err != nil {
			t.Fatal(err)
		}
		if status, body := testkit.Answer(http.Get("http://" + m.Addr() + "/orders/1")); status != want {
			t.Errorf("enabled=%s: got %d %s", enabled, status, body)
		}
	}
}
