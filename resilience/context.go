package resilience

import (
	"context"
	"sync"
	"time"

	"github.com/virga/virga/internal/timing/lazyctx"
)

// workContext is the context of a command's work. Unlike context.WithTimeout
// it is part of the call's one allocation, has no timer of its own, and can
// outlive its deadline.
type workContext struct {
	lazyctx.Context
	execution *execution

	mu       sync.Mutex
	deadline instant // 0 if there is none
	timeout  stopwatch
	wall     time.Time // deadline with its pauses, once asked for
}

type workKey struct{}

func (c *workContext) Value(key any) any {
	if key == (workKey{}) {
		return c
	}
	return c.Context.Value(key)
}

func (c *workContext) Deadline() (time.Time, bool) {
	theirs, ok := c.Parent.Deadline()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.deadline == 0 || c.timeout.pauses > 0 {
		return theirs, ok
	}
	if c.wall.IsZero() {
		// Counting from now, not from the epoch, follows changes to the wall clock.
		now := time.Now()
		c.wall = now.Add(c.deadline + c.timeout.paused - now.Sub(epoch))
	}
	if !ok || c.wall.Before(theirs) {
		return c.wall, true
	}
	return theirs, true
}

func (c *workContext) release() { c.Cancel(context.Canceled) }

// hold drops the deadline, leaving the context to its parent and to release.
func (c *workContext) hold() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deadline = 0
}
