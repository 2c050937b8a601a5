package telemetry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/telemetry/errtext"
	"github.com/virga/virga/resilience"
)

// maxAttempts is how many attempts of one call are kept. The last ones are.
const maxAttempts = 16

// maxChangedKeys is how many keys of a change of configuration are named.
const maxChangedKeys = 5

// A Recorder collects what only hooks can report about an instance. The zero value is
// ready to use, and its methods are safe for concurrent use.
type Recorder struct {
	// TraceID, if set before the first call, names the trace of a context.
	TraceID func(context.Context) string

	journal journal
	clients sync.Map // of the circuits known to be the client's
	routes  atomic.Pointer[func() []Route]

	changedKeys atomic.Pointer[[]string]
}

// A Holder adds a Recorder to the type that embeds it, without adding an exported
// method.
type Holder struct{ held Recorder }

func (h *Holder) recorder() *Recorder { return &h.held }

// RecorderOf returns the Recorder of what embeds a [Holder].
func RecorderOf(owner interface{ recorder() *Recorder }) *Recorder { return owner.recorder() }

// SetRoutes gives the source of a gateway's routes.
func (r *Recorder) SetRoutes(routes func() []Route) { r.routes.Store(&routes) }

// ConfigChanged notes the keys of a change that has been applied.
func (r *Recorder) ConfigChanged(keys []string) {
	if len(keys) > 0 {
		keys = slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return key == "config.client.version" })
		r.changedKeys.Store(new(slices.Clone(keys[:min(len(keys), maxChangedKeys)])))
	}
}

// CallEnd is for [client.Hooks.CallEnd].
func (r *Recorder) CallEnd(ctx context.Context, call client.Call) {
	if call.Err != nil || call.Status >= http.StatusInternalServerError || len(call.Attempts) > 1 {
		r.record(ctx, &call)
	}
}

func (r *Recorder) record(ctx context.Context, call *client.Call) {
	if key := (circuit{call.Group, call.Command}); !r.belongsToClient(key) {
		r.clients.Store(key, nil)
		r.journal.dropOwn(key)
	}
	c := Call{
		Service: call.Service, Command: call.Command, Group: call.Group, Method: method(call.Method),
		Start: call.Start, Duration: Ms(call.Duration), Status: call.Status,
	}
	c.Outcome, c.Cause = classify(ctx, call)
	if c.Outcome == "" {
		return
	}
	if call.Command != "" {
		c.Breaker = call.Breaker.String()
	}
	if call.Command != call.Service {
		c.Route = call.Path
	}
	if !call.Deadline.IsZero() {
		c.Deadline = Ms(call.Deadline.Sub(call.Start))
	}
	for _, a := range call.Attempts[max(len(call.Attempts)-maxAttempts, 0):] {
		c.Attempts = append(c.Attempts, Attempt{
			Instance: a.Instance, Start: Ms(a.Start.Sub(call.Start)), Duration: Ms(a.Duration),
			Outcome: a.Outcome.String(), Status: a.Status, Hedge: a.Hedge, Error: errtext.Of(a.Err),
		})
	}
	if call.Fallback {
		c.Fallback = FallbackAnswered
	}
	failure, _ := errors.AsType[*client.Error](call.Err)
	if failure != nil {
		c.Service = errtext.Text(failure.Service) // the host asked for, if it names no service
		if failure.Fallback != nil {
			c.Fallback, c.FallbackError = FallbackFailed, errtext.Of(failure.Fallback)
		}
	}
	if c.Route != "" {
		failure = nil // only a gateway needs it, and it may hold a body
	}
	c.TraceID = r.traceID(ctx)
	r.journal.add(c, failure)
}

