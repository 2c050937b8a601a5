package call

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/internal/timing/lazyctx"
	"github.com/virga/virga/lb"
)

// hedgeDelay returns how long the first attempt runs alone, or zero if there is to
// be no hedge.
func (c *Call) hedgeDelay(ctx context.Context) time.Duration {
	switch {
	case !c.Hedgeable:
		return 0
	case c.Settings.Hedge:
		return c.Target.HedgeDelay(c.Settings)
	}
	return c.earlyRetryDelay(ctx)
}

// earlyRetryDelay is for a call whose caller's deadline comes before, or just
// after, the read timeout, as it does in any service that is called with the
// same timeouts as its own. A retry after that timeout would be too late, and a
// frozen instance would fail the call. So from this delay on the instance is
// probed, in time to make the retry at about half of the deadline if it has stopped.
func (c *Call) earlyRetryDelay(ctx context.Context) time.Duration {
	if c.CallerDeadline.IsZero() || c.Settings.NextInstance == 0 || c.Settings.Alone {
		return 0
	}
	left, read := c.CallerDeadline.Sub(c.Start), c.Settings.ReadTimeout
	if ours, _ := ctx.Deadline(); ours.Before(c.CallerDeadline) || left > read+read/4 {
		return 0 // the command's own timeout ends the call, or there is time
	}
	return max(left/2-ProbeTimeout, left/4)
}

// awaitStop waits until the instance of pick stops answering altogether. It
// reports false if ctx ends first.
func (c *Call) awaitStop(ctx context.Context, pick lb.Pick) bool {
	for ctx.Err() == nil {
		if c.Target.Stopped(ctx, pick, c.Protocol) {
			return true
		}
	}
	return false
}

// race makes the first attempt and, if that takes longer than delay, a second
// beside it: at once with hedging, and otherwise only if the instance has stopped.
// It returns the better, having discarded the other. The first runs on the calling
// goroutine, so a call that needs no second starts none.
func (c *Call) race(ctx context.Context, pick lb.Pick, delay time.Duration) finished {
	r := &race{call: c}
	r.firstRunning.Parent = context.Background()
	r.first = c.prepareRacer(ctx, pick, false)
	r.hedging.Add(1)
	timer := time.AfterFunc(delay, func() {
		defer r.hedging.Done()
		if c.Settings.Hedge || c.awaitStop(&r.firstRunning, r.first.pick) {
			r.hedge(ctx)
		}
	})
	r.send(r.first)
	if !timer.Stop() {
		r.firstRunning.Cancel(context.Canceled)
		r.hedging.Wait()
	}

	switch first, second := r.first, r.second; {
	case second == nil:
		return first.finished
	case r.winner == second, r.winner == nil && first.Retryable && !first.Answered:
		first.attempt.Discard()
		return second.finished
	default:
		second.attempt.Discard()
		return first.finished
	}
}

// A race is the state of a first attempt and its hedge.
type race struct {
	call         *Call
	first        *racer
	firstRunning lazyctx.Context // ends with the first attempt
	hedging      sync.WaitGroup

	mu             sync.Mutex
	over           bool // the first has ended, so no hedge may start
	second, winner *racer
}

// A racer is an attempt in a race, with a context that cancels it alone.
type racer struct {
	lazyctx.Context
	finished
	overtaken atomic.Bool
}

func (c *Call) prepareRacer(ctx context.Context, pick lb.Pick, hedge bool) *racer {
	a := &racer{}
	a.Parent, a.pick = ctx, pick
	a.attempt = c.prepare(&a.Context, Try{Pick: pick, Hedge: hedge, racer: a})
	return a
}

func (a *racer) overtake() {
	a.overtaken.Store(true)
	a.Cancel(context.Canceled)
}

// hedge makes the second attempt, if there is another instance and budget for it.
func (r *race) hedge(ctx context.Context) {
	r.mu.Lock()
	late := r.over
	r.mu.Unlock()
	if late || ctx.Err() != nil {
		return
	}
	c := r.call
	pick, err := c.Target.Balancer.Pick(c.Choice)
	if err != nil {
		return
	}
	allowed := pick.Addr() != r.first.pick.Addr() && c.spendBudget(time.Now())
	if !allowed {
		pick.Release()
		return
	}
	c.Target.Hedges.Add(1)
	a := c.prepareRacer(ctx, pick, true)
	r.mu.Lock()
	r.second = a
	if r.winner != nil {
		a.overtake()
	}
	r.mu.Unlock()
	r.send(a)
}

// send makes an attempt. If it is the first with an answer that needs no retry,
// it wins, and the other is canceled.
func (r *race) send(a *racer) {
	a.Result = r.call.send(a.attempt, a.pick).Result
	r.mu.Lock()
	defer r.mu.Unlock()
	r.over = true
	if r.winner != nil || !a.Answered || r.call.worthRetrying(&a.Result) {
		return
	}
	r.winner = a
	if a != r.first {
		r.first.overtake()
	} else if r.second != nil {
		r.second.overtake()
	}
}

// latencies follows a percentile of the time that good answers take.
type latencies struct {
	current atomic.Int64

	mu     sync.Mutex
	recent []time.Duration // a ring
	count  int
}

const (
	latencySamples = 512
	latencyRefresh = 32 // samples between two calculations
)

// percentile returns zero until there are enough samples.
func (l *latencies) percentile() time.Duration { return time.Duration(l.current.Load()) }

func (l *latencies) add(d time.Duration, percentile float64) {
	l.mu.Lock()
	if len(l.recent) < latencySamples {
		l.recent = append(l.recent, d)
	} else {
		l.recent[l.count%latencySamples] = d
	}
	var sorted []time.Duration
	l.count++
	if l.count%latencyRefresh == 0 {
		sorted = slices.Clone(l.recent)
	}
	l.mu.Unlock()

	if sorted != nil {
		slices.Sort(sorted)
		at := int(float64(len(sorted)) * cmp.Or(percentile, 95) / 100)
		l.current.Store(int64(max(sorted[at], time.Millisecond)))
	}
}
