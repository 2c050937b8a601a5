package lb

import (
	"math/rand/v2"
	"time"
)

const (
	// Two latencies count as equal if the larger is at most twice the smaller plus
	// this. Reacting to smaller differences, which are noise, would take traffic away
	// from healthy instances.
	latencySlack = 3 * time.Millisecond
	// Five failures in a row pass this rate, and so does a steady one in four.
	failingRate = rateScale / 4

	// An avoided instance is tried again after ten times its latency, so that
	// trials take a small share of anyone's time. The pause doubles with each trial.
	trialFactor   = 10
	minTrialPause = 100 * time.Millisecond
	maxTrialPause = 10 * time.Second
)

// choosePeakEWMA compares the instance whose turn it is with a random other one.
// Taking one of the two in rotation makes equals share calls exactly, where two
// random draws would only do so on average.
func choosePeakEWMA(p *pool, s *Settings, _ string, now time.Duration) *member {
	first := p.next(p.offset)
	if first.dueForTrial(now) {
		return first
	}
	second := p.randomExcept(first, first)
	best := better(first, second, s.SlowStart, now)
	if best.avoided.Load() && len(p.members) > 2 {
		// Both may be bad. If two of three instances are, that is one draw in three.
		best = better(best, p.randomExcept(first, second), s.SlowStart, now)
	}
	if best.avoided.Load() {
		best.clearAvoided() // none is better, so it becomes the baseline for the others
	}
	return p.orEjected(best, now)
}

// orEjected returns m, unless it has stalled and an ejected instance may be back.
func (p *pool) orEjected(m *member, now time.Duration) *member {
	if len(p.ejected) > 0 && m.stalled(now) {
		if other := p.ejected[rand.IntN(len(p.ejected))]; other.canReplace(m, now) {
			return other
		}
	}
	return m
}

// canReplace reports whether m is a better choice than o, which has stalled. The
// stall is happening now, while m's failures and slow start describe the past.
func (m *member) canReplace(o *member, now time.Duration) bool {
	if m.stalled(now) {
		return false
	}
	if m.streak.Load() == 0 && (m.answered.get() > o.awaited.get() || m.latency(now) < o.latency(now)) {
		return true
	}
	// It may still be down or slow and o merely busy, so it gets one call at a time.
	return (m.waiting.Load() == 0 || m.asked.Load() == 0) && now-m.failed.get() > minTrialPause
}

// better returns a unless there is a reason to prefer b.
func better(a, b *member, slowStart, now time.Duration) *member {
	latencyA, latencyB := a.latency(now), b.latency(now)
	loadA, loadB := float64(a.active.Load()), float64(b.active.Load())
	switch {
	case a.stalled(now) && b.canReplace(a, now):
		a.markAvoided()
		return b
	case b.stalled(now) && a.canReplace(b, now):
		b.markAvoided()
		return a
	case a.failsMoreThan(b, now):
		a.markAvoided()
		return b
	case b.failsMoreThan(a, now):
		b.markAvoided()
		return a
	case muchSlower(latencyA, latencyB) && b.proven.Load():
		a.markAvoided()
	case muchSlower(latencyB, latencyA) && a.proven.Load():
		b.markAvoided()
	default:
		if a.avoided.Load() != b.avoided.Load() {
			a.clearAvoided()
			b.clearAvoided()
		}
		// Load would favour a warming instance for being given less.
		if rampA, rampB := a.ramp(slowStart, now), b.ramp(slowStart, now); rampA != rampB {
			if rand.Float64()*max(rampA, rampB) > min(rampA, rampB) {
				if rampA < rampB {
					return b
				}
				return a
			}
		}
		if loadB*a.weight < loadA*b.weight {
			return b
		}
		return a
	}
	// Even a slow instance is the better choice once the other has a queue.
	if cost(latencyB, loadB)*a.weight < cost(latencyA, loadA)*b.weight {
		return b
	}
	return a
}

// muchSlower is false against an instance that has no estimate yet.
func muchSlower(a, b time.Duration) bool { return b > 0 && a > 2*b+latencySlack }

func cost(latency time.Duration, load float64) float64 { return float64(latency) * (load + 1) }

// failsMoreThan reports whether m's error rate is a reason to prefer o. Errors
// that a route may have caused are not a reason if o is failing or much slower: an
// instance that gets few calls, or answers none, has a low rate whatever its
// state.
func (m *member) failsMoreThan(o *member, now time.Duration) bool {
	if rate := m.failRate.Load(); rate <= failingRate || rate <= 2*o.failRate.Load() {
		return false
	}
	return m.streak.Load() > 0 || o.streak.Load() == 0 && !muchSlower(o.latency(now), m.latency(now))
}

// ramp is the part of its share that slow start allows the instance. Only the
// ratio of two ramps matters, so instances that start together are not held back.
func (n *node) ramp(slowStart, now time.Duration) float64 {
	age := now - n.warming.get()
	if slowStart < 0 || age >= slowStart {
		return 1
	}
	return max(0.1, float64(age)/float64(slowStart))
}

func (n *node) markAvoided() {
	if !n.avoided.Load() {
		n.avoided.Store(true)
	}
}

func (n *node) clearAvoided() {
	n.avoided.Store(false)
	n.probes.Store(0)
}

// dueForTrial reports, to one caller only, that an avoided instance should get a
// call. Nothing else could show that it has recovered.
func (n *node) dueForTrial(now time.Duration) bool {
	if !n.avoided.Load() {
		return false
	}
	pause := max(trialFactor*min(n.latency(now), maxTrialPause), minTrialPause) << min(n.probes.Load(), 7)
	last := n.probed.get()
	if now-max(last, n.chosen.get()) < min(pause, maxTrialPause) || !n.probed.CompareAndSwap(int64(last), int64(now)) {
		return false
	}
	n.probes.Add(1)
	return true
}
