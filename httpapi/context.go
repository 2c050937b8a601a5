package httpapi

import (
	"context"
	"errors"
	"sync"
	"time"
)

// callerContext is context.WithDeadline with two differences. The deadline can
// be lifted; and no timer is set until something waits on the context, which a
// handler that answers from memory never does.
type callerContext struct {
	context.Context // the parent
	deadline        time.Time

	mu     sync.Mutex
	lifted bool
	ended  bool
	armed  context.Context // nil until needed
	cancel context.CancelCauseFunc
	timer  *time.Timer
}

func (c *callerContext) Deadline() (time.Time, bool) {
	c.mu.Lock()
	lifted := c.lifted
	c.mu.Unlock()
	if lifted {
		return c.Context.Deadline()
	}
	return c.deadline, true
}

func (c *callerContext) Done() <-chan struct{} { return c.arm().Done() }

// AfterFunc lets derived contexts follow this one without a goroutine each.
func (c *callerContext) AfterFunc(f func()) (stop func() bool) {
	return context.AfterFunc(c.arm(), f)
}

func (c *callerContext) Err() error {
	c.mu.Lock()
	running := c.armed == nil && !c.ended && !c.overdue()
	c.mu.Unlock()
	if running && c.Context.Err() == nil {
		return nil
	}
	armed := c.arm()
	if errors.Is(context.Cause(armed), context.DeadlineExceeded) {
		return context.DeadlineExceeded
	}
	return armed.Err()
}

func (c *callerContext) overdue() bool { return !c.lifted && time.Until(c.deadline) <= 0 }

func (c *callerContext) arm() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.armed != nil {
		return c.armed
	}
	c.armed, c.cancel = context.WithCancelCause(c.Context)
	switch {
	case c.overdue():
		c.cancel(context.DeadlineExceeded)
	case c.ended:
		c.cancel(nil)
	case !c.lifted:
		c.timer = time.AfterFunc(time.Until(c.deadline), func() { c.cancel(context.DeadlineExceeded) })
	}
	return c.armed
}

// lift removes the deadline, unless it has passed.
func (c *callerContext) lift() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.lifted && !c.overdue() {
		c.lifted = c.timer == nil || c.timer.Stop()
	}
}

// end cancels the context and frees its timer.
func (c *callerContext) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
	if c.timer != nil {
		c.timer.Stop()
	}
	if c.cancel != nil {
		c.cancel(nil)
	}
}
