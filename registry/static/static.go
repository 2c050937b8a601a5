// Package static is a registry held in memory: a fixed list of servers, or one
// that a program or a test changes by hand.
package static

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/virga/virga/registry"
)

// A Registry is a [registry.Watcher], [registry.Lister] and
// [registry.Registrar] without leases. It is safe for concurrent use.
type Registry struct {
	mu       sync.Mutex
	services map[string][]registry.Instance // slices are replaced, never changed
	version  registry.Version
	changed  chan struct{} // closed and replaced at each change
}

// New returns a registry holding the instances, in the order given.
func New(instances ...registry.Instance) *Registry {
	r := &Registry{services: map[string][]registry.Instance{}, version: 1, changed: make(chan struct{})}
	for _, inst := range instances {
		key := strings.ToLower(inst.Service)
		r.services[key] = append(r.services[key], inst)
	}
	return r
}

// Set replaces all instances of a service.
func (r *Registry) Set(service string, instances []registry.Instance) {
	r.edit(service, func([]registry.Instance) []registry.Instance { return slices.Clone(instances) })
}

// Register adds the instance, or replaces the one with the same ID.
func (r *Registry) Register(_ context.Context, inst registry.Instance) error {
	r.edit(inst.Service, func(list []registry.Instance) []registry.Instance {
		if i := slices.IndexFunc(list, sameID(inst)); i >= 0 {
			list[i] = inst
			return list
		}
		return append(list, inst)
	})
	return nil
}

// Renew reports whether the instance is still held.
func (r *Registry) Renew(_ context.Context, inst registry.Instance) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.ContainsFunc(r.services[strings.ToLower(inst.Service)], sameID(inst)) {
		return fmt.Errorf("%s: %w", inst.ID, registry.ErrNotRegistered)
	}
	return nil
}

// Deregister removes the instance.
func (r *Registry) Deregister(_ context.Context, inst registry.Instance) error {
	r.edit(inst.Service, func(list []registry.Instance) []registry.Instance {
		return slices.DeleteFunc(list, sameID(inst))
	})
	return nil
}

// Watch implements [registry.Watcher].
func (r *Registry) Watch(ctx context.Context, service string, since registry.Version) ([]registry.Instance, registry.Version, error) {
	if err := r.await(ctx, since); err != nil {
		return nil, 0, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.services[strings.ToLower(service)], r.version, nil
}

// Services implements [registry.Lister].
func (r *Registry) Services(ctx context.Context, since registry.Version) ([]string, registry.Version, error) {
	if err := r.await(ctx, since); err != nil {
		return nil, 0, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(r.services)), r.version, nil
}

// await blocks while the registry is at the given version.
func (r *Registry) await(ctx context.Context, since registry.Version) error {
	r.mu.Lock()
	version, changed := r.version, r.changed
	r.mu.Unlock()
	if version != since {
		return nil
	}
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// edit replaces a service's list by what change makes of a copy of it.
func (r *Registry) edit(service string, change func([]registry.Instance) []registry.Instance) {
	key := strings.ToLower(service)
	r.mu.Lock()
	defer r.mu.Unlock()
	if list := change(slices.Clone(r.services[key])); len(list) > 0 {
		r.services[key] = list
	} else {
		delete(r.services, key)
	}
	r.version++
	close(r.changed)
	r.changed = make(chan struct{})
}

func sameID(inst registry.Instance) func(registry.Instance) bool {
	return func(other registry.Instance) bool { return other.ID == inst.ID }
}
