package springkeys

import (
	"net/http"
	"slices"
	"strings"

	"github.com/virga/virga/internal/spring/names"
)

const healthKeys = "management.endpoint.health."

// The groups that every service has, and the components that stand for its own state.
const (
	Liveness       = "liveness"
	Readiness      = "readiness"
	LivenessState  = "livenessState"
	ReadinessState = "readinessState"
)

// HealthConfig says what the health endpoint serves.
type HealthConfig struct {
	// Served is false if not even the bare status is.
	Served bool
	// All is the whole report, and Groups are the named parts of it.
	All    HealthGroup
	Groups map[string]HealthGroup
	// Listed are the groups that the report names, sorted.
	Listed []string
	// States adds the two state components to the report, and Breakers that of Resilience4j.
	States, Breakers bool
	// Validate asks for a warning about a member that is no component.
	Validate bool
}

// A HealthGroup selects components, and says how to report them.
type HealthGroup struct {
	// Include and Exclude name components, or have "*". No Include means all.
	Include, Exclude []string
	// Components and Details are only ever shown to those who may manage the service.
	Components, Details bool

	order []string       // of folded statuses, the worst first
	codes map[string]int // by folded status
}

// Has reports whether a component is a member.
func (g HealthGroup) Has(component string) bool {
	lists := func(list []string) bool {
		return slices.ContainsFunc(list, func(name string) bool { return name == "*" || names.Fold(name) == names.Fold(component) })
	}
	return (len(g.Include) == 0 || lists(g.Include)) && !lists(g.Exclude)
}

// Worst returns the first of the statuses in the group's order, which ignores
// those that it does not list.
func (g HealthGroup) Worst(statuses []string) string {
	for _, ranked := range g.order {
		if i := slices.IndexFunc(statuses, func(status string) bool { return names.Fold(status) == ranked }); i >= 0 {
			return statuses[i]
		}
	}
	return "UNKNOWN"
}

// Code returns the HTTP status of a report.
func (g HealthGroup) Code(status string) int {
	if code, ok := g.codes[names.Fold(status)]; ok {
		return code
	}
	return http.StatusOK
}

func health(r *Reader, e Endpoints) HealthConfig {
	c := HealthConfig{
		// Registries and probes need the bare status, so the exposure lists leave it.
		Served:   e.permitted("health") != AccessNone,
		Breakers: Or(r, false, Bool, "management.health.circuitbreakers.enabled"),
		Validate: Or(r, true, Bool, healthKeys+"validate-group-membership"),
	}
	probes := Or(r, false, Bool, healthKeys+"probes.enabled", "management.health.probes.enabled")
	liveness, readiness := Or(r, false, Bool, "management.health.livenessstate.enabled"), Or(r, false, Bool, "management.health.readinessstate.enabled")
	c.States = probes || liveness || readiness

	keys := groupKeys{Reader: r, exposed: e.Access("health") != AccessNone}
	c.All = keys.read(healthKeys, HealthGroup{
		Details: true,
		order:   []string{"down", "outofservice", "up", "unknown"},
		codes:   map[string]int{"down": http.StatusServiceUnavailable, "outofservice": http.StatusServiceUnavailable},
	})
	probe := HealthGroup{order: c.All.order, codes: c.All.codes}
	c.Groups = map[string]HealthGroup{Readiness: probe}
	probe.Include = []string{LivenessState}
	c.Groups[Liveness] = probe
	if probes {
		c.Listed = []string{Liveness, Readiness}
	}
	for _, name := range r.Names(healthKeys+"group", "include", "exclude", "show-details", "show-components", "roles", "status", "additional-path") {
		prefix := healthKeys + "group." + name + "."
		g := keys.read(prefix, c.All)
		g.Exclude, _ = List(r, Text, prefix+"exclude")
		if g.Include, _ = List(r, Text, prefix+"include"); len(g.Include) == 0 {
			g.Include = c.Groups[name].Include // so that no check restarts a pod unasked
		}
		c.Groups[name], c.Listed = g, append(c.Listed, name)
	}
	slices.Sort(c.Listed)
	c.Listed = slices.Compact(c.Listed)
	return c
}

// groupKeys reads the keys that the whole report and each group have.
type groupKeys struct {
	*Reader
	exposed bool
}

// read returns g as changed by the keys under prefix.
func (k groupKeys) read(prefix string, g HealthGroup) HealthGroup {
	r := k.Reader
	shows := OneOf(map[string]bool{"never": false, "when-authorized": mayReadHealth(r, prefix), "always": true})
	g.Details = Or(r, true, shows, prefix+"show-details", healthKeys+"show-details")
	g.Components = Or(r, g.Details, shows, prefix+"show-components", healthKeys+"show-components") && k.exposed
	if order, _ := List(r, folded, prefix+"status.order"); len(order) > 0 {
		g.order = order
	}
	// As in Spring, one mapping replaces all the inherited ones.
	codes := map[string]int{}
	for status := range r.Map(prefix + "status.http-mapping") {
		if p, ok := r.snapshot.Lookup(prefix + "status.http-mapping." + status); ok {
			code, err := Int(http.StatusOK, 599)(p)
			r.Fail(err)
			codes[names.Fold(status)] = code
		}
	}
	if len(codes) > 0 {
		g.codes = codes
	}
	return g
}

// mayReadHealth reports whether there is a user, and it has one of the roles
// that the keys under prefix ask for.
func mayReadHealth(r *Reader, prefix string) bool {
	role := From(func(name string) (string, error) { return strings.TrimPrefix(name, "ROLE_"), nil })
	wanted, _ := List(r, role, prefix+"roles", healthKeys+"roles")
	held, _ := List(r, role, "spring.security.user.roles")
	return hasPassword(r.snapshot) &&
		(len(wanted) == 0 || slices.ContainsFunc(wanted, func(name string) bool { return slices.Contains(held, name) }))
}
