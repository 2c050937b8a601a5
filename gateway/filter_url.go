package gateway

import (
	"slices"
	"strings"

	"github.com/virga/virga/internal/spring/ant"
	"github.com/virga/virga/internal/spring/javaregex"
)

func stripPrefix(a *arguments) RouteFilter {
	parts, rt := a.number(0, "parts", 1, 0), a.route
	if segments := rt.patterns[0].Segments(); len(rt.paths) == 0 && parts < len(segments) &&
		!slices.ContainsFunc(segments[:parts], func(s ant.Segment) bool { return s.Kind != ant.Literal }) {
		rt.Prefix, _ = cutSegments(rt.patterns[0].String(), parts)
		rt.PrefixStripped = true
	}
	return RouteFilter{Path: func(_ *Exchange, path string) string {
		_, rest := cutSegments(path, parts)
		return rest
	}}
}

func prefixPath(a *arguments) RouteFilter {
	prefix := a.template(strings.TrimSuffix(a.required(0, "prefix"), "/"), inPath)
	if a.prefixed {
		a.note("as in Spring, only the first one of a route has an effect")
		return RouteFilter{}
	}
	a.prefixed = true
	return RouteFilter{Path: func(x *Exchange, path string) string { return prefix.expand(x) + path }}
}

func setPath(a *arguments) RouteFilter {
	text, _, hasQuery := strings.Cut(a.required(0, "template path"), "?")
	if hasQuery {
		a.note("the query has no effect; use AddRequestParameter")
	}
	path := a.template(text, inPath)
	return RouteFilter{Path: func(x *Exchange, _ string) string { return path.expand(x) }}
}

// replacer reads the arguments regexp and replacement, from the given position on.
func (a *arguments) replacer(position int) *javaregex.Replacer {
	expr, replacement := a.required(position, "regexp"), a.values(position+1, "replacement")
	if replacement == nil {
		a.failf("the argument replacement is missing")
	}
	// $\{name} is how Spring users keep ${name} from being a placeholder.
	r, err := javaregex.NewReplacer(expr, strings.ReplaceAll(strings.Join(replacement, ","), `$\`, "$"))
	a.check(err)
	return r
}

func rewritePath(a *arguments) RouteFilter {
	r := a.replacer(0)
	if r != nil && inPath.encode(r.Text()) != r.Text() {
		a.failf("the replacement is not part of an encoded path; to add a query, use AddRequestParameter with a variable of Path")
	}
	return RouteFilter{Path: func(_ *Exchange, path string) string { return r.Replace(path) }}
}

func addRequestParameter(a *arguments) RouteFilter {
	name, value := inQuery.encode(a.required(0, "name")), a.template(a.required(1, "value values"), inQuery)
	return RouteFilter{Request: func(x *Exchange) error {
		u := x.Outbound.URL
		u.RawQuery = withParameter(u.RawQuery, name, value.expand(x))
		return nil
	}}
}

func removeRequestParameter(a *arguments) RouteFilter {
	name := a.required(0, "name")
	return RouteFilter{Request: func(x *Exchange) error {
		u := x.Outbound.URL
		u.RawQuery = withoutParameter(u.RawQuery, name)
		return nil
	}}
}

func rewriteRequestParameter(a *arguments) RouteFilter {
	name, value := a.required(0, "name"), escape(a.text(1, "replacement", ""), "-._~/:@,")
	return RouteFilter{Request: func(x *Exchange) error {
		u := x.Outbound.URL
		if rest := withoutParameter(u.RawQuery, name); rest != u.RawQuery {
			u.RawQuery = withParameter(rest, escape(name, "-._~"), value)
		}
		return nil
	}}
}

func withParameter(query, name, value string) string {
	if query == "" || strings.HasSuffix(query, "&") {
		return query + name + "=" + value
	}
	return query + "&" + name + "=" + value
}

// withoutParameter leaves the other parameters as the client wrote them.
func withoutParameter(query, name string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		key, _, _ := strings.Cut(pair, "=")
		return queryUnescape(key) == name
	}), "&")
}
