package gateway

import (
	"errors"
	"fmt"
	"hash/maphash"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/virga/virga/internal/javatime"
	"github.com/virga/virga/internal/spring/ant"
	"github.com/virga/virga/internal/spring/javaregex"
)

// builtinPredicates are Spring Cloud Gateway's.
var builtinPredicates = map[string]func(*arguments) Predicate{
	"Path":                 pathPredicate,
	"Host":                 hostPredicate,
	"Method":               methodPredicate,
	"Header":               headerPredicate,
	"Query":                queryPredicate,
	"Cookie":               cookiePredicate,
	"RemoteAddr":           remoteAddrPredicate,
	"XForwardedRemoteAddr": forwardedAddrPredicate,
	"Weight":               weightPredicate,
	"After": func(a *arguments) Predicate {
		start := a.time(0, "datetime")
		return func(*Exchange) bool { return time.Now().After(start) }
	},
	"Before": func(a *arguments) Predicate {
		end := a.time(0, "datetime")
		return func(*Exchange) bool { return time.Now().Before(end) }
	},
	"Between": func(a *arguments) Predicate {
		start, end := a.time(0, "datetime1"), a.time(1, "datetime2")
		if !start.Before(end) {
			a.failf("the first time must be before the second")
		}
		return func(*Exchange) bool { now := time.Now(); return now.After(start) && now.Before(end) }
	},
}

func (b *builder) matchPredicates() error {
	r, rt := b.source, b.route
	if r.Path != "" || r.Rewrite != (Rewrite{}) {
		return b.fail("Path", errors.New("a route with predicates takes the Path predicate and the RewritePath filter instead"))
	}
	rt.name, rt.headers, rt.prefixVaries, rt.Predicates = "route "+r.ID, b.config.commonHeaders, true, []string{}
	for i, d := range r.Predicates {
		predicate, err := b.predicate(d)
		if err != nil {
			return b.fail(fmt.Sprintf("Predicates[%d]", i), d.wrap(err))
		}
		rt.predicates = append(rt.predicates, predicate)
		rt.Predicates = append(rt.Predicates, d.describe(isOneOf(d.Name, "Path Host Method After Before Between RemoteAddr XForwardedRemoteAddr Weight")))
	}
	if rt.patterns == nil {
		all, _ := ant.Compile("/**", '/')
		rt.FullPath, rt.patterns = "/**", []*ant.Pattern{all}
	}
	rt.Path = rt.FullPath
	return nil
}

func (b *builder) predicate(d Definition) (Predicate, error) {
	g := b.config.gateway
	if g != nil {
		if build, ok := lookup(g.extensions.Predicates, d.Name); ok {
			predicate, err := build(d.Args)
			if predicate == nil && err == nil {
				err = errors.New("its Go function returned neither a predicate nor an error")
			}
			return predicate, err
		}
	}
	if build, ok := lookup(builtinPredicates, d.Name); ok {
		return buildWith(b, d, false, build)
	}
	if g == nil {
		return nil, nil
	}
	return nil, errors.New("there is no such predicate; write it in Go, and add it to gateway.Options.Extensions in a program made with zuul.App")
}

func pathPredicate(a *arguments) Predicate {
	patterns, trailingSlash := a.restAndFlag("matchTrailingSlash", true)
	templates := a.templates(patterns, func(pattern string) (*ant.Template, error) { return ant.CompilePath(pattern, trailingSlash) })
	rt := a.route
	if rt.pathPredicates++; rt.pathPredicates == 1 {
		rt.FullPath = strings.Join(patterns, ", ")
		for _, t := range templates {
			rt.patterns = append(rt.patterns, t.Outline())
		}
	}
	return func(x *Exchange) bool { return x.capture(templates, rawPath(x.Request.URL)) }
}

// maxHostBytes is the length of the longest host name, with a port.
const maxHostBytes = 253 + len(":65535")

func hostPredicate(a *arguments) Predicate {
	includePort := a.flag(named, "includePort", true)
	templates := a.templates(a.rest(), ant.CompileHost)
	return func(x *Exchange) bool {
		host := x.Request.Host
		if !includePort {
			if name, _, err := net.SplitHostPort(host); err == nil {
				host = name
			}
		}
		if len(host) > maxHostBytes {
			return false
		}
		lower := strings.ToLower(host)
		return x.capture(templates, host) || lower != host && x.capture(templates, lower)
	}
}

func (a *arguments) templates(patterns []string, compile func(string) (*ant.Template, error)) (templates []*ant.Template) {
	for _, pattern := range patterns {
		t, err := compile(pattern)
		if err != nil {
			a.check(err)
			continue
		}
		templates, a.variables = append(templates, t), append(a.variables, t.Names()...)
	}
	return templates
}

// capture adds the variables of the first template that matches s, if one does.
func (x *Exchange) capture(templates []*ant.Template, s string) (matched bool) {
	for _, t := range templates {
		if x.variables, matched = t.Match(s, x.variables); matched {
			break
		}
	}
	return matched
}

func methodPredicate(a *arguments) Predicate {
	methods := upperAll(a.rest())
	return func(x *Exchange) bool { return slices.Contains(methods, x.Request.Method) }
}

// matcher returns a test of a whole value by the argument regexp. Without one, any value passes.
func (a *arguments) matcher() func(string) bool {
	expr := a.text(1, "regexp", "")
	re, err := javaregex.Compile(expr)
	a.check(err)
	if expr == "" || err != nil {
		return func(string) bool { return true }
	}
	return re.MatchString
}

