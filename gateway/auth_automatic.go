package gateway

import (
	"slices"
	"strings"

	"github.com/virga/virga/internal/spring/ant"
)

// passesDeclaredRules reports whether a request on an automatic route would be admitted
// on the declared routes to the same service. Otherwise the automatic route would be a
// way around their rules.
func (x *Exchange) passesDeclaredRules(readings []string) bool {
	if len(x.route.declared) == 0 {
		return true
	}
	t, skip := x.table, strings.Count(x.route.Prefix, "/")
	if x.route.Predicates != nil { // the locator's filters may do anything to the path
		readings, _ = readPath(nil, x.mapping.path) // admit has checked it
		skip = 0
	}
	var paths []string
	for _, rt := range x.route.declared {
		if !rt.onlyStripsPrefix() {
			if !x.passesEveryRuleOf(rt) {
				return false
			}
			continue
		}
		for _, reading := range readings {
			_, rest := cutSegments(reading, skip)
			if path := rt.Prefix + rest; t.mayTake(rt, path) {
				paths = append(paths, path)
			}
		}
	}
	return t.auth.admits(x.Identity, x.Request, paths)
}

// onlyStripsPrefix reports whether a client's path is always Prefix and the backend's.
func (rt *route) onlyStripsPrefix() bool {
	if rt.Predicates == nil {
		return len(rt.paths) == 1 && rt.rewrite == nil && !rt.prefixVaries
	}
	return len(rt.paths) == 0 || len(rt.paths) == 1 && rt.PrefixStripped && len(rt.patterns) == 1
}

// passesEveryRuleOf is for a route whose rewriting cannot be undone, so that any of its
// paths may be the one that leads to the same place.
func (x *Exchange) passesEveryRuleOf(rt *route) bool {
	for _, method := range methodsOf(x.Request) {
		for _, p := range rt.patterns {
			for _, rule := range x.table.auth.rules {
				if !rule.appliesTo(method) || !mayOverlap(p.Segments(), rule.pattern.Segments()) {
					continue
				}
				if len(rule.needs) > 0 && !rule.admits(x.Identity) {
					return false
				}
				if rule.pattern.Covers(p) {
					break // no later rule decides any of these paths
				}
			}
		}
	}
	return true
}

// mayOverlap reports false only if no path matches both patterns, in any case.
func mayOverlap(p, q []ant.Segment) bool {
	for ; len(p) > 0 && len(q) > 0; p, q = p[1:], q[1:] {
		switch a, b := p[0], q[0]; {
		case a.Kind == ant.Many, b.Kind == ant.Many:
			return true
		case a.Kind == ant.Literal && b.Kind == ant.Literal && !strings.EqualFold(a.Text, b.Text):
			return false
		}
	}
	// A final * also matches a trailing slash.
	return !slices.ContainsFunc(slices.Concat(p, q), func(s ant.Segment) bool { return s.Kind == ant.Literal })
}
