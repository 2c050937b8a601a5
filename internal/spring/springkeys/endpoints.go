package springkeys

import (
	"slices"
	"strings"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/names"
)

// An EndpointAccess says what may be done with a management endpoint.
type EndpointAccess int

// The levels of access, from least to most.
const (
	AccessNone EndpointAccess = iota
	AccessReadOnly
	AccessUnrestricted
)

// Endpoints say which management endpoints are served.
type Endpoints struct {
	Health HealthShown
	Index  bool // the list of links at /actuator

	include, exclude []string                  // folded; no include means all
	own              map[string]EndpointAccess // by folded name
	usual, most      EndpointAccess
}

// HealthShown says which parts of the health report are served. Components and
// Details are only ever for those who may manage the service.
type HealthShown struct{ Status, Components, Details bool }

// Access returns what may be done with the named endpoint.
func (e Endpoints) Access(endpoint string) EndpointAccess {
	name := names.Fold(endpoint)
	lists := func(list []string) bool { return slices.Contains(list, "*") || slices.Contains(list, name) }
	if len(e.include) > 0 && !lists(e.include) || lists(e.exclude) {
		return AccessNone
	}
	return e.permitted(name)
}

// permitted is Access without regard to the exposure lists.
func (e Endpoints) permitted(name string) EndpointAccess {
	access, ok := e.own[name]
	if !ok {
		access = e.usual
	}
	return min(access, e.most)
}

func endpoints(r *Reader) Endpoints {
	const all, each, old = "management.endpoints.", "management.endpoint", "endpoints"
	level := OneOf(map[string]EndpointAccess{"none": AccessNone, "read-only": AccessReadOnly, "unrestricted": AccessUnrestricted})
	read := func(usual EndpointAccess, levelKey string, enabledKeys ...string) EndpointAccess {
		return Or(r, Or(r, usual, enabledAccess, enabledKeys...), level, levelKey)
	}
	e := Endpoints{
		own:   map[string]EndpointAccess{},
		usual: read(AccessUnrestricted, all+"access.default", all+"enabled-by-default", old+".enabled"),
		most:  Or(r, AccessUnrestricted, level, all+"access.max-permitted"),
	}
	for _, name := range slices.Concat(r.Names(old, "enabled"), r.Names(each, "enabled", "access")) {
		e.own[names.Fold(name)] = read(e.usual, each+"."+name+".access", each+"."+name+".enabled", old+"."+name+".enabled")
	}
	if port := managementPort(r); port != nil && *port < 0 {
		e.most = AccessNone
	}
	folded := From(func(name string) (string, error) { return names.Fold(name), nil })
	e.include, _ = List(r, folded, all+"web.exposure.include")
	e.exclude, _ = List(r, folded, all+"web.exposure.exclude")
	e.Index = Or(r, true, Bool, all+"web.discovery.enabled") && e.most != AccessNone

	// Registries and probes need the bare status, so the exposure lists leave it.
	e.Health.Status = e.permitted("health") != AccessNone
	shows := OneOf(map[string]bool{"never": false, "when-authorized": mayReadHealth(r), "always": true})
	e.Health.Details = Or(r, true, shows, each+".health.show-details")
	e.Health.Components = Or(r, e.Health.Details, shows, each+".health.show-components") && e.Access("health") != AccessNone
	return e
}

func enabledAccess(p configcenter.Property) (EndpointAccess, error) {
	on, err := p.Bool()
	if !on {
		return AccessNone, err
	}
	return AccessUnrestricted, nil
}

// mayReadHealth reports whether there is a user, and it has one of the roles
// that health asks for.
func mayReadHealth(r *Reader) bool {
	role := From(func(name string) (string, error) { return strings.TrimPrefix(name, "ROLE_"), nil })
	wanted, _ := List(r, role, "management.endpoint.health.roles")
	held, _ := List(r, role, "spring.security.user.roles")
	return hasPassword(r.snapshot) &&
		(len(wanted) == 0 || slices.ContainsFunc(wanted, func(name string) bool { return slices.Contains(held, name) }))
}
