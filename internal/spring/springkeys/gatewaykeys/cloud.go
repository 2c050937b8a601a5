package gatewaykeys

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/gateway"
	"github.com/virga/virga/internal/spring/props"
	keys "github.com/virga/virga/internal/spring/springkeys"
)

// noTimeout is the longest timeout, which stands for none.
const noTimeout = 24 * time.Hour

// UsesCloudKeys reports whether s configures Spring Cloud Gateway.
func UsesCloudKeys(s *configcenter.Snapshot) bool {
	if !keys.Or(keys.NewReader(s), true, keys.Bool, keys.CloudGateway("enabled")...) {
		return false
	}
	for p := range s.All("spring.cloud.gateway") {
		// Kubernetes sets these variables for a Service called spring-cloud-gateway.
		if key := props.Canonical(p.Key); !strings.HasPrefix(key, "spring.cloud.gateway.service.") && !strings.HasPrefix(key, "spring.cloud.gateway.port") {
			return true
		}
	}
	return false
}

// cloud adds what Spring Cloud Gateway's keys say to s.
func (r gatewayReader) cloud(s *gateway.Settings) {
	keys.Get(r.Reader, keys.Bool, keys.CloudGateway("enabled")...)
	if !UsesCloudKeys(r.Snapshot()) {
		return
	}
	s.DefaultFilters = r.definitions(r.cloudTree("default-filters"), "", "DefaultFilters")
	s.FilterArgs = r.filterArgs()
	cached, everywhere := r.cloudFlag(false, "filter.local-response-cache.enabled"), r.cloudFlag(true, "global-filter.local-response-cache.enabled")
	if cached && everywhere {
		r.track("", fmt.Sprintf("DefaultFilters[%d]", len(s.DefaultFilters)), keys.CloudGateway("filter.local-response-cache")...)
		s.DefaultFilters = append(s.DefaultFilters, gateway.Definition{Name: "LocalResponseCache"})
	}
	s.KeyResolvers = r.Map(gatewayKeys + "key-resolvers")
	r.proxyHeaders(s)
	if r.usesForwardedAddress(s) {
		s.FilterArgs["RemoteAddr"] = gateway.Args{{Name: "forwarded", Value: "true"}}
	}
	if p, ok := r.Lookup("spring.webflux.base-path"); ok && strings.Trim(p.Value, "/ ") != "" {
		r.Fail(p.Errorf("%w: routes would be served outside this path. Instead, put it before each Path pattern", keys.ErrUnenforced))
	}

	ids := map[string]bool{}
	for _, route := range s.Routes {
		ids[route.ID] = true
	}
	timeouts := r.timeouts()
	for _, n := range r.routeNodes() {
		if id := routeID(n, ids); valueOf(r, n.child("enabled"), true, keys.Bool) {
			r.cloudRoute(s, n, id, timeouts)
		}
	}
	for _, n := range r.cloudTree("globalcors.cors-configurations").items() {
		r.corsRule(s, n, n.name)
	}
	r.Accept(keys.CloudGateway("globalcors.add-to-simple-url-handler-mapping")...) // a preflight needs no route

	s.Automatic = r.locator(timeouts)
	if s.Automatic == nil {
		s.IgnoredServices = []string{"*"}
	}
	s.Services = keys.SimpleServices(r.Reader)
	for key, value := range map[string]string{"fail-on-route-definition-error": "true", "metrics.enabled": "true", "forwarded.enabled": "false"} {
		for _, key := range keys.CloudGateway(key) {
			r.AcceptIf([]string{key}, value)
		}
	}
}

// cloudTree returns a key under the first prefix that has it.
func (r gatewayReader) cloudTree(key string) *node {
	for _, key := range keys.CloudGateway(key) {
		if n := r.tree(key); n != nil {
			return n
		}
	}
	return nil
}

func (r gatewayReader) cloudFlag(otherwise bool, key ...string) bool {
	return keys.Or(r.Reader, otherwise, keys.Bool, keys.CloudGateway(key...)...)
}

