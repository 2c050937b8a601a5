package client

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/virga/virga/internal/transport/outbound"
	"github.com/virga/virga/lb"
	"github.com/virga/virga/resilience"
)

// A run is one request on its way through the retry loop. It belongs to one
// goroutine at a time.
type run struct {
	*call
	// request is the pattern for the attempts, but for its Body.
	request *http.Request
	body    io.ReadCloser // nil while an attempt has it
	front   front
	choice  lb.Request
	addrs   [2]string // backs choice.Tried

	// detached means that the run outlives the caller's patience, so that no
	// instance is told of a deadline.
	detached bool
	// repeatable means that the request may be applied twice.
	repeatable bool
	// unsentOnly means that only a request that was never started is resent.
	unsentOnly bool
	// insistsOnTLS means that the caller asked for it, whatever the instance offers.
	insistsOnTLS bool
	hasBody      bool
	openEnded    bool
}

// A front is a way into the retry loop.
type front uint8

const (
	rawFront     front = iota // the response body is the caller's to read
	forwardFront              // likewise, and nothing is added to the request
	typedFront                // each attempt reads the response body
)

// execute makes attempts until one gives an answer worth having or no more are
// allowed, and returns the last. Its response, if any, is the caller's to close.
func (r *run) execute(ctx context.Context) (*attempt, error) {
	r.hasBody = outbound.HasBody(r.request)
	// A body that is not in memory comes at its sender's pace.
	r.openEnded = outbound.OpenEnded(r.request) || r.hasBody && r.request.GetBody == nil
	defer func() {
		if r.body != nil {
			_ = r.body.Close()
		}
	}()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if r.noteDeadline(ctx).IsZero() {
		r.detached = r.method.outlivesCaller()
	}
	notes := notesFrom(ctx)
	safe := r.request.Method == http.MethodGet || r.request.Method == http.MethodHead || notes.idempotent
	r.repeatable = !r.unsentOnly && (safe || r.config.Retry.AllMethods)
	r.choice = notes.choice
	r.choice.Tried = append(r.addrs[:0], r.choice.Tried...)
	r.service.budget.deposit(r.Start)

	pick, err := r.firstPick(ctx)
	if err != nil {
		// There is nothing for the breaker to spare, and an open one would go on
		// refusing calls after the first instance had come up.
		return nil, resilience.Excuse(err)
	}
	var a *attempt
	sameLeft, nextLeft := r.config.Retry.SameInstance, r.config.Retry.NextInstance
	if delay, tried := r.hedgeDelay(ctx, safe), len(r.choice.Tried); delay > 0 {
		a = r.race(ctx, pick, delay)
		if !r.config.Hedge.Enabled && len(r.choice.Tried) > tried+1 {
			nextLeft-- // the second attempt was the retry
		}
	} else {
		a = r.prepare(ctx, pick, false)
		a.send()
	}

	for n := 0; r.worthRetrying(a) && sameLeft+nextLeft > 0; n++ {
		if overloaded(a.response) {
			if sameLeft = 0; nextLeft == 0 {
				break
			}
		}
		stay := sameLeft > 0
		if stay {
			sameLeft--
		} else {
			sameLeft, nextLeft = r.config.Retry.SameInstance, nextLeft-1
		}
		pick, ok, err := r.beforeRetry(ctx, a, stay, n)
		if err != nil {
			return nil, err
		}
		if !ok {
			break
		}
		r.service.retries.Add(1)
		a = r.prepare(ctx, pick, false)
		a.send()
	}
	if a.upload != nil {
		a.upload.give()
	}
	if a.err == nil {
		r.answered(a.Status)
	}
	return a, a.err
}

// firstPick picks an instance, waiting for the registry's first answer if that
// is what is missing.
func (r *run) firstPick(ctx context.Context) (lb.Pick, error) {
	pick, err := r.service.balancer.Pick(r.choice)
	if err == nil {
		return pick, nil
	}
	if r.config.subscription == nil {
		if len(r.config.instances) == 0 {
			err = errNoSource
		}
		return pick, err
	}
	if err := awaitRegistry(ctx, r.config.subscription, r.config.ConnectTimeout+r.config.ReadTimeout); err != nil {
		return pick, err
	}
	return r.service.balancer.Pick(r.choice)
}

// worthRetrying reports whether a failed in a way that another attempt could
// mend, without the risk of applying the request twice against its sender's wish.
func (r *run) worthRetrying(a *attempt) bool {
	switch {
	case a.final:
		return false
	case a.err != nil:
		return !a.sent || r.repeatable
	case a.Outcome == Refused:
		return true
	}
	return r.repeatable && (unavailable(a.Status) || slices.Contains(r.config.Retry.Statuses, a.Status))
}

