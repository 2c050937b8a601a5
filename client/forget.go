package client

import (
	"time"

	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/registry"
)

// How long a service that is no longer needed is kept without a call.
const (
	// departedTimeout applies to a service that has left the registry.
	departedTimeout = 2 * time.Second
	// unusedTimeout applies to a route's URL, and to a name with no source of instances.
	unusedTimeout = 10 * time.Minute
)

// discovered takes the registry's list of the service's instances.
func (s *service) discovered(instances []registry.Instance) {
	s.roster.setRegistered(instances)
	s.departed.Store(len(instances) == 0)
	s.resetExpiry()
}

// resetExpiry starts a period at whose end forgetIfUnused runs.
func (s *service) resetExpiry() {
	period := unusedTimeout
	if s.departed.Load() {
		period = departedTimeout
	}
	s.callsBefore.Store(s.calls.Load())
	s.expiry.Reset(period)
}

// forgetIfUnused drops a service that has had no call since resetExpiry, unless a
// typed client holds it, or it is listed.
func (s *service) forgetIfUnused() {
	c := s.client
	gone := false
	c.changing.Lock()
	called := s.calls.Load() != s.callsBefore.Load() || s.inFlight.Load() > 0
	switch {
	case c.services[s.key] != s || c.closed.Load() || len(s.methods) > 0:
	case called || s.isListed():
		s.resetExpiry()
	default:
		c.remove(s)
		gone = s.departed.Load()
	}
	// The commands of any other service stay, since routes of one name share them.
	if gone {
		methods := []*method{&s.raw, &s.forward}
		for _, m := range s.named.Range {
			methods = append(methods, m.(*method))
		}
		for _, m := range methods {
			if b := m.binding.Load(); b != nil {
				c.commands.Remove(b.circuit)
			}
		}
	}
	c.changing.Unlock()
	if gone && c.hooks.ServiceGone != nil {
		c.hooks.ServiceGone(s.name)
	}
}

// isListed reports whether the registry or the settings have the service, even if
// no instance is up. A route's URL is in neither.
func (s *service) isListed() bool {
	config := s.config.Load()
	if config.discovered && !config.listed {
		return !s.departed.Load()
	}
	return s.key.url == "" && config.loop.Listed > 0
}

// remove is called with c.changing held.
func (c *Client) remove(s *service) {
	c.mu.Lock()
	if folded := names.Fold(s.name); c.byFoldedName[folded] == s {
		delete(c.byFoldedName, folded)
	}
	delete(c.services, s.key)
	c.mu.Unlock()
	s.close()
}
