package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/virga/virga/registry"
)

// AddHealthCheck makes the service DOWN, in its health endpoint and in the
// registry, for as long as check fails. Callers then stop coming, so check only
// what this instance cannot serve without.
//
// check runs every virga.health.interval and when health is asked for, never
// twice at once. Taking longer than virga.health.timeout counts as failing.
func (s *Service) AddHealthCheck(name string, check func(context.Context) error) {
	s.checks.add(name, check)
}

// AddHealthDetail shows in the health report whether something that the
// service can go on without is reachable. It never makes the service DOWN.
// status must not block.
func (s *Service) AddHealthDetail(name string, status func() error) {
	s.checks.mu.Lock()
	defer s.checks.mu.Unlock()
	s.checks.details[name] = status
}

func (c *checks) allDetails() map[string]func() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.details)
}

// checks are the user's health checks.
type checks struct {
	log             *slog.Logger
	flights, rounds singleflight.Group

	mu      sync.Mutex
	funcs   map[string]func(context.Context) error
	details map[string]func() error
	latest  map[string]error
	ran     time.Time // when the last round of all checks ended
}

func newChecks(log *slog.Logger) *checks {
	return &checks{log: log, funcs: map[string]func(context.Context) error{}, details: map[string]func() error{}, latest: map[string]error{}}
}

func (c *checks) add(name string, check func(context.Context) error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.funcs[name] = check
}

func (c *checks) names() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.funcs))
}

func everyCheck(string) bool { return true }

// run runs the wanted checks at once, under the service's context and not a caller's,
// because callers share a run. One that ignores its context is left running,
// and fails each round until it returns.
func (c *checks) run(ctx context.Context, timeout time.Duration, wanted func(name string) bool) map[string]error {
	c.mu.Lock()
	funcs := maps.Clone(c.funcs)
	c.mu.Unlock()
	maps.DeleteFunc(funcs, func(name string, _ func(context.Context) error) bool { return !wanted(name) })

	running := make(map[string]<-chan singleflight.Result, len(funcs))
	for name, check := range funcs {
		running[name] = c.flights.DoChan(name, func() (any, error) {
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			return nil, recovering(func() error { return check(ctx) })
		})
	}
	wait, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	results := make(map[string]error, len(funcs))
	for name, done := range running {
		select {
		case result := <-done:
			results[name] = result.Err
		case <-wait.Done():
			results[name] = fmt.Errorf("no answer in %v", timeout)
			if len(done) > 0 {
				results[name] = (<-done).Err
			}
		}
		if ctx.Err() == nil {
			c.note(name, results[name])
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(funcs) == len(c.funcs) {
		c.ran = time.Now()
	}
	return results
}

// recent returns the latest results. If they are older than maxAge it runs the
// checks, but waits only a moment for them: one that hangs must not make the
// whole instance look gone.
func (c *checks) recent(ctx context.Context, maxAge, timeout time.Duration) map[string]error {
	const moment = 100 * time.Millisecond
	c.mu.Lock()
	stale := len(c.funcs) > 0 && time.Since(c.ran) > maxAge
	c.mu.Unlock()
	if stale {
		select {
		case <-c.rounds.DoChan("", func() (any, error) { return c.run(ctx, timeout, everyCheck), nil }):
		case <-time.After(moment):
		}
	}
	return c.last()
}

// last returns the latest result of each check that has run.
func (c *checks) last() map[string]error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.latest)
}

// note logs a check's changes between passing and failing.
func (c *checks) note(name string, err error) {
	c.mu.Lock()
	was := c.latest[name] != nil
	c.latest[name] = err
	c.mu.Unlock()
	switch {
	case err != nil && !was:
		c.log.Warn("health check fails", "check", name, "error", err)
	case err == nil && was:
		c.log.Info("health check passes again", "check", name)
	}
}

// checkHealth runs the checks, and returns them with the status they add up to.
func (s *Service) checkHealth() (registry.Status, map[string]error) {
	results := s.checks.run(s.life, s.settings.Get().management.HealthTimeout, everyCheck)
	return s.statusAfter(results), results
}

func (s *Service) statusAfter(results map[string]error) registry.Status {
	var failures error
	for _, err := range results {
		failures = errors.Join(failures, err)
	}
	switch {
	case s.stopping.Load():
		return registry.OutOfService
	case failures != nil:
		return registry.Down
	default:
		return registry.Status(s.chosenStatus.Load())
	}
}

func (s *Service) statusToAnnounce() registry.Status {
	if s.registry.IgnoreHealth {
		return registry.Status(s.chosenStatus.Load())
	}
	status, _ := s.checkHealth()
	return status
}

// followHealth keeps the registered status equal to the service's health.
func (s *Service) followHealth(ctx context.Context, registration *registry.Registration) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.recheck:
		case <-time.After(s.settings.Get().management.HealthInterval):
		}
		if status := s.statusToAnnounce(); ctx.Err() == nil {
			registration.SetStatus(status)
		}
	}
}

// announceHealth wakes followHealth.
func (s *Service) announceHealth() {
	select {
	case s.recheck <- struct{}{}:
	default:
	}
}

// recovering returns the error of a user's function, or one for its panic.
func recovering(check func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	return check()
}