// unavailable reports whether a status blames the instance, not the request.
func unavailable(status int) bool {
	return status == http.StatusBadGateway || status == http.StatusServiceUnavailable || status == http.StatusGatewayTimeout
}

// beforeRetry finds the instance, time, budget and body for retry number n,
// counted from zero. If it reports false, the last attempt stands; otherwise
// that has been discarded, and any backoff is over.
func (r *run) beforeRetry(ctx context.Context, last *attempt, stay bool, n int) (pick lb.Pick, ok bool, err error) {
	oneShot := r.hasBody && r.request.GetBody == nil
	if oneShot && !last.upload.reclaimable() {
		return pick, false, nil
	}
	if stay {
		pick = last.pick.Again()
	} else if pick, err = r.service.balancer.Pick(r.choice); err != nil {
		return pick, false, nil // the last attempt says more than that no instance is left
	}

	now := time.Now()
	revisit := slices.Contains(r.choice.Tried, pick.Addr())
	wait := r.backoff(last, revisit, n, now)
	deadline, bounded := ctx.Deadline()
	switch {
	case revisit && overloaded(last.response):
		r.gaveUp("no other instance to try")
	case bounded && deadline.Sub(now) < wait+time.Millisecond,
		wait > max(r.config.ReadTimeout, r.config.Retry.MaxBackoff):
		r.gaveUp("no time to retry")
	// A connection that was refused put no load on anything.
	case !last.harmless() && !r.mayRetry(now):
		r.gaveUp("retry budget spent")
	case oneShot:
		// Only now, since this may break the last attempt's connection.
		r.body = last.upload.reclaim()
		ok = r.body != nil
	default:
		ok = true
	}
	if !ok {
		pick.Release()
		return pick, false, nil
	}

	if wait > 0 {
		pick.Release()
	}
	last.discard()
	if wait <= 0 {
		return pick, true, nil
	}
	timer := time.NewTimer(wait - time.Since(now))
	defer timer.Stop()
	select {
	case <-timer.C:
		return pick.Again(), true, nil
	case <-ctx.Done():
		return pick, false, ctx.Err()
	}
}

// backoff returns how long to wait before the next attempt. The wait is for the
// instance's sake, so there is none for one that this call has not troubled yet.
func (r *run) backoff(last *attempt, revisit bool, n int, now time.Time) time.Duration {
	var wait time.Duration
	if revisit && !last.harmless() {
		retry := r.config.Retry
		gap := min(retry.Backoff<<min(n, 16), retry.MaxBackoff)
		gap += rand.N(gap/2 + 1)
		wait = min(gap, retry.MaxBackoff) - now.Sub(last.Start)
	}
	// A rate limit is usually the whole service's.
	if last.response != nil && (revisit || last.Status == http.StatusTooManyRequests) {
		wait = max(wait, retryAfter(last.response.Header.Get("Retry-After"), now))
	}
	return max(wait, 0)
}

// retryAfter reads a Retry-After header. It returns zero for a malformed one.
func retryAfter(value string, now time.Time) time.Duration {
	if value == "" {
		return 0
	}
	// Out of range, ParseUint returns the largest value.
	if seconds, _ := strconv.ParseUint(value, 10, 32); seconds > 0 {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(value); err == nil {
		return min(max(at.Sub(now), 0), 1<<32*time.Second)
	}
	return 0
}

// grant returns the time that an instance may take over an attempt that starts
// now, or zero if it is not to be told.
func (r *run) grant(ctx context.Context, now time.Time) time.Duration {
	limit := r.config.ReadTimeout
	switch {
	case r.detached:
		return 0
	case r.openEnded:
		// Our own clocks stop during an upload, and the instance's would not.
		ctx, limit = r.caller, 0
	}
	if deadline, ok := ctx.Deadline(); ok && (limit == 0 || deadline.Sub(now) < limit) {
		return max(deadline.Sub(now), 1)
	}
	return limit
}

// takeBody gives req the body for the next attempt.
func (r *run) takeBody(req *http.Request) (err error) {
	if !r.hasBody {
		return nil
	}
	req.Body, r.body = r.body, nil
	if req.Body == nil {
		if req.Body, err = r.request.GetBody(); err != nil {
			return fmt.Errorf("%w: %w", ErrRequestBody, err)
		}
	}
	return nil
}
