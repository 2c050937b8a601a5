package routecheck

import (
	"cmp"
	"fmt"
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

func patternsOf(info gateway.RouteInfo) (patterns []*ant.Pattern) {
	paths := []string{info.FullPath}
	if info.Predicates != nil {
		paths = strings.Split(info.FullPath, ", ")
	}
	for _, path := range paths {
		p := compile(ant.ExpandRest(path))
		if p == nil {
			return nil
		}
		patterns = append(patterns, p)
	}
	return patterns
}

// takesAllOfItsPaths reports whether the route has no condition beyond its patterns.
func (r route) takesAllOfItsPaths() bool {
	return len(r.Predicates) == 0 || len(r.Predicates) == 1 && strings.HasPrefix(r.Predicates[0], "Path=") && !strings.HasSuffix(r.Predicates[0], "false")
}

// notes reports the parts of routes that have no effect. One about a default filter is given once.
func notes(routes []route) (findings []check.Finding) {
	seen := map[string]bool{}
	for _, rt := range routes {
		if rt.Local && rt.Predicates != nil {
			findings = append(findings, check.At(rt.from, check.Note, "route "+rt.ID+" leads to a handler in the gateway itself, so virga gateway refuses it",
				"set gateway.Options.Local in a program made with zuul.App, or give the route a backend"))
		}
		for _, note := range rt.Notes {
			if !seen[note] {
				seen[note] = true
				findings = append(findings, check.At(rt.from, check.Warning, "route "+rt.ID+": "+note, ""))
			}
		}
	}
	return findings
}

// fallbacks reports each fallbackUri that no route serves. In Spring a controller does.
func fallbacks(settings gateway.Settings, routes []route) (findings []check.Finding) {
	filters := map[string][]gateway.Definition{}
	for _, r := range settings.Routes {
		filters[r.ID] = r.Filters
	}
	seen := map[string]bool{}
	for _, rt := range routes {
		for _, d := range slices.Concat(filters[rt.ID], settings.DefaultFilters) {
			path := strings.TrimPrefix(cmp.Or(d.Args.Get("fallbackUri", -1), d.Args.Get("fallbackPath", -1)), "forward:")
			if names.Fold(d.Name) != "circuitbreaker" || path == "" || seen[path] || rt.Predicates == nil {
				continue
			}
			seen[path] = true
			served := slices.ContainsFunc(routes, func(other route) bool {
				return other.ID != rt.ID && slices.ContainsFunc(other.patterns, func(p *ant.Pattern) bool { return p.Match(path) })
			})
			if !served {
				findings = append(findings, check.At(rt.from, check.Note,
					fmt.Sprintf("route %s: no route serves the fallback %s, so without a handler of your own a failed call gets the gateway's error", rt.ID, path),
					"add a route for that path, set virga.gateway.fallbacks.default.body, or set gateway.Options.Local"))
			}
		}
	}
	return findings
}

// openCORS reports the policies that let any site send the user's cookies.
func openCORS(s *configcenter.Snapshot) (findings []check.Finding) {
	for p := range s.All("spring.cloud.gateway") {
		if !strings.HasSuffix(props.Canonical(p.Key), ".allowcredentials") {
			continue
		}
		on, _ := p.Bool()
		patterns, _ := s.List(p.Key[:strings.LastIndexByte(p.Key, '.')+1] + "allowed-origin-patterns")
		if on && slices.ContainsFunc(patterns, func(item configcenter.Property) bool { return item.Value == "*" }) {
			findings = append(findings, check.At(p, check.Warning, "with the origin pattern *, any site can act as the user", "list the sites in allowed-origin-patterns"))
		}
	}
	return findings
}

// retriedWrites reports the Retry filters that repeat a method that is not idempotent.
func retriedWrites(routes []route) (findings []check.Finding) {
	for _, rt := range routes {
		if rt.Policy == nil || rt.Policy.Retry == nil || rt.Policy.Retry.Retries == 0 {
			continue
		}
		retry := rt.Policy.Retry
		if i := slices.IndexFunc(retry.Methods, func(m string) bool { return m == "POST" || m == "PATCH" }); i >= 0 {
			findings = append(findings, check.At(rt.from, check.Warning,
				fmt.Sprintf("route %s retries a %s, so it may be applied %d times", rt.ID, retry.Methods[i], retry.Retries+1),
				"remove it from the Retry filter's methods unless it is idempotent; a request that was never sent is retried anyway"))
		}
	}
	return findings
}

// A policyPlanner works out the calls of routes that have a policy.
type policyPlanner struct {
	*check.Planner
	connect, read map[string]configcenter.Property // by route
}

func newPolicyPlanner(p *check.Planner, s *configcenter.Snapshot) policyPlanner {
	connect, read := gatewaykeys.RouteTimeouts(s)
	return policyPlanner{p, connect, read}
}

func (p policyPlanner) plan(rt route) check.Call {
	service, policy := rt.Location, rt.Policy
	if strings.Contains(service, ":") {
		service = rt.ID
	}
	c := p.Plan(service, policy.Command, func(s *client.Service) {
		s.ConnectTimeout, s.ReadTimeout = cmp.Or(policy.ConnectTimeout, s.ConnectTimeout), cmp.Or(policy.ReadTimeout, s.ReadTimeout)
		s.Retry = new(client.Retry)
		if retry := policy.Retry; retry != nil && retry.Timeouts && slices.Contains(retry.Methods, "GET") {
			s.Retry.NextInstance = retry.Retries
		}
	})
	c.Name = "route " + rt.ID
	c.From.SameInstance, c.From.NextInstance, c.From.AllMethods = configcenter.Property{}, configcenter.Property{}, configcenter.Property{}
	c.From.OwnConnect, c.From.OwnRead = configcenter.Property{}, configcenter.Property{}
	c.From.Connect = first(p.connect[rt.ID], p.First(springkeys.GatewayConnectTimeout()...), c.From.Connect)
	if policy.ReadTimeout > 0 {
		c.From.Read, c.ReadKey = first(p.read[rt.ID], p.First(gatewaykeys.ReadTimeoutKeys()...)), gatewaykeys.ReadTimeoutKeys()[0]
	}
	// The timeout of all routes is only a default, which a shorter limit on one does not contradict.
	if p.read[rt.ID].Key == "" && c.TimeoutFrom.Key != "" && c.Read >= c.Timeout {
		c.From.Read, c.ReadKey = configcenter.Property{}, "metadata.response-timeout of "+c.Name
	}
	c.RetryFilter = rt.from
	return c
}

func first(properties ...configcenter.Property) configcenter.Property {
	for _, p := range properties {
		if p.Key != "" {
			return p
		}
	}
	return configcenter.Property{}
}