func headerPredicate(a *arguments) Predicate {
	name, matches := a.header(0, "header", ""), a.matcher()
	return func(x *Exchange) bool {
		for _, value := range headerValues(x.Request, name) {
			if anyItem(value, matches) {
				return true
			}
		}
		return false
	}
}

// headerValues is r.Header[name], except that it also finds Host.
func headerValues(r *http.Request, name string) []string {
	if name == "Host" {
		return []string{r.Host}
	}
	return r.Header[name]
}

// anyItem reports whether an item of a header's value matches. Commas outside quotes divide the items.
func anyItem(value string, matches func(string) bool) bool {
	start, quoted := 0, false
	for i := 0; i <= len(value); i++ {
		switch {
		case i == len(value) || value[i] == ',' && !quoted:
			item := strings.TrimSpace(value[start:i])
			if len(item) > 1 && item[0] == '"' && item[len(item)-1] == '"' {
				item = item[1 : len(item)-1]
			}
			if item != "" && matches(item) {
				return true
			}
			start = i + 1
		case value[i] == '"':
			quoted = !quoted
		case value[i] == '\\' && quoted && i+1 < len(value):
			i++
		}
	}
	return false
}

func queryPredicate(a *arguments) Predicate {
	name, matches := a.required(0, "param"), a.matcher()
	if a.raw(2, "predicate") != nil {
		a.failf("a Java predicate cannot be run; give a regexp")
	}
	anyValue := a.text(1, "regexp", "") == ""
	return func(x *Exchange) bool {
		for pair := range strings.SplitSeq(x.Request.URL.RawQuery, "&") {
			key, value, valued := strings.Cut(pair, "=")
			if queryUnescape(key) == name && (anyValue || valued && matches(queryUnescape(value))) {
				return true
			}
		}
		return false
	}
}

func queryUnescape(text string) string {
	if decoded, err := url.QueryUnescape(text); err == nil {
		return decoded
	}
	return text
}

func cookiePredicate(a *arguments) Predicate {
	name, matches := a.required(0, "name"), a.matcher()
	return func(x *Exchange) bool {
		return slices.ContainsFunc(x.Request.CookiesNamed(name), func(c *http.Cookie) bool { return matches(c.Value) })
	}
}

func (a *arguments) time(position int, name string) time.Time {
	a.required(position, name)
	return parsed(a, position, name, time.Time{}, "a time such as 2030-01-20T17:42:47+01:00", func(text string) (time.Time, error) {
		if millis, err := strconv.ParseInt(text, 10, 64); err == nil {
			return time.UnixMilli(millis), nil
		}
		return javatime.ParseTime(text)
	})
}

func (a *arguments) networks() (networks []netip.Prefix) {
	for _, text := range a.rest() {
		network, err := netip.ParsePrefix(text)
		if addr, addrErr := netip.ParseAddr(text); addrErr == nil {
			network, err = addr.Prefix(addr.BitLen())
		}
		if err != nil {
			a.failf("%q is not an address or a network such as 10.0.0.0/8", text)
		}
		networks = append(networks, network)
	}
	return networks
}

// remoteAddrPredicate tests the peer, or with the argument forwarded the client behind it.
func remoteAddrPredicate(a *arguments) Predicate {
	forwarded, networks := a.flag(named, "forwarded", false), a.networks()
	if !forwarded {
		return func(x *Exchange) bool { return contains(networks, x.peer) }
	}
	a.requireTrustedProxies()
	return func(x *Exchange) bool { return contains(networks, x.Client) }
}

func (a *arguments) requireTrustedProxies() {
	if len(a.config.TrustedProxies) == 0 && a.config.trustedPattern == nil {
		a.failf("X-Forwarded-For is read only from trusted proxies, and there is none; set trusted-proxies")
	}
}

func forwardedAddrPredicate(a *arguments) Predicate {
	depth, networks := a.number(named, "maxTrustedIndex", 1, 1), a.networks()
	a.requireTrustedProxies()
	return func(x *Exchange) bool {
		addr := x.peer
		if header := x.Request.Header["X-Forwarded-For"]; x.trusted && len(header) > 0 {
			hops := strings.Split(strings.Join(header, ","), ",")
			addr = parseAddr(strings.TrimSpace(hops[max(0, len(hops)-depth)]))
		}
		return contains(networks, addr)
	}
}

var weightSeed = maphash.MakeSeed()

// weightPredicate gives the route a range of the group's total. Each request draws one
// point in that total, so it matches exactly one route of the group.
func weightPredicate(a *arguments) Predicate {
	group := a.required(0, "group weight.group")
	a.required(1, "weight weight.weight")
	if a.weights == nil {
		a.failf("an automatic route cannot have a weight")
		return nil
	}
	if a.weights[group] == nil {
		a.weights[group] = new(int)
	}
	total := a.weights[group]
	from := uint64(*total)
	*total += a.number(1, "weight weight.weight", 0, 0)
	to := uint64(*total)
	type draw struct {
		group  string
		random uint64
	}
	return func(x *Exchange) bool {
		if x.draw == 0 {
			x.draw = rand.Uint64() | 1
		}
		point := maphash.Comparable(weightSeed, draw{group, x.draw}) % uint64(max(*total, 1))
		return from <= point && point < to
	}
}
