package shed

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A client that gives up sooner than this is ignored.
	minTimeout = 25 * time.Millisecond
	// No decision rests on fewer requests, or on a shorter time.
	minRequests = 8
	minWindow   = 50 * time.Millisecond
)

// A group is a set of requests that may share a bottleneck: those of one route,
// or those that wait for a processor. It detects their overload, and has a limiter
// while that lasts.
type group struct {
	name     string
	isQueue  bool // its requests are known to do nothing but wait in a queue
	inFlight atomic.Int64
	limiter  atomic.Pointer[limiter] // nil unless the group is limited

	mu       sync.Mutex
	window   window
	profile  profile
	lastUsed time.Duration

	// Only the tick uses the rest.
	graceUntil time.Duration // no limit starts before this
	warning    warning       // zero unless a recent window showed overload
}

// A warning records a window that showed overload. A second one starts a limit.
type warning struct {
	at, timeout time.Duration
	inFlight    int64
}

// An admission is a request's place in a group.
type admission struct {
	group       *group
	limiter     *limiter // nil if the group was not limited
	start       time.Duration
	concurrency int64 // requests in flight when it arrived, itself included
}

// admit gives a request a place, unless the group is at its limit.
func (g *group) admit(now time.Duration) (admission, bool) {
	l := g.limiter.Load()
	if l == nil {
		return admission{g, nil, now, g.inFlight.Add(1)}, true
	}
	concurrency, ok := l.acquire(g.inFlight.Load())
	if ok {
		g.inFlight.Add(1)
		l.admitted.Add(1)
	}
	return admission{g, l, now, concurrency}, ok
}

// refuses reports whether the group is at a confirmed limit. If so, it counts the
// request as one over the limit.
func (g *group) refuses() bool {
	l := g.limiter.Load()
	if l == nil || l.onTrial() {
		return false
	}
	_, ok := l.acquire(g.inFlight.Load())
	if ok {
		l.inFlight.Add(-1)
	}
	return !ok
}

// overdue reports whether a request that has waited this long to start should be
// refused in favor of newer ones.
func (g *group) overdue(wait time.Duration) bool {
	l := g.limiter.Load()
	return l != nil && wait > 2*time.Duration(l.target.Load())
}

func (a admission) release() {
	a.group.inFlight.Add(-1)
	if a.limiter != nil {
		a.limiter.inFlight.Add(-1)
	}
}

// record notes how long the request took, and whether its client gave up.
func (a admission) record(r request, duration time.Duration, abandoned bool) {
	if abandoned && r.timeout > 0 {
		duration = min(duration, r.timeout)
	}
	if abandoned && duration < minTimeout {
		return
	}
	s := sample{a.start, duration, int32(a.concurrency), abandoned} //nolint:gosec // memory runs out long before
	if a.limiter != nil {
		a.limiter.record(s)
	}
	g := a.group
	g.mu.Lock()
	defer g.mu.Unlock()
	g.window.add(s)
	g.profile.add(s)
}

// A change is the start of a limit or, if limit is zero, its end.
type change struct {
	route, reason string
	limit         int64
	timeout       time.Duration
}

// processState holds the facts about the whole process that affect a group.
type processState struct {
	// resumed means that the process has just been stopped for a while.
	resumed bool
	// maxCPUWait is zero unless the processors are overloaded. Then it is the
	// longest wait that they can explain.
	maxCPUWait time.Duration
}

// update starts, adjusts or ends the group's limit. It returns what to log, if anything.
func (g *group) update(now time.Duration, process processState) (c change, changed bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	inFlight := g.inFlight.Load()
	if inFlight > 0 || g.window.count() > 0 || g.lastUsed == 0 {
		g.lastUsed = now
	}

	l := g.limiter.Load()
	if l == nil {
		l = g.detect(now, inFlight, process)
		if l == nil {
			return c, false
		}
		g.limiter.Store(l)
		return change{route: g.name, limit: l.limit.Load(), timeout: l.timeout}, !l.onTrial()
	}

	g.window = window{opened: now}
	wasOnTrial := l.onTrial()
	reason := l.update(now, inFlight)
	if reason == "" {
		return change{route: g.name, limit: l.limit.Load(), timeout: l.timeout}, wasOnTrial && !l.onTrial()
	}
	if reason == noEffect {
		clear(g.profile[:]) // it was misleading
	}
	g.limiter.Store(nil)
	l.endTrial()
	return change{route: g.name, reason: reason}, !wasOnTrial
}

// detect returns a limiter when two windows close together have shown overload.
func (g *group) detect(now time.Duration, inFlight int64, process processState) *limiter {
	w, previous := g.window, g.warning
	if process.resumed || now < g.graceUntil || inFlight < minRequests && process.maxCPUWait == 0 {
		g.window, g.warning = window{opened: now}, warning{}
		return nil
	}
	mostlyWasted := w.abandoned.count > 0 && w.abandoned.seconds >= w.answered.seconds
	if now-w.opened < max(minWindow, previous.timeout/4) || mostlyWasted && w.abandoned.count < minRequests {
		return nil
	}
	g.window = window{opened: now}
	if w.opened-previous.at > 2*previous.timeout {
		previous, g.warning = warning{}, warning{}
	}
	if !mostlyWasted || !w.timedOut() {
		return nil
	}

	// The wait for a processor is known to be a queue. It may have produced few
	// responses to estimate from, so its capacity is a low guess.
	timeout := w.timeout()
	b := bottleneck{capacity: float64(inFlight) / 3 / timeout.Seconds()}
	certain := g.isQueue || timeout < process.maxCPUWait
	if !certain {
		var found bool
		b, found = g.profile.findQueue(timeout, w.maxAbandoned)
		if !found || w.bypassed() {
			return nil
		}
	}
	if previous.timeout == 0 || inFlight < previous.inFlight*3/4 { // a backlog that shrinks needs no limit
		g.warning = warning{now, timeout, inFlight}
		return nil
	}
	g.warning = warning{}
	l := newLimiter(now, timeout, b, inFlight)
	if certain {
		l.endTrial()
	}
	return l
}
