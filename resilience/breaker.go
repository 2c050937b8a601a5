package resilience

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/internal/timing"
)

const (
	// trialLease is how long a trial call blocks other trials. One long call must not
	// keep the circuit open after the dependency has recovered.
	trialLease = 5 * time.Second
	// reportTries limits how often a call yields to hystrix-go when its queue is full. If
	// yielding does not help, a slow collector is the cause, and no call waits for it
	// during reportPause.
	reportTries = 100
	reportPause = time.Second
	// catchUp limits the wait for hystrix-go, which counts in the background.
	// catchUpPause is the time between such waits if hystrix-go keeps disagreeing.
	catchUp      = 100 * time.Millisecond
	catchUpPause = 5 * time.Second
)

// Breaker is a circuit breaker on its own, for code that needs no timeout,
// bulkhead or fallback. It is safe for concurrent use.
type Breaker struct {
	name, group string
	circuitName string // in hystrix-go
	options     Options

	// pass is the generation while calls may pass without the lock, else 0.
	pass atomic.Uint64

	mu       sync.Mutex
	settings BreakerSettings
	forced   bool // settings, not outcomes, decide what is admitted
	counter  counter
	// shared is hystrix-go's circuit. It is kept after a change of kind, so that a
	// successful trial closes it too.
	shared *hystrixBackend
	// delegated means that shared decides when the circuit opens, and not counter alone.
	delegated bool

	state State
	// generation changes with state, which makes a late outcome of a call
	// admitted in an earlier state harmless.
	generation  uint64
	openedAt    instant
	trialEnds   instant // while a trial is running
	claimed     bool    // hystrix-go has granted a trial in this half-open period
	arrivals    int     // calls seen in this half-open period
	nextCatchUp instant
	nextRetry   instant

	reported   State // what State returns, and the hook was last given
	changes    [][2]State
	announcing bool
}

// Ticket is a breaker's permission for one call.
type Ticket struct {
	generation uint64
	trial      bool
}

// NewBreaker returns a closed breaker, of the Native kind by default.
func NewBreaker(name string, settings BreakerSettings, options Options) (*Breaker, error) {
	b := newBreaker(name, name, name, options.withLogger())
	if err := b.Update(settings); err != nil {
		return nil, err
	}
	return b, nil
}

func newBreaker(name, group, circuitName string, options Options) *Breaker {
	return &Breaker{name: name, group: group, circuitName: options.CircuitPrefix + circuitName, options: options, generation: 1}
}

// Update replaces the settings. The state and the counts are kept.
func (b *Breaker) Update(settings BreakerSettings) error {
	if err := settings.Validate(); err != nil {
		return fmt.Errorf("resilience: breaker %s: %w", b.name, err)
	}
	s := builtinSettings()
	s.Breaker = settings.over(s.Breaker)
	s.Breaker.Kind = s.Breaker.kind(Native)
	b.configure(s)
	b.announce()
	return nil
}

// configure applies s, which must be complete. The caller must call announce
// afterwards.
func (b *Breaker) configure(s Settings) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.settings = s.Breaker
	b.forced = !*s.Breaker.Enabled || *s.Breaker.ForceOpen || *s.Breaker.ForceClosed
	b.counter.configure(s.Breaker)
	b.delegated = s.Breaker.Kind == Hystrix && *s.Breaker.Enabled
	if b.delegated {
		b.shared = configureHystrix(b.shared, &b.mu, b.circuitName, s)
	}
	b.publish()
}

// Allow reports whether a call may go ahead. If so, pass the ticket to Record
// once, when the call has ended.
func (b *Breaker) Allow() (Ticket, bool) {
	if generation := b.pass.Load(); generation != 0 {
		return Ticket{generation: generation}, true
	}
	return b.allow(clock())
}

func (b *Breaker) allow(now instant) (Ticket, bool) {
	if generation := b.pass.Load(); generation != 0 {
		return Ticket{generation: generation}, true
	}
	b.mu.Lock()
	defer b.unlock()
	b.updateState(now, false)
	switch {
	case b.reported == Closed:
		return Ticket{generation: b.generation}, true
	case b.reported == HalfOpen && b.admitTrial(now):
		return Ticket{generation: b.generation, trial: true}, true
	}
	return Ticket{}, false
}

func (b *Breaker) admitTrial(now instant) bool {
	if n := b.settings.HalfOpenOneIn; n > 0 {
		b.arrivals++
		return (b.arrivals-1)%n == 0
	}
	if now < b.trialEnds {
		return false
	}
	b.claimed = b.claimed || !b.delegated || b.shared.claimTrial()
	if b.claimed {
		b.trialEnds = now + trialLease
	}
	return b.claimed
}

// endTrial lets another call be a trial. The outcome of t still counts.
func (b *Breaker) endTrial(t Ticket) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if t.generation == b.generation {
		b.trialEnds = 0
	}
}

// Record tells the breaker how an admitted call ended.
func (b *Breaker) Record(t Ticket, o Outcome) { b.record(t, o, clock(), 0) }

