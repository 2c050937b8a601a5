package resilience

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

// MaxWindowCalls bounds [SlidingWindow.Calls].
const MaxWindowCalls = 1 << 20

// A SlidingWindow is Resilience4j's rule for a breaker. The circuit opens when too
// many recent calls have failed or were slow, and a group of trial calls decides
// whether it closes. Start from [DefaultSlidingWindow].
type SlidingWindow struct {
	// The window holds the latest Calls calls or, if Calls is zero, those of the latest
	// Period. A period advances by the second, in at most [MaxBuckets] steps.
	Calls  int
	Period time.Duration
	// MinimumCalls is how many calls the rates need. A full window of Calls, or a full
	// group of Trials, is always enough.
	MinimumCalls int
	// The circuit opens when FailurePercent of the calls have failed, or when
	// SlowPercent of them took longer than SlowCall.
	FailurePercent, SlowPercent float64
	SlowCall                    time.Duration
	// Classify, if set, says how a command's call counts if it did not succeed: as a
	// Success, as a Failure, or not at all for Invalid. It is given the call's cause and
	// outcome. It is not asked about a cancellation, or an error marked [Busy] or [Excuse].
	Classify func(cause error, o Outcome) Outcome `json:"-"`

	// Wait is how long the circuit stays open. It grows with each opening until the
	// circuit closes.
	Wait Backoff
	// AutoHalfOpen makes the circuit half-open as soon as the wait is over. Otherwise
	// the next call does.
	AutoHalfOpen bool
	// Trials is how many calls a half-open circuit admits.
	Trials int
	// MaxHalfOpen, if set, limits the wait for their outcomes. The circuit then opens
	// again, or closes if CloseAfterMax is set.
	MaxHalfOpen   time.Duration
	CloseAfterMax bool
}

// DefaultSlidingWindow returns Resilience4j's defaults: the circuit opens for a
// minute if half of 100 calls fail, and then admits 10 trials.
func DefaultSlidingWindow() SlidingWindow {
	return SlidingWindow{
		Calls: 100, MinimumCalls: 100, FailurePercent: 50, SlowPercent: 100, SlowCall: time.Minute,
		Wait: Backoff{First: time.Minute}, Trials: 10,
	}
}

func (s *SlidingWindow) validate() error {
	if s == nil {
		return nil
	}
	var size error
	if s.Calls == 0 {
		size = between("Period", s.Period, time.Second, MaxDuration)
	}
	return errors.Join(size,
		within("Calls", s.Calls, MaxWindowCalls),
		between("MinimumCalls", s.MinimumCalls, 1, MaxCount),
		percentage("FailurePercent", s.FailurePercent),
		percentage("SlowPercent", s.SlowPercent),
		between("SlowCall", s.SlowCall, 1, MaxDuration),
		s.Wait.validate(),
		between("Trials", s.Trials, 1, MaxCount),
		within("MaxHalfOpen", s.MaxHalfOpen, MaxDuration),
	)
}

func percentage(field string, value float64) error {
	if value > 0 && value <= 100 {
		return nil
	}
	return fmt.Errorf("%s is %v: want more than 0, at most 100", field, value)
}

// A verdict is what a window's calls say of a dependency.
type verdict uint8

const (
	undecided verdict = iota // there are too few
	healthy
	unhealthy
)

// addSliding counts a call under a SlidingWindow.
func (c *counter) addSliding(now instant, failed bool, took time.Duration) verdict {
	s := c.sliding
	call := sample{failed, took > s.SlowCall}
	switch {
	case c.onTrial:
		c.trials.count(call, 1)
	case s.Calls > 0:
		c.latest.add(call)
	default:
		c.window.at(now).count(call, 1)
	}
	failureRate, slowRate := c.rates(c.total(now))
	switch {
	case failureRate < 0:
		return undecided
	case failureRate >= float32(s.FailurePercent), slowRate >= float32(s.SlowPercent):
		return unhealthy
	}
	return healthy
}

// rates returns percentages, or -1 if h holds too few calls. They have the precision
// of Resilience4j's, so that both agree on a threshold such as 33.333332.
func (c *counter) rates(h health) (failure, slow float32) {
	minimum := c.volume
	switch s := c.sliding; {
	case s == nil:
	case c.onTrial:
		minimum = min(s.MinimumCalls, s.Trials)
	default:
		minimum = min(s.MinimumCalls, cmp.Or(s.Calls, MaxCount))
	}
	if h.requests < int64(minimum) {
		return -1, -1
	}
	return float32(h.errors) * 100 / float32(h.requests), float32(h.slow) * 100 / float32(h.requests)
}

// A sample is one counted call.
type sample struct{ failed, slow bool }

// A ring holds the latest size calls, and their sum.
type ring struct {
	calls        []sample
	oldest, size int
	sum          health
}

func (r *ring) add(call sample) {
	r.sum.count(call, 1)
	if len(r.calls) < r.size {
		r.calls = append(r.calls, call)
		return
	}
	r.sum.count(r.calls[r.oldest], -1)
	r.calls[r.oldest], r.oldest = call, (r.oldest+1)%r.size
}

// resize keeps as many of the latest calls as fit.
func (r *ring) resize(size int) {
	if size == r.size {
		return
	}
	calls := slices.Concat(r.calls[r.oldest:], r.calls[:r.oldest])
	*r = ring{size: size}
	for _, call := range calls[max(len(calls)-size, 0):] {
		r.add(call)
	}
}

// maxMissedChanges bounds the state changes that an idle breaker makes up for.
const maxMissedChanges = 32

// followClock makes the state changes that a SlidingWindow's time limits call for.
// A breaker has no timer, so each is dated to when it was due.
func (b *Breaker) followClock(now instant) {
	s := b.settings.Sliding
	for missed := 1; ; missed++ {
		next, due := Open, b.enteredAt+s.MaxHalfOpen
		switch {
		case b.state == Open && s.AutoHalfOpen:
			next, due = HalfOpen, b.enteredAt+b.wait
		case b.state != HalfOpen || s.MaxHalfOpen == 0:
			return
		case s.CloseAfterMax:
			next = Closed
		}
		if due > now {
			return
		}
		if missed == maxMissedChanges {
			due = now
		}
		b.enter(next, due)
	}
}

// recordSliding is record under a SlidingWindow. The lock is held.
func (b *Breaker) recordSliding(t Ticket, o Outcome, now instant, took time.Duration) {
	b.updateState(now, false)
	switch {
	case t.generation != b.generation, b.mode == Disabled:
	case o != Success && !o.failed():
		b.releaseTrial()
	default:
		switch v := b.counter.addSliding(now, o.failed(), took); {
		case b.mode != Automatic:
		case v == unhealthy:
			b.enter(Open, now)
		case v == healthy && b.state == HalfOpen:
			b.close(now, took)
		}
	}
}

// classify returns an outcome as the call's SlidingWindow counts it, and records
// the call's duration under that kind.
func (e *execution) classify(s *SlidingWindow, o Outcome) Outcome {
	if s.Classify != nil && o == e.outcome && (o.failed() || o == Invalid) {
		if counted := s.Classify(e.cause, o); counted != Failure || !o.failed() {
			o = counted
		}
	}
	e.circuit.meter.time(e.end, o, e.end-e.start)
	return o
}
