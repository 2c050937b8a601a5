package client

import (
	"time"

	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/registry"
)

const (
	// A service that has left the registry is forgotten once nothing has called it
	// for this long.
	departedFor = 2 * time.Second
	// A route's URL, or a name with no source of instances, is forgotten when it has
	// not been called for this long and another service is added.
	serviceIdle = 10 * time.Minute
)

// discovered takes the registry's list of the service's instances.
func (s *service) discovered(instances []registry.Instance) {
	s.Balancer.SetInstances(instances)
	s.departed.Store(len(instances) == 0)
	if len(instances) == 0 {
		s.callsBefore.Store(s.calls.Load())
		s.departure.Reset(departedFor)
	}
}

// forgetIfUnused drops a service that has left the registry, with its commands,
// unless it is still being called or a typed client holds it.
func (s *service) forgetIfUnused() {
	c := s.client
	c.changing.Lock()
	unused := c.services[s.key] == s && !c.closed.Load() && len(s.methods) == 0 &&
		s.departed.Load() && s.config.Load().loop.Subscription != nil
	if calls := s.calls.Load(); unused && (s.callsBefore.Swap(calls) != calls || s.inFlight.Load() > 0) {
		s.departure.Reset(departedFor)
		unused = false
	}
	if unused {
		c.remove(s)
		for _, m := range []*method{&s.raw, &s.forward} {
			if b := m.binding.Load(); b != nil {
				c.commands.Remove(b.circuit)
			}
		}
	}
	c.changing.Unlock()
	if unused && c.hooks.ServiceGone != nil {
		c.hooks.ServiceGone(s.name)
	}
}

// forgetIdle drops what is left of routes that are gone. c.changing is held.
func (c *Client) forgetIdle() {
	now := time.Now()
	if now.Sub(c.swept) < time.Minute {
		return
	}
	c.swept = now
	for key, s := range c.services {
		if len(s.methods) == 0 && s.Idle(now) > serviceIdle && (key.url != "" || len(s.Balancer.Stats()) == 0) {
			c.remove(s)
		}
	}
}

// remove is called with c.changing held.
func (c *Client) remove(s *service) {
	c.mu.Lock()
	if folded := names.Fold(s.name); c.spelt[folded] == s {
		delete(c.spelt, folded)
	}
	delete(c.services, s.key)
	c.mu.Unlock()
	s.close()
}