// filterArgs reads the keys that give a filter's defaults.
func (r gatewayReader) filterArgs() map[string]gateway.Args {
	args := map[string]gateway.Args{}
	for _, section := range []struct{ filter, prefix, keys string }{
		{"SecureHeaders", "filter.secure-headers.", "enable disable xss-protection-header strict-transport-security frame-options content-type-options " +
			"referrer-policy content-security-policy download-options permitted-cross-domain-policies permissions-policy"},
		{"RequestRateLimiter", "filter.request-rate-limiter.", "deny-empty-key empty-key-status-code"},
		{"RequestRateLimiter", "redis-rate-limiter.", "include-headers remaining-header replenish-rate-header burst-capacity-header requested-tokens-header"},
		{"LocalResponseCache", "filter.local-response-cache.", "time-to-live size request.no-cache-strategy"},
		{"SetStatus", "set-status.", "original-status-header-name"},
		{"Host", "predicate.host.", "include-port"},
	} {
		for key := range strings.FieldsSeq(section.keys) {
			if items, found := keys.List(r.Reader, keys.Text, keys.CloudGateway(section.prefix+key)...); found {
				// The whole value, if there is one, keeps the spaces after its commas.
				value := keys.Or(r.Reader, strings.Join(items, ","), keys.Text, keys.CloudGateway(section.prefix+key)...)
				name := strings.TrimSuffix(strings.TrimPrefix(key, "request."), "-code")
				args[section.filter] = append(args[section.filter], gateway.Arg{Name: name, Value: value})
			}
		}
	}
	return args
}

func (r gatewayReader) proxyHeaders(s *gateway.Settings) {
	enabled := func(key string) bool {
		return r.cloudFlag(true, "x-forwarded."+key, "x-forwarded-request-headers-filter."+key)
	}
	s.NoProxyHeaders = !enabled("enabled") || s.NoProxyHeaders
	for _, name := range []string{"For", "Host", "Port", "Proto", "Prefix"} {
		if !enabled(strings.ToLower(name) + "-enabled") {
			s.OmittedProxyHeaders = append(s.OmittedProxyHeaders, "X-Forwarded-"+name)
		}
	}
	s.TrustedProxyPattern = r.text("", "TrustedProxyPattern", keys.CloudGateway("trusted-proxies")...)
	s.IgnoredHeaders = append(s.IgnoredHeaders, r.list("", "IgnoredHeaders", keys.CloudGateway("filter.remove-hop-by-hop.headers")...)...)
}

// usesForwardedAddress reports whether Spring would take a request's remote address from
// X-Forwarded-For. In a pod it does so by default, for trusted proxies.
func (r gatewayReader) usesForwardedAddress(s *gateway.Settings) bool {
	_, inPod := r.Snapshot().Lookup("KUBERNETES_SERVICE_HOST")
	strategies := keys.OneOf(map[string]bool{"native": true, "framework": true, "none": false})
	return keys.Or(r.Reader, inPod && (s.TrustedProxyPattern != "" || s.TrustedProxies != nil), strategies, "server.forward-headers-strategy")
}

// ReadTimeoutKeys returns the keys of the read timeout of every route with predicates.
func ReadTimeoutKeys() []string {
	return append(keys.CloudGateway("httpclient.response-timeout", "http-client.read-timeout"), "spring.http.clients.read-timeout", "spring.http.client.read-timeout")
}

// routeTimeouts sets the timeouts that a route has unless it gives its own.
type routeTimeouts func(*gateway.Route)

// timeouts gives routes no read timeout, as Spring does, unless some key sets one.
func (r gatewayReader) timeouts() routeTimeouts {
	s := r.Snapshot()
	connect := keys.Or(r.Reader, 0, hostTimeout, keys.GatewayConnectTimeout()...)
	read := keys.Or(r.Reader, 0, hostTimeout, ReadTimeoutKeys()...)
	has := func(key ...string) bool {
		_, found := keys.NewReader(s).Lookup(key...)
		return found
	}
	return func(route *gateway.Route) {
		_, service, _ := strings.Cut(route.URL, "//")
		service, _, _ = strings.Cut(service, "/")
		switch {
		case !strings.HasPrefix(route.URL, "lb:"):
			route.ConnectTimeout, route.ReadTimeout = connect, read
			if read == 0 && !has(KeyHostReadTimeout) {
				route.ReadTimeout = noTimeout
			}
		case has(service + ".ribbon.ReadTimeout"):
		case read > 0 || !has("ribbon.ReadTimeout"):
			route.ReadTimeout = cmp.Or(read, noTimeout)
		}
	}
}

// routeNodes returns the routes under all prefixes.
func (r gatewayReader) routeNodes() (routes []*node) {
	for _, key := range keys.CloudGateway("routes", "routes-map") {
		list := r.tree(key)
		if list.text() != "" {
			r.Fail(list.first.Errorf("want a list of routes, not a single value"))
		}
		routes = append(routes, list.items()...)
	}
	return routes
}

