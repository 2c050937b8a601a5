// Package gatewaykeys reads the keys of the gateway. It stands apart from the
// other servers' keys so that a gateway links none of those servers.
package gatewaykeys

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/gateway"
	"github.com/virga/virga/internal/spring/names"
	keys "github.com/virga/virga/internal/spring/springkeys"
)

const gatewayKeys = "virga.gateway."

// The keys of the timeouts of routes with a URL.
const (
	KeyHostConnectTimeout = "zuul.host.connect-timeout-millis"
	KeyHostReadTimeout    = "zuul.host.socket-timeout-millis"
)

// A gatewayReader remembers which keys each setting came from, so that the
// gateway's validation errors can name a file and line.
type gatewayReader struct {
	*keys.Reader
	origins map[gatewayField][]string
}

// A gatewayField is named as in a gateway.SettingError.
type gatewayField struct{ route, field string }

// track records that a field comes from the given keys, or keys below them, and
// returns the keys.
func (r gatewayReader) track(route, field string, from ...string) []string {
	f := gatewayField{route, field}
	r.origins[f] = append(r.origins[f], from...)
	return from
}

func (r gatewayReader) text(route, field string, from ...string) string {
	return strings.TrimSpace(keys.Or(r.Reader, "", keys.Text, r.track(route, field, from...)...))
}

// list returns nil only if none of the keys is present.
func (r gatewayReader) list(route, field string, from ...string) []string {
	items, found := keys.List(r.Reader, keys.Text, r.track(route, field, from...)...)
	if found && items == nil {
		return []string{}
	}
	return items
}

// Gateway is GatewayFor a gateway with no extensions. It may have local routes.
func Gateway(reader *keys.Reader) gateway.Settings {
	return GatewayFor(reader, gateway.Options{Local: http.NotFoundHandler()})
}

// GatewayFor reads the keys of Spring Cloud Gateway and Zuul, and those under
// virga.gateway, and refuses what a gateway with these options could not apply.
func GatewayFor(reader *keys.Reader, opts gateway.Options) gateway.Settings {
	r := gatewayReader{reader, map[gatewayField][]string{}}
	s := gateway.Settings{
		Prefix:           r.text("", "Prefix", "zuul.prefix"),
		KeepPrefix:       !keys.Or(reader, true, keys.Bool, "zuul.strip-prefix"),
		IgnoredServices:  r.list("", "IgnoredServices", "zuul.ignored-services"),
		IgnoredPatterns:  r.list("", "IgnoredPatterns", "zuul.ignored-patterns"),
		ExposedPaths:     r.list("", "ExposedPaths", gatewayKeys+"exposed-paths"),
		SensitiveHeaders: r.list("", "SensitiveHeaders", "zuul.sensitive-headers"),
		IgnoredHeaders:   r.list("", "IgnoredHeaders", "zuul.ignored-headers"),
		NoProxyHeaders:   !keys.Or(reader, true, keys.Bool, "zuul.add-proxy-headers"),
		PreserveHost:     keys.Or(reader, false, keys.Bool, "zuul.add-host-header"),
		RewriteLocations: keys.Or(reader, false, keys.Bool, gatewayKeys+"rewrite-locations"),
		NoRetry:          !keys.Or(reader, true, keys.Bool, "zuul.retryable"),
		ConnectTimeout:   keys.Or(reader, 0, hostTimeout, KeyHostConnectTimeout),
		ReadTimeout:      keys.Or(reader, 0, hostTimeout, KeyHostReadTimeout),
		MaxConcurrent:    r.semaphores(),
		Fallbacks:        r.fallbacks(),
		MaxBodyBytes:     keys.Or(reader, 0, bodyLimit, gatewayKeys+"max-body-size"),
		ClientTimeout:    keys.Or(reader, 0, keys.Duration(time.Millisecond, time.Millisecond), gatewayKeys+"client-timeout"),
		RateLimit:        r.rateLimit("", gatewayKeys, gateway.RateLimit{}),
		Auth:             r.auth(),
		CORS:             r.cors(),
		AccessLog:        keys.Or(reader, false, keys.Bool, gatewayKeys+"access-log", "server.tomcat.accesslog.enabled"),
	}
	s.TrustedProxies, _ = keys.List(reader, keys.From(parseNetwork), gatewayKeys+"trusted-proxies")
	reader.Accept("zuul.routes") // present when it is empty
	for _, name := range r.entries("zuul.routes", routeFields...) {
		s.Routes = append(s.Routes, r.route(name, s.RateLimit))
	}
	r.cloud(&s)
	r.acceptFixedBehaviour()
	if reader.Err() == nil {
		r.failAtKey(opts.Validate(s))
	}
	return s
}

