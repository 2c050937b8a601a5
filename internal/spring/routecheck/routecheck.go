// Package routecheck checks a gateway's routes and the calls that they make. It
// is apart from package check so that a service does not link the gateway.
package routecheck

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/virga/virga/client"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/gateway"
	"github.com/virga/virga/internal/spring/ant"
	"github.com/virga/virga/internal/spring/check"
	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/spring/springkeys/gatewaykeys"
)

// A route is one that is in the gateway's table.
type route struct {
	gateway.RouteInfo
	from     configcenter.Property
	patterns []*ant.Pattern // nil if they cannot be compared
}

// shown returns the route's path, unless a secret went into it.
func (r route) shown() string {
	if r.from.Secret {
		return r.from.Masked()
	}
	return r.FullPath
}

// Check returns the calls of the gateway that s configures, and what is wrong
// with them and with its routes.
func Check(s *configcenter.Snapshot) ([]check.Call, []check.Finding) {
	r := springkeys.NewReader(s)
	settings := gatewaykeys.Gateway(r)
	origins := gatewaykeys.RouteOrigins(s)
	// A route that the environment completes cannot be checked.
	declared := slices.DeleteFunc(slices.Clone(settings.Routes), func(rt gateway.Route) bool { return origins[rt.ID].Err != nil })
	// The other settings may be incomplete too, so some that no route objects to stand in.
	alone := gateway.Settings{
		Prefix: settings.Prefix, NoRetry: settings.NoRetry, Routes: declared, DefaultFilters: settings.DefaultFilters, KeyResolvers: settings.KeyResolvers,
		TrustedProxyPattern: ".*", Auth: gateway.Auth{Users: []gateway.User{{Name: "any", Password: "any"}}},
	}
	// The reader reports a bad route itself, unless other errors have stopped it.
	if r.Err() != nil {
		bad, ok := errors.AsType[*gateway.SettingError](gateway.Options{Local: http.NotFoundHandler()}.Validate(alone))
		if ok && bad.Route != "" && !strings.Contains(r.Err().Error(), bad.Err.Error()) {
			return nil, []check.Finding{check.At(origins[bad.Route], check.Error, fmt.Sprintf("route %s: %v", bad.Route, bad.Err), "")}
		}
	}
	table, err := alone.Table()
	if err != nil {
		return nil, nil
	}
	routes := make([]route, len(table))
	for i, info := range table {
		routes[i] = route{RouteInfo: info, from: origins[info.ID], patterns: patternsOf(info)}
	}
	calls := plan(check.NewPlanner(s, springkeys.GatewayClient(r, nil), springkeys.Commands(r), true), s, settings, routes)
	findings := slices.Concat(misindented(routes), replaced(declared, routes, origins), shadowed(routes), notes(routes), retriedWrites(routes), unchecked(settings.Routes, origins),
		fallbacks(settings, routes), openCORS(s))
	if prefix, _ := s.Lookup("zuul.prefix"); prefix.Err == nil {
		findings = append(findings, ignored(s, settings.Prefix, routes)...)
	}
	return calls, append(findings, check.Budgets(calls)...)
}

// unchecked names the routes that are left out, because the environment completes them.
func unchecked(routes []gateway.Route, origins map[string]configcenter.Property) (findings []check.Finding) {
	for _, rt := range routes {
		if from := origins[rt.ID]; from.Err != nil {
			findings = append(findings, check.At(from, check.Note, "route "+rt.ID+" is not checked, since it has a placeholder with no value", "give the value as a flag"))
		}
	}
	return findings
}

// compile returns nil for a malformed pattern.
func compile(path string) *ant.Pattern {
	p, _ := ant.Compile("/"+strings.TrimPrefix(path, "/"), '/')
	return p
}

// misindented reports keys that have slipped a level, and so become routes of
// the short form.
func misindented(routes []route) (findings []check.Finding) {
	meant := map[string]string{}
	for _, known := range springkeys.Known() {
		key := strings.Replace(known.Key, "zuul.routes.*.", "zuul.routes.ID.", 1)
		if last := key[strings.LastIndexByte(key, '.')+1:]; key == "zuul."+last || key == "zuul.routes.ID."+last {
			meant[names.Fold(last)] = strings.TrimPrefix(meant[names.Fold(last)]+" or "+key, " or ")
		}
	}
	for _, rt := range routes {
		id := names.Fold(rt.ID)
		// A service may well be called location; its path then tells.
		if key := meant[id]; key != "" && len(props.Split(rt.from.Key)) == 3 && (id == "path" || !strings.HasSuffix(rt.FullPath, "/**")) {
			findings = append(findings, check.At(rt.from, check.Warning, "this looks misindented: it declares a route called "+rt.ID, "write "+key))
		}
	}
	return findings
}

// replaced reports the routes that a later one with the same path has put out
// of the table.
func replaced(declared []gateway.Route, routes []route, origins map[string]configcenter.Property) (findings []check.Finding) {
	kept, last := map[string]bool{}, map[string]string{}
	for _, rt := range routes {
		kept[rt.ID] = true
	}
	for _, rt := range declared {
		last[strings.TrimPrefix(rt.Path, "/")] = rt.ID
	}
	for _, rt := range declared {
		if winner := last[strings.TrimPrefix(rt.Path, "/")]; !kept[rt.ID] {
			findings = append(findings, check.At(origins[rt.ID], check.Error,
				fmt.Sprintf("route %s gets no request: route %s (%s) has the same path, and the later one wins", rt.ID, winner, origins[winner].Origin()),
				"remove one of them, or give them different paths"))
		}
	}
	return findings
}