// routeID returns an ID that is not taken, and takes it. Spring allows a route to have none, or another's.
func routeID(n *node, taken map[string]bool) string {
	base := n.name
	if short, _, ok := strings.Cut(n.text(), "="); ok {
		base = short
	} else if props.IsIndex(base) {
		base = "route-" + base
	}
	base = cmp.Or(n.child("id").text(), base)
	id := base
	for i := 2; taken[id]; i++ {
		id = fmt.Sprint(base, "-", i)
	}
	taken[id] = true
	return id
}

func (r gatewayReader) cloudRoute(s *gateway.Settings, n *node, id string, timeouts routeTimeouts) {
	r.only(n, "id uri predicates filters order metadata enabled")
	route := gateway.Route{
		ID: id, URL: n.child("uri").text(),
		Predicates: r.definitions(n.child("predicates"), id, "Predicates"),
		Filters:    r.definitions(n.child("filters"), id, "Filters"),
		Order:      valueOf(r, n.child("order"), 0, keys.Int(math.MinInt32, math.MaxInt32)),
	}
	if _, short, ok := strings.Cut(n.text(), "="); ok { // id=uri,predicate,...
		uri, predicates, _ := strings.Cut(short, ",")
		route.URL, route.Predicates = uri, gateway.Define(props.SplitList(predicates)...)
	}
	if route.URL == "" && cmp.Or(n.child("uri"), n).first.Err == nil {
		r.Fail(n.first.Errorf("route %s has no uri", id))
	}
	if len(route.Predicates) == 0 { // Spring refuses it too
		r.Fail(n.first.Errorf("route %s has no predicates; a profile or variable that sets one key of a list replaces the whole list. To take every request, write Path=/**", id))
	}
	r.track(id, "URL", cmp.Or(n.child("uri"), n).first.Key)
	r.track(id, "", n.first.Key)

	timeouts(&route)
	metadata := n.child("metadata")
	route.ConnectTimeout = valueOf(r, metadata.child("connect-timeout"), route.ConnectTimeout, hostTimeout)
	route.ReadTimeout = valueOf(r, metadata.child("response-timeout"), route.ReadTimeout, hostTimeout)
	if cors := metadata.child("cors"); cors != nil {
		r.corsRule(s, cors, routePaths(route)...)
	}
	r.edgeSettings(&route, id, s.RateLimit)
	s.Routes = append(s.Routes, route)
}

// routePaths returns the patterns of a route's first Path predicate.
func routePaths(route gateway.Route) (paths []string) {
	if i := slices.IndexFunc(route.Predicates, func(d gateway.Definition) bool { return strings.EqualFold(d.Name, "Path") }); i >= 0 {
		for _, arg := range route.Predicates[i].Args {
			if strings.Contains(arg.Value, "/") {
				paths = append(paths, arg.Value)
			}
		}
	}
	if paths == nil {
		return []string{"/**"}
	}
	return paths
}

func (r gatewayReader) corsRule(s *gateway.Settings, n *node, paths ...string) {
	r.only(n, "allowed-origins allowed-origin-patterns allowed-methods allowed-headers exposed-headers allow-credentials max-age")
	rule := gateway.CORSRule{CORS: gateway.CORS{
		Origins:        n.child("allowed-origins").values(),
		Methods:        n.child("allowed-methods").values(),
		Headers:        n.child("allowed-headers").values(),
		ExposedHeaders: n.child("exposed-headers").values(),
		Credentials:    valueOf(r, n.child("allow-credentials"), false, keys.Bool),
		MaxAge:         valueOf(r, n.child("max-age"), 0, keys.Duration(time.Second, -time.Second)),
	}}
	for _, item := range n.child("allowed-origin-patterns").values() {
		// The commas of :[80,8080] do not end a pattern.
		if last := len(rule.OriginPatterns) - 1; last >= 0 && props.IsIndex(strings.TrimRight(item, "]/")) {
			rule.OriginPatterns[last] += "," + item
		} else {
			rule.OriginPatterns = append(rule.OriginPatterns, item)
		}
	}
	for _, rule.Path = range paths {
		r.track("", fmt.Sprintf("CORSRules[%d]", len(s.CORSRules)), n.first.Key)
		s.CORSRules = append(s.CORSRules, rule)
	}
}
