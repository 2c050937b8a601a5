package e2e

import (
	"bufio"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/virga/virga/examples/shop-business/business"
	"github.com/virga/virga/examples/shop-user-center/usercenter"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service/servicetest"
)

func TestShopCircuitOpensAndCloses(t *testing.T) {
	const breaker = "hystrix.command.default.circuitBreaker."
	fleet := servicetest.New(t)
	sleepFor := func(millis string) {
		t.Helper()
		if err := fleet.Configure("shop-business", breaker+"sleepWindowInMilliseconds="+millis); err != nil {
			t.Fatal(err)
		}
	}
	sleepFor("3600000") // endless at first, so that no machine is too slow to see it
	users := fleet.Start(usercenter.App())
	shop := fleet.Start(business.App(), breaker+"requestVolumeThreshold=3", breaker+"errorThresholdPercentage=60")
	users.Kill()
	health := shop.URL() + "/actuator/health"
	get := func(degraded bool) {
		t.Helper()
		status, body := shop.Get("/api/v1/business/get/11")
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
	if event := firstCommandEvent(t, shop.URL()+"/actuator/hystrix.stream"); !strings.Contains(event, `"isCircuitBreakerOpen":true`) {
		t.Errorf("the stream does not show the open circuit: %s", event)
	}

	users.Restart()
	get(true)

	sleepFor("300")
	awaitBody(t, health, halfOpen)
	get(false)
	awaitBody(t, health, closed)
	get(false)
}

func firstCommandEvent(t *testing.T, url string) string {
	t.Helper()
	resp, err := (&http.Client{Timeout: testkit.MaxWait}).Get(url)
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