// heads returns the texts of a pattern's leading literal segments, from none to
// all. A pattern can cover only those that have its longest head.
func heads(p *ant.Pattern) []string {
	all := []string{""}
	for _, segment := range p.Segments() {
		if segment.Kind != ant.Literal {
			break
		}
		all = append(all, all[len(all)-1]+"/"+segment.Text)
	}
	return all
}

// An index finds a pattern that covers another without trying them all.
type index map[string][]route

func (x index) add(rt route) {
	for _, p := range rt.patterns {
		h := heads(p)
		x[h[len(h)-1]] = append(x[h[len(h)-1]], rt)
	}
}

// covering returns a route that covers a pattern of rt, if each of them is covered.
func (x index) covering(rt route) (first route, found bool) {
	for _, p := range slices.Backward(rt.patterns) {
		if first, found = x.coveringPattern(p); !found {
			break
		}
	}
	return first, found
}

func (x index) coveringPattern(p *ant.Pattern) (route, bool) {
	for _, head := range heads(p) {
		for _, other := range x[head] {
			if slices.ContainsFunc(other.patterns, func(o *ant.Pattern) bool { return o.Covers(p) }) {
				return other, true
			}
		}
	}
	return route{}, false
}

func shadowed(routes []route) (findings []check.Finding) {
	earlier := index{}
	for _, rt := range routes {
		if first, found := earlier.covering(rt); found {
			fix := fmt.Sprintf("declare %s before %s", rt.ID, first.ID)
			if rt.Order != first.Order {
				fix = fmt.Sprintf("give %s a lower order than %s", rt.ID, first.ID)
			}
			findings = append(findings, check.At(rt.from, check.Error,
				fmt.Sprintf("route %s (%s) is shadowed and gets no request: route %s (%s, %s) comes first and matches all that it does",
					rt.ID, rt.shown(), first.ID, first.shown(), first.from.Origin()),
				fix+"; the first match wins, not the most specific"))
		} else if rt.takesAllOfItsPaths() {
			earlier.add(rt)
		}
	}
	return findings
}

func ignored(s *configcenter.Snapshot, prefix string, routes []route) (findings []check.Finding) {
	patterns, under := index{}, heads(cmp.Or(compile(prefix), compile("/")))
	items, _ := s.List("zuul.ignored-patterns")
	for _, p := range items {
		pattern := compile(p.Value)
		if p.Err != nil || p.Value == "" || pattern == nil {
			continue
		}
		patterns.add(route{from: p, patterns: []*ant.Pattern{pattern}})
		own := heads(pattern)
		if n := min(len(own), len(under)) - 1; own[n] != under[n] {
			findings = append(findings, check.At(p, check.Warning,
				fmt.Sprintf("%s hides nothing: patterns are matched against the whole path, and every route is under %s", p.Masked(), under[len(under)-1]),
				"put the prefix before it"))
		}
	}
	for _, rt := range routes {
		if pattern, found := patterns.covering(rt); found {
			findings = append(findings, check.At(rt.from, check.Warning,
				fmt.Sprintf("route %s (%s) gets no request: the ignored pattern %s (%s) matches all that it does", rt.ID, rt.shown(), pattern.from.Masked(), pattern.from.Origin()),
				"narrow the pattern, or remove the route"))
		}
	}
	return findings
}

// plan follows the gateway's forwarding: a route with a URL has the host
// timeouts and a command named by its ID.
func plan(p *check.Planner, s *configcenter.Snapshot, settings gateway.Settings, routes []route) (calls []check.Call) {
	add := func(name, service string, retryable, fixed bool) {
		c := p.Plan(service, "", func(s *client.Service) {
			if fixed {
				s.ConnectTimeout = cmp.Or(settings.ConnectTimeout, gateway.DefaultConnectTimeout)
				s.ReadTimeout = cmp.Or(settings.ReadTimeout, gateway.DefaultReadTimeout)
			}
		})
		c.Name = name
		if !retryable {
			c.Attempts = 1
		}
		if fixed {
			c.From.Connect, c.From.Read = p.First(gatewaykeys.KeyHostConnectTimeout), p.First(gatewaykeys.KeyHostReadTimeout)
			c.From.OwnConnect, c.From.OwnRead, c.ReadKey = configcenter.Property{}, configcenter.Property{}, gatewaykeys.KeyHostReadTimeout
		}
		calls = append(calls, c)
	}
	routed, planner := map[string]bool{}, newPolicyPlanner(p, s)
	for _, rt := range routes {
		switch {
		case rt.Local, strings.HasPrefix(rt.Location, "no:"):
		case rt.Policy != nil:
			calls = append(calls, planner.plan(rt))
			routed[names.Fold(rt.Location)] = true
		case strings.Contains(rt.Location, "://"):
			add("route "+rt.ID, rt.ID, rt.Retryable, true)
		default:
			add("route "+rt.ID, rt.Location, rt.Retryable, false)
			routed[names.Fold(rt.Location)] = true
		}
	}
	if slices.Contains(settings.IgnoredServices, "*") {
		return calls
	}
	if settings.Automatic != nil {
		example, _ := gateway.Settings{Routes: []gateway.Route{settings.Automatic("service")}, DefaultFilters: settings.DefaultFilters}.Table()
		if len(example) == 1 && example[0].Policy != nil {
			c := planner.plan(route{RouteInfo: example[0]})
			c.Name, c.Service = "automatic routes", ""
			return append(calls, c)
		}
	}
	for _, service := range slices.Concat(p.Services(), p.Commands) {
		if !routed[names.Fold(service)] && !strings.Contains(service, "#") {
			routed[names.Fold(service)] = true
			add("automatic route "+service, service, !settings.NoRetry, false)
		}
	}
	add("automatic routes", "", !settings.NoRetry, false)
	return calls
}
