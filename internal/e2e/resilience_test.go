package e2e

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virga/virga/internal/testkit"
)

func TestShopCircuitOpensAndCloses(t *testing.T) {
	file := filepath.Join(t.TempDir(), "application.yml")
	configure := func(sleepMillis int) {
		t.Helper()
		text := fmt.Sprintf(`
hystrix.command.default.circuitBreaker:
  requestVolumeThreshold: 3
  errorThresholdPercentage: 60
  sleepWindowInMilliseconds: %d
`, sleepMillis)
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	// The sleep is endless at first, so that no machine is too slow to see it.
	configure(3_600_000)
	port := testkit.FreePort(t)
	business := start(t, "shop-business", "--spring.config.location="+file,
		fmt.Sprint("--shop-user-center.ribbon.listOfServers=127.0.0.1:", port))
	health := business.URL() + "/actuator/health"
	get := func(degraded bool) {
		t.Helper()
		status, body := request(t, http.MethodGet, business.URL()+"/api/v1/business/get/11")
		if status != http.StatusOK || !strings.Contains(body, fmt.Sprint(`"degraded":`, degraded)) {
			t.Fatalf("answer = %d %s, want degraded %v", status, body, degraded)
		}
	}
	const (
		closed   = `"hystrix":{"status":"UP"}`
		broken   = `"hystrix":{"status":"CIRCUIT_OPEN","details":{"openCircuitBreakers":["shop-user-center::Users#Get"]`
		open     = broken + `}}`
		halfOpen = broken + `,"halfOpenCircuitBreakers":["shop-user-center::Users#Get"]}}`
	)

	get(true)
	get(true)
	awaitBody(t, health, closed)
	get(true)
	awaitBody(t, health, open)
	if status, body := request(t, http.MethodGet, health); status != http.StatusOK || !strings.HasPrefix(body, `{"status":"UP"`) {
		t.Errorf("health with an open circuit = %d %s, want UP", status, body)
	}
	if event := firstCommandEvent(t, business.URL()+"/actuator/hystrix.stream"); !strings.Contains(event, `"isCircuitBreakerOpen":true`) {
		t.Errorf("the stream does not show the open circuit: %s", event)
	}

	start(t, "shop-user-center", fmt.Sprint("--server.port=", port))
	get(true)

	configure(300)
	if status, body := request(t, http.MethodPost, business.URL()+"/actuator/refresh"); status != http.StatusOK {
		t.Fatalf("refresh = %d %s", status, body)
	}
	awaitBody(t, health, halfOpen)
	get(false)
	awaitBody(t, health, closed)
	get(false)
}

func firstCommandEvent(t *testing.T, url string) string {
	t.Helper()
	resp, err := (&http.Client{Timeout: testkit.Patience}).Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	lines := bufio.NewScanner(resp.Body)
	for lines.Scan() {
		if strings.Contains(lines.Text(), `"type":"HystrixCommand"`) {
			return lines.Text()
		}
	}
	t.Fatalf("%s ended with no command (status %d): %v", url, resp.StatusCode, lines.Err())
	return ""
}
