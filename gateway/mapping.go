package gateway

import (
	"cmp"
	"strings"
)

// A mapping is how one request's path becomes the backend's. All are raw.
type mapping struct {
	public  string // the head of the client's path that was stripped
	backend string // what replaced it
	path    string // the whole path that the backend gets
}

// mapPath sets the mapping by running the route's path filters.
func (x *Exchange) mapPath(raw string) {
	path := x.pathAfter(len(x.route.paths), raw)
	if x.route.Predicates == nil {
		x.mapping.path = path
		return
	}
	// Spring does this too, and many a RewritePath depends on it.
	for strings.Contains(path, "//") {
		path = strings.ReplaceAll(path, "//", "/")
	}
	x.mapping.path = path
	if head, ok := strings.CutSuffix(strings.TrimSuffix(raw, "/"), strings.TrimSuffix(path, "/")); ok {
		x.mapping.public = head
	} else if base, ok := strings.CutSuffix(path, raw); ok {
		x.mapping.backend = base
	}
}

// pathAfter returns what the route's first n path filters make of a raw path.
func (x *Exchange) pathAfter(n int, path string) string {
	for _, filter := range x.route.paths[:n] {
		if path = filter(x, path); !strings.HasPrefix(path, "/") {
			path = "/" + path
		}
	}
	return path
}

// stripAndRewrite is the first path filter of a route without predicates.
func stripAndRewrite(x *Exchange, raw string) string {
	c, rt := x.table, x.route
	prefix, rest := cutSegments(raw, c.prefixSegments)
	if rt.PrefixStripped {
		_, rest = cutSegments(rest, rt.ownSegments)
	}
	m := mapping{public: raw[:len(raw)-len(rest)], backend: rt.base}
	if c.KeepPrefix {
		m.backend += prefix
	}
	if rt.rewrite != nil {
		rest = rt.rewrite.ReplaceAllString(cmp.Or(rest, "/"), rt.replacement)
		if rest != "" && rest[0] != '/' {
			rest = "/" + rest
		}
	}
	x.mapping = m
	if rest == "" && m.backend == rt.base && strings.HasSuffix(rt.Location, "/") { // a request for the URL itself
		rest = "/"
	}
	return cmp.Or(m.backend+rest, "/")
}

// check validates the path that the backend would get, which a rewrite may have made
// unsafe. It also looks for management paths just below a kept prefix or a URL's path,
// which is where a backend with a context path has them. bases are the base paths
// that the backend has registered.
func (m mapping) check(rt *route, bases []string) (management, ok bool) {
	var space [2]string
	readings, ok := readPath(space[:0], m.path)
	if !ok {
		return false, false
	}
	root := 0
	if rt.Predicates == nil {
		root = strings.Count(m.backend, "/")
	}
	if !rt.PrefixStripped {
		root += rt.ownSegments
	}
	for _, path := range readings {
		if _, below := cutSegments(path, root); isManagement(path, bases...) || root > 0 && isManagement(below, bases...) || rt.Local && isDebug(path) {
			return true, true
		}
	}
	return false, true
}
