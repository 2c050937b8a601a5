// Package gateway is an edge proxy that routes as Spring Cloud Gateway and
// Netflix Zuul do.
//
// A [Gateway] is an http.Handler. It chooses a route, applies the edge checks
// (authentication, rate limits, CORS, limits on slow and large requests) and
// forwards through a [client.Client], which balances, retries and breaks
// circuits. Paths, queries and bodies reach backends byte for byte, and bodies
// are streamed in both directions. gRPC calls pass too, if the server speaks HTTP/2.
//
// Serve a Gateway directly. An http.ServeMux in front of it would redirect
// paths that it should forward, and a server's ReadTimeout or WriteTimeout
// would cut streams short.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/registry"
)

// Options are a Gateway's optional collaborators.
type Options struct {
	// Services gives each discovered service an automatic route. Nil gives none.
	Services *registry.Cache
	// Name is the gateway's own service name, which gets no automatic route.
	Name    string
	Filters Filters
	// Extensions are predicates, filters and keys that routes may use by name.
	Extensions Extensions
	// Buckets holds the buckets of RequestRateLimiter filters. If it is nil, or
	// while it fails, the gateway uses buckets of its own.
	Buckets BucketStore
	// Local serves the routes whose URL is "forward:/path", after authentication,
	// the limits and the AfterRouting filters. It gets the path that a backend would,
	// and the verified identity in the same headers.
	Local http.Handler
	// Fallbacks are keyed like Settings.Fallbacks. Those for the service come
	// before those for "*", and within each the one in Settings comes first.
	Fallbacks map[string]Fallback
	// Logger receives the access log and failures. Nil is silent.
	Logger *slog.Logger
	Hooks  Hooks
}

// Hooks observe a Gateway. Each may be nil, and none may block.
type Hooks struct {
	// Done is called on a request's goroutine when its answer has ended.
	Done func(*Exchange, Result)
	// RouteGone is called when no route has this one's path any more, and again
	// after each request that was still in flight on it. It must not call Update.
	RouteGone func(RouteInfo)
}

// A Gateway forwards requests. It is safe for concurrent use.
type Gateway struct {
	client     *client.Client
	filters    Filters
	local      http.Handler
	fallbacks  map[string]Fallback
	logger     *slog.Logger
	hooks      Hooks
	limiter    *limiter
	buckets    BucketStore
	extensions Extensions
	failures   rate.Sometimes

	table atomic.Pointer[table]
	// mu is held to replace the table.
	mu       sync.Mutex
	services []string

	discovery *discovery // nil without Options.Services
	closing   context.Context
	close     context.CancelFunc
	wg        sync.WaitGroup
}

// Validate reports why a gateway with these options would refuse s, as a *SettingError.
func (o Options) Validate(s Settings) error {
	_, err := compile(s, &Gateway{local: o.Local, extensions: o.Extensions})
	return err
}

// New returns a gateway that forwards through c. The caller must Close it, and
// still owns c and Options.Services.
func New(c *client.Client, s Settings, opts Options) (*Gateway, error) {
	if c == nil {
		return nil, errors.New("gateway: a client is required")
	}
	g := &Gateway{
		client:     c,
		filters:    opts.Filters,
		local:      opts.Local,
		fallbacks:  make(map[string]Fallback, len(opts.Fallbacks)),
		logger:     cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
		hooks:      opts.Hooks,
		limiter:    newLimiter(),
		buckets:    opts.Buckets,
		extensions: opts.Extensions,
		failures:   rate.Sometimes{First: 10, Interval: time.Second},
	}
	cfg, err := compile(s, g)
	if err != nil {
		return nil, err
	}
	for service, fallback := range opts.Fallbacks {
		g.fallbacks[names.Fold(service)] = fallback
	}
	g.closing, g.close = context.WithCancel(context.Background())
	g.table.Store(newTable(cfg, nil))
	if opts.Services != nil {
		g.discovery = newDiscovery(g.closing, opts.Services, opts.Name)
		g.wg.Go(func() { g.discovery.run(g) })
	}
	return g, nil
}

// Update replaces the settings, or rejects all of them and keeps the old ones.
// Requests in flight finish with the old settings.
func (g *Gateway) Update(s Settings) error {
	cfg, err := compile(s, g)
	if err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := cfg.inherit(g.table.Load().config); err != nil {
		return err
	}
	g.replaceTable(newTable(cfg, g.services))
	if g.discovery != nil {
		g.discovery.wake()
	}
	return nil
}

func (g *Gateway) setServices(services []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !slices.Equal(g.services, services) {
		g.services = services
		g.replaceTable(newTable(g.table.Load().config, services))
	}
}

// replaceTable is called with g.mu held.
func (g *Gateway) replaceTable(next *table) {
	old := g.table.Swap(next)
	close(old.replaced)
	for _, rt := range old.routes {
		if !next.paths[rt.FullPath] && g.hooks.RouteGone != nil {
			g.hooks.RouteGone(rt.RouteInfo)
		}
	}
}

// Routes returns the current routes, in the order in which they are tried.
func (g *Gateway) Routes() []RouteInfo { return g.table.Load().infos() }

func (t *table) infos() []RouteInfo {
	infos := make([]RouteInfo, len(t.routes))
	for i, rt := range t.routes {
		infos[i] = rt.RouteInfo
		infos[i].SensitiveHeaders = slices.Clone(rt.SensitiveHeaders)
	}
	return infos
}

// Close stops following the registry and ends WebSockets, event streams and gRPC streams,
// which would outlast an http.Server's Shutdown. Other requests are still served.
func (g *Gateway) Close() {
	g.close()
	g.wg.Wait()
}
