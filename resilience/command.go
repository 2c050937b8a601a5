package resilience

import (
	"context"
	"errors"
)

// Work is what a command protects. It should return soon after ctx is done.
type Work[T any] func(ctx context.Context) (T, error)

// Fallback supplies a result in place of work that failed, timed out or was
// refused. It runs on the caller's goroutine with the caller's context, and has
// no timeout of its own. A nil Fallback means none.
type Fallback[T any] func(ctx context.Context, cause error) (T, error)

// Command runs work with results of type T through a [Circuit]. It is a small
// value, free to make and to copy, and safe for concurrent use.
type Command[T any] struct {
	circuit            *Circuit
	prompt, repeatable bool
	route              route
}

// New returns a command that stands alone, in a [Set] of its own that keeps no
// goroutines and needs no closing. Make it once and keep it. MaxConcurrent is
// its limit under either isolation.
func New[T any](name string, settings Settings) (Command[T], error) {
	c, err := newSet(Options{}, false).Define(Spec{Name: name, Settings: settings, Pool: PoolSettings{CoreSize: settings.MaxConcurrent}})
	return For[T](c), err
}

// For returns a command on c. Commands of any types may share a Circuit.
func For[T any](c *Circuit) Command[T] { return Command[T]{circuit: c} }

// Prompt returns the command for work that is sure to return as soon as its
// context ends. [Thread] isolation then needs no extra goroutine to let the caller
// return on time, and runs the work on the caller's goroutine if the pool has a
// free slot.
func (c Command[T]) Prompt() Command[T] {
	c.prompt = true
	return c
}

// Circuit returns the command's shared state.
func (c Command[T]) Circuit() *Circuit { return c.circuit }

// Do runs work and waits for its result or the fallback's.
//
// If neither gives one, the error is an [*Error]. Two errors come back as they
// are, with no fallback and uncounted: a [BadRequest], and context.Canceled
// once the caller has cancelled ctx.
//
// When ctx's deadline passes first, the fallback runs with [ErrTimeout], and
// the breaker counts the call only if it had 90% of the command's timeout.
func (c Command[T]) Do(ctx context.Context, work Work[T], fallback Fallback[T]) (T, error) {
	call := &call[T]{run: work}
	return call.do(ctx, c, fallback)
}

// Hold is Do for a result that goes on using the work's context, such as an
// HTTP response with its body unread. The timeout and the concurrency slot
// cover the work until it returns; its context then lasts until ctx ends or
// release is called. release is never nil and may be called more than once.
//
// If the work produces a result that the caller will not get, because the call
// has timed out or been cancelled, discard is called with it. It may be nil.
func (c Command[T]) Hold(ctx context.Context, work Work[T], fallback Fallback[T], discard func(T)) (value T, release func(), err error) {
	call := &call[T]{run: work, discardValue: discard, hold: true}
	value, err = call.do(ctx, c, fallback)
	if !call.held {
		return value, func() {}, err
	}
	if !call.plan.detached {
		return value, call.ctx.release, err
	}
	// Only the work outlives its caller, not the result.
	stop := context.AfterFunc(ctx, func() { call.ctx.Cancel(ctx.Err()) })
	return value, func() { stop(); call.ctx.release() }, err
}

// call is one use of a command, and on the usual path its only allocation.
type call[T any] struct {
	execution
	run          Work[T]
	discardValue func(T)
	value        T // the caller may read it only if the work returned in time
	hold, held   bool
}

func (c *call[T]) perform(ctx context.Context) (err error) {
	c.value, err = c.run(ctx)
	return err
}

func (c *call[T]) dispose() {
	if c.discardValue != nil {
		c.discardValue(c.value)
	}
}

func (c *call[T]) do(ctx context.Context, command Command[T], fallback Fallback[T]) (value T, err error) {
	circuit := command.circuit
	ctx, c.prompt, c.route = circuit.begin(ctx), command.prompt, command.route
	start := clock() // c.start moves past any wait for admission
	c.caller, c.circuit, c.plan, c.work, c.start = ctx, circuit, circuit.plan.Load(), c, start
	if command.repeatable && c.plan.Retry != nil {
		c.run = retrying(c.plan.Retry, c.plan.retries, c.run)
	}
	c.execute()

	usable := c.returned && (c.outcome == Success || c.outcome == Invalid || errors.Is(c.err, errTolerated))
	c.held = usable && c.hold
	if c.held {
		c.ctx.hold()
	} else if c.returned {
		c.ctx.release()
	}

	result := result{outcome: c.outcome, cause: c.cause, ran: c.end - c.start, concurrency: c.concurrency.Load()}
	end := c.end
	switch {
	case c.outcome == Invalid:
		value, err = c.value, c.cause
		if marked, ok := err.(*badRequest); ok { //nolint:errorlint // only an outermost mark can be taken off
			err = marked.error
		}
	case usable:
		value = c.value
	case c.outcome == Canceled:
		err = c.cause
	default:
		value, result.fallback, err = c.fallBack(fallback)
		end = clock()
	}
	result.total, result.thrown = end-start, err != nil
	circuit.finish(ctx, end, &result)
	return value, err
}

func (c *call[T]) fallBack(fallback Fallback[T]) (T, FallbackOutcome, error) {
	outcome := FallbackMissing
	var err error
	if fallback != nil && *c.plan.FallbackEnabled {
		var value T
		value, err = c.runFallback(fallback)
		switch {
		case err == nil:
			return value, FallbackSuccess, nil
		case errors.Is(err, errFallbackFull):
			outcome, err = FallbackRejected, ErrFallbackRejected
		default:
			outcome = FallbackFailure
		}
	}
	var zero T
	return zero, outcome, &Error{Command: c.circuit.name, Outcome: c.outcome, State: c.circuit.State(), Cause: c.cause, Fallback: err}
}

// errFallbackFull never leaves fallBack, so a fallback that returns another
// command's ErrFallbackRejected is not taken for a rejected one.
var errFallbackFull = errors.New("no fallback slot")

func (c *call[T]) runFallback(fallback Fallback[T]) (value T, err error) {
	if _, ok := acquire(&c.circuit.fallbacks, c.plan.FallbackMaxConcurrent); !ok {
		return value, errFallbackFull
	}
	defer c.circuit.fallbacks.Add(-1)
	c.circuit.protect(&err, func() (err error) {
		value, err = fallback(c.caller, c.cause)
		return err
	})
	return value, err
}
