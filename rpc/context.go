package rpc

import (
	"context"
	"sync"
	"time"

	"github.com/virga/virga/internal/timing/lazyctx"
)

// An attemptContext is like the result of context.WithDeadline, for half the allocations
// once grpc-go has derived its own from it. It must not be copied.
type attemptContext struct {
	values context.Context
	parent context.Context
	due    time.Time
	done   chan struct{}
	link   lazyctx.Link

	mu       sync.Mutex
	err      error
	children []func()
	first    [1]func() // backs children
}

// run calls fn, during which c has the given values, and ends with parent or at due.
func (c *attemptContext) run(parent, values context.Context, due time.Time, fn func()) {
	if sooner, ok := parent.Deadline(); ok && sooner.Before(due) {
		due = sooner
	}
	c.values, c.parent, c.due, c.done, c.children = values, parent, due, make(chan struct{}), c.first[:0]
	if c.link.Start(parent, c) {
		defer c.link.Stop()
	} else {
		c.Ended()
	}
	timer := time.AfterFunc(time.Until(due), func() { c.cancel(context.DeadlineExceeded) })
	defer timer.Stop()
	defer c.cancel(context.Canceled)
	fn()
}

// Ended implements [lazyctx.Follower].
func (c *attemptContext) Ended() { c.cancel(c.parent.Err()) }

func (c *attemptContext) cancel(err error) {
	c.mu.Lock()
	children := c.children
	if c.err == nil {
		c.err, c.children = err, nil
		close(c.done)
	}
	c.mu.Unlock()
	for _, cancel := range children {
		cancel()
	}
}

// AfterFunc is how package context ends a child, without a goroutine. Ending one twice does no harm.
func (c *attemptContext) AfterFunc(cancel func()) (stop func() bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.children = append(c.children, cancel)
	} else {
		go cancel() // the child holds its own lock
	}
	return func() bool { return false }
}

// Deadline leaves a whole number of milliseconds, rounded up as [httpapi.FormatTimeout]
// does. Most calls then have the same timeout, which HTTP/2 sends as one byte.
func (c *attemptContext) Deadline() (time.Time, bool) {
	left := time.Until(c.due)
	if left <= 0 {
		return c.due, true
	}
	return c.due.Add((time.Millisecond - left%time.Millisecond) % time.Millisecond), true
}

func (c *attemptContext) Done() <-chan struct{} { return c.done }
func (c *attemptContext) Value(key any) any     { return c.values.Value(key) }

func (c *attemptContext) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}
