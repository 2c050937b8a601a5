package resilience

import (
	"context"
	"log/slog"
	"time"
)

// Outcome is how a call ended, before any fallback.
type Outcome uint8

// Success counts in a breaker's favour; Failure, Timeout, PoolRejected and
// SemaphoreRejected count against it; the rest do not count, nor does a
// Failure marked by [Excuse].
const (
	Success           Outcome = iota
	Failure                   // the work returned an error or panicked
	Timeout                   // the work took too long
	PoolRejected              // the pool and its queue were full
	SemaphoreRejected         // the concurrency limit was reached
	ShortCircuited            // the circuit was open
	Invalid                   // the work returned a [BadRequest]
	Canceled                  // the caller cancelled
	Expired                   // the caller's deadline left the work too little time
	Refused                   // the work returned a [Busy], or a [RateLimit] was reached
	FromCache                 // the request cache answered
	outcomes
)

func (o Outcome) String() string {
	return nameOf(o, "success", "failure", "timeout", "pool-rejected", "semaphore-rejected",
		"short-circuited", "bad-request", "canceled", "expired", "refused", "from-cache")
}

func (o Outcome) failed() bool { return Failure <= o && o <= SemaphoreRejected }

// FallbackOutcome is what became of a call's fallback.
type FallbackOutcome uint8

// The outcomes of a fallback.
const (
	FallbackUnused   FallbackOutcome = iota // the call needed none
	FallbackSuccess                         // it supplied the result
	FallbackFailure                         // it returned an error or panicked
	FallbackRejected                        // too many were running
	FallbackMissing                         // there is none, or it is disabled
	fallbackOutcomes
)

func (o FallbackOutcome) String() string {
	return nameOf(o, "unused", "success", "failure", "rejected", "missing")
}

// State is the state of a circuit breaker.
type State uint8

// The states of a circuit breaker.
const (
	Closed   State = iota // calls pass
	Open                  // calls are refused
	HalfOpen              // trial calls pass
)

func (s State) String() string { return nameOf(s, "closed", "open", "half-open") }

// A Mode says what decides a breaker's state.
type Mode uint8

// The modes of a circuit breaker.
const (
	Automatic    Mode = iota // the outcomes of calls
	ForcedOpen               // every call is refused
	ForcedClosed             // every call passes, and is counted
	Disabled                 // every call passes
)

func nameOf[E ~uint8](e E, names ...string) string {
	if int(e) < len(names) {
		return names[e]
	}
	return "unknown"
}

// Event describes a finished call.
type Event struct {
	Name, Group string
	Outcome     Outcome
	Fallback    FallbackOutcome
	// Cause is why the call did not succeed, even if a fallback hid it.
	Cause error
	// Duration is how long the caller waited, fallback included.
	Duration time.Duration
	// State is the breaker's state just after the call.
	State State
}

// Hooks observe commands. Each is optional, is called concurrently with no
// lock held, and must be quick.
type Hooks struct {
	// Start is called on the caller's goroutine before a call is admitted. The
	// work, the fallback and Done get the context that it returns.
	Start func(ctx context.Context, name, group string) context.Context
	// Done is called once per call, on the caller's goroutine.
	Done func(ctx context.Context, e Event)
	// StateChange is called for each change of a breaker's state, in order.
	StateChange func(name, group string, from, to State)
}

// Options holds the collaborators of a [Set] or a [Breaker].
type Options struct {
	// Logger gets state changes and recovered panics. Nil is silent.
	Logger *slog.Logger
	Hooks  Hooks
	// CircuitPrefix goes before each name given to hystrix-go, whose circuits
	// are process-wide. With none, hystrix.Do shares the circuit of a command
	// of the same name; distinct prefixes keep several Sets apart.
	CircuitPrefix string
}

func (o Options) withLogger() Options {
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	return o
}
