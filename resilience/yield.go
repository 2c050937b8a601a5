package resilience

import (
	"context"
	"sync"
)

// Yield gives up the concurrency slot of the command whose work was given ctx,
// while the work waits for something other than its dependency, such as the
// sender of an upload. If the call is a half-open circuit's trial, another may
// become one too.
//
// resume takes a slot again, even past the limit. It may be called more than
// once, from any goroutine, and after the call has ended. Yield does nothing
// outside a command, or while the slot is already given up.
func Yield(ctx context.Context) (resume func()) {
	c, ok := ctx.Value(workKey{}).(*workContext)
	if !ok || !c.execution.slot.CompareAndSwap(slotHeld, slotYielded) {
		return func() {}
	}
	e := c.execution
	e.countSlots(-1)
	if e.ticket.trial {
		e.circuit.breaker.endTrial(e.ticket)
	}
	return sync.OnceFunc(func() {
		if e.slot.CompareAndSwap(slotYielded, slotHeld) {
			e.countSlots(1)
		}
	})
}

// The states of an execution's concurrency slot.
const (
	slotHeld = iota
	slotYielded
	slotReturned
)

// countSlots adds n to the slots in use in the command and its pool.
func (e *execution) countSlots(n int) {
	e.circuit.running.Add(int64(n))
	e.countRoute(n)
	if p := e.plan.pool; p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.active += n
		p.drain()
	}
}

// returnSlot is called when the work has returned. It frees the command's slot,
// and leaves that of the pool in use for the caller to free.
func (e *execution) returnSlot() {
	if e.slot.Swap(slotReturned) == slotYielded {
		e.countSlots(1)
	}
	e.circuit.running.Add(-1)
	e.countRoute(-1)
}
