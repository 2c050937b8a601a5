package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/renameio/v2"

	"github.com/virga/virga/examples/shop-business/business"
	"github.com/virga/virga/examples/shop-user-center/usercenter"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service/servicetest"
)

func expectGateway(t *testing.T, url string, wantStatus int, want string, headers ...string) {
	t.Helper()
	if status, body := request(t, http.MethodGet, url, headers...); status != wantStatus || !strings.Contains(body, want) {
		t.Errorf("GET %s = %d %s, want %d %s", url, status, body, wantStatus, want)
	}
}

func TestTheShopIsReachableThroughTheGateway(t *testing.T) {
	fleet := servicetest.New(t)
	gateway := fleet.Start(servers.Gateway(), "zuul.routes.buy.service-id=shop-business",
		`virga.gateway.fallbacks.default.body={"success":false,"msg":"error"}`)
	fleet.Start(servers.Gateway(), "spring.application.name=other-gateway")
	fleet.Start(usercenter.App())
	shop := fleet.Start(business.App())

	expectGateway(t, gateway.URL()+"/actuator/routes", 200,
		`{"/buy/**":"shop-business","/shop-business/**":"shop-business","/shop-user-center/**":"shop-user-center"}`)
	expectGateway(t, gateway.URL()+"/buy/api/v1/business/get/11", 200, `"name":"customer 11"},"degraded":false}`)
	expectGateway(t, gateway.URL()+"/shop-user-center/get/nobody", 404, `"no_user"`)
	expectGateway(t, gateway.URL()+"/shop-business/actuator/health", 404, "management_path")
	expectGateway(t, gateway.URL()+"/actuator/routes/details", 200,
		`"/buy/**":{"id":"buy","fullPath":"/buy/**","location":"shop-business","path":"/**","prefix":"/buy",`)
	expectGateway(t, gateway.URL()+"/health", 200, "UP")

	shop.Stop()
	awaitBody(t, gateway.URL()+"/actuator/routes", `{"/buy/**":"shop-business","/shop-user-center/**":"shop-user-center"}`)
	expectGateway(t, gateway.URL()+"/buy/api/v1/business/get/11", 200, `{"success":false,"msg":"error"}`)
	if strings.Contains(gateway.Log(), "does not act on") {
		t.Error("keys were reported as having no effect")
	}
}

// deadlineTap stands before a server, and reports the time left that each
// request carries.
func deadlineTap(t *testing.T, to *server) (addr string, seen <-chan time.Duration) {
	target, _ := url.Parse(to.URL())
	proxy, left := httputil.NewSingleHostReverseProxy(target), make(chan time.Duration, 10)
	tap := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d, _ := httpapi.Timeout(r.Header)
		left <- d
		// The tap is part of the way, so it too passes on only what is left.
		time.Sleep(50 * time.Millisecond)
		httpapi.SetTimeout(r.Header, d-50*time.Millisecond)
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(tap.Close)
	return tap.Listener.Addr().String(), left
}

func TestOneDeadlineShrinksFromGatewayToUserCenter(t *testing.T) {
	const patient = "--ribbon.ReadTimeout=60000"
	users, atUsers := deadlineTap(t, start(t, "shop-user-center"))
	business, atBusiness := deadlineTap(t, start(t, "shop-business", patient, "--shop-user-center.ribbon.listOfServers="+users))
	gateway := start(t, "virga gateway", patient, "--shop-business.ribbon.listOfServers="+business,
		"--zuul.routes.shop-business=/buy/**", "--hystrix.command.shop-business.execution.isolation.thread.timeoutInMilliseconds=20000")

	for asked, most := range map[string]time.Duration{"": 20 * time.Second, "10000": 10 * time.Second, "50000": 20 * time.Second} {
		expectGateway(t, gateway.URL()+"/buy/api/v1/business/get/11", 200, `"degraded":false`, httpapi.TimeoutHeader, asked)
		if t.Failed() {
			return
		}
		first, second := <-atBusiness, <-atUsers
		if first > most || second >= first || second < most/2 {
			t.Errorf("asked for %q ms: business had %v and the user centre %v, want them shrinking from %v", asked, first, second, most)
		}
	}
}

func TestGatewayRoutesFollowTheConfiguration(t *testing.T) {
	users := start(t, "shop-user-center")
	file := filepath.Join(t.TempDir(), "routes.yml")
	write := func(more string) {
		t.Helper()
		if err := renameio.WriteFile(file, []byte("zuul.routes.shop.url: "+users.URL()+"\n"+more), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	promo := "zuul.routes.promo.url: " + users.URL() + "\nvirga.gateway.routes.promo.rewrite:\n  replacement: /get/$1\n  pattern: "
	write("")
	gateway := start(t, "virga gateway", "--spring.config.location="+file)

	write(promo + "^/(.*\n")
	testkit.Eventually(t, "the refusal", func() bool {
		return gateway.logged("routes.yml:5: virga.gateway.routes.promo.rewrite.pattern: route promo") > 0
	})
	expectGateway(t, gateway.URL()+"/shop/get/11", 200, "customer 11")
	expectGateway(t, gateway.URL()+"/promo/11", 404, "no_route")

	write(promo + "^/(.*)\n")
	awaitBody(t, gateway.URL()+"/promo/11", "customer 11")
	if err := gateway.Stop(t.Context()); err != nil || gateway.logged("does not act on") > 0 {
		t.Errorf("want a clean stop and every key acted on; got %v", err)
	}
}

func TestGatewaySpeaksHTTP2OverTLSAndLimitsHeaders(t *testing.T) {
	certificate, key, caller := testkit.Certificate(t)
	file := filepath.Join(t.TempDir(), "both.pem")
	if err := os.WriteFile(file, append(certificate, key...), 0o600); err != nil {
		t.Fatal(err)
	}
	users := start(t, "shop-user-center")
	secure := start(t, "virga gateway", "--zuul.routes.shop.url="+users.URL(), "--server.ssl.certificate="+file, "--server.ssl.certificate-private-key="+file)
	resp, err := caller.Get("https://" + secure.Addr + "/shop/get/11")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if body, _ := io.ReadAll(resp.Body); resp.ProtoMajor != 2 || !strings.Contains(string(body), "customer 11") {
		t.Errorf("got %s %s", resp.Proto, body)
	}

	plain := start(t, "virga gateway", "--server.max-http-header-size=8KB")
	expectGateway(t, plain.URL()+"/a", http.StatusRequestHeaderFieldsTooLarge, "", "X-Big", strings.Repeat("x", 20<<10))
}
