package client

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	core "github.com/virga/virga/internal/call"
	"github.com/virga/virga/internal/transport/outbound"
	"github.com/virga/virga/resilience"
)

// A run is the HTTP side of one request in the retry loop: its [core.Protocol]. It
// belongs to one goroutine at a time.
type run struct {
	*call
	loop core.Call
	// request is the template for the attempts, except for its Body.
	request *http.Request
	body    io.ReadCloser // nil while an attempt has it
	front   front
	retry   *resilience.Retry // the command's, which replaces the service's; may be nil

	// detached means that the run continues after the caller's timeout, so that no
	// instance is told of a deadline.
	detached bool
	// unsentOnly means that only a request that was never started is resent.
	unsentOnly bool
	// requiresTLS means that the caller asked for TLS, whatever the instance offers.
	requiresTLS bool
	// wantsHead means that the caller gets the status and headers, even of a redirect.
	wantsHead bool
	// dismisses404 means that a 404 is an empty result.
	dismisses404 bool
	grpc         bool // see Route.GRPC
	hasBody      bool
	openEnded    bool
}

// A front is one of the entry points to the retry loop.
type front uint8

const (
	rawFront     front = iota // the response body is the caller's to read
	forwardFront              // likewise, and nothing is added to the request
	typedFront                // each attempt reads the response body
)

// execute runs the retry loop, and returns the last attempt. The caller must close
// its response, if any.
func (r *run) execute(ctx context.Context) (*attempt, error) {
	r.hasBody = outbound.HasBody(r.request)
	// A body that is not in memory may take any time to read.
	r.openEnded = outbound.OpenEnded(r.request) || r.oneShot()
	defer func() {
		if r.body != nil {
			_ = r.body.Close()
		}
	}()
	safe := r.request.Method == http.MethodGet || r.request.Method == http.MethodHead || callOptionsFrom(ctx).idempotent
	r.loop = core.Call{
		Protocol:   r,
		Repeatable: !r.unsentOnly && (safe || r.config.Retry.AllMethods),
		Hedgeable:  !r.unsentOnly && safe && !r.openEnded && len(r.request.Header["Upgrade"]) == 0,
	}
	last, err := r.runLoop(ctx, r.request.Header)
	if err != nil {
		return nil, err
	}
	a := last.(*attempt)
	if a.upload != nil {
		a.upload.commit()
	}
	return a, a.err
}

// runLoop is the part of execute that all protocols share. r.loop must have its Protocol,
// and say what may be repeated. header is the request's, and may be given a token.
func (r *run) runLoop(ctx context.Context, header http.Header) (core.Attempt, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if r.noteDeadline(ctx).IsZero() {
		r.detached = r.method.outlivesCaller()
	}
	token, err := r.authorize(ctx, header)
	if err != nil {
		return nil, resilience.Excuse(err) // it says nothing about the service
	}
	r.loop.Target, r.loop.Settings, r.loop.Start = r.service.Target, &r.config.loop, r.Start
	r.loop.Route, r.loop.Choice = core.Route{Method: r.Method, Path: r.Path}, callOptionsFrom(ctx).choice
	if r.config.steered {
		r.config.Affinity.steer(&r.loop.Choice, header)
	}
	if deadline, ok := r.caller.Deadline(); ok && !r.detached {
		r.loop.CallerDeadline = deadline
	}
	r.adoptRetry()

	last, err := r.loop.Run(ctx)
	if err != nil {
		r.countAttempts(nil)
		if len(r.attempts) == 0 {
			// The breaker has no instance to protect, and an open one would go on
			// refusing calls after the first instance had come up.
			err = resilience.Excuse(err)
		}
		return nil, err
	}
	a := last.(interface{ common() *attempt }).common()
	r.countAttempts(a)
	if a.Status == http.StatusUnauthorized && token.Rejected != nil {
		token.Rejected()
		r.tokenRejected.Store(true)
	}
	r.loopEnded(a)
	return last, nil
}

// oneShot reports whether the request has a body that can be read only once.
func (r *run) oneShot() bool { return r.hasBody && r.request.GetBody == nil }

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

// timeoutToSend returns the value of the deadline header for an attempt that starts
// now, or zero if the header is to be left out.
func (r *run) timeoutToSend(ctx context.Context, now time.Time) time.Duration {
	limit := r.config.ReadTimeout
	switch {
	case r.detached:
		return 0
	case r.openEnded:
		// Our own timeouts pause during an upload, but the instance's would not.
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
		req.Body, err = r.request.GetBody()
		if err != nil {
			return fmt.Errorf("%w: %w", ErrRequestBody, err)
		}
	}
	return nil
}
