package platform

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/spring/ant"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/spring/springkeys/gatewaykeys"
	"github.com/virga/virga/internal/timing"
	"github.com/virga/virga/lb"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/service"
)

// Await polls until done reports true, and reports false if ctx ends first.
func Await(ctx context.Context, done func() bool) bool {
	backoff := timing.Backoff{First: 100 * time.Microsecond, Max: 20 * time.Millisecond}
	for try := 1; !done(); try++ {
		if !timing.Sleep(ctx, backoff.Delay(try)) {
			return false
		}
	}
	return true
}

// Self returns the member as it listens.
func (m *Member) Self() registry.Instance {
	addr := netip.MustParseAddrPort(m.Addr())
	return registry.Instance{Service: m.Name(), Host: addr.Addr().String(), Port: int(addr.Port())}
}

// Calls reports whether the member's client has found the named service before.
func (m *Member) Calls(name string) bool {
	_, found := m.callsTo(name)
	return found
}

func (m *Member) callsTo(name string) (client.Stats, bool) {
	for _, stats := range m.Client().Stats() {
		if stats.URL == "" && strings.EqualFold(stats.Service, name) {
			return stats, true
		}
	}
	return client.Stats{}, false
}

// Noticed reports whether the member's next call will reflect that inst has
// come or, if present is false, gone. One that would not call it has.
func (m *Member) Noticed(ctx context.Context, inst registry.Instance, present bool) bool {
	if m.Discovery() == nil {
		return true
	}
	if present && m.Edge && inst.Metadata[service.RoleKey] == "" && !m.hasRoute(ctx, inst.Service) {
		return false
	}
	if stats, found := m.callsTo(inst.Service); found {
		listed := slices.ContainsFunc(stats.Instances, func(s lb.InstanceStats) bool { return s.Instance.Addr() == inst.Addr() })
		if listed != present {
			settings := springkeys.Client(springkeys.NewReader(m.Config().Snapshot()), nil)
			return len(settings.For(inst.Service).Servers) > 0
		}
		return true
	}
	// A client that has never called the service will ask then. Only a gateway
	// holds a view of such services, which may lag.
	if m.Edge {
		all, err := m.Discovery().Instances(ctx, inst.Service)
		return err == nil && slices.ContainsFunc(all, func(other registry.Instance) bool { return other.Addr() == inst.Addr() }) == present
	}
	return true
}

// hasRoute reports whether a gateway has the service's automatic route, if it
// is ever going to and will say.
func (m *Member) hasRoute(ctx context.Context, name string) bool {
	name = strings.ToLower(name)
	routes, told := m.routes(ctx)
	for path := range routes {
		if strings.HasSuffix(path, "/"+name+"/**") {
			return true
		}
	}
	settings := gatewaykeys.Gateway(springkeys.NewReader(m.Config().Snapshot()))
	return !told || slices.ContainsFunc(settings.IgnoredServices, func(glob string) bool { return ant.Glob(strings.ToLower(glob), name) })
}

// RouteTo returns a URL under which a gateway serves the service, or "".
func (m *Member) RouteTo(ctx context.Context, name string) string {
	routes, _ := m.routes(ctx)
	for _, path := range slices.Sorted(maps.Keys(routes)) {
		if strings.EqualFold(routes[path], name) {
			first, _, _ := strings.Cut(path, ", ") // a route may have several patterns
			return m.URL() + strings.TrimRight(first, "*")
		}
	}
	return ""
}

// routes maps a gateway's patterns to where they lead.
func (m *Member) routes(ctx context.Context) (routes map[string]string, told bool) {
	paths := springkeys.Server(springkeys.NewReader(m.Config().Snapshot())).Paths
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, m.URL()+paths.Of("routes"), nil)
	if err != nil {
		return nil, false
	}
	if policy := m.Access(); policy.Password != "" {
		req.SetBasicAuth(cmp.Or(policy.Username, "user"), policy.Password)
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return nil, false
	}
	defer resp.Body.Close()
	told = resp.StatusCode == http.StatusOK && json.NewDecoder(resp.Body).Decode(&routes) == nil
	return routes, told
}
