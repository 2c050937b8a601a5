package actuator

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/virga/virga/internal/test/spring"
	"github.com/virga/virga/internal/test/testkit"
)

const everyKey = `
management.endpoints.web.base-path=/manage/
management.endpoints.web.path-mapping.prometheus=scrape/here
management.endpoints.web.exposure.include=health,loggers,prometheus
management.endpoint.health.show-details=always
management.endpoint.health.probes.enabled=true
management.endpoint.health.probes.add-additional-paths=true
management.endpoint.health.group.readiness.include=readinessState,diskSpace
management.endpoint.health.group.quick.include=ping,livenessState
management.endpoint.health.group.quick.additional-path=server:/healthz
management.endpoint.health.group.hidden.include=diskSpace
management.endpoint.health.group.hidden.show-details=never
management.endpoint.health.group.mapped.include=diskSpace,ping
management.endpoint.health.group.mapped.status.http-mapping.down=418
management.endpoint.health.group.unmapped.include=diskSpace
management.endpoint.health.group.unmapped.status.http-mapping.up=202
management.endpoint.health.group.hopeful.include=diskSpace,ping
management.endpoint.health.group.hopeful.status.order=up,down
management.endpoint.health.group.less.include=diskSpace,ping
management.endpoint.health.group.less.exclude=diskSpace
management.health.circuitbreakers.enabled=true
resilience4j.circuitbreaker.instances.stock.register-health-indicator=true
logging.level.shop.orders=debug
logging.level.money=warn
logging.group.money=shop.billing,shop.tax
server.compression.enabled=true
server.compression.excluded-user-agents=Old.*
management.metrics.tags.application=shop
management.metrics.distribution.percentiles-histogram.http.server=true
management.metrics.distribution.minimum-expected-value.http.server.requests=5ms
management.metrics.distribution.slo.http=70,1500ms
management.tracing.propagation.produce=b3_multi,w3c
`

func TestUnderABasePath(t *testing.T) {
	spring.Each(t, func(t *testing.T, g spring.Generation) {
		w := startTwins(t, g, strings.Fields(everyKey)...)
		t.Run("traces", w.compareTraces)
		t.Run("paths and health", func(t *testing.T) {
			w.compareAnswers(t, func(s side) string { return s.url },
				"/actuator/health", "/manage/prometheus", "/manage/own", "/manage/info", "/manage", "/livez", "/readyz", "/healthz",
				"/manage/health/liveness", "/manage/health/readiness", "/manage/health/quick", "/manage/health/hidden", "/manage/health/mapped",
				"/manage/health/unmapped", "/manage/health/hopeful", "/manage/health/less", "/manage/health/less/ping", "/manage/health/less/diskSpace",
				"/manage/health/diskSpace", "/manage/health/readinessState", "/manage/health/nothing")
			w.compare(t, "the whole report", func(s side) string {
				r := send(t, s.url, "GET /manage/health")
				report := decode[struct {
					Status     string
					Groups     []string
					Components map[string]any
				}](t, r)
				return fmt.Sprint(r.status, report.Status, report.Groups, report.Components["livenessState"])
			})
			w.compare(t, "the breakers", func(s side) string {
				report := decode[struct {
					Status  string
					Details map[string]any
				}](t, send(t, s.url, "GET /manage/health/circuitBreakers"))
				return fmt.Sprint(report.Status, report.Details["stock"])
			})
		})
		t.Run("loggers", w.compareLoggers)
		t.Run("compression", w.compareCompression)
		t.Run("metrics", w.compareMetrics)
		t.Run("OTLP headers", func(t *testing.T) {
			w.compare(t, "the API key", func(s side) string {
				testkit.Eventually(t, "an export", func() bool { return s.peer.apiKey.Load() != nil })
				return *s.peer.apiKey.Load()
			})
		})
	})
}

func TestAtTheRootOfAManagementPort(t *testing.T) {
	spring.Each(t, func(t *testing.T, g spring.Generation) {
		w := startTwins(t, g, strings.Fields(`
			management.server.port=PORT management.server.address=127.0.0.1 management.server.base-path=/ops
			management.endpoints.web.base-path=/ management.endpoints.web.path-mapping.health=status
			management.endpoints.web.exposure.include=health,loggers management.endpoint.health.show-details=never
			management.endpoint.health.probes.enabled=true management.endpoint.health.probes.add-additional-paths=true
			management.endpoint.health.group.quick.include=ping management.endpoint.health.group.quick.additional-path=management:/quick
			management.tracing.propagation.type=b3`)...)
		w.compareAnswers(t, func(s side) string { return s.management },
			"/ops/status/liveness", "/ops/status/quick", "/ops/quick", "/ops/loggers/ROOT", "/ops/actuator/health", "/status", "/ops/livez", "/actuator/loggers")
		w.compareAnswers(t, func(s side) string { return s.url }, "/livez", "/info", "/quick", "/loggers")
		w.compareTraces(t)
	})
}

func decode[T any](t *testing.T, r reply) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.body), &value); err != nil {
		t.Fatalf("%d %.500s: %v", r.status, r.body, err)
	}
	return value
}

// withoutDetails drops what is particular to each kind of check.
func withoutDetails(value any) any {
	if object, ok := value.(map[string]any); ok {
		delete(object, "details")
		for _, member := range object {
			withoutDetails(member)
		}
	}
	return value
}

func (w twins) compareAnswers(t *testing.T, server func(side) string, paths ...string) {
	for _, path := range paths {
		w.compare(t, path, func(s side) string {
			switch r := send(t, server(s), "GET "+path); {
			case r.status == http.StatusNotFound:
				return "404"
			case strings.HasPrefix(r.body, "{"):
				r.body = strings.ReplaceAll(r.body, server(s), "")
				return fmt.Sprint(r.status, " ", withoutDetails(decode[any](t, r)))
			default:
				return fmt.Sprint(r.status, " ", r.body)
			}
		})
	}
}

