package client

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/resilience"
)

// A call is the record of one call. The caller may read it while the work is still
// running, since a command that times out does not wait for its work.
type call struct {
	Call
	client  *Client
	method  *method
	service *service
	config  *config
	circuit *resilience.Circuit
	caller  context.Context
	cause   *Error // the error that was passed to the fallback
	run     run    // used only by the command's work
	// tokenRejected means that the service answered 401 to the client's own token.
	tokenRejected atomic.Bool

	mu       sync.Mutex
	deadline time.Time
	attempts []Attempt
	inline   [1]Attempt
	status   int    // of the response that the retry loop ended with
	note     string // why there was no further attempt
}

// begin starts a call to m. If it fails, the call must still be ended.
func (c *call) begin(ctx context.Context, m *method, httpMethod, path string, limit int) (_ context.Context, err error) {
	s := m.service
	c.method, c.service, c.config = m, s, s.config.Load()
	c.Service, c.Command, c.Group = s.name, m.name, m.group
	c.run.call = c
	s.calls.Add(1)
	s.inFlight.Add(1)
	ctx = c.startRecord(ctx, s.client, httpMethod, path)
	if s.client.closed.Load() {
		return ctx, ErrClosed
	}
	c.circuit, err = m.bind(c.config, limit)
	return ctx, err
}

func (c *call) startRecord(ctx context.Context, client *Client, httpMethod, path string) context.Context {
	if httpMethod == "" {
		httpMethod = http.MethodGet
	}
	c.client, c.Method, c.Path, c.Start, c.attempts = client, httpMethod, path, time.Now(), c.inline[:0]
	if start := client.hooks.CallStart; start != nil {
		ctx = start(ctx, c.Call)
	}
	c.caller = ctx
	return ctx
}

// callerGone reports whether the caller has left or run out of time.
func (c *call) callerGone() bool {
	deadline, ok := c.caller.Deadline()
	return c.caller.Err() != nil || ok && time.Until(deadline) <= 0
}

// noteDeadline records and returns the deadline of the command's context.
func (c *call) noteDeadline(ctx context.Context) time.Time {
	deadline, _ := ctx.Deadline()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deadline = deadline
	return deadline
}

// attemptStarted returns the attempt's number.
func (c *call) attemptStarted(a Attempt) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	a.Number = len(c.attempts) + 1
	c.attempts = append(c.attempts, a)
	return a.Number
}

func (c *call) attemptEnded(a Attempt) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.attempts[a.Number-1] = a
}

// loopEnded records the result of the retry loop, whose last attempt was a.
func (c *call) loopEnded(a *attempt) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.note = c.run.loop.GaveUp
	if a.err == nil {
		c.status = a.Status
	}
}

// snapshot returns the attempts so far. An attempt that was canceled by the end of the
// call may still be running, and is given the outcome that it will have.
func (c *call) snapshot() (attempts []Attempt, deadline time.Time, note string) {
	c.mu.Lock()
	attempts, deadline, note = slices.Clip(c.attempts), c.deadline, c.note
	// An attempt that has ended is never written again, and can be shared.
	if slices.ContainsFunc(attempts, func(a Attempt) bool { return a.Outcome == Running }) {
		attempts = slices.Clone(attempts)
	}
	c.mu.Unlock()
	for i := range attempts {
		a := &attempts[i]
		if a.Outcome != Running {
			continue
		}
		a.Duration = time.Since(a.Start)
		switch {
		case deadline.IsZero() && c.method.outlivesCaller():
		case c.callerGone():
			a.Outcome = Canceled
		default:
			a.Outcome = TimedOut
		}
	}
	return attempts, deadline, note
}

// newError returns the error of a call that failed for the given cause.
func (c *call) newError(cause error) *Error {
	e := &Error{Service: c.Service, Command: c.Command, Method: c.Method, Elapsed: time.Since(c.Start), Err: cause}
	e.tokenRejected = c.tokenRejected.Load()
	var deadline time.Time
	e.Attempts, deadline, e.note = c.snapshot()
	if !deadline.IsZero() {
		e.Left, e.hasDeadline = max(time.Until(deadline), 0), true
	}
	e.Attempts = slices.Clone(e.Attempts) // an error that is kept must not keep the request
	if c.circuit != nil {
		e.Breaker, e.hasBreaker = c.circuit.State(), true
	}
	return e
}

// end finishes the call, given the command's error, and returns the error for the
// caller.
func (c *call) end(ctx context.Context, err error) error {
	failure := c.cause
	if err != nil {
		var fallbackErr error
		if failed, ok := err.(*resilience.Error); ok { //nolint:errorlint // one further in is another command's
			err, fallbackErr = failed.Cause, failed.Fallback
		}
		if failure == nil {
			failure = c.newError(err)
		}
		if fallbackErr != nil && fallbackErr != error(failure) { //nolint:errorlint // a fallback may hand its cause back
			// The fallback may have kept its cause, so that is left as it was.
			failure = new(*failure)
			failure.Fallback = fallbackErr
		}
		err = failure
	}
	c.report(ctx, failure)
	c.service.inFlight.Add(-1)
	return err
}

// report tells the counters, the log and the hook how the call ended.
func (c *call) report(ctx context.Context, failure *Error) {
	c.mu.Lock()
	status := c.status
	c.mu.Unlock()
	logged := c.config != nil && *c.config.Log
	failed := status >= http.StatusInternalServerError ||
		failure != nil && !isClientError(failure.Err) && !errors.Is(failure.Err, context.Canceled)
	if failed && c.service != nil {
		c.service.failures.Add(1)
	}
	if !logged && c.client.hooks.CallEnd == nil {
		return
	}

	ended := c.Call
	ended.Duration, ended.Status, ended.Fallback = time.Since(c.Start), status, c.cause != nil
	ended.Attempts, ended.Deadline, _ = c.snapshot()
	if failure != nil {
		ended.Err = failure
	}
	if c.circuit != nil {
		ended.Breaker = c.circuit.State()
	}
	if logged {
		attrs := []slog.Attr{
			slog.String("service", ended.Service), slog.String("method", ended.Method), slog.String("path", ended.Path),
			slog.Int("status", status), slog.Duration("took", ended.Duration), slog.Int("attempts", len(ended.Attempts)),
		}
		if failure != nil {
			attrs = append(attrs, slog.String("error", failure.Error()))
		}
		c.client.logger.LogAttrs(ctx, slog.LevelInfo, "call", attrs...)
	}
	if end := c.client.hooks.CallEnd; end != nil {
		end(ctx, ended)
	}
}
