package registry

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"
)

// ErrClosed is returned by a Cache, Subscription or Registration that has been
// closed.
var ErrClosed = errors.New("registry: closed")

// ErrCannotList is what a subscription to the service names reports when the
// cache's Watcher is not also a Lister.
var ErrCannotList = errors.New("this registry cannot list its services")

// DefaultGrace is one standard Eureka lease: time for every live instance to
// miss a heartbeat or two and register again.
const DefaultGrace = 90 * time.Second

// CacheOptions are a Cache's optional collaborators. The zero value works.
type CacheOptions struct {
	// Grace bounds how long instances are remembered when a registry comes back
	// from an outage without them. Zero means DefaultGrace.
	Grace time.Duration
	// Logger logs when the registry becomes unreachable and when it recovers, once for
	// all services. If it is nil, nothing is logged.
	Logger *slog.Logger
	Hooks  CacheHooks
}

// CacheHooks observe a Cache. Each may be nil. They are called on the goroutine
// that follows the service, so they must not block. The service is "" for the
// list of service names.
type CacheHooks struct {
	// Changed reports a service's new set of instances.
	Changed func(service string, instances []Instance)
	// Failed reports each failed request to the registry.
	Failed func(service string, err error)
	// Recovered reports the first answer after a failure.
	Recovered func(service string)
}

// A Cache follows services in a registry, with one watch for each service
// however many subscribe to it. It is safe for concurrent use.
//
// While the registry is unreachable, subscribers keep the last good set. A
// registry that comes back having lost most of a service's instances has
// probably been wiped, so the cache keeps those too until half have registered
// again or the grace period ends.
type Cache struct {
	members []*member
	opts    CacheOptions
	ctx     context.Context // ends with Close
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu        sync.Mutex
	instances map[string]*feed[Instance]
	names     map[string]*feed[string] // at most one, under ""
}

// NewCache returns a cache over w. It contacts the registry only once something
// is asked for. The caller must Close it, and still owns w.
func NewCache(w Watcher, opts CacheOptions) *Cache { return NewMergedCache([]Watcher{w}, opts) }

// NewMergedCache is [NewCache] over one or more registries, for a fleet that is moving
// from one to another. A service has the instances of all of them, and each registry's
// last good set serves on while it is unreachable.
//
// An address that several registries list is one instance. The first of them describes
// it, and it is up only if all say so.
func NewMergedCache(watchers []Watcher, opts CacheOptions) *Cache {
	var members []*member
	for _, w := range watchers {
		members = append(members, &member{Watcher: w})
	}
	opts.Grace = cmp.Or(opts.Grace, DefaultGrace)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	ctx, cancel := context.WithCancel(context.Background())
	return &Cache{
		members: members, opts: opts, ctx: ctx, cancel: cancel,
		instances: map[string]*feed[Instance]{},
		names:     map[string]*feed[string]{},
	}
}

// Subscribe calls update with the service's instances, healthy or not, once
// they are known and after every change. It does not block; see
// [Subscription.Wait]. Calls come one at a time on the subscription's own
// goroutine, and a slow update skips to the newest set. update must not modify
// the slice.
func (c *Cache) Subscribe(service string, update func([]Instance)) *Subscription {
	key := strings.ToLower(service)
	return subscribe(c, c.instances, key, update, source[Instance]{
		members: c.members,
		fetch: func(ctx context.Context, w Watcher, since Version) ([]Instance, Version, error) {
			return w.Watch(ctx, service, since)
		},
		merge:   mergeInstances,
		id:      func(i Instance) string { return cmp.Or(i.ID, i.Addr()) },
		equal:   Instance.Equal,
		trusted: func(now, before int) bool { return 2*now >= before },
		changed: c.opts.Hooks.Changed,
	})
}

// SubscribeServices is Subscribe for the names of all services, in lower case
// and sorted.
func (c *Cache) SubscribeServices(update func([]string)) *Subscription {
	listers := slices.DeleteFunc(slices.Clone(c.members), func(m *member) bool {
		_, ok := m.Watcher.(Lister)
		return !ok
	})
	if len(listers) == 0 {
		return failedSubscription(ErrCannotList)
	}
	sorted := func(names []string) { update(slices.Sorted(slices.Values(names))) }
	return subscribe(c, c.names, "", sorted, source[string]{
		members: listers,
		fetch: func(ctx context.Context, w Watcher, since Version) ([]string, Version, error) {
			return w.(Lister).Services(ctx, since)
		},
		merge: mergeNames,
		id:    func(name string) string { return name },
		equal: func(a, b string) bool { return a == b },
		// No other service can replace a missing one.
		trusted: func(int, int) bool { return false },
	})
}

// Refilling reports whether the registry has restarted and may not yet list every
// service. It is false unless the cache's Watcher is a [Refiller].
func (c *Cache) Refilling() bool {
	return slices.ContainsFunc(c.members, func(m *member) bool {
		r, ok := m.Watcher.(Refiller)
		return ok && r.Refilling()
	})
}

// Instances returns the service's instances, healthy or not. It asks the
// registry only if nothing subscribes to the service. The caller must not
// modify the result.
func (c *Cache) Instances(ctx context.Context, service string) ([]Instance, error) {
	var found []Instance
	sub := c.Subscribe(service, func(instances []Instance) { found = instances })
	err := sub.Wait(ctx)
	sub.Close()
	return found, err
}

// Close ends every watch and subscription and waits for them.
func (c *Cache) Close() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.running.Wait()
}

// subscribe joins the feed under key, starting it if it has no subscriber.
func subscribe[T any](c *Cache, feeds map[string]*feed[T], key string, update func([]T), src source[T]) *Subscription {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return failedSubscription(ErrClosed)
	}
	f := feeds[key]
	if f == nil {
		ctx, stop := context.WithCancel(c.ctx)
		f = newFeed(key, src, c.opts)
		f.stop, feeds[key] = stop, f
		if len(src.members) == 1 {
			c.running.Go(func() { f.follow(ctx) })
		} else {
			c.running.Go(func() { f.followAll(ctx) })
		}
	}
	f.subscribers++

	ctx, cancel := context.WithCancel(c.ctx)
	sub := newSubscription(cancel, &f.failure)
	c.running.Go(func() {
		defer close(sub.done)
		deliver(ctx, f, sub, update)
		c.mu.Lock()
		defer c.mu.Unlock()
		f.subscribers--
		if f.subscribers == 0 {
			f.stop()
			delete(feeds, key)
		}
	})
	return sub
}