func (w twins) compareLoggers(t *testing.T) {
	for _, change := range []string{
		"", `shop {"configuredLevel":"TRACE"}`, `shop.orders {"configuredLevel":null}`, `money {"configuredLevel":"off"}`, `shop.new.one {"configuredLevel":"ERROR"}`,
		`shop {}`, `money {}`, `ROOT {"configuredLevel":"WARN"}`, `shop {"configuredLevel":"LOUD"}`, `shop {`,
	} {
		w.compare(t, "after "+change, func(s side) string {
			status := 0
			if change != "" {
				status = send(t, s.url, "POST /manage/loggers/"+change).status
			}
			all := decode[struct {
				Levels          []string
				Loggers, Groups map[string]any
			}](t, send(t, s.url, "GET /manage/loggers"))
			maps.DeleteFunc(all.Loggers, func(name string, _ any) bool { return name != "ROOT" && !strings.HasPrefix(name, "shop") })
			return fmt.Sprint(status, all.Levels, all.Loggers, all.Groups["money"])
		})
	}
	w.compareAnswers(t, func(s side) string { return s.url + "/manage/loggers/" }, "ROOT", "root", "shop.orders.store", "shop.new.one", "money", "nobody")
}

func (w twins) compareCompression(t *testing.T) {
	for _, c := range []struct{ kind, size, etag, accept, agent string }{
		{"application/json", "2048", "", "gzip", ""},
		{"application/json", "2047", "", "gzip", ""},
		{"text/html;charset=UTF-8", "9000", "", "br, gzip;q=0.5", ""},
		{"text/csv", "9000", "", "gzip", ""},
		{"text/event-stream", "9000", "", "gzip", ""},
		{"text/plain", "9000", "", "br", ""},
		{"text/plain", "9000", `"strong"`, "gzip", ""},
		{"text/plain", "9000", `W/"weak"`, "gzip", ""},
		{"text/plain", "9000", "", "gzip", "Old/1.0"},
		{"text/plain", "9000", "", "gzip", "Not Old"},
	} {
		w.compare(t, fmt.Sprint(c), func(s side) string {
			query := url.Values{"type": {c.kind}, "size": {c.size}, "etag": {c.etag}}
			r := send(t, s.url, "GET /text?"+query.Encode(), "Accept-Encoding: "+c.accept, "User-Agent: "+c.agent)
			return fmt.Sprintf("%d %q, Vary %q, shorter: %v", r.status, r.header.Get("Content-Encoding"), strings.ToLower(r.header.Get("Vary")), len(r.body) < 1000)
		})
	}
}

var seriesPattern = regexp.MustCompile(`(?m)^(\w+)\{(.*?)(?:,le="([^"]*)")?\} (\S+)$`)

// scrape returns the value of each series whose name or labels have part, and the bounds
// of their buckets.
func scrape(t *testing.T, s side, part string) (values map[string]float64, bounds []float64) {
	values = map[string]float64{}
	for _, m := range seriesPattern.FindAllStringSubmatch(send(t, s.url, "GET /manage/scrape/here").body, -1) {
		if !strings.Contains(m[0], part) || strings.Contains(m[1], "_active_") {
			continue
		}
		// Java calls the backend by its address.
		labels := strings.Replace(m[2], `client_name="127.0.0.1"`, `client_name="backend"`, 1)
		values[m[1]+"{"+labels+"}"], _ = strconv.ParseFloat(m[4], 64)
		if bound, err := strconv.ParseFloat(m[3], 64); err == nil {
			bounds = append(bounds, bound)
		}
	}
	return values, bounds
}

func (w twins) compareMetrics(t *testing.T) {
	for _, part := range []string{`uri="/relay/{id}"`, `uri="/heard/{id}"`, "process_uptime_seconds", "process_start_time_seconds"} {
		w.compare(t, part, func(s side) string {
			values, _ := scrape(t, s, part)
			var all []string
			for name, value := range values {
				if strings.Contains(name, "_count{") {
					all = append(all, fmt.Sprint(name, value))
				} else {
					all = append(all, fmt.Sprint(name, value > 0))
				}
			}
			if len(all) == 0 {
				t.Errorf("no series has %s", part)
			}
			slices.Sort(all)
			return strings.Join(all, "\n")
		})
	}
	w.compare(t, "the percentile histogram", func(s side) string {
		_, bounds := scrape(t, s, `uri="/relay/{id}"`)
		return fmt.Sprint(bounds)
	})
	// Without that histogram, virga keeps its usual buckets beside the objectives.
	w.compare(t, "the objectives", func(s side) string {
		_, bounds := scrape(t, s, `uri="/heard/{id}"`)
		return fmt.Sprint(slices.Contains(bounds, 0.07), slices.Contains(bounds, 1.5))
	})
}

func (w twins) compareTraces(t *testing.T) {
	const trace, span = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	for _, headers := range [][]string{
		nil,
		{"traceparent: 00-" + trace + "-" + span + "-01"},
		{"b3: " + trace + "-" + span + "-1"},
		{"X-B3-TraceId: " + trace, "X-B3-SpanId: " + span, "X-B3-Sampled: 1"},
	} {
		w.compare(t, fmt.Sprint("the trace after ", headers), func(s side) string {
			joined := map[string]bool{}
			for name, value := range decode[map[string]string](t, send(t, s.url, "GET /relay/7", headers...)) {
				joined[name] = strings.Contains(value, trace)
			}
			return fmt.Sprint(joined)
		})
	}
}
