package client

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/internal/timing/lazyctx"
	"github.com/virga/virga/lb"
)

var errOvertaken = errors.New("another attempt answered first")

// hedgeDelay returns how long the first attempt has to itself, or zero if there
// is to be no hedge.
func (r *run) hedgeDelay(ctx context.Context, safe bool) time.Duration {
	switch {
	case !safe, r.unsentOnly, r.openEnded, len(r.request.Header["Upgrade"]) > 0:
		return 0
	case r.config.Hedge.Enabled:
		return cmp.Or(r.config.Hedge.Delay, r.service.latencies.percentile())
	}
	return r.earlyRetryDelay(ctx)
}

// earlyRetryDelay is for a call whose caller's deadline comes before, or hardly
// after, the read timeout, as it does in any service that is called with the
// same timeouts as its own. A retry after that timeout would be too late, and a
// frozen instance would cost the call. So from this delay on the instance is
// probed, in time to make the retry at about half of the deadline if it has stopped.
func (r *run) earlyRetryDelay(ctx context.Context) time.Duration {
	theirs, bounded := r.caller.Deadline()
	if !bounded || r.detached || r.config.Retry.NextInstance == 0 || len(r.config.instances) == 1 {
		return 0
	}
	left, read := theirs.Sub(r.Start), r.config.ReadTimeout
	if ours, _ := ctx.Deadline(); ours.Before(theirs) || left > read+read/4 {
		return 0 // the command's own timeout ends the call, or there is time
	}
	return max(left/2-probeTime, left/4)
}

// awaitStop waits until the instance of pick stops answering altogether. It
// reports false if ctx ends first.
func (r *run) awaitStop(ctx context.Context, pick lb.Pick) bool {
	for ctx.Err() == nil {
		if r.config.prober.stopped(ctx, pick, r.secure(pick)) {
			return true
		}
	}
	return false
}

// race makes the first attempt and, if that takes longer than delay, a second
// beside it: at once with hedging, and otherwise only if the instance has stopped.
// It returns the better, having discarded the other. The first runs on the calling
// goroutine, so a call that needs no second starts none.
func (r *run) race(ctx context.Context, pick lb.Pick, delay time.Duration) *attempt {
	v := &rivalry{run: r}
	v.firstRunning.Parent = context.Background()
	v.first = r.prepareRival(ctx, pick, false)
	v.hedging.Add(1)
	timer := time.AfterFunc(delay, func() {
		defer v.hedging.Done()
		if r.config.Hedge.Enabled || r.awaitStop(&v.firstRunning, pick) {
			v.hedge(ctx)
		}
	})
	v.send(v.first)
	if !timer.Stop() {
		v.firstRunning.Cancel(context.Canceled)
		v.hedging.Wait()
	}

	switch first, second := v.first, v.second; {
	case second == nil:
		return first
	case v.winner == second, v.winner == nil && !first.final && first.response == nil:
		first.discard()
		return second
	default:
		second.discard()
		return first
	}
}

// A rivalry is the state of a race.
type rivalry struct {
	run          *run
	first        *attempt
	firstRunning lazyctx.Context // ends with the first attempt
	hedging      sync.WaitGroup

	mu             sync.Mutex
	over           bool // the first has ended, so no hedge may start
	second, winner *attempt
}

func (v *rivalry) hedge(ctx context.Context) {
	v.mu.Lock()
	late := v.over
	v.mu.Unlock()
	if late {
		return
	}
	a := v.run.prepareHedge(ctx, v.first.Instance)
	if a == nil {
		return
	}
	v.mu.Lock()
	if v.second = a; v.winner != nil {
		a.overtake()
	}
	v.mu.Unlock()
	v.send(a)
}

// send makes an attempt, and stops its rival if it wins.
func (v *rivalry) send(a *attempt) {
	a.send()
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.over = true; v.winner != nil || !v.run.conclusive(a) {
		return
	}
	if v.winner = a; a != v.first {
		v.first.overtake()
	} else if v.second != nil {
		v.second.overtake()
	}
}

// prepareRival is prepare for an attempt that can be stopped alone.
func (r *run) prepareRival(ctx context.Context, pick lb.Pick, hedge bool) *attempt {
	own := &lazyctx.Context{Parent: ctx}
	a := r.prepare(own, pick, hedge)
	a.own = own
	return a
}

func (a *attempt) overtake() {
	a.overtaken.Store(true)
	a.own.Cancel(context.Canceled)
}

// conclusive reports whether an attempt makes its rival pointless.
func (r *run) conclusive(a *attempt) bool { return a.err == nil && !r.worthRetrying(a) }

// prepareHedge returns nil if there is no other instance, or no budget.
func (r *run) prepareHedge(ctx context.Context, rival string) *attempt {
	if ctx.Err() != nil {
		return nil
	}
	pick, err := r.service.balancer.Pick(r.choice)
	if err != nil {
		return nil
	}
	if pick.Addr() == rival {
		pick.Release()
		return nil
	}
	if !r.mayRetry(time.Now()) {
		pick.Release()
		return nil
	}
	r.service.hedges.Add(1)
	return r.prepareRival(ctx, pick, true)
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

func (l *latencies) add(d time.Duration, h *Hedge) {
	if h.Delay > 0 {
		return
	}
	l.mu.Lock()
	if len(l.recent) < latencySamples {
		l.recent = append(l.recent, d)
	} else {
		l.recent[l.count%latencySamples] = d
	}
	var sorted []time.Duration
	if l.count++; l.count%latencyRefresh == 0 {
		sorted = slices.Clone(l.recent)
	}
	l.mu.Unlock()

	if sorted != nil {
		slices.Sort(sorted)
		at := int(float64(len(sorted)) * cmp.Or(h.Percentile, 95) / 100)
		l.current.Store(int64(max(sorted[at], time.Millisecond)))
	}
}
