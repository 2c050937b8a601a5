package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/virga/virga/httpapi"
	core "github.com/virga/virga/internal/call"
	"github.com/virga/virga/internal/transport/outbound"
	"github.com/virga/virga/lb"
)

// deadlineMargin is the largest expected difference between two timers for the same
// deadline.
const deadlineMargin = 10 * time.Millisecond

var errOvertaken = errors.New("another attempt answered first")

// classify sets the attempt's Outcome and errors, and returns what they say
// about the instance.
func (a *attempt) classify(now time.Time) lb.Outcome {
	if a.upload != nil {
		if err := a.upload.end(); err != nil && a.err != nil && a.ctx.Err() == nil {
			a.err = fmt.Errorf("%w: %w", ErrRequestBody, err)
		}
		a.run.noteDeadline(a.ctx)
	}
	a.Err = a.err

	// An instance that was sent a deadline fails the request when it passes, and that
	// response can arrive before our own timer fires. Both count as a timeout.
	var margin time.Duration
	failed := a.err != nil || a.Status >= http.StatusInternalServerError
	if failed {
		margin = min(a.sentTimeout/50, deadlineMargin)
	}
	deadline, hasDeadline := a.ctx.Deadline()
	switch {
	case a.err != nil && callersFault(a.err):
		a.Outcome, a.final = Canceled, true
		return lb.Canceled
	case errors.Is(a.err, ErrResponseTooLarge):
		a.Outcome, a.final = Answered, true
		return lb.Success
	case hasDeadline && deadline.Sub(now) <= margin, a.err != nil && a.ctx.Err() != nil:
		return a.classifyEnd(deadline)
	case failed && a.err == nil && a.sentTimeout > 0 && a.Duration >= a.sentTimeout-margin:
		a.Err, a.err = outbound.ErrReadTimeout, outbound.ErrReadTimeout
	case a.err == nil:
		return a.classifyAnswer()
	}
	switch {
	case !a.sent:
		a.Outcome = NotSent
	case errors.Is(a.err, ErrTimeout):
		a.Outcome, a.Status = TimedOut, 0
	default:
		a.Outcome = Broken
	}
	return lb.Failure
}

func (a *attempt) classifyAnswer() lb.Outcome {
	a.Outcome = Answered
	if a.refusal != "" {
		a.Outcome = Refused
		switch a.refusal {
		case httpapi.Expired:
			return lb.Canceled
		case httpapi.Overloaded:
			return lb.Busy
		}
		return lb.Failure
	}
	switch {
	case a.missedClientDeadline():
		return lb.Canceled
	case a.Status >= http.StatusInternalServerError:
		return a.run.service.RouteErrors.Failed(a.run.loop.Route, a.Instance)
	}
	a.run.service.RouteErrors.Succeeded(a.run.loop.Route)
	return lb.Success
}

// overloaded reports whether resp is the refusal of an instance that sheds load. Such
// an instance is healthy. If its refusals opened a circuit, the calls that it does
// answer would be lost too.
func overloaded(resp *http.Response) bool {
	if resp == nil {
		return false
	}
	reason, _ := httpapi.Refused(resp)
	return reason == httpapi.Overloaded
}

// missedClientDeadline reports whether an instance answered 504 to a deadline that a proxy's
// client chose. That must not count against it, or anyone could open a circuit.
func (a *attempt) missedClientDeadline() bool {
	if a.Status != http.StatusGatewayTimeout || a.run.front != forwardFront || a.sentTimeout == 0 {
		return false
	}
	deadline, ok := a.run.caller.Deadline()
	return ok && deadline.Sub(a.Start) <= a.sentTimeout
}

// classifyEnd classifies an attempt that ended because the whole call did.
func (a *attempt) classifyEnd(deadline time.Time) lb.Outcome {
	if a.ctx.Err() == nil {
		// The context is about to end, and the command must see that first.
		overdue := time.NewTimer(time.Until(deadline) + time.Second)
		defer overdue.Stop()
		select {
		case <-a.ctx.Done():
		case <-overdue.C:
		}
	}
	a.err, a.Err = a.ctx.Err(), context.Cause(a.ctx)
	if a.err == nil {
		a.err, a.Err = context.DeadlineExceeded, context.DeadlineExceeded
	} else if a.try.Overtaken() {
		a.Err = errOvertaken
	}
	a.final, a.Status, a.Outcome = true, 0, Canceled
	if !errors.Is(a.err, context.DeadlineExceeded) || a.run.callerGone() {
		return lb.Canceled
	}
	a.Outcome, a.Err = TimedOut, nil
	if a.Number > 1 {
		return lb.Canceled // it had only the time that others left
	}
	return lb.Failure
}

// callersFault reports whether err says nothing about the service.
func callersFault(err error) bool {
	return errors.Is(err, ErrRequestBody) || errors.Is(err, outbound.ErrInvalidRequest)
}

// result tells the retry loop how an attempt that has been classified ended.
func (a *attempt) result(now time.Time) core.Result {
	r := a.run
	result := core.Result{Start: a.Start, Answered: a.err == nil, Sent: a.sent && a.Outcome != Refused}
	if a.Outcome == Answered && a.Status < http.StatusInternalServerError {
		result.Latency = max(a.Duration, 1)
	}
	failed := r.config.retries(a)
	if r.retry != nil {
		listed := a.err == nil && slices.Contains(r.config.Retry.Statuses, a.Status)
		failed = failed && !result.Sent || listed || r.retry.Matches(a.failure())
	}
	result.Retryable = failed && !a.final && (!r.oneShot() || a.upload.reclaimable())
	switch {
	case !result.Retryable:
	case a.err != nil:
		op, ok := errors.AsType[*net.OpError](a.err)
		result.Unreachable = ok && a.Outcome == NotSent && op.Op == "dial"
	default:
		result.Overloaded = a.refusal == httpapi.Overloaded
		result.RateLimited = a.Status == http.StatusTooManyRequests
		if a.response != nil {
			result.RetryAfter = retryAfter(a.response.Header.Get("Retry-After"), now)
		}
	}
	return result
}

// unavailable reports whether a status blames the instance, not the request.
func unavailable(status int) bool {
	return status == http.StatusBadGateway || status == http.StatusServiceUnavailable || status == http.StatusGatewayTimeout
}
