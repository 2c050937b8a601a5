package fromopenapi

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

// A route is the path of an operation, as //virga:route takes it.
type route struct {
	path      string
	variables []variable
}

type variable struct{ wire, name string }

// pathVariable matches {name}, and Spring's {name:regexp} and {*name}.
var pathVariable = regexp.MustCompile(`^\{(\*?)([^{}:]+)(?::(?:[^{}]|\{[^{}]*\})*)?\}$`)

// parseRoute names the variables of path in names.
func parseRoute(path string, names scope) (route, error) {
	var r route
	if !strings.HasPrefix(path, "/") || strings.ContainsAny(pathWithoutVariables(path), "?#") {
		return r, errors.New("it is not a path")
	}
	segments := strings.Split(path, "/")[1:]
	for i, segment := range segments {
		last := i == len(segments)-1
		var (
			wire, name string
			rest       bool
		)
		switch match := pathVariable.FindStringSubmatch(segment); {
		case match != nil:
			wire, name, rest = match[2], match[2], match[1] != ""
		case segment == "*":
			name = "segment"
		case segment == "**":
			name, rest = "rest", true
		case strings.ContainsAny(segment, "{}*"):
			return r, fmt.Errorf("a path variable must fill a whole segment, unlike %s; call it with client.NewMethod", segment)
		default:
			text, err := literal(segment, last)
			if err != nil {
				return r, err
			}
			r.path += "/" + text
			continue
		}
		if rest && !last {
			return r, fmt.Errorf("%s does not end the path", segment)
		}
		name = names.claim(local(name))
		r.variables = append(r.variables, variable{wire, name})
		if rest {
			name += "..."
		}
		r.path += "/{" + name + "}"
	}
	return r, nil
}

// markRest writes a variable that takes the rest of the path as Spring does. OpenAPI
// has no such variable, so the documents of gen mark it.
func markRest(path string, parameters []*openapi3.Parameter) string {
	for _, p := range parameters {
		if stem, ok := strings.CutSuffix(path, "{"+p.Name+"}"); ok && p.Extensions["x-rest-of-path"] == true {
			return stem + "{*" + p.Name + "}"
		}
	}
	return path
}

var anyVariable = regexp.MustCompile(`\{[^/]*\}`)

func pathWithoutVariables(path string) string { return anyVariable.ReplaceAllString(path, "") }

// literal escapes a segment that is plain text.
func literal(segment string, last bool) (string, error) {
	if text, err := url.PathUnescape(segment); err == nil {
		segment = text
	}
	if segment == "." || segment == ".." || segment == "/" || segment == "" && !last {
		return "", errors.New("the path has an empty or dot segment")
	}
	segment = url.PathEscape(segment)
	if rest, ok := strings.CutPrefix(segment, ":"); ok { // gen would take it for a mistaken variable
		segment = "%3A" + rest
	}
	return segment, nil
}

// contextPath returns the path of the document's first server, without a final slash.
func contextPath(servers openapi3.Servers) (string, error) {
	if len(servers) == 0 || servers[0] == nil {
		return "", nil
	}
	address := anyServerVariable.ReplaceAllStringFunc(servers[0].URL, func(text string) string {
		if v := servers[0].Variables[strings.Trim(text, "{}")]; v != nil {
			return v.Default
		}
		return text
	})
	path := strings.TrimRight(serverPath.FindStringSubmatch(address)[1], "/")
	if path == "" {
		return "", nil
	}
	r, err := parseRoute(path, scope{})
	if err != nil || len(r.variables) > 0 {
		return "", fmt.Errorf("the server's path %s cannot be a prefix; pass it to client.WithPath", path)
	}
	return r.path, nil
}

var (
	anyServerVariable = regexp.MustCompile(`\{[^{}]*\}`)
	serverPath        = regexp.MustCompile(`^(?:[^/]*//)?[^/]*([^?#]*)`)
)

// A router finds the routes that cannot be served together.
type router struct {
	muxes    []*http.ServeMux
	patterns []string // of the first mux
}

// add puts a route on the first mux that accepts it, and returns that one's index.
// If it is not 0, rival is a route that it conflicts with.
func (r *router) add(pattern string) (index int, rival string) {
	if strings.HasSuffix(pattern, "/") {
		pattern += "{$}"
	}
	for index < len(r.muxes) && !mount(r.muxes[index], pattern) {
		index++
	}
	if index == len(r.muxes) {
		r.muxes = append(r.muxes, http.NewServeMux())
		mount(r.muxes[index], pattern)
	}
	if index == 0 {
		r.patterns = append(r.patterns, pattern)
		return 0, ""
	}
	for _, other := range r.patterns {
		if pair := http.NewServeMux(); mount(pair, other) && !mount(pair, pattern) {
			return index, strings.TrimSuffix(other, "{$}")
		}
	}
	return index, "another route"
}

func mount(mux *http.ServeMux, pattern string) (ok bool) {
	defer func() { ok = recover() == nil }()
	mux.Handle(pattern, http.NotFoundHandler())
	return true
}
