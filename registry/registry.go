// Package registry is the contract between services and a service registry.
//
// Drivers, in the packages below this one, implement single calls. The loops
// around those calls live here once: a [Cache] follows what callers need to
// know, and a [Registration] keeps one instance registered.
package registry

import (
	"context"
	"errors"
)

// ErrNotRegistered is what Renew wraps when the registry does not hold the
// instance, because it was evicted or the registry lost its data.
var ErrNotRegistered = errors.New("instance is not registered")

// A Registrar writes instances to a registry. Each method makes one try, ends
// with its context and is safe for concurrent use.
type Registrar interface {
	// Register adds the instance, or replaces the one with the same ID. It is
	// also how a change of Status is reported.
	Register(ctx context.Context, inst Instance) error
	// Renew extends the instance's lease, or checks that it is still held where
	// the registry has no leases.
	Renew(ctx context.Context, inst Instance) error
	// Deregister removes the instance. Removing an unknown one is no error.
	Deregister(ctx context.Context, inst Instance) error
}

// A Version marks one state of what a Watcher or a Lister reports. It means
// something only to the driver that gave it. Zero is "nothing seen yet", and
// no answer carries it.
type Version uint64

// A Watcher reports the instances of a service.
type Watcher interface {
	// Watch returns every instance of service, healthy or not. Service names
	// are compared without regard to case, and an unknown service has no
	// instances.
	//
	// With a zero Version it answers as soon as it knows. Otherwise it blocks
	// until the instances may have changed since that Version, and may return
	// the same ones again. It returns an error whenever it loses contact with the
	// registry or sees that the registry was reset, even if it has since
	// recovered; the caller then starts again from zero.
	//
	// The caller does not modify the result.
	Watch(ctx context.Context, service string, since Version) ([]Instance, Version, error)
}

// A Lister reports which services exist.
type Lister interface {
	// Services returns the names of all services, in lower case and sorted. It
	// blocks and fails as [Watcher.Watch] does.
	Services(ctx context.Context, since Version) ([]string, Version, error)
}

// A Refiller is a Lister whose registry can lose its data in a restart, and says
// so while its instances are still registering again.
type Refiller interface {
	// Refilling reports whether the latest list may lack services that are
	// running. It does not block.
	Refilling() bool
}

// A Durable is a Watcher whose registry may keep its data through any outage. A [Cache]
// then believes its first answer afterwards, and has no grace period.
type Durable interface {
	// Durable reports whether the registry does. It does not block.
	Durable() bool
}

// A RestartWatcher is a Registrar that can notice a restart of the registry
// before the next heartbeat does.
type RestartWatcher interface {
	// AwaitRestart blocks until the registry may have lost what was last written
	// to it, and returns nil. If ctx ends first, it returns the context's error.
	AwaitRestart(ctx context.Context) error
}
