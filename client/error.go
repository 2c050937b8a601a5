package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/transport/outbound"
	"github.com/virga/virga/lb"
	"github.com/virga/virga/resilience"
)

// Causes to test a call's error for with [errors.Is]. [resilience.ErrOpen],
// [resilience.ErrRejected] and [context.Canceled] are others.
var (
	// ErrNoInstance means that the service is unknown or has no instance up. It
	// is [lb.ErrNoInstance].
	ErrNoInstance = lb.ErrNoInstance
	// ErrTimeout means that the call ended in a timeout of any kind: connect,
	// read, the command's or the caller's. It is [resilience.ErrTimeout].
	ErrTimeout = resilience.ErrTimeout
	// ErrRequestBody means that the request's own body could not be read.
	ErrRequestBody = outbound.ErrRequestBody
	// ErrResponseTooLarge means that an answer passed [Service.MaxResponseBytes].
	ErrResponseTooLarge = errors.New("the response is too large")
	// ErrClosed means that the Client has been closed.
	ErrClosed = errors.New("the client is closed")
)

var errUnknown = fmt.Errorf("%w: the registry has no such service", ErrNoInstance)

// An Error says what happened to a call that failed. It holds no path, query,
// header or body of the request.
type Error struct {
	Service string
	// Command is the name of the call's breaker.
	Command string
	// Method is the request's.
	Method   string
	Attempts []Attempt
	// Elapsed is how long the call took, and Left what remained of its deadline.
	Elapsed, Left time.Duration
	// Breaker is the breaker's state just after the call.
	Breaker resilience.State
	// Err is the cause.
	Err error
	// Fallback is the fallback's error, if it failed too.
	Fallback error

	hasDeadline, hasBreaker bool // whether Left and Breaker are set
	tokenRejected           bool
	note                    string
}

func (e *Error) Error() string {
	var b strings.Builder
	b.WriteString(e.Method + " " + e.Service)
	if e.Command != "" && e.Command != e.Service {
		b.WriteString(" (" + e.Command + ")")
	}
	fmt.Fprintf(&b, " failed after %s: %v", rounded(e.Elapsed), e.Err)

	var facts []string
	for _, a := range e.Attempts {
		facts = append(facts, a.String())
	}
	if e.note != "" {
		facts = append(facts, e.note)
	}
	if e.hasDeadline {
		facts = append(facts, rounded(e.Left)+" left")
	}
	if e.hasBreaker {
		facts = append(facts, "breaker "+strings.ToLower(e.Breaker.String()))
	}
	if len(facts) > 0 {
		b.WriteString(" [" + strings.Join(facts, "; ") + "]")
	}
	if e.Fallback != nil {
		fmt.Fprintf(&b, "; its fallback failed: %v", e.Fallback)
	}
	return b.String()
}

// Unwrap returns the fallback's error, if there is one, and the cause.
func (e *Error) Unwrap() []error {
	if e.Fallback != nil {
		return []error{e.Fallback, e.Err}
	}
	return []error{e.Err}
}

// Timeout reports whether the cause is [ErrTimeout].
func (e *Error) Timeout() bool { return errors.Is(e.Err, ErrTimeout) }

// StatusCode returns the status with which to pass the failure on: that of the
// service's answer if there was one, 504 for a timeout, 503 if the call could not
// be made, and otherwise 502. A 401 to a token that has [Token.Rejected] is 502 too, since
// that token is not the caller's.
func (e *Error) StatusCode() int {
	if answer, ok := errors.AsType[*httpapi.Error](e); ok && !e.tokenRejected {
		return answer.Status
	}
	is := func(target error) bool { return errors.Is(e.Err, target) }
	switch {
	case is(context.DeadlineExceeded) && !is(ErrRequestBody):
		return http.StatusGatewayTimeout
	case is(ErrNoInstance), is(resilience.ErrOpen), is(resilience.ErrRejected), is(ErrClosed):
		return http.StatusServiceUnavailable
	}
	return http.StatusBadGateway
}
