package client

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/lb"
)

var errOvertaken = errors.New("another attempt answered first")

// hedgeDelay returns how long the first attempt has to itself, or zero if there
// is to be no hedge.
func (r *run) hedgeDelay(ctx context.Context, safe bool) time.Duration {
	switch {
	case !safe, r.unsentOnly, r.openEnded, r.hasBody && r.request.GetBody == nil, len(r.request.Header["Upgrade"]) > 0:
		return 0
	case r.config.Hedge.Enabled:
		return cmp.Or(r.config.Hedge.Delay, r.service.latencies.percentile())
	}
	return r.earlyRetryDelay(ctx)
}

// earlyRetryDelay is for a call whose caller's deadline comes before, or hardly
// after, the read timeout, as it does in any service that is called with the
// same timeouts as its own. A retry after that timeout would be too late, and a
// frozen instance would cost the call. So the retry is made at half time, beside
// the first attempt, which may yet be merely slow.
func (r *run) earlyRetryDelay(ctx context.Context) time.Duration {
	theirs, bounded := r.caller.Deadline()
	if !bounded || r.detached || r.config.Retry.NextInstance == 0 {
		return 0
	}
	left, read := theirs.Sub(r.Start), r.config.ReadTimeout
	if ours, _ := ctx.Deadline(); ours.Before(theirs) || left > read+read/4 {
		return 0 // the command's own timeout ends the call, or there is time
	}
	return left / 2
}

// answersWithin reports whether the latest good answer was that quick. If not,
// the service may be slow as a whole, and a second attempt would only load it.
func (s *service) answersWithin(limit time.Duration) bool {
	took := time.Duration(s.latestAnswer.Load())
	return took > 0 && took < limit
}

// race makes the first attempt and, if that takes longer than delay, a second
// beside it. It returns the better, having discarded the other. The first runs
// on the calling goroutine, so a call that needs no hedge starts none.
func (r *run) race(ctx context.Context, pick lb.Pick, delay time.Duration) *attempt {
	firstCtx, stopFirst := context.WithCancelCause(ctx)
	first := r.prepare(firstCtx, pick, false)
	first.stop = stopFirst

	var (
		mu      sync.Mutex
		over    bool // the first has ended, so no hedge may start
		winner  *attempt
		second  *attempt
		stopped = make(chan struct{})
	)
	finish := func(a *attempt) {
		mu.Lock()
		defer mu.Unlock()
		over = true
		if winner != nil || !r.conclusive(a) {
			return
		}
		winner = a
		if a != first {
			first.stop(errOvertaken)
		} else if second != nil {
			second.stop(errOvertaken)
		}
	}
	timer := time.AfterFunc(delay, func() {
		defer close(stopped)
		mu.Lock()
		late := over
		mu.Unlock()
		if late || !r.config.Hedge.Enabled && !r.service.answersWithin(delay) {
			return
		}
		a := r.prepareHedge(ctx, first.Instance)
		if a == nil {
			return
		}
		mu.Lock()
		if second = a; winner != nil {
			a.stop(errOvertaken)
		}
		mu.Unlock()
		a.send()
		finish(a)
	})
	first.send()
	finish(first)
	if !timer.Stop() {
		<-stopped
	}

	switch {
	case second == nil:
		return first
	case winner == second, winner == nil && !first.final && first.response == nil:
		first.discard()
		return second
	}
	second.discard()
	return first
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
	if !r.service.budget.withdraw(time.Now(), r.config.Retry) {
		r.service.denied.Add(1)
		pick.Release()
		return nil
	}
	r.service.hedges.Add(1)
	ctx, stop := context.WithCancelCause(ctx)
	a := r.prepare(ctx, pick, true)
	a.stop = stop
	return a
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
