package e2e

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/virga/virga/internal/test/consultest"
	"github.com/virga/virga/internal/test/testkit"
)

// The tests of the page itself need a browser, and are in bench/dashboard.

func TestTheDashboardFindsTheShopThroughEitherRegistry(t *testing.T) {
	check := func(t *testing.T, loseRegistry func(), keys ...string) {
		with := func(more ...string) []string { return append(more, keys...) }
		users := start(t, "shop-user-center", with("--spring.security.user.password=users-s3cret", fmt.Sprint("--management.server.port=", testkit.FreePort(t)),
			"--management.server.base-path=/ops")...)
		business := start(t, "shop-business", with("--management.endpoints.web.base-path=/")...)
		dashboard := start(t, "virga dashboard", with("--virga.dashboard.interval=100", "--virga.dashboard.services.shop-user-center.password=users-s3cret")...)
		view := dashboard.URL() + "/api/view"

		awaitBody(t, business.URL()+"/api/v1/business/get/11", `"degraded":false`)
		awaitBody(t, view, `"instances":2,"up":2,"pending":0,"limited":0`)
		awaitBody(t, view, `"from":"shop-business","to":"shop-user-center"`)
		users.Kill()
		awaitBody(t, business.URL()+"/api/v1/business/get/11", `"degraded":true`)
		awaitBody(t, view, `"result":"fallback"`)
		awaitBody(t, view, `"instances":2,"up":1`)
		loseRegistry()
		awaitBody(t, view, `"registry":{"known":true,"error":`)
		if dashboard.logged("s3cret")+dashboard.logged("does not act on") > 0 {
			t.Error("the dashboard logged a password, or a key as idle")
		}
	}
	t.Run("Eureka", func(t *testing.T) {
		registry := start(t, "virga registry")
		check(t, registry.Kill, "--eureka.client.service-url.defaultZone="+registry.URL()+"/eureka/")
	})
	t.Run("Consul", func(t *testing.T) {
		agent := consultest.Start(t, consultest.Options{})
		check(t, agent.Kill, "--spring.cloud.consul.host=127.0.0.1", fmt.Sprint("--spring.cloud.consul.port=", agent.Port))
	})
}

func expectStatus(t *testing.T, want int, method, url string, headers ...string) {
	t.Helper()
	if status, body := request(t, method, url, headers...); status != want {
		t.Errorf("%s %s %v = %d %s, want %d", method, url, headers, status, body, want)
	}
}

func TestTheDashboardIsGuarded(t *testing.T) {
	zone := "--eureka.client.service-url.defaultZone=" + start(t, "virga registry").URL() + "/eureka/"
	local := start(t, "virga dashboard", zone)
	expectStatus(t, http.StatusOK, http.MethodGet, local.URL())
	expectStatus(t, http.StatusForbidden, http.MethodGet, local.URL()+"/api/view", "X-Forwarded-For", "127.0.0.1")

	locked := start(t, "virga dashboard", zone, "--spring.security.user.password=s3cret", "--server.servlet.context-path=/ops")
	expectStatus(t, http.StatusUnauthorized, http.MethodGet, locked.URL()+"/ops/api/view")
	awaitBody(t, "http://user:s3cret@"+locked.Addr+"/ops", "main.js")

	if _, stderr, code := run(t, "virga dashboard --server.port=0"); code != 1 || !strings.Contains(stderr, "spring.cloud.consul.host") {
		t.Errorf("with no registry: exit %d with %q", code, stderr)
	}
}

func TestTheServedDemoObeysItsControlsAndLeavesNothingBehind(t *testing.T) {
	temp := t.TempDir()
	cmd := command(t, "virga demo --serve --scale 0.1 --server.port=0 --spring.security.user.password=s3cret")
	cmd.Env, cmd.Stderr = append(cmd.Env, "TMPDIR="+temp), t.Output()
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Process.Kill() })
	var urls []string
	for lines := bufio.NewScanner(stdout); len(urls) < 2 && lines.Scan(); {
		urls = append(urls, regexp.MustCompile(`http://\S+`).FindAllString(lines.Text(), -1)...)
	}
	if len(urls) < 2 {
		t.Fatalf("it printed the URLs %q", urls)
	}
	dashboard, shop := strings.Replace(urls[0], "://", "://user:s3cret@", 1), urls[1]
	control := dashboard + "/api/demo/"
	awaitBody(t, shop, `"degraded":false`)

	expectStatus(t, http.StatusUnauthorized, http.MethodPost, urls[0]+"/api/demo/instances/all/kill")
	expectStatus(t, http.StatusForbidden, http.MethodPost, control+"instances/all/kill", "Sec-Fetch-Site", "cross-site")
	expectStatus(t, http.StatusMethodNotAllowed, http.MethodGet, control+"instances/all/kill")
	for _, nonsense := range []string{"instances/4/kill", "instances/1/tickle", "coupons/free"} {
		expectStatus(t, http.StatusNotFound, http.MethodPost, control+nonsense)
	}
	for _, mode := range []string{"kill", "fail"} {
		expectStatus(t, http.StatusNoContent, http.MethodPost, control+"instances/all/"+mode)
		awaitBody(t, shop, `"degraded":true`)
		expectStatus(t, http.StatusNoContent, http.MethodPost, control+"instances/all/heal")
		awaitBody(t, shop, `"degraded":false`)
	}
	awaitBody(t, dashboard+"/api/demo", `"answer":"real user"`)

	if err := cmd.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); err != nil {
		t.Error(err)
	}
	files, _ := os.ReadDir(temp)
	if left := marked(t, filepath.Join(bin, "virga")+"\x00child"); len(left)+len(files) > 0 {
		t.Errorf("it left %q and %v", left, files)
	}
}
