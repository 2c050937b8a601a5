package servicetest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/virga/virga/internal/platform"
	"github.com/virga/virga/internal/platform/faults"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/eureka"
)

const (
	// waitTimeout bounds each wait for what must happen. It is long because the
	// race detector on a busy machine is slow.
	waitTimeout = time.Minute
	// noticeTimeout limits the wait for callers to notice a change. A caller with its own
	// list of instances may never do so.
	noticeTimeout = 10 * time.Second
	// denialMemory is how long a client remembers that the registry lacked a service.
	denialMemory = 250 * time.Millisecond
)

// context returns a context that outlives the test's, so that the fleet works during
// cleanup.
func (f *Fleet) context() context.Context { return context.WithoutCancel(f.t.Context()) }

// registration returns what m announces, if it does.
func registration(m *platform.Member) (springkeys.EurekaConfig, bool) {
	c := springkeys.Eureka(springkeys.NewReader(m.Config().Snapshot()), m.Self())
	return c, c.Enabled && c.Register
}

// registryWorks reports false while the test has stopped the registry or injected a
// fault into it.
func (f *Fleet) registryWorks() bool {
	return slices.ContainsFunc(f.all(), func(i *Instance) bool {
		return i.isRegistry && i.running.Load() && i.faults.Fault() == faults.Fault{}
	})
}

// awaitArrival waits until the newcomer and the rest of the fleet have discovered each
// other.
func (f *Fleet) awaitArrival(ctx context.Context, newcomer *Instance) error {
	if !f.registryWorks() {
		return nil
	}
	for _, inst := range f.all() {
		if inst == newcomer || newcomer.isRegistry || newcomer.app.Edge {
			if err := f.awaitListing(ctx, inst); err != nil {
				return err
			}
		}
	}
	if f.mayHaveBeenMissed(newcomer) {
		time.Sleep(denialMemory)
	}
	return nil
}

func (f *Fleet) awaitListing(ctx context.Context, inst *Instance) error {
	m := inst.member()
	if m == nil {
		return nil
	}
	c, registers := registration(m)
	if !registers {
		return nil
	}
	var listed registry.Instance
	if !platform.Await(ctx, func() (found bool) {
		listed, found = listing(ctx, c)
		return found || inst.member() != m
	}) {
		return fmt.Errorf("%s did not register within %v", inst.log.label, waitTimeout)
	}
	if listed.Status == registry.Up {
		f.awaitNotice(listed, true)
	}
	return nil
}

// listing asks the registry itself, with a new client: one that has been
// following it may lag, or remember what the registry has lost.
func listing(ctx context.Context, c springkeys.EurekaConfig) (registry.Instance, bool) {
	client, err := eureka.New(c.Client, eureka.Options{})
	if err != nil {
		return registry.Instance{}, false
	}
	defer client.Close()
	all, _, _ := client.Watch(ctx, c.Instance.Service, 0) // the caller tries again
	for _, inst := range all {
		if inst.Addr() == c.Instance.Addr() {
			return inst, true
		}
	}
	return registry.Instance{}, false
}

func (f *Fleet) awaitDeparture(m *platform.Member) {
	if c, registers := registration(m); registers && c.Unregister && f.registryWorks() {
		f.awaitNotice(c.Instance, false)
	}
}

func (f *Fleet) awaitNotice(subject registry.Instance, present bool) {
	ctx, cancel := context.WithTimeout(f.context(), noticeTimeout)
	defer cancel()
	for _, caller := range f.all() {
		if !platform.Await(ctx, func() bool {
			m := caller.member()
			return m == nil || m.Noticed(ctx, subject, present)
		}) {
			caller.log.note("has not noticed the change to " + subject.Service + " at " + subject.Addr())
		}
	}
}

// mayHaveBeenMissed reports whether a client may have looked for the newcomer's
// service and found no instance. None has if the test has yet to call anything.
func (f *Fleet) mayHaveBeenMissed(newcomer *Instance) bool {
	m, called := newcomer.member(), false
	if m == nil || m.Role != "" {
		return false
	}
	if _, registers := registration(m); !registers {
		return false
	}
	for _, inst := range f.all() {
		other := inst.member()
		switch {
		case inst == newcomer || other == nil || other.Discovery() == nil:
		case strings.EqualFold(other.Name(), m.Name()):
			return false
		case inst.lent.Load() || inst.Requests() > 0 && !other.Edge: // a gateway does not remember missing services
			called = called || !other.Calls(m.Name())
		}
	}
	return called
}