// failAtKey reports a validation error at the key that caused it.
func (r gatewayReader) failAtKey(err error) {
	if e, ok := errors.AsType[*gateway.SettingError](err); ok {
		for _, key := range slices.Concat(r.origins[gatewayField{e.Route, e.Field}], r.sharedOrigins(e)) {
			for p := range r.Snapshot().All(key) {
				if e.Route != "" {
					r.Fail(p.Errorf("route %s: %w", e.Route, e.Err))
				} else {
					r.Fail(p.Errorf("%w", e.Err))
				}
				return
			}
		}
	}
	r.Fail(err)
}

// sharedOrigins returns where a route's error is, if not in the field's own keys: in
// a default filter, or somewhere in the route.
func (r gatewayReader) sharedOrigins(e *gateway.SettingError) []string {
	if strings.HasPrefix(e.Field, "DefaultFilters") {
		return r.origins[gatewayField{"", e.Field}]
	}
	if e.Route == "" {
		return nil
	}
	return r.origins[gatewayField{e.Route, ""}]
}

// entries returns, in declared order, the names in a map whose entries are a
// plain value or have some of the given fields.
func (r gatewayReader) entries(prefix string, fields ...string) []string {
	// Only the fields show where a name with dots, or a variable's, ends.
	long := r.Names(prefix, fields...)
	firsts := r.Names(prefix)
	known := make(map[string]bool, len(firsts))
	for _, name := range firsts {
		known[names.Fold(name)] = false
	}
	dotted := slices.DeleteFunc(long, func(name string) (plain bool) {
		_, plain = known[names.Fold(name)]
		if plain {
			known[names.Fold(name)] = true
		}
		return plain
	})
	var all []string
	for _, first := range firsts {
		if _, short := r.Snapshot().Lookup(prefix + "." + first); short || known[names.Fold(first)] {
			all = append(all, first)
		}
		dotted = slices.DeleteFunc(dotted, func(name string) (begins bool) {
			begins = strings.HasPrefix(name, first+".") || strings.HasPrefix(name, first+"-")
			if begins {
				all = append(all, name)
			}
			return begins
		})
	}
	return append(all, dotted...)
}

var routeFields = []string{"id", "path", "service-id", "url", "location", "strip-prefix", "retryable", "sensitive-headers", "custom-sensitive-headers"}

