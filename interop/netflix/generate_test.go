package netflix

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// A generator makes a route table, and then requests that are likely to match it.
// It leaves out the cases of testEdgeCases.
type generator struct {
	*rand.Rand
	prefix   string
	patterns []string
	ignores  bool // the table has ignored patterns that requests may match
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

// sometimes returns one of the choices once in n times, and otherwise nothing.
func (g *generator) sometimes(n int, choices ...string) string {
	if g.IntN(n) > 0 {
		return ""
	}
	return g.pick(choices...)
}

func (g *generator) word() string {
	return g.pick("api", "v1", "buy", "orders", "stock", "stock-v2", "a.b")
}

func (g *generator) pattern() string {
	var head strings.Builder
	for range g.IntN(3) {
		head.WriteString("/" + g.pick(g.word(), g.word(), g.word(), g.word(), "*"))
	}
	pattern := head.String() + g.pick("/**", "/**", "/**", "/**", "/**", "/"+g.word()+"/*", "/"+g.word(), "/"+g.word()+"/",
		"/*.json", "/**/*.json", "/**/"+g.word()+"/**", "/v?/{id}", "/*/v?/**", "/**/{id:[0-9]+}")
	if g.prefix != "" && strings.HasPrefix(pattern, g.prefix+"/") { // Zuul may lose such a route
		return g.pattern()
	}
	g.patterns = append(g.patterns, pattern)
	return pattern
}

func (g *generator) headerList() string {
	return g.pick(`""`, "[]", "Cookie", "x-secret", "[X-Secret, set-cookie]", "Authorization,X-Trace", "'Cookie, Set-Cookie'")
}

func (g *generator) table() string {
	var b strings.Builder
	// key writes a key once in n times, in either of Spring's spellings.
	key := func(n int, indent, name, value string) {
		if g.IntN(n) == 0 {
			fmt.Fprintf(&b, "%s%s: %s\n", indent, g.pick(strings.Split(name, "|")...), value)
		}
	}
	b.WriteString("zuul:\n")
	g.prefix = g.sometimes(2, "/api", "/api/v1", "/orders", "/gw", "/gw/2", "/gw/2")
	if g.prefix != "" {
		key(1, "  ", "prefix", g.prefix)
	}
	// Zuul may take a route's prefix out of a prefix that it should keep.
	keepable := g.prefix == "" || strings.HasPrefix(g.prefix, "/gw")
	key(2, "  ", "stripPrefix|strip-prefix", fmt.Sprint(!keepable || g.IntN(4) == 0))
	key(3, "  ", "ignoredServices|ignored-services", g.pick("'*'", "stock", "stock*", "'*-v2,orders'", "[orders, stock]"))
	ignored := "/error" // or Zuul sends its own 404 to a route that matches that
	g.ignores = g.IntN(2) == 0
	if g.ignores {
		ignored += "," + g.prefix + "/" + g.word() + g.pattern() + "," + g.pick("/**/v1/**", "/**/*.json", "/buy/*", "/**/buy")
	}
	key(1, "  ", "ignoredPatterns|ignored-patterns", "'"+ignored+"'")
	key(3, "  ", "sensitiveHeaders|sensitive-headers", g.headerList())
	key(4, "  ", "ignoredHeaders|ignored-headers", g.headerList())
	key(6, "  ", "addProxyHeaders|add-proxy-headers", "false")
	key(6, "  ", "addHostHeader|add-host-header", "true")

	b.WriteString("  routes:\n")
	names := append([]string{"buy", "v1", "legacy", "myShop", "old_shop", "z"}, services...)
	g.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	for _, name := range names[:3+g.IntN(6)] {
		url := "URL" + g.pick("", "", "/", "/base", "/base/")
		g.patterns = append(g.patterns, "/"+name+"/**")
		if g.IntN(4) == 0 {
			target := "=" + g.pick(url, g.pick(services...))
			if slices.Contains(services, name) {
				target = g.sometimes(3, target)
			}
			fmt.Fprintf(&b, "    %s: '%s%s'\n", name, g.pattern(), target)
			continue
		}
		const indent = "      "
		fmt.Fprintf(&b, "    %s:\n", name)
		if g.IntN(5) > 0 {
			key(1, indent, "path", "'"+g.pattern()+"'")
		}
		if g.IntN(2) == 0 {
			key(1, indent, "url|url|location", url)
		} else {
			key(1, indent, "serviceId|service-id|location|url", g.pick(services...))
		}
		key(2, indent, "stripPrefix|strip-prefix", g.pick("true", "false", "false"))
		key(3, indent, "sensitiveHeaders|sensitive-headers", g.headerList())
		key(10, indent, "customSensitiveHeaders|custom-sensitive-headers", "true")
	}
	for _, name := range services {
		g.patterns = append(g.patterns, "/"+name+"/**")
	}
	return b.String()
}

// path returns one that matches a pattern of the table, or nearly does.
func (g *generator) path() string {
	segment := func() string { return g.pick(g.word(), g.word(), "7", "Orders", "x.json", "caf%C3%A9", "a%20b") }
	var path string
	if g.IntN(10) > 0 {
		path = g.prefix
	}
	for _, part := range strings.Split(g.pick(g.patterns...), "/")[1:] {
		switch {
		case part == "**":
			for range g.IntN(4) {
				path += "/" + segment()
			}
		case g.IntN(20) == 0:
			path += g.pick("/"+segment(), "")
		default:
			path += "/" + strings.NewReplacer("*", segment(), "?", "1", "{id}", segment(), "{id:[0-9]+}", g.pick("7", "x")).Replace(part)
		}
	}
	switch bare := strings.TrimSuffix(path, "/"); {
	case bare == "" || bare == g.prefix:
		return bare + "/"
	case g.ignores: // virga's ignored patterns match with a final slash too, and Zuul's may not
		return bare
	case g.IntN(5) == 0:
		return bare + "/"
	}
	return path
}

func (g *generator) request() request {
	req := request{
		method: g.pick("GET", "GET", "GET", "POST", "PUT", "DELETE", "PATCH", "OPTIONS"),
		target: g.path() + g.sometimes(3, "?a=1", "?b=2&b=3&a=1", "?q=a%26b", "?q=caf%C3%A9"),
	}
	for _, header := range []string{"Cookie: id=1", "authorization: Bearer t", "X-Secret: s", "X-Trace: 1", "Accept: text/plain"} {
		if g.IntN(2) == 0 {
			req.headers = append(req.headers, header)
		}
	}
	if status := g.sometimes(5, "201", "302", "404", "500"); status != "" {
		req.headers = append(req.headers, "X-Status: "+status)
	}
	if strings.HasPrefix(req.method, "P") {
		req.headers, req.body = append(req.headers, "Content-Type: application/json;charset=UTF-8"), `{"id":7}`
	}
	return req
}
