package gateway

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/virga/virga/registry"
)

const (
	// roleKey is the metadata by which virga's own servers are known.
	roleKey = "virga-role"
	// startupGrace is how long after New requests wait for the automatic routes
	// rather than miss them.
	startupGrace = 3 * time.Second
)

// discovery works out which services get an automatic route. That depends on
// their instances' metadata, so it follows each service that is not ignored.
type discovery struct {
	cache *registry.Cache
	self  string
	names atomic.Pointer[[]string]
	woken chan struct{}

	// starting ends when the first full set of routes is in, or the grace is up.
	starting context.Context
	started  context.CancelFunc
}

type candidate struct {
	subscription   *registry.Subscription
	heard, exposed atomic.Bool
}

func newDiscovery(ctx context.Context, cache *registry.Cache, self string) *discovery {
	d := &discovery{cache: cache, self: self, woken: make(chan struct{}, 1)}
	d.starting, d.started = context.WithTimeout(ctx, startupGrace)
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
	defer d.started()
	list := d.cache.SubscribeServices(func(names []string) {
		d.names.Store(&names)
		d.wake()
	})
	defer list.Close()
	if err := list.Wait(d.starting); err != nil {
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
		names := d.names.Load()
		if names == nil {
			continue
		}
		cfg := g.table.Load().config
		wanted := slices.DeleteFunc(slices.Clone(*names), func(name string) bool {
			return strings.EqualFold(name, d.self) || cfg.ignoresService(name)
		})
		d.follow(candidates, wanted)
		complete := !slices.ContainsFunc(wanted, func(name string) bool { return !candidates[name].heard.Load() })
		g.setServices(slices.DeleteFunc(wanted, func(name string) bool { return !candidates[name].exposed.Load() }))
		if complete {
			d.started()
		}
	}
}

// follow makes candidates hold exactly the wanted services, which are sorted.
func (d *discovery) follow(candidates map[string]*candidate, wanted []string) {
	for name, c := range candidates {
		if _, found := slices.BinarySearch(wanted, name); !found {
			c.subscription.Close()
			delete(candidates, name)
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
			// With no instance to judge by, the last verdict stands.
			if len(instances) > 0 {
				c.exposed.Store(!slices.ContainsFunc(instances, func(i registry.Instance) bool { return i.Metadata[roleKey] != "" }))
			}
			if !c.heard.Swap(true) || was != c.exposed.Load() {
				d.wake()
			}
		})
	}
}

// await holds a request while the gateway is starting.
func (d *discovery) await(ctx context.Context) {
	select {
	case <-d.starting.Done():
	case <-ctx.Done():
	}
}
