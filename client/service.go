package client

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	core "github.com/virga/virga/internal/call"
	"github.com/virga/virga/internal/transport/outbound"
	"github.com/virga/virga/lb"
	"github.com/virga/virga/registry/dns"
	"github.com/virga/virga/registry/static"
)

// A service is what all calls to one service share.
type service struct {
	*core.Target
	client *Client
	name   string
	key    serviceKey
	fixed  *profile // holds the parsed key.url or key.servers, if there is one
	config atomic.Pointer[config]
	roster roster

	raw, forward method
	methods      map[string]*method // typed; guarded by client.changing
	named        sync.Map           // the *method of each Policy.Command

	expiry      *time.Timer   // calls forgetIfUnused
	departed    atomic.Bool   // the registry lists no instance
	callsBefore atomic.Uint64 // calls, when expiry was last set

	inFlight        atomic.Int64
	calls, failures atomic.Uint64
}

// A config is a service's settings at one time, and what follows from them. A
// call keeps the one it began with.
type config struct {
	profile
	policy     *Policy // nil, except in a copy made for one route
	fastPath   bool
	discovered bool // the registry is asked for instances
	resolved   bool // DNS is asked for the names among instances
	steered    bool // Affinity is set
	loop       core.Settings
	transport  outbound.Transport
	probes     outbound.Transport // separate, since the connections of transport may all be in use
}

// newService is called with c.changing held.
func newService(c *Client, key serviceKey) (s *service, err error) {
	s = &service{client: c, name: key.name, key: key, methods: map[string]*method{}}
	s.raw.service, s.raw.name, s.raw.group = s, s.name, s.name
	// Zuul's group, so that its pool settings apply.
	s.forward.service, s.forward.name, s.forward.group = s, s.name, "RibbonCommand"
	s.forward.forwards = true
	if key.url != "" {
		s.forward.group, s.fixed = "HostCommand", &profile{}
		s.fixed.base, s.fixed.instances, err = parseBase(key.url)
		if err != nil {
			return nil, err
		}
	}
	if key.servers != "" {
		s.fixed = &profile{}
		if s.fixed.instances, err = static.Parse("", key.servers); err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(checkDuration("connect timeout", key.connect), checkDuration("read timeout", key.read)); err != nil {
		return nil, err
	}
	balancer, err := lb.New(lb.Settings{}, lb.Options{Logger: c.logger, Hooks: c.hooks.Balancer})
	if err != nil {
		return nil, err
	}
	s.Target = core.NewTarget(balancer)
	s.roster.service, s.roster.balancer, s.roster.log = s.name, balancer, c.logger
	s.expiry = time.AfterFunc(unusedTimeout, s.forgetIfUnused)
	s.configure(c.plan.Load())
	return s, nil
}

// configure puts a plan into effect. client.changing is held.
func (s *service) configure(p *plan) {
	shared, _ := p.profile(s.name)
	old, next := s.config.Load(), &config{profile: *shared, fastPath: p.fastPath}
	if s.fixed != nil {
		next.listed, next.base, next.instances = true, s.fixed.base, s.fixed.instances
		next.DiscoveryFirst = false
	}
	if next.base != nil {
		// A URL alone decides where calls go.
		next.Balancer, next.Secure, next.DiscoveryFirst = &lb.Settings{}, new(false), false
		next.Affinity, next.HealthCheck = &Affinity{}, &HealthCheck{}
	}
	next.discovered = s.client.discovery != nil && (!next.listed || next.DiscoveryFirst)
	next.resolved = next.base == nil && (!next.discovered || len(next.Instances) > 0) && slices.ContainsFunc(next.instances, dns.HasName)
	next.steered = *next.Affinity != Affinity{}
	next.ConnectTimeout = cmp.Or(s.key.connect, next.ConnectTimeout)
	next.ReadTimeout = cmp.Or(s.key.read, next.ReadTimeout)
	retry, hedge := next.Retry, next.Hedge
	next.loop = core.Settings{
		Listed: len(next.instances), Alone: len(next.instances) == 1 && !next.resolved, Await: s.roster.await,
		ConnectTimeout: next.ConnectTimeout, ReadTimeout: next.ReadTimeout,
		SameInstance: retry.SameInstance, NextInstance: retry.NextInstance,
		Backoff: retry.Backoff, MaxBackoff: retry.MaxBackoff,
		BudgetPercent: retry.BudgetPercent, BudgetMinimum: retry.BudgetMinimum,
		Hedge: hedge.Enabled, HedgeDelay: hedge.Delay, HedgePercentile: hedge.Percentile,
	}

	if old != nil && old.sameConnections(next) {
		next.transport, next.probes = old.transport, old.probes
	} else {
		pool := outbound.Settings{
			ConnectTimeout: next.ConnectTimeout, IdleTimeout: next.IdleTimeout, MaxConnections: next.MaxConnections,
			TLS: next.tls.config, TLSFiles: next.tls.files, FastPath: next.fastPath,
		}
		next.transport = outbound.New(pool)
		pool.MaxConnections, pool.FastPath = 0, false
		next.probes = outbound.New(pool)
	}
	_ = s.Balancer.Update(*next.Balancer) // validated with the plan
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
		c.MaxConnections == o.MaxConnections && c.tls.source == o.tls.source && c.fastPath == o.fastPath
}

// follow connects the balancer to the source of instances that next calls for.
func (s *service) follow(old, next *config) {
	if old != nil {
		next.loop.Subscription = old.loop.Subscription
	}
	if !next.discovered && next.loop.Subscription != nil {
		next.loop.Subscription.Close()
		next.loop.Subscription = nil
		s.departed.Store(false)
	}
	s.roster.configure(next)
	if next.discovered && next.loop.Subscription == nil {
		next.loop.Subscription = s.client.discovery.Subscribe(s.name, s.discovered)
	}
}

func (s *service) close() {
	config := s.config.Load()
	if config.loop.Subscription != nil {
		config.loop.Subscription.Close()
	}
	s.roster.close()
	s.expiry.Stop()
	config.closeIdle()
}

func (c *config) closeIdle() {
	c.transport.CloseIdle()
	c.probes.CloseIdle()
}
