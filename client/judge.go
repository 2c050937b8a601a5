package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/transport/outbound"
	"github.com/virga/virga/lb"
)

// deadlineMargin is the most by which two clocks set to one deadline are taken
// to differ.
const deadlineMargin = 10 * time.Millisecond

// judge settles the attempt's Outcome and errors, and returns what they say
// about the instance.
func (a *attempt) judge(now time.Time) lb.Outcome {
	if a.upload != nil {
		if err := a.upload.end(); err != nil && a.err != nil && a.ctx.Err() == nil {
			a.err = fmt.Errorf("%w: %w", ErrRequestBody, err)
		}
		a.run.noteDeadline(a.ctx)
	}
	a.Err = a.err

	// An instance that was told of a deadline fails when that comes, and word of
	// it can beat our own timer. It is the same timeout all the same.
	var margin time.Duration
	failed := a.err != nil || a.Status >= http.StatusInternalServerError
	if failed {
		margin = min(a.told/50, deadlineMargin)
	}
	deadline, bounded := a.ctx.Deadline()
	switch {
	case a.err != nil && callersFault(a.err):
		a.Outcome, a.final = Canceled, true
		return lb.Canceled
	case errors.Is(a.err, ErrResponseTooLarge):
		a.Outcome, a.final = Answered, true
		return lb.Success
	case bounded && deadline.Sub(now) <= margin, a.err != nil && a.ctx.Err() != nil:
		return a.judgeEnd(deadline)
	case failed && a.err == nil && a.told > 0 && a.Duration >= a.told-margin:
		a.Err, a.err = outbound.ErrReadTimeout, outbound.ErrReadTimeout
	case a.err == nil:
		return a.judgeAnswer()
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

func (a *attempt) judgeAnswer() lb.Outcome {
	a.Outcome = Answered
	if reason, ok := httpapi.Refused(a.response); ok {
		switch a.Outcome = Refused; reason {
		case httpapi.Expired:
			return lb.Canceled
		case httpapi.Overloaded:
			return lb.Busy
		}
		return lb.Failure
	}
	switch {
	case a.hurried():
		return lb.Canceled
	case a.Status >= http.StatusInternalServerError:
		return a.run.service.routeErrors.failed(&a.run.Call, a.Instance)
	}
	a.run.service.routeErrors.succeeded(&a.run.Call)
	return lb.Success
}

// overloaded reports whether resp is the refusal of an instance that sheds load.
// Such an instance is well, and doing all it can: were its refusals to open a
// circuit, the calls that it does answer would be lost too.
func overloaded(resp *http.Response) bool {
	if resp == nil {
		return false
	}
	reason, _ := httpapi.Refused(resp)
	return reason == httpapi.Overloaded
}

// hurried reports whether an instance answered 504 to a deadline that a proxy's
// client chose. That must not count against it, or anyone could open a circuit.
func (a *attempt) hurried() bool {
	if a.Status != http.StatusGatewayTimeout || a.run.front != forwardFront || a.told == 0 {
		return false
	}
	deadline, ok := a.run.caller.Deadline()
	return ok && deadline.Sub(a.Start) <= a.told
}

// judgeEnd judges an attempt that ended because the whole call did.
func (a *attempt) judgeEnd(deadline time.Time) lb.Outcome {
	if a.ctx.Err() == nil {
		// The context is about to end, and the command must see that first.
		overdue := time.NewTimer(time.Until(deadline) + time.Second)
		defer overdue.Stop()
		select {
		case <-a.ctx.Done():
		case <-overdue.C:
		}
	}
	if a.err, a.Err = a.ctx.Err(), context.Cause(a.ctx); a.err == nil {
		a.err, a.Err = context.DeadlineExceeded, context.DeadlineExceeded
	} else if a.overtaken.Load() {
		a.Err = errOvertaken
	}
	a.final, a.Status, a.Outcome = true, 0, Canceled
	if !errors.Is(a.err, context.DeadlineExceeded) || a.run.callerGone() {
		return lb.Canceled
	}
	if a.Outcome, a.Err = TimedOut, nil; a.Number > 1 {
		return lb.Canceled // it had only the time that others left
	}
	return lb.Failure
}

// callersFault reports whether err says nothing about the service.
func callersFault(err error) bool {
	return errors.Is(err, ErrRequestBody) || errors.Is(err, outbound.ErrInvalidRequest)
}

// harmless reports whether the attempt failed without reaching anything, as
// when a connection is refused.
func (a *attempt) harmless() bool {
	op, ok := errors.AsType[*net.OpError](a.err)
	return ok && a.Outcome == NotSent && op.Op == "dial"
}
