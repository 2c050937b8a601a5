package service

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/resilience"
)

// breakerDetails is one breaker, in the shape of Resilience4j's endpoint.
type breakerDetails struct {
	FailureRate           string `json:"failureRate"`
	SlowCallRate          string `json:"slowCallRate"`
	FailureRateThreshold  string `json:"failureRateThreshold"`
	SlowCallRateThreshold string `json:"slowCallRateThreshold"`
	BufferedCalls         int64  `json:"bufferedCalls"`
	FailedCalls           int64  `json:"failedCalls"`
	SlowCalls             int64  `json:"slowCalls"`
	SlowFailedCalls       int64  `json:"slowFailedCalls"`
	NotPermittedCalls     int64  `json:"notPermittedCalls"`
	State                 string `json:"state"`
}

// breakers returns every command by the name of its instance, or else its own. If
// several have that name, each is called group::name.
func (s *Service) breakers() map[string]*resilience.Circuit {
	byName := map[string][]*resilience.Circuit{}
	for _, c := range s.commands.Circuits() {
		name := cmp.Or(c.Stats().Instance, c.Name())
		byName[name] = append(byName[name], c)
	}
	unique := map[string]*resilience.Circuit{}
	for name, circuits := range byName {
		if len(circuits) == 1 {
			unique[name] = circuits[0]
			continue
		}
		for _, c := range circuits {
			unique[c.Group()+"::"+c.Name()] = c
		}
	}
	return unique
}

func (s *Service) describeBreakers() map[string]breakerDetails {
	all := map[string]breakerDetails{}
	for name, c := range s.breakers() {
		stats := c.Stats()
		b, rule := stats.Breaker, stats.Settings.Breaker.Sliding
		if rule == nil {
			rule = &resilience.SlidingWindow{FailurePercent: float64(stats.Settings.Breaker.ErrorPercent), SlowPercent: 100}
		}
		all[name] = breakerDetails{
			FailureRate: javaPercent(b.FailureRate), SlowCallRate: javaPercent(b.SlowRate),
			FailureRateThreshold: javaPercent(float32(rule.FailurePercent)), SlowCallRateThreshold: javaPercent(float32(rule.SlowPercent)),
			BufferedCalls: b.Calls, FailedCalls: b.Failed, SlowCalls: b.Slow, SlowFailedCalls: b.SlowFailed,
			NotPermittedCalls: b.Refused, State: b.Status(),
		}
	}
	return all
}

func (s *Service) serveBreakers(w http.ResponseWriter, r *http.Request) {
	writeJSON(w, r, http.StatusOK, map[string]map[string]breakerDetails{"circuitBreakers": s.describeBreakers()})
}

// breakersHealth is Resilience4j's component of the health report.
func (s *Service) breakersHealth(group springkeys.HealthGroup) component {
	each, statuses := map[string]component{}, []string{}
	for name, b := range s.describeBreakers() {
		status := cmp.Or(map[string]string{"CLOSED": "UP", "OPEN": "CIRCUIT_OPEN", "HALF_OPEN": "CIRCUIT_HALF_OPEN"}[b.State], "UNKNOWN")
		each[name], statuses = component{Status: status, Details: b}, append(statuses, status)
	}
	return component{Status: group.Worst(statuses), Details: each}
}

// javaPercent writes a rate as Java writes a float, with at least one decimal.
func javaPercent(rate float32) string {
	text := strconv.FormatFloat(float64(rate), 'f', -1, 32)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text + "%"
}

// forceBreaker lets an operator open, disable or close a breaker, or all those of a service or group.
func (s *Service) forceBreaker(w http.ResponseWriter, r *http.Request) {
	var body struct {
		UpdateState string `json:"updateState"`
	}
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<10)).Decode(&body)
	mode, ok := map[string]resilience.Mode{
		"CLOSE": resilience.Automatic, "FORCE_OPEN": resilience.ForcedOpen, "DISABLE": resilience.Disabled,
	}[strings.ToUpper(body.UpdateState)]
	if err != nil || !ok {
		http.Error(w, `want {"updateState":"CLOSE"}, "FORCE_OPEN" or "DISABLE"`, http.StatusBadRequest)
		return
	}
	name := r.PathValue("name")
	var c *resilience.Circuit
	for listed, each := range s.breakers() {
		if listed == name || names.Fold(each.Group()) == names.Fold(name) {
			c = each
			c.Force(mode)
		}
	}
	if c == nil {
		http.Error(w, "there is no circuit breaker of this name", http.StatusNotFound)
		return
	}
	writeJSON(w, r, http.StatusOK, map[string]string{
		"circuitBreakerName": name, "currentState": c.Stats().Breaker.Status(), "message": name + " state has been changed successfully",
	})
}
