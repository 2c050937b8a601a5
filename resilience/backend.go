package resilience

import (
	"cmp"
	"time"
)

// A backend decides when the circuit opens, which is what differs between the
// kinds of breaker. The Breaker calls it with its lock held.
type backend interface {
	// report passes on a counted outcome, or returns false to be asked again.
	report(o Outcome, now instant, took time.Duration) bool
	// decide returns the circuit's health. due says whether the Breaker's own counts
	// call for opening.
	decide(now instant, due bool) decision
	// claimTrial asks for a half-open circuit's trial call.
	claimTrial() bool
}

type decision uint8

const (
	unchanged decision = iota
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

// nativeBackend decides from the Breaker's own counts alone.
type nativeBackend struct{}

func (nativeBackend) report(Outcome, instant, time.Duration) bool { return true }
func (nativeBackend) claimTrial() bool                            { return true }

func (nativeBackend) decide(_ instant, due bool) decision {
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

// counter counts recent outcomes and applies the rule for opening.
type counter struct {
	volume, percent, threshold int
	length                     time.Duration

	window      window[health, *health]
	lastFailure instant
	failures    []instant // the latest, at most threshold of them
}

func (c *counter) configure(s BreakerSettings) {
	c.volume, c.percent, c.threshold, c.length = s.RequestVolume, s.ErrorPercent, s.FailureThreshold, s.Window
	c.window.resize(clock(), s.Window, s.Buckets)
}

// add counts a call and reports whether the circuit should now open.
func (c *counter) add(now instant, failed bool) bool {
	b := c.window.at(now)
	b.requests++
	if failed {
		b.errors++
		c.lastFailure = now
	}
	switch {
	case now-c.lastFailure > c.length:
		return false
	case c.threshold > 0:
		return failed && c.addFailure(now)
	}
	h := c.total(now)
	return h.requests >= int64(c.volume) && h.errorPercent() >= c.percent
}

func (c *counter) addFailure(now instant) bool {
	c.failures = append(c.failures, now)
	for len(c.failures) > c.threshold || now-c.failures[0] > c.length {
		c.failures = c.failures[1:]
	}
	return len(c.failures) == c.threshold
}

// total does not use window.sum, whose argument would escape to the heap.
func (c *counter) total(now instant) (h health) {
	c.window.at(now)
	for i := range c.window.buckets {
		h.Add(&c.window.buckets[i])
	}
	return h
}

func (c *counter) reset() {
	clear(c.window.buckets)
	c.lastFailure, c.failures = 0, nil
}
