package service

import (
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/telemetry"
	"github.com/virga/virga/registry"
)

// A component is one part of the health report, in Spring Boot's shape.
type component struct {
	Status     string               `json:"status"`
	Details    any                  `json:"details,omitempty"`
	Components map[string]component `json:"components,omitempty"`
	Groups     []string             `json:"groups,omitempty"`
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
	return component{Status: otherwise, Details: details{Error: err.Error()}}
}

// serveHealthAt answers the additional path of a group.
func (s *Service) serveHealthAt(w http.ResponseWriter, r *http.Request, group string) {
	s.serveEndpoint(w, r, endpoint{"health/" + group, r.URL.Path})
}

// serveHealth answers /actuator/health and what is below it. Anyone may have the
// bare status of the service or a group; components are for those admitted.
func (s *Service) serveHealth(w http.ResponseWriter, r *http.Request) {
	c := s.settings.Get().management.Health
	if !c.Served {
		http.NotFound(w, r)
		return
	}
	name, part := r.PathValue("group"), r.PathValue("part")
	group, isGroup := c.Groups[name]
	switch {
	case !isGroup && part != "":
		s.guard(http.NotFoundHandler()).ServeHTTP(w, r)
		return
	case !isGroup:
		group, part = c.All, name
	}
	if part != "" {
		s.guard(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if found, ok := s.report(c, group).Components[part]; ok {
				writeHealth(w, r, group, found)
			} else {
				http.NotFound(w, r)
			}
		})).ServeHTTP(w, r)
		return
	}
	report := s.report(c, group)
	switch {
	case !s.admits(r) || !s.onManagementListener(r):
		report.Components = nil
	case !isGroup:
		report.Groups = c.Listed
	}
	writeHealth(w, r, group, report)
}

// report runs the checks in a group, and returns as much as the configuration shows.
func (s *Service) report(c springkeys.HealthConfig, group springkeys.HealthGroup) component {
	results := s.checks.run(s.life, s.settings.Get().management.HealthTimeout, group.Has)
	if registration := s.registration.Load(); registration != nil && registration.Instance().Status != s.statusAfter(s.checks.last()) {
		s.announceHealth()
	}
	parts := s.springComponents(c)
	if !c.States && len(group.Include) == 0 {
		delete(parts, springkeys.LivenessState)
		delete(parts, springkeys.ReadinessState)
	}
	if !slices.Contains(group.Include, ping) {
		delete(parts, ping)
	}
	maps.Copy(parts, s.components(results))
	var statuses []string
	if group.Has(springkeys.ReadinessState) { // whether it is shown or not
		statuses = append(statuses, s.statusAfter(nil).String())
	}
	for name, part := range parts {
		if !group.Has(name) {
			delete(parts, name)
			continue
		}
		statuses = append(statuses, part.Status)
		if !group.Details {
			parts[name] = component{Status: part.Status}
		}
	}
	report := component{Status: group.Worst(statuses)}
	if group.Components {
		report.Components = parts
	}
	return report
}

const ping = "ping"

// springComponents are those that Spring's keys ask for, or that its groups name.
func (s *Service) springComponents(c springkeys.HealthConfig) map[string]component {
	up := component{Status: registry.Up.String()}
	parts := map[string]component{ping: up, springkeys.LivenessState: up, springkeys.ReadinessState: {Status: s.statusAfter(nil).String()}}
	if c.Breakers {
		parts["circuitBreakers"] = s.breakersHealth(c.All)
	}
	return parts
}

// components reports the user's checks and the kit's own parts. The latter
// never make a service DOWN: it is built to go on serving without them.
func (s *Service) components(checks map[string]error) map[string]component {
	const unreachable = telemetry.Unreachable
	parts := map[string]component{}

	circuits := s.commands.Health()
	hystrix := component{Status: circuits.Status}
	if len(circuits.Open) > 0 {
		hystrix.Details = details{Open: circuits.Open, HalfOpen: circuits.HalfOpen}
	}
	parts["hystrix"] = hystrix

	held := s.config.Status()
	status, config := registry.Up.String(), details{Version: held.Version, Changed: held.Changed, LastGood: held.LastGood}
	if err := held.Err(); err != nil {
		status, config.Error = unreachable, err.Error()
	}
	if _, malformed := errors.AsType[*props.Error](held.Unreachable); malformed || held.Refused != nil {
		status = "REFUSED"
	}
	parts["config"] = component{Status: status, Details: config}

	if registration := s.registration.Load(); registration != nil {
		parts["registry"] = partOf(registration.Err(), unreachable)
	}
	if s.bus != nil {
		parts["bus"] = partOf(s.bus.Err(), unreachable)
	}
	for name, status := range s.checks.allDetails() {
		parts[name] = partOf(recovering(status), unreachable)
	}
	for name, err := range checks {
		parts[name] = partOf(err, registry.Down.String())
	}
	return parts
}

// warnOfMissingMembers names what a group includes and the service does not have,
// such as the db that Spring checks by itself.
func (s *Service) warnOfMissingMembers() {
	c := s.settings.Get().management.Health
	if !c.Validate {
		return
	}
	have := slices.Concat(s.checks.names(), slices.Collect(maps.Keys(s.components(nil))), slices.Collect(maps.Keys(s.springComponents(c))), []string{"registry"})
	for name, group := range c.Groups {
		for _, member := range group.Include {
			if !slices.ContainsFunc(have, springkeys.HealthGroup{Include: []string{member}}.Has) {
				s.log.Warn("a health group includes a check that the service does not have; add it with AddHealthCheck", "group", name, "check", member)
			}
		}
	}
}

func writeHealth(w http.ResponseWriter, r *http.Request, group springkeys.HealthGroup, c component) {
	if mediaType(r) == actuatorV2 && len(c.Components) > 0 {
		c.Details, c.Components = c.Components, nil
	}
	writeJSON(w, r, group.Code(c.Status), c)
}
