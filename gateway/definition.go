package gateway

import (
	"slices"
	"strings"

	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/internal/spring/props"
)

// A Definition names a predicate or a filter, built in or from [Extensions], and
// gives its arguments. Names are compared without regard to case, dashes,
// underscores and dots.
type Definition struct {
	Name string
	Args Args
}

// Define parses definitions in their short form, such as "StripPrefix=2" or
// "Path=/orders/**,/carts/**". The result is never nil.
func Define(texts ...string) []Definition {
	definitions := make([]Definition, len(texts))
	for i, text := range texts {
		name, values, _ := strings.Cut(text, "=")
		definitions[i].Name = strings.TrimSpace(name)
		for _, value := range props.SplitList(values) {
			definitions[i].Args = append(definitions[i].Args, Arg{Value: value})
		}
	}
	return definitions
}

// Args are the arguments of a predicate or filter, in the order written.
type Args []Arg

// An Arg is one argument.
type Arg struct {
	// Name is empty in the short form. Each item of a list has the list's name.
	Name  string
	Value string
	// Secret keeps the value out of descriptions and errors.
	Secret bool
}

// Get returns the argument with the given name, or else the one at the given
// position of the short form, counted from zero. It returns "" if there is neither.
func (a Args) Get(name string, position int) string {
	if found := a.find(position, name); len(found) > 0 {
		return a[found[0]].Value
	}
	return ""
}

// find returns the indexes of the arguments that have one of the names, or else that
// of the unnamed one at position.
func (a Args) find(position int, wanted ...string) (found []int) {
	var unnamed []int
	for i, arg := range a {
		if arg.Name == "" {
			unnamed = append(unnamed, i)
		} else if slices.ContainsFunc(wanted, func(name string) bool { return names.Fold(name) == names.Fold(arg.Name) }) {
			found = append(found, i)
		}
	}
	if found == nil && position >= 0 && position < len(unnamed) {
		return unnamed[position : position+1]
	}
	return found
}

const masked = "******"

// describe returns the short form. Unless open, it has no value.
func (d Definition) describe(open bool) string {
	values := make([]string, len(d.Args))
	for i, arg := range d.Args {
		if values[i] = arg.Value; arg.Secret || !open {
			values[i] = masked
		}
		if arg.Name != "" {
			values[i] = arg.Name + ":" + values[i]
		}
	}
	return strings.TrimSuffix(d.Name+"="+strings.Join(values, ","), "=")
}

// A Predicate reports whether a route takes a request. It runs before
// authentication, perhaps more than once, and must not change the exchange.
type Predicate func(*Exchange) bool

// A RouteFilter is what a filter does on one route. Each part may be nil.
type RouteFilter struct {
	// Path returns the path for the backend, given the path so far. Both are
	// percent-encoded. It runs before authentication, so that the gateway can check
	// the result, and must not change the exchange.
	Path func(x *Exchange, path string) string
	// Request may change Outbound, answer the request or fail it.
	Request Filter
	// Response may change the response of the route's target. It does not see
	// errors, a filter's answer or a fallback's.
	Response Filter
}

// Extensions are the user's own predicates, filters and keys, by the names that
// routes use. They replace built-in ones of the same name.
//
// A function that takes [Args] is called for each use, whenever settings are
// validated or applied. Its error refuses the settings.
type Extensions struct {
	Predicates map[string]func(Args) (Predicate, error)
	Filters    map[string]func(Args) (RouteFilter, error)
	// Keys are for RequestRateLimiter, which names one as #{@name}. Requests with
	// the same key share a bucket, and "" means that the request has none.
	Keys map[string]func(*Exchange) string
}

// lookup returns the entry whose key is a spelling of name.
func lookup[T any](entries map[string]T, name string) (entry T, ok bool) {
	if entry, ok := entries[name]; ok {
		return entry, true
	}
	for key, entry := range entries {
		if names.Fold(key) == names.Fold(name) {
			return entry, true
		}
	}
	return entry, false
}
