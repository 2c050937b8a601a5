package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/virga/virga/internal/test/testkit"
)

const (
	eurekaURLKey = "--eureka.client.service-url.defaultZone="
	// Calls made before a provider has registered must not open the breaker.
	noBreakerFlag = "--hystrix.command.default.circuitBreaker.enabled=false"
)

// The file is the manual's own, on free ports.
func TestKillingEurekaPeersFailsNoCall(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join("..", "..", "..", "..", "docs", "eureka.md"))
	if err != nil {
		t.Fatal(err)
	}
	text := regexp.MustCompile("(?s)```yaml\r?\n(.*?)```").FindSubmatch(manual)[1]
	var ports, urls, replacements []string
	for i := range 3 {
		port := strconv.Itoa(testkit.FreePort(t))
		ports, replacements = append(ports, port), append(replacements, strconv.Itoa(8761+i), port)
		urls = append(urls, "http://eureka:s3cret@localhost:"+port+"/eureka/")
	}
	file := filepath.Join(t.TempDir(), "peers.yml")
	if err := os.WriteFile(file, []byte(strings.NewReplacer(replacements...).Replace(string(text))), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("REGISTRY_PASSWORD", "s3cret")
	startPeer := func(i int) *server {
		args := []string{"--spring.config.location=" + file, fmt.Sprint("--spring.profiles.active=peer", i+1)}
		if out, _, _ := run(t, "virga config print", args...); !regexp.MustCompile(`"server.port": *"?` + ports[i]).MatchString(out) {
			t.Fatalf("the profile of peer %d does not give its port: %s", i+1, out)
		}
		return start(t, "virga registry", append(args, "--server.port="+ports[i])...)
	}
	peers := []*server{startPeer(0), startPeer(1), startPeer(2)}
	if status, _ := request(t, http.MethodGet, peers[0].URL()+"/eureka/apps"); status != http.StatusUnauthorized {
		t.Errorf("without credentials: %d", status)
	}

	zone := eurekaURLKey + strings.Join(urls, ",")
	first, business := start(t, "shop-user-center", zone), start(t, "shop-business", zone, noBreakerFlag)
	for _, url := range urls {
		awaitBody(t, url+"apps/SHOP-USER-CENTER", first.Addr)
	}
	defer keepShopping(t, business)()
	carryOn := func() { keepShopping(t, business)() }

	// Everyone was using the first peer. Without it, the provider is replaced.
	peers[0].Kill()
	carryOn()
	second := start(t, "shop-user-center", zone, "--logging.level.root=debug")
	testkit.Eventually(t, "a call to reach the new provider", func() bool { return second.logged(`"msg":"start"`) > 0 })
	if err := first.Stop(t.Context()); err != nil {
		t.Error(err)
	}
	carryOn()

	// The first fetch that a restarted peer answers is already right.
	peers[0] = startPeer(0)
	testkit.Eventually(t, "the restarted peer to answer", func() bool {
		status, body := request(t, http.MethodGet, urls[0]+"apps")
		if status == http.StatusOK && (!strings.Contains(body, second.Addr) || strings.Contains(body, first.Addr)) {
			t.Errorf("the restarted peer lists %s", body)
		}
		return status == http.StatusOK
	})
	peers[1].Kill()
	peers[2].Kill()
	carryOn()
	peers[0].Kill()
	carryOn()

	for _, s := range append(peers, first, second, business) {
		if s.logged("s3cret") > 0 {
			t.Errorf("%s logged the password", s.Addr)
		}
	}
}

func TestLosingTheWholeEurekaRegistryFailsNoCall(t *testing.T) {
	port := strconv.Itoa(testkit.FreePort(t))
	url := "http://127.0.0.1:" + port + "/eureka/"

	// Services start before the registry does.
	users := start(t, "shop-user-center", eurekaURLKey+url,
		"--eureka.instance.lease-renewal-interval-in-seconds=1", "--eureka.instance.metadata-map.zone=north",
		"--eureka.instance.instance-id=${spring.application.name}:${spring.cloud.client.ipAddress}:${spring.application.instance_id:${server.port}}")
	business := start(t, "shop-business", eurekaURLKey+url, noBreakerFlag)
	registry := start(t, "virga registry", "--server.port="+port)
	defer keepShopping(t, business)()
	carryOn := func() { keepShopping(t, business)() }

	registry.Kill()
	carryOn()
	registry = start(t, "virga registry", "--server.port="+port)
	awaitBody(t, url+"apps/SHOP-USER-CENTER/shop-user-center:"+users.Addr, "<zone>north</zone>")
	awaitBody(t, url+"apps", "SHOP-BUSINESS")
	awaitBody(t, registry.URL(), "north × 1")
	carryOn()

	if err := registry.Stop(t.Context()); err != nil {
		t.Errorf("the registry did not stop cleanly under a long poll: %v", err)
	}
	carryOn()
}

func TestRegistryAccess(t *testing.T) {
	if _, stderr, code := run(t, "virga registry", "--server.address=0.0.0.0"); code != 1 || !strings.Contains(stderr, "without credentials") {
		t.Errorf("listening everywhere with no password: exit %d, %s", code, stderr)
	}

	file := filepath.Join(t.TempDir(), "registry.yml")
	login := func(password string) []string {
		return []string{"Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte("user:"+password))}
	}
	setPassword := func(password string) {
		if err := os.WriteFile(file, []byte("spring.security.user.password: "+password), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	setPassword("old")
	registry := start(t, "virga registry", "--spring.config.location="+file)
	setPassword("new")
	request(t, http.MethodPost, registry.URL()+"/actuator/refresh", login("old")...)
	testkit.Eventually(t, "the new password to replace the old", func() bool {
		before, _ := request(t, http.MethodGet, registry.URL()+"/eureka/apps", login("old")...)
		after, _ := request(t, http.MethodGet, registry.URL()+"/eureka/apps", login("new")...)
		return before == http.StatusUnauthorized && after == http.StatusOK
	})
}