func (r gatewayReader) route(name string, limit gateway.RateLimit) gateway.Route {
	key, ours := "zuul.routes."+name, gatewayKeys+"routes."+name+"."
	id := keys.Or(r.Reader, name, keys.Text, key+".id")
	path, location, _ := strings.Cut(keys.Or(r.Reader, "", keys.Text, key), "=")
	route := gateway.Route{
		ID:               id,
		Path:             cmp.Or(r.text(id, "Path", key+".path"), strings.TrimSpace(path), "/"+name+"/**"),
		KeepPrefix:       !keys.Or(r.Reader, true, keys.Bool, key+".strip-prefix"),
		SensitiveHeaders: r.list(id, "SensitiveHeaders", key+".sensitive-headers"),
		Retry:            keys.Opt(r.Reader, keys.Bool, key+".retryable"),
		Rewrite: gateway.Rewrite{
			Pattern: r.text(id, "Rewrite", ours+"rewrite.pattern"),
			// $\{name} is how Spring users keep ${name} from being a placeholder.
			Replacement: strings.ReplaceAll(r.text(id, "Rewrite", ours+"rewrite.replacement"), `$\{`, "${"),
		},
	}
	if keys.Or(r.Reader, false, keys.Bool, key+".custom-sensitive-headers") && route.SensitiveHeaders == nil {
		route.SensitiveHeaders = []string{}
	}
	r.edgeSettings(&route, name, limit)
	// As in Zuul, either key may hold either kind of target.
	targets := []string{key + ".url", key + ".location", key + ".service-id"}
	r.track(id, "Service", targets...)
	location = cmp.Or(r.text(id, "URL", targets...), strings.TrimSpace(location), name)
	if strings.Contains(location, ":") {
		route.URL = location
	} else {
		route.Service = location
	}
	for _, field := range []string{"ID", "Path", "Service", "URL"} {
		r.track(id, field, key)
	}
	return route
}

// edgeSettings reads the keys under virga.gateway.routes that every kind of route has.
func (r gatewayReader) edgeSettings(route *gateway.Route, name string, limit gateway.RateLimit) {
	ours := gatewayKeys + "routes." + name + "."
	route.RewriteLocations = keys.Opt(r.Reader, keys.Bool, ours+"rewrite-locations")
	route.MaxBodyBytes = keys.Or(r.Reader, 0, bodyLimit, ours+"max-body-size")
	if own := r.rateLimit(route.ID, ours, limit); own != limit {
		route.RateLimit = &own
	}
}

// RouteOrigins returns, by ID, the property that gives each route its path, or
// else its first. It has an Err if any of the route's properties has.
func RouteOrigins(s *configcenter.Snapshot) map[string]configcenter.Property {
	r := gatewayReader{Reader: keys.NewReader(s)}
	origins := map[string]configcenter.Property{}
	for _, name := range r.entries("zuul.routes", routeFields...) {
		key := "zuul.routes." + name
		origin, _ := r.Lookup(key+".path", key)
		for p := range s.All(key) {
			if origin.Key == "" {
				origin = p
			}
			origin.Err = cmp.Or(origin.Err, p.Err)
		}
		origins[keys.Or(r.Reader, name, keys.Text, key+".id")] = origin
	}
	taken := map[string]bool{}
	for id := range origins {
		taken[id] = true
	}
	for _, n := range r.routeNodes() {
		origin := n.first
		origin.Err, origin.Secret = n.firstError(), n.child("predicates").hasSecret()
		origins[routeID(n, taken)] = origin
	}
	return origins
}

// RouteTimeouts returns, by ID, the properties in a route's metadata that give its
// connect and read timeouts.
func RouteTimeouts(s *configcenter.Snapshot) (connect, read map[string]configcenter.Property) {
	r, taken := gatewayReader{Reader: keys.NewReader(s)}, map[string]bool{}
	connect, read = map[string]configcenter.Property{}, map[string]configcenter.Property{}
	for _, n := range r.routeNodes() {
		id, metadata := routeID(n, taken), n.child("metadata")
		if timeout := metadata.child("connect-timeout"); timeout != nil {
			connect[id] = timeout.first
		}
		if timeout := metadata.child("response-timeout"); timeout != nil {
			read[id] = timeout.first
		}
	}
	return connect, read
}

func (r gatewayReader) semaphores() map[string]int {
	limits := map[string]int{}
	read := func(service, key string) {
		if limit, ok := keys.Get(r.Reader, keys.Int(1, math.MaxInt32), key); ok {
			limits[service] = limit
		}
	}
	read("*", "zuul.semaphore.max-semaphores")
	for _, service := range r.Names("zuul.eureka", "semaphore") {
		read(service, "zuul.eureka."+service+".semaphore.max-semaphores")
	}
	return limits
}

