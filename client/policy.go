package client

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"sync/atomic"
	"time"
)

// A Policy replaces some of a service's settings for one [Route]. The route still
// shares the service's balancer, connections and retry budget. Unless their own
// settings give one, its commands have no timeout beyond that of the attempts.
//
// A Policy must not be changed or copied after its first use.
type Policy struct {
	// Command, if set, names the command that the calls run in. Each service has
	// its own circuit of that name.
	Command string
	// FailureStatuses count against the command's breaker.
	FailureStatuses []int
	// ConnectTimeout and ReadTimeout, if set, replace the service's.
	ConnectTimeout, ReadTimeout time.Duration
	// Secure uses TLS even for instances that do not say they need it.
	Secure bool
	// Retry, if set, replaces the service's.
	Retry *RetryPolicy

	applied atomic.Pointer[appliedPolicy]
}

// A RetryPolicy lists exactly which failures are retried, on another instance if
// there is one. A request that no instance has started on is always retried.
type RetryPolicy struct {
	// Retries is the number of further attempts.
	Retries  int
	Methods  []string
	Statuses []int
	// Timeouts and Broken allow a retry after a read timeout, and after a broken
	// connection.
	Timeouts, Broken bool
	// Backoff and MaxBackoff, if set, replace the service's.
	Backoff, MaxBackoff time.Duration
}

// An appliedPolicy is a Policy combined with one config of one service.
type appliedPolicy struct {
	base, config *config
	method       *method
}

func (p *Policy) apply(s *service) *appliedPolicy {
	base := s.config.Load()
	if a := p.applied.Load(); a != nil && a.base == base {
		return a
	}
	c := new(*base)
	c.policy = p
	c.ConnectTimeout, c.ReadTimeout = cmp.Or(p.ConnectTimeout, c.ConnectTimeout), cmp.Or(p.ReadTimeout, c.ReadTimeout)
	c.loop.ConnectTimeout = c.ConnectTimeout
	c.loop.ReadTimeout = min(c.ReadTimeout, base.ReadTimeout) // it bounds the waits for the registry and for Retry-After
	c.Secure = new(*c.Secure || p.Secure)
	if r := p.Retry; r != nil {
		c.Retry = new(*c.Retry)
		c.Retry.AllMethods = true // Forward has checked the method
		c.loop.SameInstance, c.loop.NextInstance = 0, min(r.Retries, maxRetries)
		c.loop.Backoff, c.loop.MaxBackoff = cmp.Or(r.Backoff, c.loop.Backoff), cmp.Or(r.MaxBackoff, c.loop.MaxBackoff)
		if c.loop.BudgetPercent == 0 && c.loop.BudgetMinimum == 0 {
			c.loop.BudgetPercent, c.loop.BudgetMinimum = DefaultRetry().BudgetPercent, DefaultRetry().BudgetMinimum
		}
	}
	a := &appliedPolicy{base: base, config: c, method: &s.forward}
	if p.Command != "" {
		group := s.name
		if p.Command == s.name { // the command of RoundTrip has that name and group
			group = "CircuitBreaker"
		}
		m, _ := s.named.LoadOrStore(p.Command, &method{service: s, name: p.Command, group: group, forwards: true})
		a.method = m.(*method)
	}
	a.method.untimed.Store(true)
	p.applied.Store(a)
	return a
}

// forward is [Client.Forward] for a route with this policy.
func (p *Policy) forward(s *service, req *http.Request, route Route) (*http.Response, error) {
	if p.Retry != nil && !slices.Contains(p.Retry.Methods, req.Method) {
		route.NoRetry = true
	}
	a := p.apply(s)
	return a.method.stream(req, forwardFront, route, a.config)
}

// retries reports whether the config allows another attempt after a, if the
// request is repeatable.
func (c *config) retries(a *attempt) bool {
	switch {
	case a.Outcome == Refused || a.err != nil && !a.sent:
		return true
	case c.policy == nil || c.policy.Retry == nil:
		return a.err != nil || unavailable(a.Status) || slices.Contains(c.Retry.Statuses, a.Status)
	case a.err == nil:
		return slices.Contains(c.policy.Retry.Statuses, a.Status)
	case errors.Is(a.err, ErrTimeout):
		return c.policy.Retry.Timeouts
	}
	return c.policy.Retry.Broken
}
