package shed

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A limit ends after this long with at most one request over it for every so
	// many admitted. Chance alone causes a few.
	calmPeriod, admittedPerExcess = 3 * time.Second, 20
	// It also ends after this many cuts in a row that did not reduce the latency.
	// A confirmed limit gets more while nothing is answered: the bottleneck has
	// stalled, and will be overloaded again when it resumes.
	maxFailedCuts, maxFailedCutsStalled = 2, 30
)

// The reasons why a limit ends.
const (
	loadFell = "the load has fallen"
	noEffect = "admitting less did not help"
)

// A limiter is an adaptive concurrency limit for an overloaded group. It adjusts
// the limit to keep the latency at a target. By Little's law the two are
// proportional while there is a queue; if they prove not to be, there is none.
//
// A limiter starts on trial, because a dependency that slows down steadily looks
// exactly like a growing queue until fewer requests are sent to it. During the
// trial, requests over the limit wait. They are refused only once the limit has
// been seen to reduce the latency.
type limiter struct {
	limit, target atomic.Int64
	inFlight      atomic.Int64 // of the requests that it admitted
	// draining means that requests from before the limiter count against the
	// limit. They stop counting when they stop finishing: those left are streams.
	draining         atomic.Bool
	admitted, excess atomic.Uint64
	trialEnded       chan struct{}

	mu      sync.Mutex
	lastCut time.Duration // requests from before this say nothing about the limit
	window  window        // opens when its first request finishes

	// Only the tick uses the rest.
	timeout, serviceTime time.Duration
	lastProgress         time.Duration
	calmSince            counts // since when few requests have been over the limit
	excessBeforeWindow   uint64
	backlog              int64 // requests from before the limiter, at backlogAt
	backlogAt            time.Duration
	latencyBeforeCut     time.Duration // zero unless the last window led to a cut
	failedCuts           int
	limitBeforeCuts      float64
}

// counts is a limiter's counters at one moment.
type counts struct {
	at               time.Duration
	admitted, excess uint64
}

func newLimiter(now, timeout time.Duration, b bottleneck, backlog int64) *limiter {
	l := &limiter{
		trialEnded: make(chan struct{}), timeout: timeout, serviceTime: b.serviceTime, lastProgress: now,
		calmSince: counts{at: now}, backlog: backlog, backlogAt: now, latencyBeforeCut: timeout,
	}
	l.setLimit(b.capacity * l.retarget().Seconds())
	l.limitBeforeCuts = float64(l.limit.Load())
	l.draining.Store(true)
	return l
}

func (l *limiter) onTrial() bool {
	select {
	case <-l.trialEnded:
		return false
	default:
		return true
	}
}

// endTrial wakes the requests that wait. Only the tick may call it.
func (l *limiter) endTrial() {
	if l.onTrial() {
		close(l.trialEnded)
	}
}

// retarget sets and returns the target latency. It leaves clients a wide margin,
// and keeps enough of a queue that the bottleneck is never idle.
func (l *limiter) retarget() time.Duration {
	target := max(l.timeout/3, l.serviceTime*3/2, minTimeout)
	l.target.Store(int64(target))
	return target
}

func (l *limiter) setLimit(limit float64) {
	l.limit.Store(int64(math.Ceil(min(max(limit, 1), math.MaxInt32))))
}

// acquire takes a place, given how many requests the whole group has in flight.
// It returns how many then count against the limit.
func (l *limiter) acquire(groupInFlight int64) (concurrency int64, ok bool) {
	concurrency = l.inFlight.Add(1)
	if l.draining.Load() {
		concurrency = max(concurrency, groupInFlight+1)
	}
	if concurrency > l.limit.Load() {
		l.inFlight.Add(-1)
		l.excess.Add(1)
		return 0, false
	}
	return concurrency, true
}

func (l *limiter) record(s sample) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.start >= l.lastCut {
		l.window.add(s)
	}
}

// update adjusts the limit, and returns the reason to end it, if there is one.
func (l *limiter) update(now time.Duration, groupInFlight int64) (reason string) {
	admitted, excess := l.admitted.Load(), l.excess.Load()
	if excess-l.calmSince.excess > (admitted-l.calmSince.admitted)/admittedPerExcess {
		l.calmSince = counts{now, admitted, excess}
	} else if now-l.calmSince.at >= calmPeriod {
		return loadFell
	}
	if l.draining.Load() && now-l.backlogAt >= l.timeout {
		backlog := groupInFlight - l.inFlight.Load()
		l.draining.Store(backlog > 0 && l.backlog-backlog > l.limit.Load()/4)
		l.backlog, l.backlogAt, l.lastProgress = backlog, now, now
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	w, target := &l.window, time.Duration(l.target.Load())
	if w.count() == 0 {
		w.opened = now
		if now-l.lastProgress > calmPeriod+2*l.timeout {
			return noEffect // every place is held by a request that does not finish
		}
		return ""
	}
	if age := now - w.opened; age < max(target, minWindow) || w.count() < minRequests && age < 2*l.timeout {
		return ""
	}
	reason = l.adjust(now, target, excess > l.excessBeforeWindow)
	l.window, l.lastProgress, l.excessBeforeWindow = window{opened: now}, now, excess
	return reason
}

// adjust acts on a complete window, in which the limit was exceeded or not.
func (l *limiter) adjust(now, target time.Duration, exceeded bool) (reason string) {
	w := &l.window
	latency, limit := max(w.answered.mean(), 1), float64(l.limit.Load())
	wasting := w.abandoned.seconds > w.answered.seconds/4 && w.timedOut()
	if wasting {
		latency = w.timeout()
		l.timeout, l.serviceTime = min(l.timeout, latency), min(l.serviceTime, latency/2)
		target = l.retarget()
	} else if l.onTrial() {
		// A shorter queue is still a queue. Responses that are very quick show
		// only that the slow ones have yet to finish, or that the trouble is over.
		switch typical := w.answered.weightedMean(); {
		case typical > max(l.timeout/3*2, target):
			latency = max(typical, 2*target) // a slow window, however many quick responses it has
		case typical > l.timeout/8:
			l.endTrial()
			l.latencyBeforeCut = 0
		case !exceeded:
			return loadFell
		}
	}
	if !wasting && latency <= target*5/4 {
		l.latencyBeforeCut = 0
		if latency < target && exceeded {
			l.setLimit(min(max(w.concurrency()*float64(target)/float64(latency), limit), 2*limit))
		}
		return ""
	}

	// On trial every slow window counts as a failure, so that the trial is short.
	l.failedCuts++
	if !l.onTrial() && (l.latencyBeforeCut == 0 || latency < l.latencyBeforeCut*9/10) {
		l.failedCuts, l.limitBeforeCuts = 0, limit
	}
	stalled := w.answered.count == 0 && !l.onTrial()
	if l.failedCuts < maxFailedCuts || stalled && l.failedCuts < maxFailedCutsStalled {
		l.setLimit(min(limit, w.concurrency()) * min(max(float64(target)/float64(latency), 1.0/3), 0.8))
		l.lastCut, l.latencyBeforeCut = now, latency
		return ""
	}

	// There is no queue: the work itself has become slower.
	if wasting || l.onTrial() {
		return noEffect
	}
	l.serviceTime, l.timeout = latency, max(l.timeout, latency)
	l.retarget()
	l.setLimit(l.limitBeforeCuts)
	l.latencyBeforeCut, l.failedCuts = 0, 0
	return ""
}
