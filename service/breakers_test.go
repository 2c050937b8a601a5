package service_test

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/virga/virga/resilience"
)

func TestBreakersAreReportedAsResilience4jDoes(t *testing.T) {
	svc := launch(t, ledger(http.NewServeMux()),
		"--resilience4j.circuitbreaker.instances.UsersgetLong.slidingWindowSize=3",
		"--management.health.circuitbreakers.enabled=true",
		"--resilience4j.retry.instances.users.maxAttempts=2",
		"--resilience4j.ratelimiter.instances.users.limitRefreshPeriod=1h",
		"--resilience4j.bulkhead.configs.default.maxConcurrentCalls=4")
	define := func(name, group string) resilience.Command[int] {
		c, err := svc.Commands().Define(resilience.Spec{Name: name, Group: group})
		if err != nil {
			t.Fatal(err)
		}
		return resilience.For[int](c)
	}
	get := define("Users#Get", "users")
	define("mail", "a")
	define("mail", "b") // its bulkhead has the same name, which must not fail the scrape
	for _, err := range []error{nil, errors.New("down"), errors.New("down"), nil} {
		_, _ = get.Do(t.Context(), func(context.Context) (int, error) { return 0, err }, nil)
	}

	svc.expect(t, "GET /actuator/circuitbreakers", 200, `{"circuitBreakers":{"UsersgetLong":{"failureRate":"66.666664%","slowCallRate":"0.0%",`+
		`"failureRateThreshold":"50.0%","slowCallRateThreshold":"100.0%","bufferedCalls":3,"failedCalls":2,"slowCalls":0,"slowFailedCalls":0,`+
		`"notPermittedCalls":1,"state":"OPEN"},"a::mail":{"failureRate":"-1.0%"`)
	svc.expect(t, "GET /actuator/health/circuitBreakers", 200, `{"status":"UP","details":{"UsersgetLong":{"status":"CIRCUIT_OPEN","details":{"failureRate":"66.666664%"`)
	for _, series := range []string{
		`resilience4j_circuitbreaker_state{group="users",name="UsersgetLong",state="open"} 1`,
		`resilience4j_circuitbreaker_calls_seconds_count{group="users",kind="failed",name="UsersgetLong"} 2`,
		`resilience4j_ratelimiter_available_permissions{group="none",name="users"} 47`,
		`resilience4j_bulkhead_available_concurrent_calls{group="none",name="mail"} 4`,
	} {
		svc.expect(t, "GET /actuator/prometheus", 200, series)
	}

	svc.expect(t, `POST /actuator/circuitbreakers/UsersgetLong {"updateState":"CLOSE"}`, 200, `"currentState":"CLOSED"`)
	svc.expect(t, `POST /actuator/circuitbreakers/b::mail {"updateState":"FORCE_OPEN"}`, 200, `"currentState":"FORCED_OPEN"`)
	svc.expect(t, "GET /actuator/health", 200, `"openCircuitBreakers":["b::mail"]`)
	svc.expect(t, `POST /actuator/circuitbreakers/b::mail {"updateState":"OPEN"}`, 400, "FORCE_OPEN")
	svc.expect(t, `POST /actuator/circuitbreakers/users {"updateState":"FORCE_OPEN"}`, 200, `"currentState":"FORCED_OPEN"`)
	if _, err := get.Do(t.Context(), func(context.Context) (int, error) { return 0, nil }, nil); !errors.Is(err, resilience.ErrOpen) {
		t.Errorf("a command of a service that is forced open: %v", err)
	}
	svc.expect(t, `POST /actuator/circuitbreakers/none {"updateState":"CLOSE"}`, 404, "no circuit breaker")
	svc.expect(t, `POST /actuator/circuitbreakers/b::mail {"updateState":"CLOSE"}`, 403, "", header("X-Forwarded-For", "192.0.2.1"))
}