func (r gatewayReader) fallbacks() map[string]gateway.Reply {
	replies := map[string]gateway.Reply{}
	for _, service := range r.Names(gatewayKeys+"fallbacks", "status", "headers", "body") {
		key := gatewayKeys + "fallbacks." + service
		if names.Fold(service) == "default" {
			service = "*"
		}
		r.track("", "Fallbacks["+service+"]", key)
		// JSON without quotes around it is a YAML map, whose text is lost.
		for p := range r.Snapshot().All(key + ".body") {
			if _, isText := r.Snapshot().Lookup(key + ".body"); !isText {
				r.Fail(p.Errorf("the body must be text; put quotes around JSON"))
			}
			break
		}
		reply := gateway.Reply{
			Status: keys.Or(r.Reader, 0, keys.Int(200, 599), key+".status"),
			Header: http.Header{},
			Body:   keys.Or(r.Reader, "", keys.Text, key+".body"),
		}
		for name, value := range r.Map(key + ".headers") {
			reply.Header.Set(name, value)
		}
		replies[service] = reply
	}
	return replies
}

func (r gatewayReader) rateLimit(route, prefix string, limit gateway.RateLimit) gateway.RateLimit {
	prefix = r.track(route, "RateLimit", prefix+"rate-limit")[0]
	keys.Set(r.Reader, &limit.PerClient, keys.Int(0, math.MaxInt32), prefix+".per-client")
	keys.Set(r.Reader, &limit.Total, keys.Int(0, math.MaxInt32), prefix+".total")
	keys.Set(r.Reader, &limit.Period, keys.Duration(time.Second, time.Millisecond), prefix+".period")
	return limit
}

func (r gatewayReader) cors() gateway.CORS {
	const prefix = gatewayKeys + "cors."
	return gateway.CORS{
		Origins:        r.list("", "CORS.Origins", prefix+"allowed-origins"),
		Methods:        r.list("", "CORS.Methods", prefix+"allowed-methods"),
		Headers:        r.list("", "CORS.Headers", prefix+"allowed-headers"),
		ExposedHeaders: r.list("", "CORS.ExposedHeaders", prefix+"exposed-headers"),
		Credentials:    keys.Or(r.Reader, false, keys.Bool, prefix+"allow-credentials"),
		MaxAge:         keys.Or(r.Reader, 0, keys.Duration(time.Second, time.Second), prefix+"max-age"),
	}
}

// acceptFixedBehaviour marks these keys as read if their values match what the
// gateway always does. With any other value they are reported.
func (r gatewayReader) acceptFixedBehaviour() {
	for key, value := range map[string]string{
		"zuul.force-original-query-string-encoding": "true",
		"zuul.ignore-local-service":                 "true",
		"zuul.ignore-security-headers":              "false",
		"zuul.ribbon-isolation-strategy":            "semaphore",
		"zuul.set-content-length":                   "true",
		"zuul.ssl-hostname-validation-enabled":      "true",
	} {
		r.AcceptIf([]string{key}, value)
	}
}

// hostTimeout follows Zuul's HTTP client, for which zero or less is no limit.
func hostTimeout(p configcenter.Property) (time.Duration, error) {
	d, err := p.Duration(time.Millisecond)
	if d <= 0 || d > noTimeout {
		d = noTimeout
	}
	return d, err
}

func bodyLimit(p configcenter.Property) (int64, error) {
	if n, err := p.DataSize(); err == nil && n < 0 {
		return -1, nil
	}
	return keys.Size(p)
}

func parseNetwork(text string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		return addr.Unmap().Prefix(addr.Unmap().BitLen())
	}
	network, err := netip.ParsePrefix(text)
	if err != nil {
		return network, fmt.Errorf("%q is not an address or a network such as 10.0.0.0/8", text)
	}
	return network, nil
}
