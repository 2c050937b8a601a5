package resilience

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"
)

// Spec declares a command to a [Set].
//
// Each setting is taken from the first of these that sets it: the Config's
// entries for Name, its entries for Group, Settings, its default entries, Defaults,
// and the built-in value.
type Spec struct {
	// Name identifies the command, such as "Users#Get". Use a fixed set of
	// names: never one made from a URL or other input.
	Name string
	// Group is usually the service called. The default is Name.
	Group string
	// Settings are the values set in code.
	Settings Settings
	// Defaults apply only where nothing else does.
	Defaults Settings
	// Pool holds the values set in code for the command's pool. They rank
	// below the Config's entry for that pool and above its Default entry.
	Pool PoolSettings
	// AttemptTimeout is the time for one attempt. If the command has a [Retry] and only
	// a default timeout, that is replaced by one that covers every attempt and wait. Zero
	// means that an attempt gets the default timeout.
	AttemptTimeout time.Duration
	// NoDefaultInstance keeps [Config.DefaultInstance] from applying.
	NoDefaultInstance bool
	// Forwards marks a gateway's command, which takes no [Retry] or [RateLimit].
	Forwards bool
}

// Circuit is the state that all calls of one named command share: its
// settings, breaker, concurrency limits and statistics.
type Circuit struct {
	name, group string
	set         *Set
	spec        Spec // guarded by set.mu
	breaker     *Breaker
	plan        atomic.Pointer[plan]
	running     atomic.Int64
	fallbacks   atomic.Int64
	routes      atomic.Pointer[routeTable]
	meter       meter
}

// plan is a command's complete settings. A call keeps the one it began with.
type plan struct {
	Settings
	timeout  time.Duration // 0 if disabled
	detached bool          // the work outlives its caller
	pool     *pool         // nil under Semaphore isolation, unless there is a Bulkhead
	limiter  *limiter
	retries  *retryState
	instance string // see CommandStats.Instance
}

// Name returns the command's name.
func (c *Circuit) Name() string { return c.name }

// Group returns the command's group.
func (c *Circuit) Group() string { return c.group }

// State returns the state of the command's breaker.
func (c *Circuit) State() State { return c.breaker.State() }

// Settings returns the settings in force, with every default filled in.
func (c *Circuit) Settings() Settings { return c.plan.Load().over(Settings{}) }

// Force is [Breaker.Force] for the command's breaker.
func (c *Circuit) Force(m Mode) { c.breaker.Force(m) }

func (c *Circuit) apply(p *plan) {
	s := p.Settings
	p.detached = s.Isolation == Thread && !*s.InterruptOnTimeout
	if *s.TimeoutEnabled {
		p.timeout = s.Timeout
	}
	c.breaker.configure(s)
	c.meter.configure(s)
	c.plan.Store(p)
}

// result is what statistics and hooks learn of a call.
type result struct {
	outcome     Outcome
	fallback    FallbackOutcome
	cause       error
	thrown      bool
	ran, total  time.Duration
	concurrency int64 // 0 if the work never began
}

func (c *Circuit) begin(ctx context.Context) context.Context {
	if start := c.set.options.Hooks.Start; start != nil {
		return start(ctx, c.name, c.group)
	}
	return ctx
}

func (c *Circuit) finish(ctx context.Context, now instant, r *result) {
	c.meter.add(now, r)
	if done := c.set.options.Hooks.Done; done != nil {
		done(ctx, Event{Name: c.name, Group: c.group, Outcome: r.outcome, Fallback: r.fallback, Cause: r.cause, Duration: r.total, State: c.State()})
	}
}

// protect runs a user's function and stores its error, or a PanicError if it
// panics or exits the goroutine. The panic is logged because a fallback, or a
// caller that has stopped waiting, would hide it.
func (c *Circuit) protect(err *error, f func() error) {
	returned := false
	defer func() {
		if returned {
			return
		}
		p := newPanicError(recover())
		*err = p
		if !errors.Is(p, http.ErrAbortHandler) {
			c.set.options.Logger.Error("command panicked", "command", c.name, "error", p, "stack", string(p.Stack))
		}
	}()
	*err = f()
	returned = true
}
