package client

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/virga/virga/internal/transport/outbound"
	"github.com/virga/virga/lb"
	"github.com/virga/virga/resilience"
)

// Hooks observe calls. Each may be nil. They are called with no lock held, from
// many goroutines at once, and must not block or modify what a Call points to.
type Hooks struct {
	// CallStart is called before the breaker and the bulkhead. It returns the context in
	// which the call is made, and which CallEnd gets.
	CallStart func(ctx context.Context, call Call) context.Context
	// CallEnd is called when the caller has a result: after any fallback, and for a
	// streamed response once it has the headers.
	CallEnd func(ctx context.Context, call Call)

	// AttemptStart returns the context in which the attempt is made, and which
	// AttemptEnd gets. It may set values in header, such as a trace's, but must
	// neither append to them nor keep header.
	AttemptStart func(ctx context.Context, attempt Attempt, header http.Header) context.Context
	// AttemptEnd may be called after CallEnd, if the command timed out.
	AttemptEnd func(ctx context.Context, attempt Attempt)

	// ServiceGone is called when the Client has forgotten a service that has left the
	// registry and is no longer called.
	ServiceGone func(service string)

	// Balancer is given to the balancer of every service.
	Balancer lb.Hooks
}

// A Call describes one call, with all its attempts.
type Call struct {
	// Service and Command come from code, settings or the registry, and so are
	// few. Both are empty for a request to a host that names no service.
	Service, Command string
	// Group is the command's group.
	Group string
	// Method and Path are the request's. Path has no query, and for a typed call
	// is the route's pattern.
	Method, Path string
	// Typed reports whether the call is a typed one.
	Typed bool
	Start time.Time

	// The other fields are set once the call has ended.

	Duration time.Duration
	// Deadline is when the call would have timed out, or zero.
	Deadline time.Time
	Attempts []Attempt
	// Status is that of the response which the call ended with, or zero.
	Status int
	// Err is why the call failed, even if a fallback then answered. It is nil for
	// a raw or forwarded call that returns a response, whatever its status.
	Err error
	// Fallback reports whether a fallback ran.
	Fallback bool
	// Breaker is the breaker's state just after the call.
	Breaker resilience.State
}

// An Attempt describes one try on one instance.
type Attempt struct {
	Service string
	// Instance is its host:port.
	Instance string
	// Number counts the attempts of a call, from 1.
	Number int
	// Hedge means that the attempt ran at the same time as the first.
	Hedge bool
	Start time.Time

	// The other fields are set once the attempt has ended.

	Duration time.Duration
	Outcome  Outcome
	// Status is the status code of the response, or zero.
	Status int
	Err    error
}

// String returns the instance and what happened on it.
func (a Attempt) String() string {
	text := a.Instance + " "
	if a.Hedge {
		text += "(hedge) "
	}
	text += a.Outcome.String()
	if a.Status != 0 {
		text += " " + strconv.Itoa(a.Status)
	}
	text += " after " + rounded(a.Duration)
	if a.Err != nil {
		text += " (" + outbound.RootCause(a.Err).Error() + ")"
	}
	return text
}

// An Outcome is how an attempt ended.
type Outcome uint8

const (
	// Running means that the attempt has not finished.
	Running Outcome = iota
	// Answered means that the instance gave a response, of any status.
	Answered
	// Refused means that the instance refused the request before doing any work.
	Refused
	// NotSent means that the request cannot have reached the instance.
	NotSent
	// Broken means that the connection failed after the request may have left.
	Broken
	// TimedOut means that the read timeout or the command's passed.
	TimedOut
	// Canceled means that the attempt was given up through no fault of the
	// instance: the caller left or ran out of time, the request could not be
	// written, or another attempt answered first.
	Canceled
)

// String returns the outcome in a word or two, fit for a metric's label.
func (o Outcome) String() string {
	names := [...]string{"running", "answered", "refused", "not sent", "broken", "timed out", "canceled"}
	if int(o) < len(names) {
		return names[o]
	}
	return "outcome " + strconv.Itoa(int(o))
}

func rounded(d time.Duration) string {
	if d < time.Millisecond {
		return d.Round(time.Microsecond).String()
	}
	return d.Round(time.Millisecond).String()
}
