// Package zuul runs a gateway as a service, configured by the keys of Spring
// Cloud Gateway or Zuul. It is what "virga gateway" runs, and the way to add
// predicates, filters, fallbacks and local routes of your own while keeping that
// configuration.
package zuul

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/gateway"
	"github.com/virga/virga/internal/spring/check"
	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/internal/spring/routecheck"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/spring/springkeys/gatewaykeys"
	"github.com/virga/virga/internal/spring/springkeys/tokenkeys"
	"github.com/virga/virga/internal/telemetry"
	"github.com/virga/virga/service"
)

// App describes a gateway, by default named "gateway" and on port 8080. Its
// routes follow the configuration and the registry, and are listed at
// /actuator/gateway/routes and /actuator/routes.
//
// customize, unless nil, is called once before the gateway is made, with the
// options that the service provides.
func App(customize func(*service.Service, *gateway.Options) error) service.App {
	return service.App{
		Name: "gateway", Role: "gateway", Edge: true,
		Defaults: map[string]string{"server.port": "8080", "server.http2.enabled": "true"}, // h2c, for gRPC
		Build: func(svc *service.Service) (http.Handler, error) {
			opts := gateway.Options{Services: svc.Discovery(), Name: svc.Name(), Logger: svc.NamedLogger("virga.gateway")}
			opts.Buckets, _ = service.Provided[gateway.BucketStore](svc)
			if customize != nil {
				if err := customize(svc, &opts); err != nil {
					return nil, err
				}
			}
			return build(svc, opts)
		},
	}
}

var errNoRedis = errors.New("spring.data.redis is set, but rate limits would not be shared: " +
	"add redislimit.Module(), from github.com/virga/virga/gateway/redislimit, to the app's Modules, or restart if it is there")

// A config holds the settings in a snapshot, and the keys that they were read from.
type config struct {
	settings gateway.Settings
	keys     []string
}

func build(svc *service.Service, opts gateway.Options) (http.Handler, error) {
	// Deleting the last of Spring Cloud Gateway's keys must not turn Zuul's automatic routes on.
	startedWithCloudKeys := gatewaykeys.UsesCloudKeys(svc.Config().Snapshot())
	labels := serviceLabels(svc.Config().Snapshot())
	live, err := configcenter.Derive(svc.Config(), func(snapshot *configcenter.Snapshot) (config, error) {
		r := springkeys.NewReader(snapshot)
		if !maps.Equal(labels, serviceLabels(snapshot)) {
			r.Failf(springkeys.KeyKubernetesLabels, "the labels decide which Services have routes, and are read only at start; restart the gateway")
		}
		settings := gatewaykeys.GatewayFor(r, opts)
		if opts.Buckets == nil && limitsRates(settings) {
			if redis := gatewaykeys.Redis(r); redis.URL != "" || redis.Addrs != nil {
				r.Fail(errNoRedis)
			}
		}
		if startedWithCloudKeys && settings.Automatic == nil {
			settings.IgnoredServices = []string{"*"}
		}
		return config{settings, r.Keys()}, r.Err()
	})
	if err != nil {
		return nil, err
	}
	observing := opts
	if opts.Local != nil {
		observing.Local = springkeys.Baggage(springkeys.NewReader(svc.Config().Snapshot())).Handler(opts.Local)
	}
	if observing.Hooks, err = observed(svc, opts.Hooks); err != nil {
		return nil, err
	}
	g, err := gateway.New(svc.Client(), live.Get().settings, observing)
	if err != nil {
		return nil, err
	}
	svc.OnDrain(g.Close)
	svc.Manage("routes", routesHandler(g))
	svc.Manage("gateway", gatewayHandler(g))
	telemetry.RecorderOf(svc).SetRoutes(func() []telemetry.Route { return routesOf(g) })

	svc.ClaimKeys(tokenkeys.All()...) // also those that only a later configuration has
	live.Follow(func(newest config) {
		svc.ClaimKeys(newest.keys...)
		if err := g.Update(newest.settings); err != nil {
			svc.NamedLogger("virga.gateway").Error("cannot apply the new routes", "error", err)
		}
	})
	svc.OnClose(check.Follow(svc.Config(), svc.NamedLogger("virga.config"), func(snapshot *configcenter.Snapshot) []check.Finding {
		_, findings := routecheck.Check(snapshot)
		return findings
	}))
	return g, nil
}

func serviceLabels(s *configcenter.Snapshot) map[string]string {
	if !springkeys.KubernetesDiscovery(s) {
		return nil
	}
	return springkeys.NewReader(s).Map(springkeys.KeyKubernetesLabels)
}

// limitsRates reports whether a declared route or a default filter has a RequestRateLimiter.
func limitsRates(s gateway.Settings) bool {
	isLimiter := func(d gateway.Definition) bool { return names.Fold(d.Name) == "requestratelimiter" }
	return slices.ContainsFunc(s.DefaultFilters, isLimiter) ||
		slices.ContainsFunc(s.Routes, func(r gateway.Route) bool { return slices.ContainsFunc(r.Filters, isLimiter) })
}

// routesHandler is Zuul's routes endpoint. A POST, which there reloads the
// table, only lists it, since it is always current.
func routesHandler(g *gateway.Gateway) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		details := strings.HasSuffix(r.URL.Path, "/details") || r.URL.Query().Get("format") == "details"
		// The order of the members is the order of matching, which a map would lose.
		var members []string
		listed := map[string]bool{}
		for _, route := range g.Routes() {
			if listed[route.FullPath] { // routes with predicates may share a path
				continue
			}
			listed[route.FullPath] = true
			var value any = route.Location
			if details {
				value = route
			}
			member, _ := json.Marshal(map[string]any{route.FullPath: value}) // only strings and booleans
			members = append(members, string(member[1:len(member)-1]))
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write([]byte("{" + strings.Join(members, ",") + "}\n"))
	})
}
