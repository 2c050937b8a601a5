package gateway

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/internal/spring/ant"
	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/registry"
)

const (
	// roleKey is the metadata by which virga's own servers are known.
	roleKey = "virga-role"
	// startupGrace is how long after New requests wait for the automatic routes
	// instead of getting 404.
	startupGrace = 3 * time.Second
)

// discovery decides which services get an automatic route. That depends on
// their instances' metadata, so it follows each service that is not ignored. It also
// follows those of declared routes, to learn where they serve management.
type discovery struct {
	cache *registry.Cache
	self  string
	names atomic.Pointer[[]string]
	woken chan struct{}
	// basePaths holds a []string for each folded service that has had instances.
	basePaths sync.Map

	// listed is set once the routes have covered a whole list from the registry.
	listed atomic.Bool
	// grace ends after startupGrace, and starting as soon as listed is set.
	grace, starting   context.Context
	endGrace, started context.CancelFunc
}

// A candidate is a listed service, which is exposed unless it is one of virga's servers.
type candidate struct {
	subscription      *registry.Subscription
	notified, exposed atomic.Bool
}

func newDiscovery(ctx context.Context, cache *registry.Cache, self string) *discovery {
	d := &discovery{cache: cache, self: self, woken: make(chan struct{}, 1)}
	d.grace, d.endGrace = context.WithTimeout(ctx, startupGrace)
	d.starting, d.started = context.WithCancel(d.grace)
	return d
}

func (d *discovery) wake() {
	select {
	case d.woken <- struct{}{}:
	default:
	}
}

// run keeps g's services current until g is closed.
func (d *discovery) run(g *Gateway) {
	defer d.endGrace()
	list := d.cache.SubscribeServices(func(listed []string) {
		d.names.Store(&listed)
		d.wake()
	})
	defer list.Close()
	if err := list.Wait(d.starting); err != nil {
		d.listed.Store(errors.Is(err, registry.ErrCannotList)) // no list will ever come
		d.started()
		if g.closing.Err() == nil {
			g.logger.Warn("no automatic routes until the registry lists its services", "error", err)
		}
	}
	candidates := map[string]*candidate{}
	defer d.follow(candidates, nil)

	for {
		select {
		case <-g.closing.Done():
			return
		case <-d.woken:
		}
		listed := d.names.Load()
		if listed == nil {
			continue
		}
		cfg := g.table.Load().config
		declared := map[string]bool{}
		for _, rt := range slices.Concat(cfg.declared, cfg.late) {
			declared[names.Fold(rt.service)] = true
		}
		wanted := slices.DeleteFunc(slices.Clone(*listed), func(name string) bool {
			return strings.EqualFold(name, d.self) || cfg.ignoresService(name) && !declared[names.Fold(name)]
		})
		d.follow(candidates, wanted)
		complete := !slices.ContainsFunc(wanted, func(name string) bool { return !candidates[name].notified.Load() })
		g.setServices(slices.DeleteFunc(wanted, func(name string) bool { return cfg.ignoresService(name) || !candidates[name].exposed.Load() }))
		if complete {
			d.listed.Store(true)
			d.started()
		}
	}
}

// follow subscribes to the wanted services, which are sorted, and unsubscribes from the rest.
func (d *discovery) follow(candidates map[string]*candidate, wanted []string) {
	for name, c := range candidates {
		if _, found := slices.BinarySearch(wanted, name); !found {
			c.subscription.Close()
			delete(candidates, name)
			d.basePaths.Delete(names.Fold(name))
		}
	}
	for _, name := range wanted {
		if candidates[name] != nil {
			continue
		}
		c := new(candidate)
		candidates[name] = c
		c.subscription = d.cache.Subscribe(name, func(instances []registry.Instance) {
			was := c.exposed.Load()
			// With no instances there is no metadata, so the last decision is kept.
			if len(instances) > 0 {
				c.exposed.Store(!slices.ContainsFunc(instances, func(i registry.Instance) bool { return i.Metadata[roleKey] != "" }))
				d.basePaths.Store(names.Fold(name), basePathsOf(instances))
			}
			first := !c.notified.Swap(true)
			if first || was != c.exposed.Load() {
				d.wake()
			}
		})
	}
}

// findAutomatic routes a request that matches no declared route. ok is false if
// it matches no route at all, but may be for a service that the registry has yet
// to list. While the gateway is starting, it waits for the registry.
func (g *Gateway) findAutomatic(x *Exchange, readings []string) (i int, ok bool) {
	d, ctx := g.discovery, x.Request.Context()
	select {
	case <-d.starting.Done():
	case <-ctx.Done():
	}
	for {
		// These are read before the table, which is then at least as new.
		listed, refilling := d.listed.Load(), d.cache.Refilling()
		x.table = g.table.Load()
		i = x.table.match(x, readings[0])
		if i != noMatch || listed && !refilling || !x.table.mayBeAutomatic(readings) {
			return i, true
		}
		if !refilling || d.grace.Err() != nil || ctx.Err() != nil {
			return i, false
		}
		select {
		case <-x.table.replaced:
		case <-d.grace.Done():
		case <-ctx.Done():
		}
	}
}

// mayBeAutomatic reports whether a request could be forwarded, if the registry
// listed the service that its path names. A management path could not, and the
// gateway's own /health depends on getting 404 here.
func (c *config) mayBeAutomatic(readings []string) bool {
	rest, ok := strings.CutPrefix(readings[0], c.Prefix+"/")
	service, _ := ant.Next(rest, '/')
	return ok && service != "" && !c.ignoresService(service) && !c.ignored.matchesAny(readings) && !isManagement(readings[0])
}
