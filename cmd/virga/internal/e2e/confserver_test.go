package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/virga/virga/internal/test/gittest"
	"github.com/virga/virga/internal/test/testkit"
)

const hookSecret = "hook-s3cret"

// pushHook tells a config server of a change to file, as GitHub would.
func pushHook(t *testing.T, config *server, file string) string {
	t.Helper()
	body := fmt.Sprintf(`{"ref":"refs/heads/main","commits":[{"modified":[%q]}]}`, file)
	mac := hmac.New(sha256.New, []byte(hookSecret))
	mac.Write([]byte(body))
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, config.URL()+"/monitor", strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("X-GitHub-Event", "push")
	req.Header.Set("X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	answer, _ := io.ReadAll(resp.Body)
	return fmt.Sprint(resp.StatusCode, " ", string(answer))
}

func TestAPushChangesTheRunningShopAndABadOneDoesNot(t *testing.T) {
	settings := func(timeout string, newRecommender bool) gittest.Files {
		return gittest.Files{"shop-business.yml": fmt.Sprintf(`shop.coupons.new-recommender: %t
hystrix.command.default.execution.isolation.thread:
  timeoutInMilliseconds: %s
`, newRecommender, timeout)}
	}
	repo := gittest.New(t, settings("20000", false))
	host, uri := repo.Serve()
	nats := start(t, "virga bus serve", "--spring.security.user.password=bus-s3cret")
	onBus := "--virga.bus.url=nats://user:bus-s3cret@" + nats.Addr
	config := start(t, "virga config serve", onBus,
		"--spring.cloud.config.server.git.uri="+uri,
		"--spring.cloud.config.server.git.username="+gittest.Username,
		"--spring.cloud.config.server.git.password="+gittest.Password,
		"--spring.security.user.password=config-s3cret",
		"--virga.config.server.webhook-secret="+hookSecret)
	users := start(t, "shop-user-center", "--shop.delay=300")
	business := start(t, "shop-business", onBus,
		"--spring.cloud.config.uri="+config.URL(), "--spring.cloud.config.password=config-s3cret",
		"--shop-user-center.ribbon.listOfServers="+users.Addr)

	shows := func(recommender string, degraded bool) {
		t.Helper()
		_, offer := request(t, http.MethodGet, business.URL()+"/api/v1/business/coupons?total=100")
		_, account := request(t, http.MethodGet, business.URL()+"/api/v1/business/get/11")
		if !strings.Contains(offer, `"`+recommender+`"`) || !strings.Contains(account, fmt.Sprintf(`"degraded":%t`, degraded)) {
			t.Errorf("got %s and %s, want the %s recommender and degraded=%t", offer, account, recommender, degraded)
		}
	}
	refreshPrints := func(wantCode int, wants ...string) {
		t.Helper()
		stdout, stderr, code := run(t, "virga bus refresh", "--expect", "1", onBus)
		for _, want := range wants {
			if code != wantCode || strings.Count(stdout, "\n") != 2 || !strings.Contains(stdout, want) {
				t.Errorf("exit %d, want %d and one instance with %q:\n%s%s", code, wantCode, want, stdout, stderr)
			}
		}
	}
	shows("old", false)

	good := repo.Commit(settings("50", true))
	if got := pushHook(t, config, "shop-business.yml"); got != `200 ["shop-business","shop"]` {
		t.Fatalf("the hook got %s", got)
	}
	awaitBody(t, business.URL()+"/actuator/health/config", good)
	shows("new", true)
	refreshPrints(0, "shop-business:", good, "ok")

	repo.Commit(settings("banana", false))
	pushHook(t, config, "shop-business.yml")
	awaitBody(t, business.URL()+"/actuator/health/config", "REFUSED")
	refreshPrints(1, good, "refused: ", "shop-business.yml:3", "timeoutInMilliseconds", "banana")
	shows("new", true)

	mended := repo.Commit(settings("20000", false))
	if status, body := request(t, http.MethodPost, business.URL()+"/actuator/busrefresh/shop-business"); status != http.StatusNoContent {
		t.Errorf("busrefresh: %d %s", status, body)
	}
	awaitBody(t, business.URL()+"/actuator/health/config", mended)
	shows("old", false)

	host.Down.Store(true)
	refreshPrints(0, mended)
	authorized := strings.Replace(config.URL(), "://", "://user:config-s3cret@", 1)
	if status, body := request(t, http.MethodPost, authorized+"/bus/refresh"); status != http.StatusNoContent {
		t.Errorf("bus refresh on the config server: %d %s", status, body)
	}
	awaitBody(t, authorized+"/actuator/health/configServer", "UNREACHABLE")
	if status, body := request(t, http.MethodGet, config.URL()+"/health"); status != http.StatusOK {
		t.Errorf("health while git is down: %d %s", status, body)
	}
	for _, s := range []*server{nats, config, business} {
		if s.logged("s3cret") > 0 || s.logged("does not act on") > 0 {
			t.Errorf("a secret or an idle key is in the log of %s", s.Addr)
		}
	}
}

func TestReplicasCatchUpAfterTheBusRestarts(t *testing.T) {
	folder := t.TempDir()
	nats := start(t, "virga bus serve")
	onBus := "--virga.bus.url=" + nats.Addr
	config := start(t, "virga config serve", onBus,
		"--spring.cloud.config.server.native.search-locations=file:"+folder, "--spring.cloud.config.server.prefix=/config")
	var replicas []*server
	for range 2 {
		replicas = append(replicas, start(t, "shop-business", onBus, "--spring.cloud.config.uri="+config.URL()+"/config"))
	}
	switchTo := func(recommender string, trigger func()) {
		t.Helper()
		gittest.Files{"application.yml": fmt.Sprint("shop.coupons.new-recommender: ", recommender == "new")}.Write(t, folder)
		trigger()
		for _, r := range replicas {
			awaitBody(t, r.URL()+"/api/v1/business/coupons?total=100", `"`+recommender+`"`)
		}
	}
	switchTo("new", func() {
		if status, body := request(t, http.MethodPost, config.URL()+"/actuator/busrefresh"); status != http.StatusNoContent {
			t.Errorf("bus refresh on the config server: %d %s", status, body)
		}
	})
	if err := nats.Stop(t.Context()); err != nil {
		t.Errorf("the bus did not stop cleanly: %v", err)
	}
	switchTo("old", func() {
		_, port, _ := strings.Cut(nats.Addr, ":")
		start(t, "virga bus serve", "--server.port="+port)
	})
}

func TestBusAndConfigCommandsSayWhatIsWrong(t *testing.T) {
	nats := start(t, "virga bus serve")
	_, port, _ := strings.Cut(nats.Addr, ":")
	for line, want := range map[string]string{
		"virga bus refresh nobody --virga.bus.url=" + nats.Addr:                               "1 no instance answered",
		"virga bus refresh { --virga.bus.url=" + nats.Addr:                                    "2 invalid destination",
		fmt.Sprint("virga bus refresh --virga.bus.url=127.0.0.1:", testkit.FreePort(t)):       "1 is the bus running",
		"virga bus serve --server.port=" + port:                                               "1 " + nats.Addr,
		"virga config serve --server.port=0":                                                  "1 spring.cloud.config.server.git.uri",
		"virga config serve --server.port=0 --spring.cloud.config.server.git.uri=no-such-dir": "1 no-such-dir: repository not found",
	} {
		_, stderr, code := run(t, line)
		if wantCode, text, _ := strings.Cut(want, " "); fmt.Sprint(code) != wantCode || !strings.Contains(stderr, text) {
			t.Errorf("%s: exit %d with %q, want %s", line, code, stderr, want)
		}
	}
}

func TestACommitMadeWhileTheConfigServerIsDownArrives(t *testing.T) {
	repo := gittest.New(t, gittest.Files{"application.yml": "shop.delay: 1"})
	onBus := "--virga.bus.url=nats://" + start(t, "virga bus serve").Addr
	serve := []string{onBus, "--spring.cloud.config.server.git.uri=" + repo.Dir, fmt.Sprint("--server.port=", testkit.FreePort(t))}
	config := start(t, "virga config serve", serve...)
	users := start(t, "shop-user-center", onBus, "--spring.cloud.config.uri="+config.URL())
	// Once this is answered, no refresh is under way that could fail and be repeated.
	if _, stderr, code := run(t, "virga bus refresh", "--expect", "1", onBus); code != 0 {
		t.Fatal(stderr)
	}

	config.Kill()
	missed := repo.Commit(gittest.Files{"application.yml": "shop.delay: 2"})
	start(t, "virga config serve", serve...)
	awaitBody(t, users.URL()+"/actuator/health/config", missed)
}
