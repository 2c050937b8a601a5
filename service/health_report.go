package service

import (
	"net/http"
	"time"

	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/registry"
)

// A component is one part of the health report, in Spring Boot's shape.
type component struct {
	Status     string               `json:"status"`
	Details    *details             `json:"details,omitempty"`
	Components map[string]component `json:"components,omitempty"`
}

type details struct {
	Error    string    `json:"error,omitempty"`
	Open     []string  `json:"openCircuitBreakers,omitempty"`
	HalfOpen []string  `json:"halfOpenCircuitBreakers,omitempty"`
	Version  string    `json:"version,omitempty"`
	Changed  time.Time `json:"changed,omitzero"`
	LastGood bool      `json:"lastGoodCopy,omitempty"`
}

// partOf is UP, or has the given status and err's text.
func partOf(err error, otherwise string) component {
	if err == nil {
		return component{Status: registry.Up.String()}
	}
	return component{Status: otherwise, Details: &details{Error: err.Error()}}
}

// serveHealth answers /actuator/health and what is below it. Anyone may have
// the bare status and the two probes; components are for those admitted.
func (s *Service) serveHealth(w http.ResponseWriter, r *http.Request) {
	part, shown := r.PathValue("part"), s.settings.Get().management.Endpoints.Health
	if !shown.Status {
		http.NotFound(w, r)
		return
	}
	if part == "liveness" {
		writeHealth(w, r, component{Status: registry.Up.String()})
		return
	}
	status, results := s.checkHealth()
	if registration := s.registration.Load(); registration != nil && registration.Instance().Status != status {
		s.announceHealth()
	}
	report := component{Status: status.String()}
	switch {
	case part == "readiness":
	case part != "":
		s.guard(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if found, ok := s.shownComponents(results, shown)[part]; ok {
				writeHealth(w, r, found)
			} else {
				http.NotFound(w, r)
			}
		})).ServeHTTP(w, r)
		return
	case s.admits(r) && s.onManagementListener(r):
		report.Components = s.shownComponents(results, shown)
	}
	writeHealth(w, r, report)
}

// shownComponents is components, less what the configuration hides.
func (s *Service) shownComponents(checks map[string]error, shown springkeys.HealthShown) map[string]component {
	if !shown.Components {
		return nil
	}
	parts := s.components(checks)
	if !shown.Details {
		for name, part := range parts {
			parts[name] = component{Status: part.Status}
		}
	}
	return parts
}

// components reports the user's checks and the kit's own parts. The latter
// never make a service DOWN: it is built to go on serving without them.
func (s *Service) components(checks map[string]error) map[string]component {
	const unreachable = "UNREACHABLE"
	parts := map[string]component{}

	circuits := s.commands.Health()
	hystrix := component{Status: circuits.Status}
	if len(circuits.Open) > 0 {
		hystrix.Details = &details{Open: circuits.Open, HalfOpen: circuits.HalfOpen}
	}
	parts["hystrix"] = hystrix

	held := s.config.Status()
	config := component{Status: registry.Up.String(), Details: &details{Version: held.Version, Changed: held.Changed, LastGood: held.LastGood}}
	if err := held.Err(); err != nil {
		config.Status, config.Details.Error = unreachable, err.Error()
	}
	if held.Refused != nil {
		config.Status = "REFUSED"
	}
	parts["config"] = config

	if registration := s.registration.Load(); registration != nil {
		parts["registry"] = partOf(registration.Err(), unreachable)
	}
	if s.bus != nil {
		parts["bus"] = partOf(s.bus.Err(), unreachable)
	}
	for name, status := range s.checks.allDetails() {
		parts[name] = partOf(status(), unreachable)
	}
	for name, err := range checks {
		parts[name] = partOf(err, registry.Down.String())
	}
	return parts
}

func writeHealth(w http.ResponseWriter, r *http.Request, c component) {
	status := http.StatusOK
	if c.Status == registry.Down.String() || c.Status == registry.OutOfService.String() {
		status = http.StatusServiceUnavailable
	}
	if mediaType(r) == actuatorV2 && c.Components != nil {
		writeJSON(w, r, status, struct {
			Status     string               `json:"status"`
			Components map[string]component `json:"details"`
		}{c.Status, c.Components})
		return
	}
	writeJSON(w, r, status, c)
}
