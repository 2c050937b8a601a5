package gateway

import (
	"slices"
	"strings"
)

// A table is a config combined with the services that are currently discovered. It is immutable.
type table struct {
	*config
	routes []*route
	paths  map[string]bool // of routes
	index  index
	// entries holds the route of each pattern in the index. Those before
	// firstAutomatic do not depend on the registry.
	entries        []*route
	firstAutomatic int
	// replaced is closed when the gateway has a newer table.
	replaced chan struct{}
}

func newTable(c *config, services []string) *table {
	t := &table{config: c, paths: make(map[string]bool, len(c.declared)+len(services)), replaced: make(chan struct{})}
	for _, rt := range c.declared {
		t.add(rt)
	}
	t.firstAutomatic = len(t.entries)
	byService := map[string][]*route{}
	for _, rt := range slices.Concat(c.declared, c.late) {
		if rt.service != "" {
			byService[rt.key] = append(byService[rt.key], rt)
		}
	}
	services = slices.Clone(services)
	for _, service := range c.Services {
		services = append(services, strings.ToLower(service))
	}
	slices.Sort(services)
	for _, service := range slices.Compact(services) {
		if c.ignoresService(service) {
			continue
		}
		// A name that cannot be a route is not the operator's error.
		if rt, err := c.automaticRoute(service); err == nil && (rt.Predicates != nil || !t.paths[rt.FullPath]) {
			rt.Automatic, rt.declared = true, byService[rt.key]
			t.add(rt)
		}
	}
	for _, rt := range c.late {
		t.add(rt)
	}
	return t
}

func (t *table) add(rt *route) {
	t.routes, t.paths[rt.FullPath] = append(t.routes, rt), true
	for _, pattern := range rt.patterns {
		t.index.add(pattern)
		t.entries = append(t.entries, rt)
	}
}

// match returns the entry of the first route that takes the request, or noMatch.
// path is the reading that chooses the route.
func (t *table) match(x *Exchange, path string) int {
	i := t.index.first(path, 0)
	for i != noMatch && !t.entries[i].accepts(x) {
		i = t.index.first(path, i+1)
	}
	return i
}

// accepts runs the route's predicates, which set the exchange's variables.
func (rt *route) accepts(x *Exchange) bool {
	x.variables = x.variables[:0]
	for _, holds := range rt.predicates {
		if !holds(x) {
			return false
		}
	}
	return true
}

// mayTake reports whether some request for path could reach rt.
func (t *table) mayTake(rt *route, path string) bool {
	i := t.index.first(path, 0)
	for i != noMatch && t.entries[i] != rt && t.entries[i].Predicates != nil {
		i = t.index.first(path, i+1)
	}
	return i != noMatch && t.entries[i] == rt
}
