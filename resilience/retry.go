package resilience

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/virga/virga/internal/call/budget"
	"github.com/virga/virga/internal/timing"
)

// MaxAttempts bounds [Retry.Attempts].
const MaxAttempts = 100

// A Backoff gives the waits that follow consecutive failures.
type Backoff struct {
	// First is the wait after one failure. No wait is longer than Max, if that is set.
	First, Max time.Duration
	// Multiplier is the growth after each further failure. Zero means none.
	Multiplier float64
	// Jitter, from 0 to 1, is the fraction by which a wait is randomly longer or shorter.
	Jitter float64
}

// Delay returns the wait after the given number of failures, counted from 1.
func (b Backoff) Delay(failures int) time.Duration { return b.delay(failures, 2*rand.Float64()-1) }

// delay takes the share of the jitter to apply, from -1 to 1.
func (b Backoff) delay(failures int, luck float64) time.Duration {
	growth := min(math.Pow(cmp.Or(b.Multiplier, 1), float64(failures-1)), float64(MaxDuration))
	return time.Duration(min(float64(b.First)*growth*(1+luck*b.Jitter), float64(cmp.Or(b.Max, MaxDuration))))
}

func (b Backoff) validate() error {
	return errors.Join(
		within("First", b.First, MaxDuration),
		within("Max", b.Max, MaxDuration),
		between("Multiplier", b.Multiplier, 0, MaxCount),
		between("Jitter", b.Jitter, 0, 1),
	)
}

// A Retry says when failed work is run again.
//
// A retry is made only if its wait ends before the context's deadline, and only
// within a budget: 20% of the calls of the last ten seconds, or 100 if that is more.
type Retry struct {
	// Name, if set, makes the commands of a [Set] that give it share their budget and
	// their statistics.
	Name string
	// Attempts is the most that a call makes, including the first.
	Attempts int
	// Wait is the time between the end of an attempt and the start of the next.
	Wait Backoff
	// On reports whether an error is worth a retry. By default every error is, except a
	// [BadRequest].
	On func(error) bool `json:"-"`
}

// Matches reports whether err is worth a retry.
func (r *Retry) Matches(err error) bool {
	if r.On != nil {
		return err != nil && r.On(err)
	}
	return err != nil && !isBadRequest(err)
}

// MaxWait returns the longest that the waits of one call take together.
func (r *Retry) MaxWait() (total time.Duration) {
	for n := 1; n < r.Attempts; n++ {
		total = min(total+r.Wait.delay(n, 1), MaxDuration)
	}
	return total
}

func (r *Retry) validate() error {
	if r == nil {
		return nil
	}
	return errors.Join(between("Attempts", r.Attempts, 1, MaxAttempts), r.Wait.validate())
}

// WithRetry returns a function that calls f again when it fails, so f must be safe
// to repeat. It returns the result of the last attempt. Make it once and keep it, since
// it holds the budget. If r is not valid, every call returns an error that says so.
func WithRetry[A, T any](r Retry, f func(context.Context, A) (T, error)) func(context.Context, A) (T, error) {
	if err := r.validate(); err != nil {
		return failing[A, T](fmt.Errorf("resilience: retry: %w", err))
	}
	state := newRetryState("")
	return func(ctx context.Context, arg A) (T, error) {
		return retrying(&r, state, func(ctx context.Context) (T, error) { return f(ctx, arg) })(ctx)
	}
}

// Repeatable returns the command for work that is safe to run again. Only such work
// is retried as the command's [Settings.Retry] says. The attempts share one timeout,
// and count as one call. Streams are never retried.
func (c Command[T]) Repeatable() Command[T] {
	c.repeatable = true
	return c
}

// Retry returns the command's retry settings, or nil if it has none, for work that
// makes its own retries as package client does. The settings must not be modified.
func (c *Circuit) Retry() *Retry { return c.plan.Load().Retry }

// CountAttempts adds a call whose work made its own retries to the [RetryStats].
func (c *Circuit) CountAttempts(attempts int, failed bool) {
	if state := c.plan.Load().retries; state != nil {
		state.count(attempts, failed)
	}
}

// retryState is what the calls under one Retry share.
type retryState struct {
	name                    string
	budget                  *budget.Budget
	succeeded, failed       atomic.Int64 // at the first attempt
	recovered, failedAnyway atomic.Int64
}

func newRetryState(name string) *retryState { return &retryState{name: name, budget: budget.New()} }

func (s *retryState) count(attempts int, failed bool) {
	switch {
	case attempts > 1 && failed:
		s.failedAnyway.Add(1)
	case attempts > 1:
		s.recovered.Add(1)
	case failed:
		s.failed.Add(1)
	default:
		s.succeeded.Add(1)
	}
}

func retrying[T any](r *Retry, state *retryState, work Work[T]) Work[T] {
	return func(ctx context.Context) (T, error) {
		state.budget.Deposit(time.Now())
		for n := 1; ; n++ {
			value, err := work(ctx)
			// A tolerated failure has a result, which a retry would leak.
			if n == r.Attempts || !r.Matches(err) || errors.Is(err, errTolerated) || !state.await(ctx, r.Wait.Delay(n)) {
				state.count(n, err != nil)
				return value, err
			}
		}
	}
}

// await waits before a retry. It reports false if there is no time or budget for one.
func (s *retryState) await(ctx context.Context, wait time.Duration) bool {
	return ctx.Err() == nil && endsInTime(ctx, wait) &&
		s.budget.Withdraw(time.Now(), budget.DefaultPercent, budget.DefaultMinimum, "", "") && timing.Sleep(ctx, wait)
}

// endsInTime reports whether a wait would end before the deadline of ctx.
func endsInTime(ctx context.Context, wait time.Duration) bool {
	deadline, ok := ctx.Deadline()
	return !ok || time.Until(deadline) > wait
}
