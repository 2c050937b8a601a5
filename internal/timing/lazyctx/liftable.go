package lazyctx

import (
	"context"
	"sync"
	"time"
)

// A Liftable is like the result of context.WithDeadline, with two differences. The
// deadline can be lifted, and no timer is set until something waits for the end, which
// a handler that answers from memory never does.
type Liftable struct {
	Context
	// Due must be set before the first use.
	Due time.Time

	clock  sync.Mutex
	lifted bool
	timer  *time.Timer
}

// Deadline implements [context.Context].
func (c *Liftable) Deadline() (time.Time, bool) {
	c.clock.Lock()
	lifted := c.lifted
	c.clock.Unlock()
	if lifted {
		return c.Parent.Deadline()
	}
	return c.Due, true
}

// Err implements [context.Context].
func (c *Liftable) Err() error {
	if err := c.Context.Err(); err != nil {
		return err
	}
	return c.check(false)
}

// Done implements [context.Context].
func (c *Liftable) Done() <-chan struct{} {
	done := c.Context.Done()
	_ = c.check(true)
	return done
}

func (c *Liftable) follow(l *Link) bool { return c.check(true) == nil && c.Context.follow(l) }

// check ends the context if its deadline has passed. Otherwise, with arm set, it starts
// the timer.
func (c *Liftable) check(arm bool) error {
	c.clock.Lock()
	overdue := false
	if !c.lifted && (!arm || c.timer == nil) {
		left := time.Until(c.Due)
		overdue = left <= 0
		if arm && !overdue && !c.ended.Load() {
			c.timer = time.AfterFunc(left, c.expire)
		}
	}
	c.clock.Unlock()
	if !overdue {
		return nil
	}
	c.expire()
	return c.Context.Err()
}

func (c *Liftable) expire() { c.Cancel(context.DeadlineExceeded) }

// Lift removes the deadline, unless it has passed.
func (c *Liftable) Lift() {
	c.clock.Lock()
	defer c.clock.Unlock()
	if !c.lifted && time.Until(c.Due) > 0 {
		c.lifted = c.timer == nil || c.timer.Stop()
	}
}

// End cancels the context and frees its timer.
func (c *Liftable) End() {
	if c.Err() == nil {
		c.Cancel(context.Canceled)
	}
	c.clock.Lock()
	defer c.clock.Unlock()
	if c.timer != nil {
		c.timer.Stop()
	}
}
