package dashboard

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/virga/virga/internal/telemetry"
	"github.com/virga/virga/registry"
)

const (
	healthPath   = "/actuator/health"
	metricsPath  = "/actuator/prometheus"
	breakersPath = "/actuator/circuitbreakers"

	// maxMetrics bounds the page of metrics, of which at most maxAnswer is kept.
	maxMetrics = 32 << 20
)

// The metrics that are read, by Micrometer's names.
const (
	startMetric    = "process_start_time_seconds"
	requestsMetric = "http_server_requests_seconds_count"
	breakerMetrics = "resilience4j_circuitbreaker_"
)

// readHealth reads Spring Boot's health, whose components are there only if it shows them.
func readHealth(body io.Reader) (*report, error) {
	var health struct {
		Status     string
		Components map[string]struct {
			Status  string
			Details struct{ Error any }
		}
	}
	if err := readJSON(body, &health); err != nil {
		return nil, err
	}
	if health.Status == "" {
		return nil, errForeign
	}
	r := &report{source: fromActuator}
	r.Health = telemetry.Health{Status: health.Status, Components: map[string]telemetry.Component{}}
	for name, c := range health.Components {
		text, _ := c.Details.Error.(string)
		r.Health.Components[name] = telemetry.Component{Status: c.Status, Error: text}
	}
	return r, nil
}

// completeActuator adds what the other endpoints of a Spring Boot service tell. It may
// not expose them, so their failure is none of the report's.
func (a *asker) completeActuator(ctx context.Context, inst registry.Instance, c *contact, r *report) {
	read := func(endpoint string, parse func(io.Reader) error) bool {
		resp, err := a.get(ctx, managementURL(inst, endpoint), a.loginFor(inst), &c.challenged)
		if err != nil {
			return false
		}
		defer resp.Body.Close()
		return resp.StatusCode == http.StatusOK && parse(resp.Body) == nil
	}
	base := path.Dir(managementURL(inst, healthPath).Path)
	switch {
	case read(metricsPath, func(body io.Reader) error { return r.readMetrics(body, path.Base(base)) }):
		r.note = "Its health, traffic and circuits are known, from Actuator."
	case read(breakersPath, r.readBreakers):
		r.note = "Its health and circuits are known, from Actuator. Expose prometheus for its traffic."
	default:
		r.note = "Only its health is known, from Actuator. Expose prometheus for its traffic and circuits."
	}
	r.received = time.Now()
	r.Now = r.received
	r.bound()
}

// readMetrics leaves out the requests to management, whose base path ends in base.
func (r *report) readMetrics(body io.Reader, base string) error {
	// Most of the page is of no use here, and a line without its TYPE parses as untyped.
	var wanted strings.Builder
	lines := bufio.NewScanner(io.LimitReader(body, maxMetrics))
	for lines.Scan() && wanted.Len() < maxAnswer {
		line := lines.Text()
		if strings.HasPrefix(line, startMetric) || strings.HasPrefix(line, requestsMetric) ||
			strings.HasPrefix(line, breakerMetrics) && !strings.Contains(line, "_bucket{") {
			wanted.WriteString(line + "\n")
		}
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(wanted.String()))
	if err = cmp.Or(lines.Err(), err); err != nil {
		return err
	}
	if len(families) == 0 {
		return errForeign
	}
	circuits := map[string]*telemetry.Circuit{}
	for name, family := range families {
		for _, m := range family.GetMetric() {
			value := m.GetUntyped().GetValue()
			if !(value >= 0 && value < maxMillis) { // which NaN is not
				continue
			}
			switch uri := label(m, "uri"); {
			case name == startMetric:
				r.Started = time.UnixMilli(int64(value * 1000))
			case name == requestsMetric && uri != "/"+base && !strings.HasPrefix(uri, "/"+base+"/"):
				r.Served.Requests += uint64(value)
				if strings.HasPrefix(label(m, "status"), "5") {
					r.Served.Errors += uint64(value)
				}
			case strings.HasPrefix(name, breakerMetrics):
				breaker := label(m, "name")
				if circuits[breaker] == nil {
					circuits[breaker] = &telemetry.Circuit{Name: breaker, State: stateClosed}
				}
				addBreakerMetric(circuits[breaker], strings.TrimPrefix(name, breakerMetrics), m, value)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(circuits)) {
		r.Circuits = append(r.Circuits, *circuits[name])
	}
	return nil
}

func addBreakerMetric(c *telemetry.Circuit, name string, m *dto.Metric, value float64) {
	c.Group = cmp.Or(c.Group, label(m, "group"))
	switch n := int64(value); name {
	case "state":
		if n == 1 {
			setBreakerState(c, label(m, "state"))
		}
	case "calls_seconds_sum":
		c.Waited += telemetry.Millis(1000 * value)
	case "calls_seconds_count":
		c.Total.Calls += n
		if label(m, "kind") == "failed" {
			c.Total.Failure += n
		}
	case "not_permitted_calls_total":
		c.Total.Calls += n
		c.Total.ShortCircuited += n
	}
}

func label(m *dto.Metric, name string) string {
	for _, pair := range m.GetLabel() {
		if pair.GetName() == name {
			return pair.GetValue()
		}
	}
	return ""
}

// readBreakers takes only the states, since the endpoint's counts are of a window that
// has no length in time.
func (r *report) readBreakers(body io.Reader) error {
	var page struct {
		CircuitBreakers map[string]struct{ State string }
	}
	if err := readJSON(body, &page); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(page.CircuitBreakers)) {
		c := telemetry.Circuit{Name: name, State: stateClosed}
		setBreakerState(&c, page.CircuitBreakers[name].State)
		r.Circuits = append(r.Circuits, c)
	}
	return nil
}

// setBreakerState takes a state of Resilience4j. Those not named let calls through.
func setBreakerState(c *telemetry.Circuit, state string) {
	switch strings.ToLower(state) {
	case "open":
		c.State = stateOpen
	case "forced_open":
		c.State, c.Forced = stateOpen, true
	case "half_open":
		c.State = stateHalfOpen
	}
}
