package resilience

import (
	"cmp"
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
	pass       atomic.Uint64
	forcedOpen atomic.Bool
	refused    atomic.Int64 // calls, since it last closed or turned half-open

	mu       sync.Mutex
	settings BreakerSettings
	counter  counter
	// mode is override, or if that is Automatic what settings say.
	mode, override Mode
	// shared is hystrix-go's circuit. It is kept after a change of kind, so that a
	// successful trial closes it too.
	shared *hystrixBackend
	// delegated means that shared decides when the circuit opens, and not counter alone.
	delegated bool

	state State
	// generation changes with state, which makes a late outcome of a call
	// admitted in an earlier state harmless.
	generation  uint64
	enteredAt   instant
	openings    int           // since the circuit last closed
	wait        time.Duration // of this open period, under a SlidingWindow
	trialEnds   instant       // while a trial is running
	claimed     bool          // hystrix-go has granted a trial in this half-open period
	arrivals    int           // calls seen in this half-open period; under a SlidingWindow, those admitted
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
	if old, next := b.settings.Sliding, s.Breaker.Sliding; next != nil && (old == nil || old.Wait != next.Wait) {
		b.wait = next.Wait.Delay(max(b.openings, 1))
	}
	b.settings = s.Breaker
	b.setMode()
	b.counter.configure(s.Breaker)
	b.delegated = s.Breaker.Kind == Hystrix && *s.Breaker.Enabled
	if b.delegated {
		b.shared = configureHystrix(b.shared, &b.mu, b.circuitName, s)
	}
	b.publish()
}

func (b *Breaker) setMode() {
	b.mode = cmp.Or(b.override, b.settings.mode())
	b.forcedOpen.Store(b.mode == ForcedOpen)
}

// Force clears the breaker's counts and closes it. It then puts it in a mode that
// outranks its settings, until it is called with Automatic.
func (b *Breaker) Force(m Mode) {
	b.mu.Lock()
	defer b.unlock()
	b.override = m
	b.setMode()
	if b.shared != nil {
		b.shared.poll(clock(), true) // hystrix-go clears only a circuit that it has found open
	}
	b.close(clock(), 0)
}

// Allow reports whether a call may go ahead. If so, pass the ticket to Record
// once, when the call has ended.
func (b *Breaker) Allow() (Ticket, bool) {
	if generation := b.pass.Load(); generation != 0 {
		return Ticket{generation: generation}, true
	}
	t, ok := b.allow(clock())
	if !ok {
		b.refused.Add(1)
	}
	return t, ok
}

func (b *Breaker) allow(now instant) (Ticket, bool) {
	if generation := b.pass.Load(); generation != 0 {
		return Ticket{generation: generation}, true
	}
	b.mu.Lock()
	defer b.unlock()
	b.updateState(now, false)
	if b.settings.Sliding != nil && b.mode == Automatic && b.state == Open && now-b.enteredAt > b.wait {
		b.enter(HalfOpen, now)
	}
	switch {
	case b.reported == Closed:
		return Ticket{generation: b.generation}, true
	case b.reported == HalfOpen && b.admitTrial(now):
		return Ticket{generation: b.generation, trial: true}, true
	}
	return Ticket{}, false
}

func (b *Breaker) admitTrial(now instant) bool {
	if s := b.settings.Sliding; s != nil {
		// Every trial may have ended if Trials has just been lowered. One more then decides.
		if b.arrivals >= s.Trials && int64(b.arrivals) > b.counter.trials.requests {
			return false
		}
		b.arrivals++
		return true
	}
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
		b.releaseTrial()
	}
}

func (b *Breaker) releaseTrial() {
	b.trialEnds = 0
	if b.settings.Sliding != nil {
		b.arrivals = max(b.arrivals-1, 0)
	}
}

// Record tells the breaker how an admitted call ended.
func (b *Breaker) Record(t Ticket, o Outcome) { b.record(t, o, clock(), 0) }

// RecordDuration is Record with the call's duration, for a [SlidingWindow] to count
// slow calls.
func (b *Breaker) RecordDuration(t Ticket, o Outcome, took time.Duration) {
	b.record(t, o, clock(), took)
}

func (b *Breaker) record(t Ticket, o Outcome, now instant, took time.Duration) {
	if !t.trial && o != Success && !o.failed() {
		return
	}
	b.mu.Lock()
	defer b.unlock()
	switch {
	case b.settings.Sliding != nil:
		b.recordSliding(t, o, now, took)
	case t.trial:
		b.recordTrial(t, o, now, took)
	default:
		b.recordCall(t, o, now, took)
	}
}

// recordCall counts a call under Hystrix's rule. It may release the lock for a while.
func (b *Breaker) recordCall(t Ticket, o Outcome, now instant, took time.Duration) {
	for try := 1; ; try++ {
		// Reporting a success would close a circuit that others have opened.
		b.updateState(now, false)
		if t.generation != b.generation {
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
	if b.counter.add(now, o.failed()) && b.mode == Automatic && b.settings.Sliding == nil {
		b.trip(now)
	}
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
	if t.generation != b.generation {
		return
	}
	b.trialEnds = 0
	switch {
	case o == Success:
		b.close(now, took)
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

// close closes the circuit, and hystrix-go's with it.
func (b *Breaker) close(now instant, took time.Duration) {
	if b.shared != nil {
		b.shared.close(now, took)
	}
	b.enter(Closed, now)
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
	if b.mode != Automatic {
		return
	}
	if b.settings.Sliding != nil {
		b.followClock(now)
		return
	}
	open, recovered := due, false
	if b.delegated {
		open, recovered = b.shared.poll(now, due)
	}
	switch {
	case open && b.state == Closed:
		b.enter(Open, clock())
	case recovered && b.state != Closed:
		b.enter(Closed, now)
	case b.state == Open && now-b.enteredAt >= b.settings.SleepWindow:
		b.enter(HalfOpen, now)
	}
}

func (b *Breaker) enter(s State, now instant) {
	b.state, b.enteredAt = s, now
	b.generation++
	b.trialEnds, b.claimed, b.arrivals, b.nextCatchUp = 0, false, 0, 0
	switch s {
	case Open:
		b.openings++
		if sliding := b.settings.Sliding; sliding != nil {
			b.wait = sliding.Wait.Delay(b.openings)
		}
	case HalfOpen:
		b.counter.onTrial, b.counter.trials = true, health{}
		b.refused.Store(0)
	case Closed:
		b.openings = 0
		b.refused.Store(0)
		b.counter.reset()
	}
	b.publish()
}

func (b *Breaker) publish() {
	reported := b.state
	if b.mode == ForcedOpen {
		reported = Open
	} else if b.mode != Automatic {
		reported = Closed
	}
	if reported != b.reported {
		b.changes = append(b.changes, [2]State{b.reported, reported})
		b.reported = reported
	}
	if reported == Closed && (b.mode != Automatic || b.settings.Kind == Native) {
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
