package springkeys

import (
	"slices"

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
	Index bool // the list of links at /actuator

	include, exclude []string                  // folded; no include means all
	own              map[string]EndpointAccess // by folded name
	usual, most      EndpointAccess
}

// Access returns what may be done with the named endpoint.
func (e Endpoints) Access(endpoint string) EndpointAccess {
	name := names.Fold(endpoint)
	lists := func(list []string) bool { return slices.Contains(list, "*") || slices.Contains(list, name) }
	if len(e.include) > 0 && !lists(e.include) || lists(e.exclude) {
		return AccessNone
	}
	return e.permitted(name)
}

// Included reports whether the endpoint is served, and the exposure list asks for it.
func (e Endpoints) Included(endpoint string) bool {
	return len(e.include) > 0 && e.Access(endpoint) != AccessNone
}

// permitted is Access without regard to the exposure lists.
func (e Endpoints) permitted(name string) EndpointAccess {
	access, ok := e.own[name]
	if !ok {
		access = e.usual
	}
	return min(access, e.most)
}

var folded = From(func(name string) (string, error) { return names.Fold(name), nil })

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
	var listed bool
	if e.include, listed = List(r, folded, all+"web.exposure.include"); listed && len(e.include) == 0 {
		e.include = []string{"health"} // Spring's default
	}
	e.exclude, _ = List(r, folded, all+"web.exposure.exclude")
	e.Index = Or(r, true, Bool, all+"web.discovery.enabled") && e.most != AccessNone
	return e
}

func enabledAccess(p configcenter.Property) (EndpointAccess, error) {
	on, err := p.Bool()
	if !on {
		return AccessNone, err
	}
	return AccessUnrestricted, nil
}
