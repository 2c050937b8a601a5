package gen

import (
	"errors"
	"fmt"
	"go/token"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// A route is what a //virga:route directive says.
type route struct {
	verb      string
	path      string
	variables []string
	statuses  []int // of successes; the first is the default
}

var verbs = []string{
	http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut,
	http.MethodPatch, http.MethodDelete, http.MethodOptions,
}

func parseRoute(prefix string, args []string) (route, error) {
	if len(args) < 2 {
		return route{}, errors.New("want //virga:route METHOD /PATH [STATUS...]")
	}
	r := route{verb: args[0], path: prefix + args[1]}
	switch {
	case !slices.Contains(verbs, r.verb):
		return r, fmt.Errorf("unknown HTTP method %q; want one of %s", r.verb, strings.Join(verbs, ", "))
	case !strings.HasPrefix(args[1], "/"):
		return r, fmt.Errorf("the path %q must start with a slash", args[1])
	case strings.ContainsAny(r.path, "?#"):
		return r, errors.New("a path has no query or fragment; query parameters come from the method's parameters")
	case strings.ContainsFunc(r.path, unicode.IsControl):
		return r, fmt.Errorf("the path %q has a control character", r.path)
	}
	if prefix != "" && args[1] == "/" {
		r.path = prefix
	}
	for _, arg := range args[2:] {
		status, _ := strconv.Atoi(arg)
		if status < 200 || status > 399 {
			return r, fmt.Errorf("the status of a success must be from 200 to 399, not %s; errors go in //virga:errors", arg)
		}
		r.statuses = append(r.statuses, status)
	}
	segments := strings.Split(r.path, "/")[1:]
	for i, segment := range segments {
		if err := r.addSegment(segment, i == len(segments)-1); err != nil {
			return r, err
		}
	}
	return r, nil
}

func (r *route) addSegment(segment string, last bool) error {
	if !strings.ContainsAny(segment, "{}") {
		switch text, err := url.PathUnescape(segment); {
		case err != nil:
			return fmt.Errorf("in the path: %w", err)
		case text == "." || text == ".." || text == "/" || text == "" && !last:
			return errors.New("the path has an empty or dot segment")
		case strings.HasPrefix(segment, ":") && token.IsIdentifier(segment[1:]):
			return fmt.Errorf("%s is not a path variable here; write {%s}, or %%3A%[2]s for that very text", segment, segment[1:])
		case strings.Contains(segment, "*"):
			return errors.New("* is not a wildcard here; write {name} for one segment or {name...} for the rest of the path")
		}
		return nil
	}
	inner, opened := strings.CutPrefix(segment, "{")
	inner, closed := strings.CutSuffix(inner, "}")
	name, rest := strings.CutSuffix(inner, "...")
	switch {
	case !opened || !closed || !token.IsIdentifier(name):
		return fmt.Errorf("%s is not a path variable, which is a parameter's name in braces and fills a whole segment", segment)
	case rest && !last:
		return fmt.Errorf("%s must end the path", segment)
	case slices.Contains(r.variables, name):
		return fmt.Errorf("the path has {%s} twice", name)
	}
	r.variables = append(r.variables, name)
	return nil
}

// Route returns the route in the form that a client takes.
func (r route) Route() string { return r.verb + " " + r.path }

// Pattern returns the route as an http.ServeMux pattern. There, a bare trailing
// slash would match every path below it.
func (r route) Pattern() string {
	if strings.HasSuffix(r.path, "/") {
		return r.Route() + "{$}"
	}
	return r.Route()
}

// takesBody reports whether parameters go in the body unless told otherwise.
func (r route) takesBody() bool {
	return r.verb == http.MethodPost || r.verb == http.MethodPut || r.verb == http.MethodPatch
}

// checkConflicts registers the routes on an http.ServeMux, to find the conflicts
// that would otherwise panic when the server starts.
func (g *generator) checkConflicts(a *api) {
	mux := http.NewServeMux()
	for i, m := range a.Methods {
		if mount(mux, m) {
			continue
		}
		message := "http.ServeMux does not accept the route " + m.Route()
		for _, other := range a.Methods[:i] {
			if pair := http.NewServeMux(); mount(pair, other) && !mount(pair, m) {
				message = fmt.Sprintf("%s conflicts with %s of %s: some request matches both, and neither is more specific", m.Route(), other.Route(), other.Name)
				break
			}
		}
		g.mistake(m.routePos, "%s", message)
	}
}

func mount(mux *http.ServeMux, m *method) (ok bool) {
	defer func() { ok = recover() == nil }()
	mux.Handle(m.Pattern(), http.NotFoundHandler())
	return true
}
