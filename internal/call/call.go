// Package call has what calls to a service share, whatever their protocol: the
// balancer, the retry budget, backoff, hedging and the retry loop. A [Protocol]
// makes the attempts and classifies their results.
package call

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/virga/virga/internal/timing"
	"github.com/virga/virga/lb"
)

// A Call is one request in the retry loop. Set its fields, and call Run once.
type Call struct {
	Target   *Target
	Settings *Settings
	Protocol Protocol
	Route    Route
	Start    time.Time
	// CallerDeadline is the caller's own deadline, without the command's timeout.
	// It is zero if there is none, or if the call runs on after it.
	CallerDeadline time.Time
	// Choice is passed to the balancer.
	Choice lb.Request
	// Repeatable means that the request may be applied twice, and Hedgeable that
	// two attempts may also run at the same time.
	Repeatable, Hedgeable bool

	// GaveUp is set by Run. It says why a retry that Settings allow was not made.
	GaveUp string

	tried [2]string // backs Choice.Tried
}

// A finished is an attempt that has been sent.
type finished struct {
	Result
	attempt Attempt
	pick    lb.Pick
}

// Run makes attempts until one needs no retry or no more are allowed. It returns
// that attempt, whether it succeeded or failed, and has discarded the others. It
// returns an error only if there is no instance, or if ctx ends between attempts.
func (c *Call) Run(ctx context.Context) (Attempt, error) {
	c.Choice.Tried = append(c.tried[:0], c.Choice.Tried...)
	c.Target.budget.Deposit(c.Start)
	pick, err := c.firstPick(ctx)
	if err != nil {
		return nil, err
	}

	var last finished
	sameLeft, nextLeft := c.Settings.SameInstance, c.Settings.NextInstance
	if delay, tried := c.hedgeDelay(ctx), len(c.Choice.Tried); delay > 0 {
		last = c.race(ctx, pick, delay)
		if !c.Settings.Hedge && len(c.Choice.Tried) > tried+1 {
			nextLeft-- // the second attempt was the retry
		}
	} else {
		last = c.send(c.prepare(ctx, Try{Pick: pick}), pick)
	}

	for n := 0; c.worthRetrying(&last.Result); n++ {
		if last.Overloaded {
			sameLeft = 0
		}
		if sameLeft+nextLeft <= 0 {
			break
		}
		stay := sameLeft > 0
		if stay {
			sameLeft--
		} else {
			sameLeft, nextLeft = c.Settings.SameInstance, nextLeft-1
		}
		pick, wait, ok := c.planRetry(ctx, &last, stay, n)
		if !ok {
			break
		}
		due := time.Now().Add(wait)
		if wait > 0 {
			pick.Release() // a call that waits is no load on the instance
		}
		last.attempt.Discard()
		if wait > 0 {
			if !timing.Sleep(ctx, time.Until(due)) {
				return nil, ctx.Err()
			}
			pick = pick.Again()
		}
		c.Target.Retries.Add(1)
		last = c.send(c.prepare(ctx, Try{Pick: pick}), pick)
	}
	return last.attempt, nil
}

// firstPick picks an instance. If there is none, it waits for the registry's
// first answer and for Settings.Await.
func (c *Call) firstPick(ctx context.Context) (lb.Pick, error) {
	s := c.Settings
	pick, err := c.Target.Balancer.Pick(c.Choice)
	switch {
	case err == nil:
		return pick, nil
	case s.Subscription == nil && s.Listed == 0:
		return pick, ErrNoSource
	}
	var outage error
	if s.Subscription != nil {
		outage = AwaitRegistry(ctx, s.Subscription, s.ConnectTimeout+s.ReadTimeout)
	}
	if s.Await != nil && ctx.Err() == nil {
		s.Await(ctx)
	}
	if err := ctx.Err(); err != nil {
		return pick, err
	}
	pick, err = c.Target.Balancer.Pick(c.Choice)
	if err != nil {
		return pick, cmp.Or(outage, err)
	}
	return pick, nil
}

func (c *Call) prepare(ctx context.Context, try Try) Attempt {
	c.Choice.Tried = append(c.Choice.Tried, try.Pick.Addr())
	return c.Protocol.Prepare(ctx, try)
}

func (c *Call) send(a Attempt, pick lb.Pick) finished {
	result := a.Send()
	if result.Latency > 0 && c.Settings.Hedge && c.Settings.HedgeDelay == 0 {
		c.Target.latencies.add(result.Latency, c.Settings.HedgePercentile)
	}
	return finished{result, a, pick}
}

// worthRetrying reports whether another attempt could do better, without the risk
// of applying twice a request that is not repeatable.
func (c *Call) worthRetrying(r *Result) bool { return r.Retryable && (!r.Sent || c.Repeatable) }

// planRetry finds the instance, the backoff, the budget and the request for retry
// number n, counted from zero. It reports false if one of them is missing.
func (c *Call) planRetry(ctx context.Context, last *finished, stay bool, n int) (pick lb.Pick, wait time.Duration, ok bool) {
	var err error
	if stay {
		pick = last.pick.Again()
	} else {
		pick, err = c.Target.Balancer.Pick(c.Choice)
	}
	if err != nil {
		return pick, 0, false // the last attempt's result is more useful than this error
	}

	now := time.Now()
	revisit := slices.Contains(c.Choice.Tried, pick.Addr())
	wait = c.backoff(&last.Result, revisit, n, now)
	deadline, bounded := ctx.Deadline()
	switch {
	case revisit && last.Overloaded:
		c.GaveUp = "no other instance to try"
	case bounded && deadline.Sub(now) < wait+time.Millisecond,
		wait > max(c.Settings.ReadTimeout, c.Settings.MaxBackoff):
		c.GaveUp = "no time to retry"
	case last.Unreachable:
		ok = true // it caused no load, so the retry is free
	default:
		ok = c.spendBudget(now)
		if !ok {
			c.GaveUp = "retry budget spent"
		}
	}
	if ok {
		ok = last.attempt.Reclaim()
	}
	if !ok {
		pick.Release()
	}
	return pick, wait, ok
}

// backoff returns how long to wait before the next attempt. The wait protects the
// instance, so there is none for one that this call has not tried, unless
// [Settings.Wait] follows an attempt that was sent.
func (c *Call) backoff(last *Result, revisit bool, n int, now time.Time) time.Duration {
	var wait time.Duration
	switch s := c.Settings; {
	case s.Wait != nil && (revisit || last.Sent):
		wait = s.Wait(n + 1)
	case revisit:
		gap := timing.Backoff{First: s.Backoff, Max: s.MaxBackoff, Jitter: 0.5}.Delay(n + 1)
		wait = gap - now.Sub(last.Start)
	}
	if revisit || last.RateLimited {
		wait = max(wait, last.RetryAfter)
	}
	return max(wait, 0)
}

// spendBudget takes a retry or a hedge from the target's budget, or counts a denial.
func (c *Call) spendBudget(now time.Time) bool {
	ok := c.Target.budget.Withdraw(now, c.Settings.BudgetPercent, c.Settings.BudgetMinimum, c.Route.Method, c.Route.Path)
	if !ok {
		c.Target.Denied.Add(1)
	}
	return ok
}
