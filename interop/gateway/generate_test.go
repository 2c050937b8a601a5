package gateway

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/virga/virga/internal/test/spring"
)

// A generator makes a route table, and requests that are likely to match it. The
// header X-Table keeps the tables of one gateway apart.
type generator struct {
	*rand.Rand
	seed       uint64
	generation spring.Generation
	redirects  bool
	patterns   []string
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g *generator) word() string { return g.pick("a", "b", "api", "v1", "x.json", "12") }

// pattern returns a path pattern. It captures {id} if captures.
func (g *generator) pattern(captures bool) string {
	var segments []string
	for range g.IntN(3) {
		segments = append(segments, g.pick(g.word(), g.word(), g.word(), "*", "a*", "v?", "*.json"))
	}
	if captures {
		segments = slices.Insert(segments, g.IntN(len(segments)+1), g.pick("{id}", "{id}", `{id:\d+}`, "{id:[a-z]+}.json", "v{id}"))
	}
	pattern := strings.Join(append([]string{""}, segments...), "/") + g.pick("", "/**", "/**", "/{*rest}")
	if pattern == "" {
		pattern = "/"
	}
	g.patterns = append(g.patterns, pattern)
	return pattern
}

func (g *generator) predicate() string {
	return g.pick(
		"Method=GET", "Method=POST,PUT", "Host=**.example:8000", "Host=*.shop.example,shop.*", "Host={sub}.shop.**",
		"Header=X-A", `Header=X-A,\d+`, "Header=x-a,o.*", "Query=q", "Query=q,gre+n", "Query=r,a b", "Cookie=flavour,ch.p",
		"After=2017-01-20T17:42:47.789-07:00[America/Denver]", "Before=2017-01-20T17:42:47.789-07:00[America/Denver]",
		"Between=2017-01-20T17:42:47Z,2999-01-20T17:42:47+01:00", "RemoteAddr=127.0.0.0/8", "RemoteAddr=10.0.0.0/8,192.168.1.1",
	)
}

func (g *generator) pathFilter(id string) string {
	return g.pick(
		fmt.Sprint("StripPrefix=", g.IntN(4)), "StripPrefix=1", "PrefixPath=/base", "PrefixPath=/p/"+id, "SetPath=/fixed", "SetPath=/to/"+id+"/end",
		`RewritePath=/a/?(?<rest>.*),/$\{rest}`, "RewritePath=/api/(.*),/v2/$1", `RewritePath=\.json$,.xml`, `RewritePath=/(\w+)/(\w+),/$2/$1`,
		"RewritePath=(.*),/all$1", `RewritePath=/\d,/n`,
	)
}

func (g *generator) filter(id string) string {
	header := g.pick("X-A", "X-B", "x-c")
	return g.pick(
		"AddRequestHeader="+header+",added-"+id, "SetRequestHeader="+header+",set "+id, "RemoveRequestHeader="+g.pick(header, "Cookie", "Authorization"),
		"MapRequestHeader=X-A,"+g.pick("X-B", "X-C"), "AddRequestHeadersIfNotPresent=X-A:first,X-C:second,X-C:third",
		"PreserveHostHeader", "SetRequestHostHeader=inner.example",
		"AddRequestParameter=added,value", "RemoveRequestParameter="+g.pick("q", "r"), "RewriteRequestParameter=q,new",
		"AddResponseHeader="+header+",added-"+id, "AddResponseHeader="+header+",default,false", "SetResponseHeader="+header+",set-"+id,
		"RemoveResponseHeader="+header, "DedupeResponseHeader=X-A X-B,"+g.pick("RETAIN_FIRST", "RETAIN_LAST", "RETAIN_UNIQUE"),
		"RewriteResponseHeader=X-B,password=[^&]+,password=***", "RewriteResponseHeader=X-A,"+g.pick("o*", `\b`, "(?i)O(.)?", "^|e$")+",<$0>",
		"RewriteLocationResponseHeader="+g.pick("AS_IN_REQUEST", "NEVER_STRIP,Location,other.example", "ALWAYS_STRIP"),
		"SecureHeaders", "SetStatus="+g.pick("401", "ACCEPTED", "I_AM_A_TEAPOT"), "RequestHeaderSize=1KB",
	)
}

