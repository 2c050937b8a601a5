package dashboard

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/internal/telemetry"
	"github.com/virga/virga/internal/telemetry/errtext"
	"github.com/virga/virga/registry"
	kit "github.com/virga/virga/service"
)

// How many of a service's instances are drawn as dots, and of its zones named.
const (
	maxDots  = 16
	maxZones = 6
)

// minStall is how long an instance must have lately stood still for that to be a problem.
const minStall telemetry.Millis = 800

type service struct {
	traffic          // into it
	Name      string `json:"name"`
	Role      string `json:"role,omitempty"`
	Server    bool   `json:"server,omitempty"`
	Level     level  `json:"level"`
	Note      string `json:"note,omitempty"`
	Instances int    `json:"instances"`
	Up        int    `json:"up"`
	Ejected   int    `json:"ejected"`

	Levels   []level  `json:"levels"`
	Zones    []string `json:"zones,omitempty"`
	Version  string   `json:"version,omitempty"`
	Versions int      `json:"versions"`

	instances []*instance
	// served is the requests that it counts itself, from callers of any kind.
	served traffic
	// unseen says why its calls, configuration or routes are not all known.
	unseen string
}

type instance struct {
	ID     string   `json:"id"`
	Addr   string   `json:"addr"`
	Zone   string   `json:"zone,omitempty"`
	Level  level    `json:"level"`
	Health string   `json:"health"`
	Notes  []string `json:"notes,omitempty"`

	Version string `json:"version,omitempty"`
	Started int64  `json:"started,omitempty"`
	// LastHeard is set once it has stopped reporting.
	LastHeard int64 `json:"lastHeard,omitempty"`
	// Latency is the mean of its callers' estimates.
	Latency  telemetry.Millis `json:"latency,omitempty"`
	Metadata [][2]string      `json:"metadata,omitempty"` // only in a view

	registered registry.Instance
	ailments   []ailment
	down       bool
}

// An ailment is one thing wrong with an instance.
type ailment struct {
	// one and many follow "1 instance" and "2 instances".
	one, many string
	detail    string
	page      string // that tells more, if not the service's
	// blames names the part of the platform that it may be an effect of.
	blames string
}

func (s *snapshot) addServices(members []*member) {
	s.byName = map[string]*service{}
	opinions := opinionsOf(members)
	for _, m := range members {
		svc, o := s.service(m.Service), opinions[pair{m.Service, m.Addr()}]
		inst := describe(m, o)
		svc.instances = append(svc.instances, inst)
		svc.Role = cmp.Or(svc.Role, errtext.Text(m.Metadata[kit.RoleKey]))
		svc.Instances++
		svc.Up += one(!inst.down)
		svc.Ejected += one(o.ejections > 0)
		if inst.Zone != "" && !slices.Contains(svc.Zones, inst.Zone) && len(svc.Zones) < maxZones {
			svc.Zones = append(svc.Zones, inst.Zone)
		}
		switch {
		case m.gone():
		case m.report == nil && m.failure == nil:
			s.Totals.Pending += one(!isServer(m.Service))
		case isServer(m.Service) && m.failure != nil && !m.failure.silent && !m.failure.absent:
			svc.Note = "It does not tell the dashboard its health."
			s.Totals.ClosedServers++
		case isServer(m.Service):
			svc.Level = ok
		case m.report != nil:
			svc.Level, svc.unseen = ok, cmp.Or(m.report.note, svc.unseen)
		case m.failure.note == noteIgnored:
			svc.Note = m.failure.note
			s.Totals.Limited++
			s.Totals.Ignored++
		default:
			svc.Note, svc.unseen = m.failure.note, m.failure.note
			s.Totals.Limited++
		}
	}
	for _, svc := range s.byName {
		slices.Sort(svc.Zones)
		slices.SortStableFunc(svc.instances, func(a, b *instance) int { return worstFirst(a.Level, b.Level) })
		for _, inst := range head(svc.instances, maxDots) {
			svc.Levels = append(svc.Levels, inst.Level)
		}
	}
	for _, svc := range s.services {
		s.Totals.Up += svc.Up
		s.Totals.Instances += svc.Instances
	}
}

// service returns the service or the server of that name, which it adds if need be.
func (s *snapshot) service(name string) *service {
	svc := s.byName[name]
	if svc != nil {
		return svc
	}
	svc = &service{Name: name, Server: isServer(name), Level: unknown, Levels: []level{}}
	s.byName[name] = svc
	if svc.Server {
		s.servers = append(s.servers, svc)
	} else {
		s.services = append(s.services, svc)
		s.Totals.Services++
	}
	return svc
}

// describe weighs what the registry, the instance and its callers say.
func describe(m *member, o *opinion) *instance {
	inst := &instance{ID: errtext.Text(m.ID), Addr: errtext.Text(m.Addr()), Zone: errtext.Text(m.Zone), Health: "Up", Latency: o.latency, registered: m.Instance}
	if m.gone() {
		inst.takeDeparture(m)
		return inst
	}
	switch m.Status {
	case registry.Up:
	case registry.Starting:
		inst.Level, inst.Health, inst.down = unknown, "Starting", true
	case registry.OutOfService:
		inst.Level, inst.Health, inst.down = unknown, "Out of service", true
	default:
		inst.down = true
		inst.ail(bad, "Down", ailment{one: "is down", many: "are down", detail: "The registry has it as " + m.Status.String() + "."})
	}
	switch {
	case m.report != nil:
		inst.takeReport(m.report)
	case m.failure != nil:
		inst.takeFailure(m)
	case !inst.down:
		inst.Level, inst.Health = unknown, "Not asked yet"
	}
	if inst.down {
		inst.Latency = 0 // an estimate is then only a penalty
	} else {
		inst.takeOpinion(o)
	}
	return inst
}

