package resilience

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
)

// The causes of a failed call, other than the work's own error.
var (
	// ErrOpen means the circuit was open and the work did not run.
	ErrOpen = errors.New("circuit open")
	// ErrRejected means a concurrency limit was reached and the work did not run.
	ErrRejected = errors.New("too many concurrent calls")
	// ErrTimeout means the command's timeout or the caller's deadline passed.
	// It also matches context.DeadlineExceeded.
	ErrTimeout error = timeoutError{}
	// ErrFallbackRejected means too many fallbacks were running.
	ErrFallbackRejected = errors.New("too many concurrent fallbacks")
)

type timeoutError struct{}

func (timeoutError) Error() string        { return "timed out" }
func (timeoutError) Timeout() bool        { return true }
func (timeoutError) Is(target error) bool { return target == context.DeadlineExceeded }

// Error is the error of a call that failed and got no result from a fallback.
// errors.Is and errors.As see both Cause and Fallback.
type Error struct {
	Command string
	Outcome Outcome
	// State is the breaker's state just after the call.
	State State
	// Cause is the work's error, or matches ErrOpen, ErrRejected or ErrTimeout.
	Cause error
	// Fallback is the fallback's error; nil if there was no fallback.
	Fallback error
}

func (e *Error) Error() string {
	if e.Fallback == nil || errors.Is(e.Cause, e.Fallback) {
		return fmt.Sprintf("%s: %v", e.Command, e.Cause)
	}
	return fmt.Sprintf("%s: %v; fallback: %v", e.Command, e.Cause, e.Fallback)
}

// Unwrap returns the cause and, if there is one, the fallback's error.
func (e *Error) Unwrap() []error {
	if e.Fallback == nil {
		return []error{e.Cause}
	}
	return []error{e.Cause, e.Fallback}
}

// PanicError is the error of work or a fallback that panicked.
type PanicError struct {
	// Value is what was passed to panic; nil after runtime.Goexit.
	Value any
	Stack []byte
}

func newPanicError(value any) *PanicError {
	return &PanicError{Value: value, Stack: debug.Stack()}
}

func (e *PanicError) Error() string {
	if e.Value == nil {
		return "goroutine exited without returning"
	}
	return fmt.Sprintf("panic: %v", e.Value)
}

// Unwrap returns Value if it is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// BadRequest marks an error as the caller's fault. When work returns it, the
// breaker does not count the call, no fallback runs, and the caller gets the
// work's value and err itself. BadRequest(nil) is nil.
//
// An error type can mark itself instead, with a method BadRequest() bool.
func BadRequest(err error) error {
	if err == nil {
		return nil
	}
	return &badRequest{err}
}

type badRequest struct{ error }

func (e *badRequest) Unwrap() error    { return e.error }
func (e *badRequest) BadRequest() bool { return true }

func isBadRequest(err error) bool {
	marked, ok := errors.AsType[interface {
		error
		BadRequest() bool
	}](err)
	return ok && marked.BadRequest()
}

// Busy marks an error as a refusal by a dependency that is healthy but overloaded.
// When work returns it, the fallback runs, but the breaker does not count the
// call. Busy(nil) is nil.
func Busy(err error) error { return mark(err, errOverloaded) }

// Tolerate marks a failure that still has a usable result, such as an
// upstream's 503 that a proxy passes on. When work returns it, the breaker
// counts a failure, no fallback runs, and the caller gets the work's value and
// a nil error. Tolerate(nil) is nil.
func Tolerate(err error) error { return mark(err, errTolerated) }

// Excuse marks a failure that says nothing of the dependency's health, such as
// having no address for it yet. When work returns it, the call fails as usual,
// fallback included, but the breaker does not count it. Excuse(nil) is nil.
func Excuse(err error) error { return mark(err, errExcused) }

// The kinds of markedError.
var (
	errOverloaded = errors.New("overloaded")
	errTolerated  = errors.New("tolerated")
	errExcused    = errors.New("excused")
)

// A markedError has the text of the error that it wraps, and also matches kind.
type markedError struct {
	error
	kind error
}

func mark(err, kind error) error {
	if err == nil {
		return nil
	}
	return &markedError{err, kind}
}

func (e *markedError) Unwrap() error        { return e.error }
func (e *markedError) Is(target error) bool { return target == e.kind }