func (b *Breaker) record(t Ticket, o Outcome, now instant, took time.Duration) {
	if t.trial {
		b.recordTrial(t, o, now, took)
		return
	}
	if o != Success && !o.failed() {
		return
	}
	b.mu.Lock()
	for try := 1; ; try++ {
		// Reporting a success would close a circuit that others have opened.
		b.updateState(now, false)
		if t.generation != b.generation {
			b.unlock()
			return
		}
		if b.state != Closed || !b.delegated || b.shared.report(o, now, took) || now < b.nextRetry {
			break
		}
		if try == reportTries {
			b.nextRetry = now + reportPause
			break
		}
		b.unlock()
		runtime.Gosched()
		b.mu.Lock()
	}
	if b.counter.add(now, o.failed()) && !b.forced {
		b.trip(now)
	}
	b.unlock()
}

// trip opens the circuit, once the Breaker's own counts call for it. It waits up
// to catchUp for hystrix-go to agree, so that the very next call is refused.
func (b *Breaker) trip(now instant) {
	b.updateState(now, true)
	if b.state != Closed || now < b.nextCatchUp {
		return
	}
	b.nextCatchUp = now + catchUpPause
	generation, end := b.generation, clock()+catchUp
	backoff := timing.Backoff{First: time.Microsecond, Max: time.Millisecond}
	for try := 1; b.generation == generation && now < end; try++ {
		b.unlock()
		time.Sleep(backoff.Delay(try))
		now = clock()
		b.mu.Lock()
		b.updateState(now, b.generation == generation)
	}
}

func (b *Breaker) recordTrial(t Ticket, o Outcome, now instant, took time.Duration) {
	b.mu.Lock()
	defer b.unlock()
	if t.generation != b.generation {
		return
	}
	b.trialEnds = 0
	switch {
	case o == Success:
		if b.shared != nil {
			b.shared.close(now, took)
		}
		b.enter(Closed, now)
		b.counter.add(now, false) // as hystrix-go does
	case o.failed():
		b.counter.add(now, true)
		if b.delegated {
			b.shared.report(o, now, took)
		}
		if b.settings.HalfOpenOneIn == 0 {
			b.enter(Open, now)
		}
	}
}

// State returns the current state. A forced breaker reports the state it is
// forced into, and a disabled one is Closed.
func (b *Breaker) State() State {
	if b.pass.Load() != 0 {
		return Closed
	}
	b.mu.Lock()
	defer b.unlock()
	b.updateState(clock(), false)
	return b.reported
}

// updateState makes the state changes that hystrix-go or the clock calls for. due
// means that the Breaker's own counts call for opening.
func (b *Breaker) updateState(now instant, due bool) {
	if b.forced {
		return
	}
	unhealthy, recovered := due, false
	if b.delegated {
		unhealthy, recovered = b.shared.poll(now, due)
	}
	switch {
	case unhealthy && b.state == Closed:
		b.enter(Open, clock())
	case recovered && b.state != Closed:
		b.enter(Closed, now)
	case b.state == Open && now-b.openedAt >= b.settings.SleepWindow:
		b.enter(HalfOpen, now)
	}
}

func (b *Breaker) enter(s State, now instant) {
	b.state = s
	b.generation++
	b.trialEnds, b.claimed, b.arrivals, b.nextCatchUp = 0, false, 0, 0
	switch s {
	case Open:
		b.openedAt = now
	case Closed:
		b.counter.reset()
	}
	b.publish()
}

func (b *Breaker) publish() {
	reported := b.state
	if b.forced {
		reported = Closed
		if *b.settings.Enabled && *b.settings.ForceOpen {
			reported = Open
		}
	}
	if reported != b.reported {
		b.changes = append(b.changes, [2]State{b.reported, reported})
		b.reported = reported
	}
	if reported == Closed && (b.forced || b.settings.Kind == Native) {
		b.pass.Store(b.generation)
	} else {
		b.pass.Store(0)
	}
}

func (b *Breaker) unlock() {
	changed := len(b.changes) > 0
	b.mu.Unlock()
	if changed {
		b.announce()
	}
}

// announce passes pending changes to the log and the hook. One goroutine does
// so at a time, which keeps them in order and lets the hook use the breaker.
func (b *Breaker) announce() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.announcing {
		return
	}
	b.announcing = true
	defer func() { b.announcing = false }()
	for len(b.changes) > 0 {
		change := b.changes[0]
		b.changes = b.changes[1:]
		b.notify(change[0], change[1])
	}
}

func (b *Breaker) notify(from, to State) {
	b.mu.Unlock()
	defer b.mu.Lock()
	level := slog.LevelInfo
	if to == Open {
		level = slog.LevelWarn
	}
	b.options.Logger.Log(context.Background(), level, "circuit "+to.String(), "command", b.name, "group", b.group)
	if hook := b.options.Hooks.StateChange; hook != nil {
		hook(b.name, b.group, from, to)
	}
}

func (b *Breaker) health(now instant) health {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.counter.total(now)
}