func (inst *instance) takeDeparture(m *member) {
	inst.down, inst.Latency = true, 0
	ago := time.Since(m.left).Round(time.Second)
	if m.crashed {
		inst.ail(bad, "Gone", ailment{one: "has left without deregistering", many: "have left without deregistering",
			detail: fmt.Sprintf("It fell silent, and the registry dropped it %v ago. No instance has replaced it.", ago)})
		return
	}
	inst.ail(bad, "Gone", ailment{one: "has no instance left", many: "have left", detail: fmt.Sprintf("Its last instance left the registry %v ago.", ago)})
}

func (inst *instance) takeFailure(m *member) {
	if !m.heard.IsZero() {
		inst.LastHeard = m.heard.UnixMilli()
	}
	switch note := m.failure.note; {
	case isServer(m.Service) && m.failure.silent:
		inst.down = true
		inst.ail(bad, "Not answering", ailment{one: "does not answer", many: "do not answer", detail: note})
	case isServer(m.Service) && m.failure.absent:
		inst.Notes = append(inst.Notes, "It answers, but tells nothing of itself.")
	case isServer(m.Service):
		inst.Level, inst.Notes = unknown, append(inst.Notes, "It answers, but not with its health. Put its user and password in its URL under virga.dashboard.servers.")
	case inst.down:
		inst.Notes = append(inst.Notes, note)
	case m.failure.silent && !m.heard.IsZero():
		inst.down = true
		inst.ail(bad, "Not answering", ailment{one: "has stopped answering", many: "have stopped answering", detail: note + " The registry still has it as UP."})
	case m.failure.silent: // which may be a firewall's doing, so the registry is believed
		inst.ail(warn, "Unreachable", ailment{one: "cannot be reached from the dashboard", many: "cannot be reached from the dashboard", detail: note + " The registry has it as UP."})
	default:
		inst.Level, inst.Health, inst.Notes = unknown, "Registered as up", append(inst.Notes, note)
	}
}

func (inst *instance) takeReport(r *report) {
	if r.note != "" {
		inst.Notes = append(inst.Notes, r.note)
	}
	inst.Version, inst.Started = r.Config.Version, r.local(r.Started)
	if r.Health.Status == registry.OutOfService.String() && !inst.down {
		inst.Level, inst.Health, inst.down = unknown, "Out of service", true
	}
	if r.Health.Status == registry.Down.String() {
		var causes []string
		for name, c := range r.Health.Components {
			if c.Status == r.Health.Status {
				causes = append(causes, name+": "+cmp.Or(c.Error, c.Status))
			}
		}
		slices.Sort(causes)
		inst.down, inst.ailments = true, nil // this says more than the registry does
		inst.ail(bad, "Down", ailment{one: "is down", many: "are down", detail: cmp.Or(errtext.Text(strings.Join(causes, "; ")), "It says so itself.")})
	}
	if r.Paused >= minStall {
		inst.ail(warn, "Stalling", ailment{one: "is stalling", many: "are stalling", detail: fmt.Sprintf(
			"The process stood still for %.1f s just now. Look for a CPU limit, or swapping.", r.Paused/1000)})
	}
	if r.Config.SourceFailed {
		inst.ail(warn, "Old configuration", ailment{one: "cannot get its new configuration", many: "cannot get their new configuration", detail: r.Config.Unreachable, page: "config"})
	}
	if r.Config.Refused != "" {
		inst.ail(warn, "Old configuration", ailment{one: "refused its new configuration", many: "refused their new configuration", detail: r.Config.Refused, page: "config"})
	}
	for name, c := range r.Health.Components {
		if c.Status != telemetry.Unreachable || name == "config" && r.Config.SourceFailed {
			continue
		}
		what := "cannot reach " + cmp.Or(partOf[name], name)
		switch {
		case name == "configServer":
			what = "cannot read its repository"
		case partOf[name] == inst.registered.Service:
			what = "cannot reach its peers"
		}
		inst.ail(warn, "Degraded", ailment{one: what, many: strings.Replace(what, "its", "their", 1), detail: c.Error, blames: partOf[name]})
	}
}

// ail records an ailment. The first of the worst names the instance's health.
func (inst *instance) ail(l level, health string, a ailment) {
	if l > inst.Level {
		inst.Level, inst.Health = l, health
	}
	inst.ailments = append(inst.ailments, a)
}

// inFull returns the instance with what only its service's page shows.
func (inst instance) inFull() instance {
	var notes []string
	for _, a := range inst.ailments {
		notes = append(notes, a.detail)
	}
	slices.Sort(notes)
	inst.Notes = append(notes, inst.Notes...)

	reg := inst.registered
	for _, key := range head(slices.Sorted(maps.Keys(reg.Metadata)), maxChecks) {
		value := configcenter.Property{Value: reg.Metadata[key], Secret: props.IsSecret(props.Canonical(key))}.Masked()
		inst.Metadata = append(inst.Metadata, [2]string{errtext.Text(key), errtext.Text(value)})
	}
	if len(reg.Tags) > 0 {
		inst.Metadata = append(inst.Metadata, [2]string{"(tags)", errtext.Text(configcenter.Property{Value: strings.Join(reg.Tags, " ")}.Masked())})
	}
	return inst
}

func one(yes bool) int {
	if yes {
		return 1
	}
	return 0
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
