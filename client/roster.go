package client

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/virga/virga/internal/timing"
	"github.com/virga/virga/lb"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/dns"
)

// A roster gives a balancer its instances: those of the registry or the settings,
// without any that fail their health check.
type roster struct {
	service  string
	balancer *lb.Balancer
	log      *slog.Logger
	running  sync.WaitGroup

	mu     sync.Mutex
	config *config // nil once closed
	// registered is the registry's list. asked means that the registry has
	// answered or failed.
	registered []registry.Instance
	asked      bool
	names      *lookup           // nil unless the settings list names
	checks     map[string]*check // by address
	changed    chan struct{}     // if not nil, closed at the next change
}

// A lookup is the goroutine that follows the listed names in DNS, and its latest result.
type lookup struct {
	cancel    context.CancelFunc
	finished  bool
	instances []registry.Instance
}

// A check is the goroutine that polls one instance, and its latest result.
type check struct {
	settings         HealthCheck
	secure           bool
	cancel           context.CancelFunc
	finished, passed bool
}

// configure applies new settings.
func (r *roster) configure(c *config) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.names != nil && !r.config.sameNames(c) {
		r.names.cancel()
		r.names = nil
	}
	r.config = c
	if r.names == nil && c.resolved {
		r.names = r.startLookup(c)
	}
	if !c.discovered {
		r.registered, r.asked = nil, false
	}
	r.publish()
}

// sameNames reports whether c and o can share a lookup.
func (c *config) sameNames(o *config) bool {
	return c.resolved == o.resolved && c.DNSInterval == o.DNSInterval && slices.EqualFunc(c.instances, o.instances, registry.Instance.Equal)
}

func (r *roster) startLookup(c *config) *lookup {
	ctx, cancel := context.WithCancel(context.Background())
	l := &lookup{cancel: cancel}
	r.running.Go(func() {
		dns.Follow(ctx, c.instances, dns.Options{Interval: c.DNSInterval, Logger: r.log.With("service", r.service)}, func(instances []registry.Instance) {
			r.mu.Lock()
			defer r.mu.Unlock()
			l.finished, l.instances = true, instances
			r.publish()
		})
	})
	return l
}

// setRegistered takes the registry's list.
func (r *roster) setRegistered(instances []registry.Instance) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.registered, r.asked = instances, true
	r.publish()
}

// await is called when the registry, if there is one, has answered or failed. It
// waits for DNS, and until an instance has passed its health check or all have failed theirs.
func (r *roster) await(ctx context.Context) {
	for changed := r.pending(); changed != nil; changed = r.pending() {
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// pending returns the channel for await to wait on, or nil.
func (r *roster) pending() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.config != nil && r.config.discovered && !r.asked {
		r.asked = true
		r.publish()
	}
	finished := r.names == nil || r.names.finished
	for _, c := range r.checks {
		if c.passed {
			return nil
		}
		finished = finished && c.finished
	}
	if finished {
		return nil
	}
	if r.changed == nil {
		r.changed = make(chan struct{})
	}
	return r.changed
}

// publish updates the balancer. r.mu is held.
func (r *roster) publish() {
	c := r.config
	if c == nil || c.discovered && !r.asked {
		return // any earlier instances stay
	}
	instances := r.registered
	isUp := func(inst registry.Instance) bool { return inst.Status == registry.Up }
	if !c.discovered || len(c.Instances) > 0 && !slices.ContainsFunc(instances, isUp) {
		instances = c.instances
		if r.names != nil {
			if !r.names.finished {
				return
			}
			instances = r.names.instances
		}
		instances = slices.Clone(instances)
		for i := range instances {
			instances[i].Service = r.service
		}
	}
	var checks map[string]*check
	if c.HealthCheck.Path != "" {
		instances, checks = slices.Clone(instances), map[string]*check{}
		for i, inst := range instances {
			if !isUp(inst) {
				continue
			}
			addr := inst.Addr()
			if checks[addr] == nil {
				checks[addr] = r.checkOf(inst)
			}
			if !checks[addr].passed {
				instances[i].Status = registry.Down
			}
		}
	}
	r.balancer.SetInstances(instances)
	r.setChecks(checks)
}

// setChecks stops the checks that are not in next, and wakes await. r.mu is held.
func (r *roster) setChecks(next map[string]*check) {
	for addr, c := range r.checks {
		if next[addr] != c {
			c.cancel()
		}
	}
	r.checks = next
	if r.changed != nil {
		close(r.changed)
		r.changed = nil
	}
}

// checkOf returns the instance's check, and starts one if it has none with the
// current settings. r.mu is held.
func (r *roster) checkOf(inst registry.Instance) *check {
	old, settings := r.checks[inst.Addr()], *r.config.HealthCheck
	inst.Secure = inst.Secure || *r.config.Secure
	if old != nil && old.settings == settings && old.secure == inst.Secure {
		return old
	}
	ctx, cancel := context.WithCancel(context.Background())
	c := &check{settings: settings, secure: inst.Secure, cancel: cancel}
	if old != nil {
		c.finished, c.passed = old.finished, old.passed
	}
	r.running.Go(func() { r.poll(ctx, c, inst) })
	return c
}

// poll runs a check until ctx ends.
func (r *roster) poll(ctx context.Context, c *check, inst registry.Instance) {
	for {
		r.mu.Lock()
		config := r.config
		r.mu.Unlock()
		if ctx.Err() != nil {
			return
		}
		err := config.checkHealth(ctx, c.settings, inst)
		if ctx.Err() != nil {
			return
		}
		r.record(c, inst, err)
		timing.Sleep(ctx, c.settings.interval())
	}
}

func (r *roster) record(c *check, inst registry.Instance, err error) {
	r.mu.Lock()
	failing := c.finished && !c.passed
	if !c.finished || c.passed != (err == nil) {
		c.finished, c.passed = true, err == nil
		r.publish()
	}
	r.mu.Unlock()
	switch {
	case err != nil && !failing:
		r.log.Warn("an instance failed its health check and gets no calls", "service", r.service, "instance", inst.Addr(), "error", err)
	case err == nil && failing:
		r.log.Info("an instance passed its health check again", "service", r.service, "instance", inst.Addr())
	}
}

// close stops the lookup and the health checks, and waits for them.
func (r *roster) close() {
	r.mu.Lock()
	if r.names != nil {
		r.names.cancel()
	}
	r.config, r.names = nil, nil
	r.setChecks(nil)
	r.mu.Unlock()
	r.running.Wait()
}
