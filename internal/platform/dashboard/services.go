package dashboard

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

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

type service struct {
	traffic          // into it
	Name      string `json:"name"`
	Role      string `json:"role,omitempty"`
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
}

// An opinion is what callers make of an instance.
type opinion struct {
	ejections, estimates int
	ejectedBy            []string
	latency              telemetry.Millis
}

func opinionsOf(members []*member) map[pair]*opinion {
	opinions := make(map[pair]*opinion, len(members))
	for _, m := range members {
		opinions[pair{m.Service, m.Addr()}] = &opinion{}
	}
	for m, r := range reports(members) {
		for _, called := range r.Services {
			for _, peer := range called.Peers {
				if o := opinions[pair{called.Name, peer.Address}]; o != nil {
					o.add(m.Service, peer)
				}
			}
		}
	}
	return opinions
}

func (o *opinion) add(caller string, peer telemetry.Peer) {
	if peer.Latency > 0 {
		o.estimates++
		o.latency += (peer.Latency - o.latency) / telemetry.Millis(o.estimates)
	}
	if peer.Ejected {
		o.ejections++
		o.ejectedBy = slices.Compact(append(o.ejectedBy, caller))
	}
}

func (s *snapshot) addServices(members []*member) {
	s.byName = map[string]*service{}
	opinions := opinionsOf(members)
	for _, m := range members {
		svc := s.byName[m.Service]
		if svc == nil {
			svc = &service{Name: m.Service, Level: unknown}
			s.byName[m.Service], s.services = svc, append(s.services, svc)
		}
		o := opinions[pair{m.Service, m.Addr()}]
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
		case m.report != nil:
			svc.Level = ok
		case m.failure != nil:
			svc.Note = m.failure.note
			s.Totals.Limited++
		default:
			s.Totals.Pending++
		}
	}
	for _, svc := range s.services {
		slices.Sort(svc.Zones)
		slices.SortStableFunc(svc.instances, func(a, b *instance) int { return worstFirst(a.Level, b.Level) })
		for _, inst := range head(svc.instances, maxDots) {
			svc.Levels = append(svc.Levels, inst.Level)
		}
		s.Totals.Up += svc.Up
	}
	s.Totals.Services, s.Totals.Instances = len(s.services), len(members)
}

// describe weighs what the registry, the instance and its callers say.
func describe(m *member, o *opinion) *instance {
	inst := &instance{ID: errtext.Text(m.ID), Addr: errtext.Text(m.Addr()), Zone: errtext.Text(m.Zone), Health: "Up", Latency: o.latency, registered: m.Instance}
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
	}
	if o.ejections > 0 {
		inst.ail(warn, "Ejected", ailment{one: "is ejected", many: "are ejected", detail: fmt.Sprintf(
			"Left out by %s of %s after repeated failures.", plural(o.ejections, "instance"), strings.Join(head(o.ejectedBy, 3), ", "))})
	}
	return inst
}

func (inst *instance) takeFailure(m *member) {
	if !m.heard.IsZero() {
		inst.LastHeard = m.heard.UnixMilli()
	}
	switch note := m.failure.note; {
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
	if r.streamed {
		inst.Notes = append(inst.Notes, "Only its circuits are known, from hystrix.stream.")
		return
	}
	inst.Version, inst.Started = r.Config.Version, r.local(r.Started)
	if r.Health.Status == registry.Down.String() {
		var causes []string
		for name, c := range r.Health.Components {
			if c.Status == r.Health.Status {
				causes = append(causes, name+": "+c.Error)
			}
		}
		slices.Sort(causes)
		inst.down, inst.ailments = true, nil // this says more than the registry does
		inst.ail(bad, "Down", ailment{one: "is down", many: "are down", detail: cmp.Or(errtext.Text(strings.Join(causes, "; ")), "It says so itself.")})
	}
	if r.Config.Refused != "" {
		inst.ail(warn, "Old configuration", ailment{one: "refused its new configuration", many: "refused their new configuration", detail: r.Config.Refused, page: "config"})
	}
	for name, c := range r.Health.Components {
		if c.Status == "UNREACHABLE" {
			what := "cannot reach " + cmp.Or(dependencies[name], name)
			inst.ail(warn, "Degraded", ailment{one: what, many: what, detail: c.Error})
		}
	}
}

// dependencies name the kit's own health components.
var dependencies = map[string]string{"config": "the config server", "registry": "the registry", "bus": "the bus"}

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
