package resilience

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/internal/timing"
)

// ErrRateLimited means that a [RateLimit] was reached and the work did not run. It
// also matches [ErrRejected].
var ErrRateLimited = mark(errors.New("rate limit reached"), ErrRejected)

// A RateLimit lets a number of calls start in each period. Unused permits do not
// carry over to the next.
type RateLimit struct {
	// Name, if set, makes the commands of a [Set] that give it share their permits.
	Name   string
	Calls  int
	Period time.Duration
	// MaxWait is how long a call may wait for a later period. A call that would wait
	// longer, or past its context's deadline, is refused at once.
	MaxWait time.Duration
}

func (r *RateLimit) validate() error {
	if r == nil {
		return nil
	}
	return errors.Join(
		between("Calls", r.Calls, 1, MaxCount),
		between("Period", r.Period, 1, MaxDuration),
		within("MaxWait", r.MaxWait, MaxDuration),
	)
}

// WithRateLimit returns a function that calls f within the limit, and otherwise returns
// [ErrRateLimited], or the context's error if that ends during the wait. Make it once
// and keep it. If r is not valid, every call returns an error that says so.
func WithRateLimit[A, T any](r RateLimit, f func(context.Context, A) (T, error)) func(context.Context, A) (T, error) {
	if err := r.validate(); err != nil {
		return failing[A, T](fmt.Errorf("resilience: rate limit: %w", err))
	}
	l := &limiter{}
	l.configure(r)
	return func(ctx context.Context, arg A) (zero T, _ error) {
		if err := l.acquire(ctx); err != nil {
			return zero, err
		}
		return f(ctx, arg)
	}
}

// A limiter holds the permits of a RateLimit.
type limiter struct {
	name    string
	waiting atomic.Int64

	mu        sync.Mutex
	settings  RateLimit
	periodEnd instant
	permits   int64 // left in this period; negative if later ones are reserved
}

// configure keeps the permits that have been used, so that a refresh grants none.
func (l *limiter) configure(r RateLimit) {
	now := clock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.settings.Period == 0 {
		l.periodEnd = now + r.Period
	} else {
		l.refill(now)
	}
	l.permits += int64(r.Calls - l.settings.Calls)
	l.settings, l.periodEnd = r, min(l.periodEnd, now+r.Period)
}

func (l *limiter) refill(now instant) {
	if now < l.periodEnd {
		return
	}
	periods, calls := (now-l.periodEnd)/l.settings.Period+1, int64(l.settings.Calls)
	l.periodEnd += periods * l.settings.Period
	l.permits = min(l.permits+min(int64(periods), MaxCount)*calls, calls)
}

// reserve takes a permit, and returns how long it is until its period.
func (l *limiter) reserve(ctx context.Context) (wait time.Duration, ok bool) {
	longest := MaxDuration
	if deadline, ok := ctx.Deadline(); ok {
		longest = time.Until(deadline) - 1
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now := clock()
	l.refill(now)
	if l.permits <= 0 {
		reserved := min(time.Duration(-l.permits/int64(l.settings.Calls)), MaxDuration/l.settings.Period+1)
		wait = l.periodEnd - now + reserved*l.settings.Period
		if wait > min(l.settings.MaxWait, longest) {
			return 0, false
		}
	}
	l.permits--
	return wait, true
}

// acquire waits for a permit. That of a caller who leaves is not given to another,
// since later callers have already been given their periods.
func (l *limiter) acquire(ctx context.Context) error {
	wait, ok := l.reserve(ctx)
	if !ok {
		return ErrRateLimited
	}
	if wait == 0 {
		return nil
	}
	l.waiting.Add(1)
	defer l.waiting.Add(-1)
	if !timing.Sleep(ctx, wait) {
		return ctx.Err()
	}
	return nil
}

func (l *limiter) stats() RateLimitStats {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refill(clock())
	return RateLimitStats{Name: l.name, Available: l.permits, Waiting: l.waiting.Load()}
}
