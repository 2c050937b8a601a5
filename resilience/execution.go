package resilience

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// deadlineSlack is how long before the caller's deadline an error is still attributed
// to that deadline. A server that was sent the deadline, rounded down, gives up
// slightly early.
const deadlineSlack = 5 * time.Millisecond

// execution is the part of one call that does not depend on its result type.
//
// The work, the timer and the caller race to end a call. Whoever wins settle
// decides the outcome, and wakes the caller unless it is the caller.
type execution struct {
	ctx     workContext
	caller  context.Context
	circuit *Circuit
	plan    *plan
	ticket  Ticket
	start   instant
	alarm   *alarm
	work    work
	prompt  bool // the work returns once ctx has ended

	route        route
	routeRunning *atomic.Int64 // set if the call counts in its route's entry
	mayUseSpare  bool          // it may use a spare slot

	slot        atomic.Int32  // slotHeld, slotYielded or slotReturned
	queued      *list.Element // guarded by the pool's lock
	concurrency atomic.Int64  // of the command, as the work began
	settled     atomic.Bool

	// Written by the winner.
	returned bool // the work won
	err      error
	outcome  Outcome
	cause    error
	end      instant
}

// work is the typed part of a call.
type work interface {
	// perform runs the user's function.
	perform(ctx context.Context) error
	// dispose gets rid of a result that no caller will see.
	dispose()
}

// alarm is what a caller waits on. A Set reuses them.
type alarm struct {
	wake      chan struct{}
	timer     *time.Timer
	execution *execution
}

func (a *alarm) ring() {
	if e := a.execution; e.settle() {
		defer func() { a.wake <- struct{}{} }()
		e.abandon()
	}
}

func (e *execution) settle() bool { return e.settled.CompareAndSwap(false, true) }

// execute takes a call through breaker, bulkhead and timeout. When it returns,
// the outcome is set and the breaker has it.
func (e *execution) execute() {
	c, p := e.circuit, e.plan
	e.end = e.start
	if e.caller.Err() != nil {
		e.endByCaller(nil)
		return
	}
	var ok bool
	e.ticket, ok = c.breaker.allow(e.start)
	if !ok && !e.exempt() {
		e.outcome, e.cause = ShortCircuited, ErrOpen
		c.breaker.refused.Add(1)
		return
	}
	if (p.limiter != nil || p.Bulkhead != nil) && !e.admit() {
		return
	}
	e.ctx.Parent, e.ctx.execution = e.caller, e
	switch {
	case p.detached:
		e.ctx.Parent = context.WithoutCancel(e.caller)
	case p.timeout > 0:
		e.ctx.deadline = e.start + p.timeout
	}
	e.claimSpare()
	switch {
	case p.pool == nil:
		if n, ok := acquire(&c.running, e.limit(p.MaxConcurrent)); ok {
			e.runInline(n)
		} else {
			e.reject(SemaphoreRejected)
		}
	case (e.prompt && !p.detached || p.Isolation == Semaphore) && (p.Bulkhead != nil || p.pool.enter(e)):
		defer p.pool.free(nil)
		e.runInline(c.running.Add(1))
	default:
		e.runPooled()
	}
}

// runInline runs work that is counted as the command's nth.
func (e *execution) runInline(n int64) {
	e.concurrency.Store(n)
	e.countRoute(1)
	e.arm()
	var err error
	// Deferred, so that the call is accounted for after runtime.Goexit too.
	defer func() {
		e.returnSlot()
		if e.settle() {
			e.returned, e.err = true, err
			e.disarm()
			e.conclude()
			return
		}
		<-e.alarm.wake
		e.disarm()
		e.discard(err)
		e.cause = withDetail(e.cause, err)
	}()
	e.circuit.protect(&err, func() error { return e.work.perform(&e.ctx) })
}

func (e *execution) runPooled() {
	e.arm()
	if !e.plan.pool.submit(e) && e.settle() {
		e.disarm()
		e.reject(PoolRejected)
		return
	}
	if done := e.caller.Done(); done == nil {
		<-e.alarm.wake
	} else {
		select {
		case <-e.alarm.wake:
		case <-done:
			if e.settle() {
				e.abandon()
			} else {
				<-e.alarm.wake
			}
		}
	}
	e.disarm()
	if e.returned {
		e.conclude()
	}
}

// serve runs the work on a pool's goroutine. It calls free before it wakes the
// caller, who may want the slot again at once.
func (e *execution) serve(free func(exiting bool)) {
	if e.settled.Load() {
		free(false)
		return
	}
	e.concurrency.Store(e.circuit.running.Add(1))
	e.countRoute(1)
	var err error
	exiting, stop := true, func() bool { return false }
	if e.plan.detached {
		stop = context.AfterFunc(e.circuit.set.lifetime, e.ctx.release)
	}
	defer func() {
		stop()
		e.returnSlot()
		if !e.settle() {
			e.discard(err)
			e.ctx.release()
			free(exiting)
			return
		}
		free(exiting)
		e.returned, e.err = true, err
		e.alarm.wake <- struct{}{}
	}()
	e.circuit.protect(&err, func() error { return e.work.perform(&e.ctx) })
	exiting = false
}

