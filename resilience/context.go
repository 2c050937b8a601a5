package resilience

import (
	"context"
	"sync"
	"time"
)

// workContext is the context of a command's work. Unlike context.WithTimeout
// it is part of the call's one allocation, has no timer of its own, costs
// nothing more until someone waits on it, and can outlive its deadline.
type workContext struct {
	parent context.Context

	mu       sync.Mutex
	deadline instant // 0 if there is none
	timeout  stopwatch
	wall     time.Time // deadline with its pauses, once asked for
	err      error
	done     chan struct{}
	// watched means that the caller is waiting on parent and will pass its end
	// on, so there is no need to register with it.
	watched   bool
	unlink    func() bool
	followers *follower
}

// follower is a derived context's entry in a doubly linked list.
type follower struct {
	cancel     func() // nil once removed
	prev, next *follower
}

type workKey struct{}

func (c *workContext) Value(key any) any {
	if key == (workKey{}) {
		return c
	}
	return c.parent.Value(key)
}

func (c *workContext) Deadline() (time.Time, bool) {
	theirs, ok := c.parent.Deadline()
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

func (c *workContext) Err() error {
	if err := c.parent.Err(); err != nil {
		c.cancel(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

func (c *workContext) Done() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.done == nil {
		c.done = make(chan struct{})
		if c.err == nil {
			c.err = c.parent.Err()
		}
		if c.err != nil {
			close(c.done)
		}
		c.link()
	}
	return c.done
}

func (c *workContext) link() {
	if (c.done != nil || c.followers != nil) && c.err == nil && !c.watched && c.unlink == nil && c.parent.Done() != nil {
		c.unlink = context.AfterFunc(c.parent, func() { c.cancel(c.parent.Err()) })
	}
}

// AfterFunc lets the context package derive contexts from this one without a
// goroutine each. f must not block.
func (c *workContext) AfterFunc(f func()) (stop func() bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		go f()
		return func() bool { return false }
	}
	entry := &follower{cancel: f, next: c.followers}
	if entry.next != nil {
		entry.next.prev = entry
	}
	c.followers = entry
	c.link()
	return func() bool { return c.unfollow(entry) }
}

func (c *workContext) unfollow(f *follower) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil || f.cancel == nil {
		return false
	}
	if f.prev == nil {
		c.followers = f.next
	} else {
		f.prev.next = f.next
	}
	if f.next != nil {
		f.next.prev = f.prev
	}
	*f = follower{}
	return true
}

func (c *workContext) cancel(err error) {
	c.mu.Lock()
	if c.err != nil {
		c.mu.Unlock()
		return
	}
	c.err = err
	if c.done != nil {
		close(c.done)
	}
	followers, unlink := c.followers, c.unlink
	c.followers = nil
	c.mu.Unlock()

	if unlink != nil {
		unlink()
	}
	for f := followers; f != nil; f = f.next {
		f.cancel()
	}
}

func (c *workContext) release() { c.cancel(context.Canceled) }

// hold drops the deadline, leaving the context to its parent and to release.
func (c *workContext) hold() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deadline, c.watched = 0, false
	c.link()
}
