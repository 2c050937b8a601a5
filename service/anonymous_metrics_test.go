package service_test

import "testing"

func TestAnonymousMetricsOpenNothingElse(t *testing.T) {
	const password, open = "--spring.security.user.password=secret", "--virga.security.anonymous-metrics=true"
	launch(t, ledger(text("")), password).expect(t, "GET /actuator/prometheus", 401, "")
	launch(t, ledger(text("")), open, "--management.endpoints.web.exposure.exclude=prometheus").expect(t, "GET /actuator/prometheus", 404, "")

	svc := launch(t, ledger(text("")), password, open)
	svc.expect(t, "GET /actuator/prometheus", 200, "go_goroutines")
	svc.expect(t, "GET /actuator/info", 401, "")
	svc.expect(t, "POST /actuator/refresh", 401, "")
}
