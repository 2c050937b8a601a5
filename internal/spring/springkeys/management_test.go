package springkeys_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/observe"
	"github.com/virga/virga/registry"
)

func TestRegistriesAreToldTheMovedPaths(t *testing.T) {
	const moved = "management: {server.base-path: /ops, endpoints.web: {base-path: /m, path-mapping.health: up}}\n"
	apart := consulBase
	apart.Metadata = map[string]string{"management.port": "9001"}
	for _, c := range []struct {
		self       registry.Instance
		keys, want string
	}{
		{consulBase, "", "  "},
		{consulBase, moved, "/m/up /m/up /m/info"},
		{consulBase, "management.context-path: /", "/health /health /info"},
		{apart, moved, "/m/up /ops/m/up /ops/m/info"},
		{apart, moved + "spring.cloud.consul.discovery.management-port: 9001", "/ops/m/up /ops/m/up /ops/m/info"},
		{consulBase, moved + "spring.cloud.consul.discovery.health-check-path: /a\neureka.instance.health-check-url-path: /b", "/a /b /m/info"},
	} {
		r := readerOfYAML(t, "spring.cloud.consul.host: localhost\n"+c.keys)
		eureka := springkeys.Eureka(r, c.self).Client.Instance
		equal(t, c.keys, springkeys.Consul(r, c.self).Client.Check.Path+" "+eureka.HealthCheck+" "+eureka.StatusPage, c.want)
	}
}

func TestOperationsKeysFromVariables(t *testing.T) {
	r := readerOfYAML(t, "", "MANAGEMENT_ENDPOINTS_WEB_BASEPATH=/m", "MANAGEMENT_ENDPOINTS_WEB_PATH_MAPPING_HEALTH=up",
		"MANAGEMENT_ENDPOINT_HEALTH_GROUP_READINESS_INCLUDE=db", "MANAGEMENT_ENDPOINT_HEALTH_STATUS_HTTPMAPPING_OUT_OF_SERVICE=418",
		"LOGGING_LEVEL_VIRGA_CLIENT=DEBUG", "MANAGEMENT_METRICS_DISTRIBUTION_SLO_HTTP_SERVER_REQUESTS=5ms")
	c := springkeys.Service(r, false)
	equal(t, "health's path", c.Server.Paths.Of("health"), "/m/up")
	equal(t, "readiness", c.Management.Health.Groups["readiness"].Include, []string{"db"})
	equal(t, "the code", c.Management.Health.All.Code("OUT_OF_SERVICE"), 418)
	equal(t, "the levels", c.Management.Logging.Levels.Levels, map[string]slog.Level{"virga.client": slog.LevelDebug})
	equal(t, "the objectives", springkeys.Observe(r).Observer.Distributions[observe.ServerRequests].Objectives, []time.Duration{5 * time.Millisecond})
	wantOnlyUnread(t, r)
}

func TestObserveKeys(t *testing.T) {
	r := readerOfYAML(t, `
management:
  metrics.distribution:
    slo: {http: [70, 2s], "[http.client.requests]": 1s}
    percentiles-histogram: {all: true, http.client: false}
    maximum-expected-value.spring.cloud: 5s
  tracing.propagation.produce: b3, W3C
  otlp.tracing.headers.X-Team: a
  opentelemetry.tracing.export.otlp.headers.dd-site: b
`)
	c := springkeys.Observe(r)
	equal(t, "the distributions", fmt.Sprint(c.Observer.Distributions),
		"map[http.client.requests:{[1s] false 0s 0s} http.server.requests:{[70ms 2s] true 0s 0s} spring.cloud.gateway.requests:{[] true 0s 5s}]")
	equal(t, "the formats", []observe.Formats{c.Observer.Consume, c.Observer.Produce}, []observe.Formats{0, observe.B3 | observe.W3C})
	equal(t, "the headers", c.Tracing.Headers, map[string]string{"x-team": "a", "dd-site": "b"})
	for p := range r.Snapshot().All("") {
		if !r.Used(p) || p.Secret != strings.Contains(p.Key, "headers") {
			t.Errorf("%s: used %v, secret %v", p.Key, r.Used(p), p.Secret)
		}
	}
}

func TestBadOperationsKeysAreNamed(t *testing.T) {
	for line, want := range map[string]string{
		"management.endpoints.web.base-path: /{a}":                      "want a path",
		"management.endpoints.web.path-mapping.health: /":               "below the base path",
		"management.endpoints.web.path-mapping: {health: a, info: /a/}": "health has the same path",
		"management.endpoint.health.group.a.additional-path: /a":        "server:/healthz",
		"management.endpoint.health.status.http-mapping.down: 99":       "from 200 to 599",
		"server.compression.excluded-user-agents: '('":                  "excluded-user-agents",
		"management.tracing.propagation.produce: jaeger":                "B3_MULTI",
		"management.metrics.distribution.slo.http: soon":                "slo.http",
		`management.otlp.tracing.headers.team: "hunter2\nx"`:            "control characters",
	} {
		r := readerOfYAML(t, line)
		springkeys.Service(r, false)
		if got := fmt.Sprint(r.Err()); !strings.HasPrefix(got, "app.yml:1: ") || !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %s, want %q", line, got, want)
		}
	}
}
