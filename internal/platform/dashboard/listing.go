package dashboard

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/virga/virga/internal/telemetry/errtext"
	"github.com/virga/virga/registry"
)

// A listing holds every instance of every service in the registry.
type listing struct {
	cache   *registry.Cache
	names   *registry.Subscription
	follows map[string]*registry.Subscription // owned by names' updates

	mu        sync.Mutex
	instances map[string][]registry.Instance
	named     bool // the names have come
	services  int  // how many there are
	changes   int
}

func follow(cache *registry.Cache) *listing {
	l := &listing{cache: cache, follows: map[string]*registry.Subscription{}, instances: map[string][]registry.Instance{}}
	l.names = cache.SubscribeServices(l.setNames)
	return l
}

func (l *listing) setNames(names []string) {
	for name, sub := range l.follows {
		if _, listed := slices.BinarySearch(names, name); !listed {
			sub.Close()
			delete(l.follows, name)
			l.change(func() { delete(l.instances, name) })
		}
	}
	for _, name := range names {
		if l.follows[name] == nil {
			l.follows[name] = l.cache.Subscribe(name, func(instances []registry.Instance) {
				l.change(func() { l.instances[name] = instances })
			})
		}
	}
	l.change(func() { l.named, l.services = true, len(l.follows) })
}

func (l *listing) change(apply func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	apply()
	l.changes++
}

// since returns the instances by service, or nil if version is still current.
func (l *listing) since(version int) (instances map[string][]registry.Instance, current int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if version == l.changes {
		return nil, version
	}
	return maps.Clone(l.instances), l.changes
}

// of returns a copy of one service's instances, by id.
func (l *listing) of(service string) []registry.Instance {
	l.mu.Lock()
	instances := slices.Clone(l.instances[service])
	l.mu.Unlock()
	for i := range instances {
		instances[i].Service = service
	}
	slices.SortFunc(instances, func(a, b registry.Instance) int { return cmp.Compare(a.ID, b.ID) })
	return instances
}

// status does not block.
func (l *listing) status() registryStatus {
	var lost string
	if err := l.names.Err(); err != nil {
		lost = errtext.Text(err.Error())
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return registryStatus{Known: l.named && len(l.instances) >= l.services, Error: lost}
}

func (l *listing) close() {
	l.names.Close()
	for _, sub := range l.follows {
		sub.Close()
	}
}
