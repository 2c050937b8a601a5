package resilience

import (
	"time"
)

type health struct{ requests, errors, slow, slowErrors int64 }

func (h *health) Add(other *health) {
	h.requests += other.requests
	h.errors += other.errors
	h.slow += other.slow
	h.slowErrors += other.slowErrors
}

// count adds n calls like the given one.
func (h *health) count(call sample, n int64) {
	h.requests += n
	if call.failed {
		h.errors += n
	}
	if call.slow {
		h.slow += n
	}
	if call.failed && call.slow {
		h.slowErrors += n
	}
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

	sliding *SlidingWindow // nil under Hystrix's rule
	latest  ring           // in place of window, if sliding counts calls
	// onTrial is set from the start of a half-open period until the circuit closes.
	// trials then takes the place of a SlidingWindow's calls.
	onTrial bool
	trials  health
}

func (c *counter) configure(s BreakerSettings) {
	c.volume, c.percent, c.threshold, c.length = s.RequestVolume, s.ErrorPercent, s.FailureThreshold, s.Window
	c.sliding = s.Sliding
	calls := 0
	switch {
	case s.Sliding == nil:
		c.window.resize(clock(), s.Window, s.Buckets)
	case s.Sliding.Calls == 0:
		c.window.resize(clock(), s.Sliding.Period, int(min(s.Sliding.Period/time.Second, MaxBuckets)))
	default:
		calls = s.Sliding.Calls
	}
	c.latest.resize(calls)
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
	switch {
	case c.sliding == nil:
	case c.onTrial:
		return c.trials
	case c.sliding.Calls > 0:
		return c.latest.sum
	}
	c.window.at(now)
	for i := range c.window.buckets {
		h.Add(&c.window.buckets[i])
	}
	return h
}

func (c *counter) reset() {
	clear(c.window.buckets)
	c.lastFailure, c.failures = 0, nil
	c.latest, c.onTrial = ring{size: c.latest.size}, false
}
