package lb

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/registry"
)

// A member is an instance as last listed, with what is known of its address.
type member struct {
	*node
	instance registry.Instance
	weight   float64
}

// A node holds the statistics of one address. Picks read them without the lock.
// Points in time are measured from the Balancer's epoch.
type node struct {
	addr string
	hash uint64

	active   atomic.Int32  // picked and not released
	waiting  atomic.Int32  // picked and not reported
	asked    atomic.Int32  // attempts begun since the last answer, or since none was waiting
	failRate atomic.Int32  // moving average, out of rateScale
	streak   atomic.Int64  // failures in a row that are the instance's own
	errors   atomic.Int64  // failures and server errors since the last success
	probes   atomic.Int32  // trial picks since it was marked as avoided
	proven   atomic.Bool   // it has had a success, so its estimate is more than a lower bound
	avoided  atomic.Bool   // PeakEWMA found it much worse than another
	ejected  atomic.Bool   // left out of the current view
	estimate atomicTime    // peak-weighted moving average of the latency
	awaited  atomicTime    // when the first attempt in asked began
	chosen   atomicTime    // the last pick for a first attempt
	answered atomicTime    // the last answer
	warming  atomicTime    // when slow start began
	tripped  atomicTime    // when its ejection is due to end, or zero
	picks    atomic.Uint64 // total
	failures atomic.Uint64 // total
	probed   atomicTime    // the last pick made on trial
	failed   atomicTime    // the last failure

	mu         sync.Mutex
	previous   time.Duration // the latency reported last
	sampled    time.Duration // when that was
	unanswered time.Duration // spent on calls canceled since the last success
	errorsFrom time.Duration // the start of the first attempt counted in errors
	trippedAt  time.Duration
	ejectedFor time.Duration // the length of the last ejection
}

type atomicTime struct{ atomic.Int64 }

func (a *atomicTime) get() time.Duration  { return time.Duration(a.Load()) }
func (a *atomicTime) set(d time.Duration) { a.Store(int64(d)) }

const (
	rateScale = 1 << 16
	// An estimate is out of date after this many times its own length.
	staleAfter = 4
	// An instance has stalled if it is silent for twice the estimate plus this.
	stallSlack = 100 * time.Millisecond
)

// join resets the statistics of an instance that has just come up.
func (n *node) join(now time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.previous, n.unanswered, n.ejectedFor = 0, 0, 0
	n.streak.Store(0)
	n.errors.Store(0)
	n.estimate.set(0)
	n.failRate.Store(0)
	n.tripped.set(0)
	n.ejected.Store(false)
	n.proven.Store(false)
	n.warming.set(now)
	n.clearAvoided()
}

// latency is the estimate, or how long the instance has kept silent if that is
// longer. Silence reveals a stalled instance long before any call to it ends.
func (n *node) latency(now time.Duration) time.Duration { return max(n.estimate.get(), n.silence(now)) }

// silence returns how long the instance has answered nothing although it was
// asked. One unanswered call is not enough, since it may just be a heavy one. Nor
// are calls from before its last answer, which may be long polls.
func (n *node) silence(now time.Duration) time.Duration {
	if n.waiting.Load() < 2 || n.asked.Load() < 2 {
		return 0
	}
	return now - n.awaited.get()
}

// stalled reports whether the instance has kept silent far longer than is usual
// for it.
func (n *node) stalled(now time.Duration) bool { return n.silence(now) > 2*n.estimate.get()+stallSlack }

// unresponsive reports whether the instance itself is failing or has stalled.
func (n *node) unresponsive(now time.Duration) bool { return n.streak.Load() > 0 || n.stalled(now) }

// await counts an attempt that begins to wait for the instance.
func (n *node) await(now time.Duration) {
	if n.waiting.Add(1) == 1 {
		n.asked.Store(0)
	}
	if n.asked.Add(1) == 1 {
		n.awaited.set(now)
	}
}

// markAnswered records an answer of any kind.
func (n *node) markAnswered(now time.Duration) {
	n.answered.set(now)
	n.asked.Store(0)
}

// record records one outcome, and reports whether a new view is needed.
func (n *node) record(o Outcome, start, now time.Duration, v *view) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	took := now - start
	if o == Canceled {
		// Waits that end with no answer add up. A hedge cuts each one short, and
		// would otherwise hide how slow the instance is.
		n.unanswered += took
		took = min(n.unanswered, 4*took)
	}
	if o == Success || took > n.estimate.get() && o != RouteError {
		// A quick failure or cancellation does not make an instance look fast.
		n.sample(took, now)
	}
	n.waiting.Add(-1)
	if o != Failure && o != Canceled {
		n.markAnswered(now)
	}
	rate := n.failRate.Load()
	switch o {
	case Success:
		n.unanswered = 0
		if !n.proven.Load() {
			n.proven.Store(true)
		}
		if rate > 0 {
			// An avoided instance gets few calls, so each has to count for more.
			if n.avoided.Load() {
				rate /= 2
			}
			n.failRate.Store(rate * 15 / 16)
			n.errors.Store(0)
		}
		return n.succeed(start)
	case Failure, ServerError:
		n.failures.Add(1)
		n.failed.set(now)
		n.failRate.Store(rate + (rateScale-rate)/16)
		return n.countError(o, start, now, v) && n.trip(now, &v.settings.Ejection)
	case Busy:
		n.failRate.Store(rate + (rateScale-rate)/16)
		return false
	default:
		return false
	}
}

// sample moves the estimate: up at once when two calls are slow, together or in
// a row, and down gradually. A single slow call, such as the one that opens a
// connection, would otherwise cost a healthy instance its traffic.
func (n *node) sample(took, now time.Duration) {
	estimate := n.estimate.get()
	switch {
	case took >= estimate:
		estimate = min(took, max(n.previous, n.latency(now)))
	case n.probes.Load() > 0 || now-n.sampled > staleAfter*estimate:
		estimate = took
	default:
		estimate -= (estimate - took) / 4
	}
	n.estimate.set(estimate)
	n.previous, n.sampled = took, now
}

func (n *node) stats(now time.Duration, inst registry.Instance) InstanceStats {
	return InstanceStats{
		Instance: inst,
		Active:   int(n.active.Load()),
		Latency:  n.latency(now),
		Picks:    n.picks.Load(),
		Failures: n.failures.Load(),
		Streak:   int(n.streak.Load()),
		Ejected:  n.ejected.Load(),
	}
}