// routes returns the items of a YAML list.
func (g *generator) routes() (yaml string) {
	for i := range 2 + g.IntN(5) {
		id, captures := "x", g.IntN(3) == 0
		if captures {
			id = "{id}"
		}
		path := "Path=" + g.pattern(captures)
		if g.IntN(4) == 0 {
			path += "," + g.pattern(captures)
		}
		predicates := []any{fmt.Sprint("Header=X-Table,", g.seed), path}
		for range max(0, g.IntN(5)-2) {
			predicates = append(predicates, g.predicate())
		}
		route := map[string]any{
			"id": fmt.Sprint("r", g.seed, "-", i), "uri": g.pick("lb://orders", "lb://stock", "BACKEND", "BACKEND/unused"),
			"order": g.IntN(3) - 1, "predicates": predicates, "filters": g.filters(id),
		}
		text, _ := json.Marshal(route)
		yaml += "- " + string(text) + "\n"
	}
	return yaml
}

func (g *generator) filters(id string) (filters []any) {
	var texts []string
	for range g.IntN(5) {
		texts = append(texts, g.filter(id))
	}
	if g.redirects && g.IntN(10) == 0 { // first, since a response filter before it is a departure
		texts = slices.Insert(texts, 0, g.pick("RedirectTo=302,https://other.example/x", "RedirectTo=MOVED_PERMANENTLY,/moved"))
	}
	paths := g.IntN(3)
	for range paths {
		texts = slices.Insert(texts, g.IntN(len(texts)+1), g.pathFilter(id))
	}
	// These tell the backend about departures.
	if paths > 1 {
		texts = append(texts, "AddRequestHeader=X-Skip-Prefix,yes")
	}
	if strings.Contains(strings.Join(texts, " "), "RequestParameter") {
		texts = append(texts, "AddRequestHeader=X-Decode-Query,yes")
	}
	filters = []any{}
	for _, text := range texts {
		filters = append(filters, g.spell(text))
	}
	return filters
}

var argumentNames = map[string][]string{
	"StripPrefix": {"parts"}, "PrefixPath": {"prefix"}, "SetPath": {"template"}, "RewritePath": {"regexp", "replacement"},
	"AddRequestHeader": {"name", "value"}, "MapRequestHeader": {"from-header", "toHeader"}, "SetStatus": {"status"},
	"RedirectTo": {"status", "url"}, "RewriteResponseHeader": {"name", "regexp", "replacement"}, "DedupeResponseHeader": {"name", "strategy"},
}

// spell returns a filter in the short form or the full one.
func (g *generator) spell(text string) any {
	name, values, _ := strings.Cut(text, "=")
	if argumentNames[name] == nil || g.IntN(2) == 0 {
		return text
	}
	args := map[string]string{}
	for i, value := range strings.Split(values, ",") {
		args[argumentNames[name][i]] = value
	}
	return map[string]any{"name": name, "args": args}
}

func (g *generator) request() request {
	var path string
	for segment := range strings.SplitSeq(g.pick(g.patterns...)[1:], "/") {
		switch {
		case segment == "**" || segment == "{*rest}":
			for range g.IntN(3) {
				path += "/" + g.pick(g.word(), g.word(), "a%20b")
			}
		case strings.ContainsAny(segment, "*?{") || g.IntN(10) == 0:
			path += "/" + g.word()
		case segment != "":
			path += "/" + segment
		}
	}
	// A departure: from Spring Boot 4 on, /a no longer matches /a/.
	if path == "" || g.generation == spring.Boot3 && g.IntN(6) == 0 {
		path += "/"
	}
	req := request{
		method: g.pick("GET", "GET", "POST", "PUT", "DELETE"), host: g.pick("shop.example:8000", "www.shop.example", "shop.example"),
		target:  path + g.pick("", "", "?q=green", "?q", "?r=a+b&q=1&q=gren", "?r=a%20b&z=%C3%A9"),
		headers: []string{fmt.Sprint("X-Table: ", g.seed)},
	}
	for _, header := range []string{
		g.pick("X-A: 12", "X-A: one", "X-A: two, 3"), "X-B: client", g.pick("Cookie: flavour=chip; other=1", "Cookie: flavour=plain"), "Authorization: Bearer token",
		g.pick("X-Status: 404", "X-Status: 500", "X-Status: 201"), "X-Answer: Set-Cookie=session=1",
		"X-Answer: Location=" + g.pick("http://inner:8080/v2/some/where", "https://inner/path?x=1", "/relative"),
	} {
		if g.IntN(3) == 0 {
			req.headers = append(req.headers, header)
		}
	}
	if req.method == "POST" || req.method == "PUT" {
		req.body = g.pick("", "some text")
	}
	return req
}
