package client

import (
	"cmp"
	"hash/maphash"
	"slices"
	"sync/atomic"
	"time"

	"github.com/virga/virga/internal/transport/outbound"
	"github.com/virga/virga/lb"
	"github.com/virga/virga/registry"
)

// A service is what all calls to one service share.
type service struct {
	client      *Client
	name        string
	key         serviceKey
	fixed       *profile // holds the parsed key.url, if there is one
	config      atomic.Pointer[config]
	balancer    *lb.Balancer
	budget      budget
	latencies   latencies
	routeErrors routeErrors

	raw, forward method
	methods      map[string]*method // typed; guarded by client.changing

	departure   *time.Timer   // runs while the registry lists no instance
	departed    atomic.Bool   // the registry lists none
	callsBefore atomic.Uint64 // calls, when departure was last set

	inFlight                                 atomic.Int64
	calls, failures, retries, hedges, denied atomic.Uint64
}

// A config is a service's settings at one time, and what follows from them. A
// call keeps the one it began with.
type config struct {
	profile
	transport    outbound.Transport
	prober       *prober
	subscription *registry.Subscription // nil unless the instances are discovered
}

// newService is called with c.changing held.
func newService(c *Client, key serviceKey) (s *service, err error) {
	s = &service{client: c, name: key.name, key: key, methods: map[string]*method{}}
	s.budget.epoch, s.budget.seed = time.Now(), maphash.MakeSeed()
	s.departure = time.AfterFunc(departedFor, s.forgetIfUnused)
	s.departure.Stop()
	s.raw.service, s.raw.name, s.raw.group = s, s.name, s.name
	// Zuul's group, so that its pool settings apply.
	s.forward.service, s.forward.name, s.forward.group = s, s.name, "RibbonCommand"
	if key.url != "" {
		s.forward.group, s.fixed = "HostCommand", &profile{}
		if s.fixed.base, s.fixed.instances, err = parseBase(key.url); err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(checkDuration("connect timeout", key.connect), checkDuration("read timeout", key.read)); err != nil {
		return nil, err
	}
	if s.balancer, err = lb.New(lb.Settings{}, lb.Options{Logger: c.logger, Hooks: c.hooks.Balancer}); err != nil {
		return nil, err
	}
	s.configure(c.plan.Load())
	return s, nil
}

// configure puts a plan into effect. client.changing is held.
func (s *service) configure(p *plan) {
	shared, _ := p.profile(s.name)
	old, next := s.config.Load(), &config{profile: *shared}
	if s.fixed != nil {
		next.listed, next.base, next.instances = true, s.fixed.base, s.fixed.instances
	}
	if next.base != nil {
		// A URL says all there is to say about where calls go.
		next.Balancer, next.Secure = &lb.Settings{}, new(false)
	}
	next.ConnectTimeout = cmp.Or(s.key.connect, next.ConnectTimeout)
	next.ReadTimeout = cmp.Or(s.key.read, next.ReadTimeout)

	if old != nil && old.sameConnections(next) {
		next.transport, next.prober = old.transport, old.prober
	} else {
		pool := outbound.Settings{
			ConnectTimeout: next.ConnectTimeout, IdleTimeout: next.IdleTimeout, MaxConnections: next.MaxConnections,
			TLS: next.tls.config, TLSFiles: next.tls.files,
		}
		next.transport, next.prober = outbound.New(pool), newProber(pool)
	}
	_ = s.balancer.Update(*next.Balancer) // validated with the plan
	s.follow(old, next)

	s.config.Store(next)
	if old != nil && old.transport != next.transport {
		old.closeIdle()
	}
	for _, m := range s.methods {
		_, _ = m.bind(next, 0) // fails only for a new name or invalid settings
	}
}

// sameConnections reports whether c and o can share their transports.
func (c *config) sameConnections(o *config) bool {
	return c.ConnectTimeout == o.ConnectTimeout && c.IdleTimeout == o.IdleTimeout &&
		c.MaxConnections == o.MaxConnections && c.tls.source == o.tls.source
}

// follow connects the balancer to the source of instances that next calls for.
func (s *service) follow(old, next *config) {
	if old != nil {
		next.subscription = old.subscription
	}
	if discovery := s.client.discovery; discovery != nil && !next.listed {
		if next.subscription == nil {
			next.subscription = discovery.Subscribe(s.name, s.discovered)
		}
		return
	}
	if next.subscription != nil {
		next.subscription.Close()
		next.subscription = nil
	}
	instances := slices.Clone(next.instances)
	for i := range instances {
		instances[i].Service = s.name
	}
	s.balancer.SetInstances(instances)
}

func (s *service) close() {
	config := s.config.Load()
	if config.subscription != nil {
		config.subscription.Close()
	}
	s.departure.Stop()
	config.closeIdle()
}

func (c *config) closeIdle() {
	c.transport.CloseIdle()
	c.prober.transport.CloseIdle()
}