func (e *execution) discard(err error) {
	if err == nil || errors.Is(err, errTolerated) || isBadRequest(err) {
		e.circuit.protect(&err, func() error { e.work.dispose(); return nil })
	}
}

func (e *execution) arm() {
	a, _ := e.circuit.set.alarms.Get().(*alarm)
	if a == nil {
		a = &alarm{wake: make(chan struct{}, 1)}
	}
	a.execution, e.alarm = e, a
	switch {
	case e.plan.timeout == 0:
		return
	case a.timer == nil:
		a.timer = time.AfterFunc(e.plan.timeout, a.ring)
	default:
		a.timer.Reset(e.plan.timeout)
	}
	e.ctx.timeout.timer, e.ctx.timeout.due = a.timer, e.start+e.plan.timeout
}

func (e *execution) disarm() {
	// An alarm whose timer has fired may still read this call, so it is not reused.
	if a, set := e.alarm, e.circuit.set; (e.plan.timeout == 0 || e.ctx.stopTimer()) && set.reuse {
		a.execution = nil
		set.alarms.Put(a)
	}
}

func (e *execution) reject(o Outcome) {
	e.outcome, e.cause = o, ErrRejected
	e.record()
}

func (e *execution) record() {
	outcome := e.outcome
	if outcome == Failure && errors.Is(e.cause, errExcused) {
		outcome = Invalid // this only releases a trial, and is not counted
	}
	if s := e.plan.Breaker.Sliding; s != nil {
		outcome = e.classify(s, outcome)
	}
	e.recordRoute(outcome)
	e.circuit.breaker.record(e.ticket, outcome, e.end, e.end-e.start)
}

// abandon ends a call whose work has not returned.
func (e *execution) abandon() {
	e.end = clock()
	if e.plan.pool != nil {
		e.plan.pool.withdraw(e)
	}
	err := e.caller.Err()
	if err != nil {
		e.endByCaller(nil)
	} else {
		e.outcome, e.cause, err = Timeout, ErrTimeout, context.DeadlineExceeded
	}
	if !e.plan.detached {
		e.ctx.Cancel(err)
	}
	e.record()
}

// conclude ends a call whose work returned in time.
func (e *execution) conclude() {
	e.end = clock()
	switch err := e.err; {
	case err == nil:
		e.outcome = Success
	case isBadRequest(err):
		e.outcome, e.cause = Invalid, err
	case errors.Is(err, errOverloaded):
		e.outcome, e.cause = Refused, err
	case e.caller.Err() != nil || e.callerDeadlineNear():
		e.endByCaller(err)
	case e.plan.timeout > 0 && e.elapsed() >= e.plan.timeout:
		// The work saw the deadline pass before the timer fired.
		e.outcome, e.cause = Timeout, withDetail(ErrTimeout, err)
	default:
		e.outcome, e.cause = Failure, err
	}
	e.record()
}

// elapsed is how much of its timeout an ended call has used.
func (e *execution) elapsed() time.Duration { return e.end - e.start - e.ctx.pausedUntil(e.end) }

func (e *execution) callerDeadlineNear() bool {
	deadline, ok := e.caller.Deadline()
	return ok && time.Until(deadline) < deadlineSlack
}

// endByCaller sets the outcome of a call that the caller's context ended. A
// deadline counts against the dependency only if the call had nine tenths of the
// command's timeout. Otherwise one caller with a short deadline could open the
// circuit for all. But a hung dependency must still open it when every caller's
// deadline is a little shorter than the timeout.
func (e *execution) endByCaller(workErr error) {
	switch err := e.caller.Err(); {
	case errors.Is(err, context.Canceled):
		e.outcome, e.cause = Canceled, err
	case e.plan.timeout > 0 && e.elapsed() >= e.plan.timeout/10*9:
		e.outcome, e.cause = Timeout, withDetail(ErrTimeout, workErr)
	default:
		e.outcome, e.cause = Expired, withDetail(ErrTimeout, workErr)
	}
}

// withDetail adds the work's error to a cause, unless it only repeats it.
func withDetail(cause, workErr error) error {
	if workErr == nil || errors.Is(cause, workErr) {
		return cause
	}
	return fmt.Errorf("%w: %w", cause, workErr)
}

// acquire takes one of limit slots and returns how many are then in use.
func acquire(used *atomic.Int64, limit int) (int64, bool) {
	for {
		n := used.Load()
		if n >= int64(limit) {
			return n, false
		}
		if used.CompareAndSwap(n, n+1) {
			return n + 1, true
		}
	}
}
