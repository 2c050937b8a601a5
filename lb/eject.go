package lb

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/virga/virga/registry"
)

// A node is tripped when it has failed often enough to be ejected. It is
// ejected when it is tripped and the limit on ejections allows it.

// outlierOdds is how unlikely a run of server errors must be, at the other
// instances' error rate, to be blamed on the instance. A run of five is enough if
// they have no errors, and it takes 16 if 30% of their answers are errors. Errors
// come in bursts, so a run longer than longestRun is no more unlikely.
const outlierOdds, longestRun = 1e-8, 20

// countError counts a Failure or a ServerError. It reports whether the instance is
// at fault, and not just one of its routes. n.mu is held.
func (n *node) countError(o Outcome, start, now time.Duration, v *view) bool {
	errors, threshold := n.errors.Add(1), int64(v.settings.Ejection.Failures)
	if errors == 1 {
		n.errorsFrom = start
	}
	switch {
	case o == Failure && n.answered.get() > start:
		return false // it has answered other calls in the meantime
	case o == Failure:
		n.streak.Add(1)
	case errors >= threshold && math.Pow(n.peerErrorRate(v.members, now), float64(min(errors, longestRun))) < outlierOdds:
		n.streak.Store(max(n.streak.Load()+1, threshold))
	default:
		n.streak.Store(0)
		return false
	}
	return true
}

// peerErrorRate returns the mean error rate of the other instances that have
// answered since n's errors began. If none has, it is zero when one of them may
// be able to take over, and otherwise one. n.mu is held.
func (n *node) peerErrorRate(members []*member, now time.Duration) float64 {
	var sum, count float64
	idle := false
	for _, m := range members {
		switch {
		case m.node == n || m.unresponsive(now):
		case m.answered.get() >= n.errorsFrom:
			sum += float64(m.failRate.Load()) / rateScale
			count++
		case m.waiting.Load() == 0 && m.errors.Load() == 0:
			idle = true
		}
	}
	switch {
	case count > 0:
		return sum / count
	case idle:
		return 0
	}
	return 1
}

// trip trips the node if it has failed often enough, and reports whether it did.
// n.mu is held.
func (n *node) trip(now time.Duration, e *Ejection) bool {
	streak := int(n.streak.Load())
	if e.Disabled || streak < e.Failures || n.tripped.get() > now {
		return false
	}
	wasHealthy := streak == e.Failures && now-n.trippedAt-n.ejectedFor > e.MaxDuration
	switch {
	case n.ejectedFor == 0 || wasHealthy:
		n.ejectedFor = min(e.Duration, e.MaxDuration)
	case n.ejectedFor > e.MaxDuration/2:
		n.ejectedFor = e.MaxDuration
	default:
		n.ejectedFor *= 2
	}
	n.trippedAt = now
	n.tripped.set(now + min(n.ejectedFor, math.MaxInt64-now))
	return true
}

// succeed counts a success and reports whether it ends a trip. n.mu is held.
func (n *node) succeed(start time.Duration) bool {
	if n.tripped.get() == 0 {
		n.streak.Store(0)
		return false
	}
	if start < n.trippedAt {
		return false // a call that began before the trip does not show a recovery
	}
	n.streak.Store(0)
	n.tripped.set(0)
	return true
}

// An event is an ejection or, if its duration is zero, a restoration.
type event struct {
	instance registry.Instance
	duration time.Duration
}

// eject decides which members are left out. It returns the changes, and when
// the decision has to be made again.
func eject(members []*member, e Ejection, now time.Duration) (events []event, expires time.Duration) {
	type trip struct {
		*member
		at, until time.Duration
	}
	var trips []trip
	restore := func(m *member) {
		if m.ejected.Swap(false) {
			m.warming.set(now)
			events = append(events, event{instance: m.instance})
		}
	}
	expires = math.MaxInt64
	for _, m := range members {
		m.mu.Lock()
		t := trip{m, m.trippedAt, m.tripped.get()}
		if t.until > now && !e.Disabled {
			trips = append(trips, t)
			expires = min(expires, t.until)
		} else {
			m.tripped.set(0)
			restore(m)
		}
		m.mu.Unlock()
	}
	// Past the limit, those that failed longest ago get calls again: in a
	// rolling restart they are the ones that are back.
	slices.SortStableFunc(trips, func(a, b trip) int { return cmp.Compare(b.at, a.at) })
	limit := min(len(members)*e.MaxPercent/100, len(members)-1)
	for i, t := range trips {
		if i >= limit {
			restore(t.member)
		} else if !t.ejected.Swap(true) {
			events = append(events, event{t.instance, t.until - now})
		}
	}
	return events, expires
}

func (b *Balancer) announce(e event) {
	log, hooks, inst := b.options.Logger, b.options.Hooks, e.instance
	if e.duration == 0 {
		if log != nil {
			log.Info("instance restored", "service", inst.Service, "instance", inst.Addr())
		}
		if hooks.Restored != nil {
			hooks.Restored(inst)
		}
		return
	}
	if log != nil {
		log.Warn("instance ejected after repeated failures", "service", inst.Service, "instance", inst.Addr(),
			"for", e.duration.Round(time.Millisecond))
	}
	if hooks.Ejected != nil {
		hooks.Ejected(inst, e.duration)
	}
}