// classify returns how a call ended and why, or nothing if the call need not
// be recorded.
func classify(ctx context.Context, call *client.Call) (outcome, why string) {
	err := call.Err
	if failure, ok := errors.AsType[*client.Error](err); ok {
		err = failure.Err
	}
	answer, _ := errors.AsType[*httpapi.Error](err)
	switch {
	case call.Status >= http.StatusInternalServerError && (err == nil || answer != nil):
		return Failed, errtext.Status(call.Status)
	case err == nil, answer != nil && answer.Status >= http.StatusBadRequest && !call.Fallback, errors.Is(err, context.Canceled):
		if n := len(call.Attempts); n > 1 && !call.Attempts[n-1].Hedge {
			return Retried, describe(call.Attempts[0]) + ", so the call was tried again"
		}
		return "", ""
	case errors.Is(err, resilience.ErrOpen):
		return ShortCircuited, errtext.Of(err)
	case errors.Is(err, resilience.ErrRejected):
		return Rejected, errtext.Of(err)
	case errors.Is(err, client.ErrNoInstance):
		return NoInstance, errtext.Of(err)
	case errors.Is(err, context.DeadlineExceeded):
		return TimedOut, describeTimeout(ctx, call, err)
	}
	return Failed, errtext.Of(err)
}

func describe(a client.Attempt) string {
	switch {
	case a.Err != nil:
		return a.Instance + ": " + errtext.Of(a.Err)
	case a.Status != 0:
		return fmt.Sprintf("%s answered %d", a.Instance, a.Status)
	}
	return a.Instance + " " + a.Outcome.String()
}

// describeTimeout says which of three timeouts ended a call, since each has its
// own setting.
func describeTimeout(ctx context.Context, call *client.Call, err error) string {
	const slack = 10 * time.Millisecond
	end := call.Start.Add(call.Duration + slack)
	callers, bounded := ctx.Deadline()
	switch {
	case bounded && !callers.After(end) && (call.Deadline.IsZero() || !callers.After(call.Deadline)):
		return fmt.Sprintf("no answer in the %v that the caller had left", max(callers.Sub(call.Start), 0).Round(time.Millisecond))
	case !call.Deadline.IsZero() && !call.Deadline.After(end):
		return fmt.Sprintf("no answer within the command's timeout of %v", call.Deadline.Sub(call.Start).Round(time.Millisecond))
	case len(call.Attempts) > 0 && call.Attempts[len(call.Attempts)-1].Err != nil:
		return describe(call.Attempts[len(call.Attempts)-1])
	}
	return errtext.Of(err)
}

// CommandDone is for [resilience.Hooks.Done]. It records the commands of the
// program's own. Those of the client come here too, just before CallEnd, which
// removes the first entry of each and marks the rest to be skipped.
func (r *Recorder) CommandDone(ctx context.Context, e resilience.Event) {
	var outcome string
	switch e.Outcome {
	case resilience.Failure:
		outcome = Failed
	case resilience.Timeout, resilience.Expired:
		outcome = TimedOut
	case resilience.PoolRejected, resilience.SemaphoreRejected, resilience.Refused:
		outcome = Rejected
	case resilience.ShortCircuited:
		outcome = ShortCircuited
	default:
		return
	}
	if r.belongsToClient(circuit{e.Group, e.Name}) {
		return
	}
	c := Call{
		Command: e.Name, Group: e.Group, Start: time.Now().Add(-e.Duration), Duration: Ms(e.Duration),
		Outcome: outcome, Cause: errtext.Of(e.Cause), Breaker: e.State.String(), TraceID: r.traceID(ctx),
	}
	switch e.Outcome {
	case resilience.Timeout:
		c.Cause = "no result within the command's timeout"
	case resilience.Expired:
		c.Cause = "no result in the time that the caller had left"
	default:
	}
	switch e.Fallback {
	case resilience.FallbackSuccess:
		c.Fallback = FallbackAnswered
	case resilience.FallbackFailure:
		c.Fallback = FallbackFailed
	case resilience.FallbackRejected:
		c.Fallback, c.FallbackError = FallbackFailed, resilience.ErrFallbackRejected.Error()
	default:
	}
	r.journal.add(c, nil)
}

// FellBack notes that a gateway's fallback has answered for the call that
// returned err.
func (r *Recorder) FellBack(err error) {
	if failure, ok := errors.AsType[*client.Error](err); ok {
		r.journal.fellBack(failure)
	}
}

func (r *Recorder) belongsToClient(c circuit) bool {
	_, ok := r.clients.Load(c)
	return ok
}

func (r *Recorder) traceID(ctx context.Context) string {
	if r.TraceID == nil {
		return ""
	}
	return r.TraceID(ctx)
}

// method bounds a method, which at a gateway is untrusted input.
func method(m string) string { return m[:min(len(m), 20)] }
