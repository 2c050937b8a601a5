// Package kitsd connects go-kit's service discovery with this module's, in both
// directions.
//
// For go-kit code, [NewInstancer], [NewRegistrar] and [NewBalancer] give an
// sd.Instancer, an sd.Registrar and an lb.Balancer over any registry driver.
//
// The other way, [NewWatcher] and [FromRegistrar] make a driver of a go-kit
// backend such as etcd or ZooKeeper, and [FromBalancer] makes a balancing rule
// of a go-kit balancer.
package kitsd

import (
	"context"
	"slices"
	"sync"

	"github.com/go-kit/kit/sd"

	"github.com/virga/virga/registry"
)

// An Instancer is an [sd.Instancer] that gives the host:port of each instance
// that is up. It reports an error only until its first answer from the
// registry; through a later outage it keeps the last good set.
type Instancer struct {
	subscription *registry.Subscription

	// Events are sent under the lock, as in go-kit, because a listener may close
	// its channel as soon as Deregister returns.
	mu        sync.Mutex
	state     sd.Event
	known     bool
	listeners map[chan<- sd.Event]bool
}

// NewInstancer follows a service. It waits for the first answer or failure, or
// for the end of ctx, which has no later effect. The caller must Stop it.
func NewInstancer(ctx context.Context, cache *registry.Cache, service string) *Instancer {
	in := &Instancer{listeners: map[chan<- sd.Event]bool{}}
	in.subscription = cache.Subscribe(service, in.update)
	err := in.subscription.Wait(ctx)
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.known {
		in.state.Err = err
	}
	return in
}

func (in *Instancer) update(instances []registry.Instance) {
	var addrs []string
	for _, inst := range instances {
		if inst.Status == registry.Up {
			addrs = append(addrs, inst.Addr())
		}
	}
	slices.Sort(addrs)
	addrs = slices.Compact(addrs)

	in.mu.Lock()
	defer in.mu.Unlock()
	if in.known && slices.Equal(addrs, in.state.Instances) {
		return
	}
	in.state, in.known = sd.Event{Instances: addrs}, true
	for listener := range in.listeners {
		in.send(listener)
	}
}

// send copies the list, because go-kit's endpointer sorts what it is given.
func (in *Instancer) send(listener chan<- sd.Event) {
	listener <- sd.Event{Instances: slices.Clone(in.state.Instances), Err: in.state.Err}
}

// Register sends the current set to listener, and then every change. The
// listener must keep receiving until Deregister or Stop has returned.
func (in *Instancer) Register(listener chan<- sd.Event) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.listeners[listener] = true
	in.send(listener)
}

// Deregister ends the events to listener.
func (in *Instancer) Deregister(listener chan<- sd.Event) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.listeners, listener)
}

// Stop ends the watch and waits for it. Stopping again does nothing.
func (in *Instancer) Stop() { in.subscription.Close() }
