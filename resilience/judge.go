package resilience

import (
	"cmp"
	"time"
)

// A judge is what differs between the kinds of breaker: who decides that the
// circuit opens. The Breaker calls it with its lock held.
type judge interface {
	// report passes on a counted outcome, or returns false to be asked again.
	report(o Outcome, now instant, took time.Duration) bool
	// verdict is told whether the Breaker's own tally calls for opening.
	verdict(now instant, due bool) verdict
	// claimTrial asks for a half-open circuit's trial call.
	claimTrial() bool
}

type verdict uint8

const (
	unchanged verdict = iota
	unhealthy
	recovered // someone who shares the circuit has closed it
)

// kind returns the kind that can honour complete settings.
func (s BreakerSettings) kind(preferred BreakerKind) BreakerKind {
	if s.Window != hystrixWindow || s.FailureThreshold > 0 || s.HalfOpenOneIn > 0 {
		return Native
	}
	return cmp.Or(s.Kind, preferred)
}

// nativeJudge goes by the Breaker's tally alone.
type nativeJudge struct{}

func (nativeJudge) report(Outcome, instant, time.Duration) bool { return true }
func (nativeJudge) claimTrial() bool                            { return true }

func (nativeJudge) verdict(_ instant, due bool) verdict {
	if due {
		return unhealthy
	}
	return unchanged
}

type health struct{ requests, errors int64 }

func (h *health) Add(other *health) {
	h.requests += other.requests
	h.errors += other.errors
}

func (h health) errorPercent() int {
	return int(100 * h.errors / max(h.requests, 1))
}

// tally counts recent outcomes and applies the rule for opening.
type tally struct {
	volume, percent, threshold int
	length                     time.Duration

	window      window[health, *health]
	lastFailure instant
	failures    []instant // the latest, at most threshold of them
}

func (t *tally) configure(s BreakerSettings) {
	t.volume, t.percent, t.threshold, t.length = s.RequestVolume, s.ErrorPercent, s.FailureThreshold, s.Window
	t.window.resize(clock(), s.Window, s.Buckets)
}

// add counts a call and reports whether the circuit should now open.
func (t *tally) add(now instant, failed bool) bool {
	b := t.window.at(now)
	b.requests++
	if failed {
		b.errors++
		t.lastFailure = now
	}
	switch {
	case now-t.lastFailure > t.length:
		return false
	case t.threshold > 0:
		return failed && t.addFailure(now)
	}
	h := t.total(now)
	return h.requests >= int64(t.volume) && h.errorPercent() >= t.percent
}

func (t *tally) addFailure(now instant) bool {
	t.failures = append(t.failures, now)
	for len(t.failures) > t.threshold || now-t.failures[0] > t.length {
		t.failures = t.failures[1:]
	}
	return len(t.failures) == t.threshold
}

// total does not use window.sum, whose argument would escape to the heap.
func (t *tally) total(now instant) (h health) {
	t.window.at(now)
	for i := range t.window.buckets {
		h.Add(&t.window.buckets[i])
	}
	return h
}

func (t *tally) reset() {
	clear(t.window.buckets)
	t.lastFailure, t.failures = 0, nil
}
