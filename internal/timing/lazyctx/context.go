// Package lazyctx has the contexts of requests and commands. They are embedded in their
// owner's struct, and allocate nothing until Done is called. One can follow the end of
// another without allocating.
package lazyctx

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A Context is like the result of context.WithCancel, but can end with any error. It
// must not be copied.
type Context struct {
	// Parent must be set before the first use.
	Parent context.Context

	ended  atomic.Bool
	waiter atomic.Pointer[waiter] // set by the first Done
	arming sync.Once

	mu        sync.Mutex
	err       error
	followers *Link
	linked    bool
	up        Link // to Parent
}

// Deadline implements [context.Context].
func (c *Context) Deadline() (time.Time, bool) { return c.Parent.Deadline() }

// Value implements [context.Context].
func (c *Context) Value(key any) any {
	if w := c.waiter.Load(); w != nil {
		return w.child.Value(key)
	}
	return c.Parent.Value(key)
}

// Err implements [context.Context].
func (c *Context) Err() error {
	if !c.ended.Load() {
		err := c.Parent.Err()
		if err == nil {
			return nil
		}
		c.Cancel(err)
	}
	c.waiter.Load().wake() // a concurrent Cancel may not have done so yet
	return c.err
}

// Done implements [context.Context].
func (c *Context) Done() <-chan struct{} {
	c.arming.Do(func() {
		w := newWaiter(c)
		c.mu.Lock()
		running := c.link()
		c.waiter.Store(w)
		c.mu.Unlock()
		if !running {
			w.wake()
		}
	})
	return c.waiter.Load().child.Done()
}

// Cancel ends the context with err, unless it has ended.
func (c *Context) Cancel(err error) {
	c.mu.Lock()
	if c.err != nil {
		c.mu.Unlock()
		return
	}
	c.err = err
	c.ended.Store(true)
	next, linked := c.followers, c.linked
	c.followers = nil
	c.mu.Unlock()

	if linked {
		c.up.Stop()
	}
	c.waiter.Load().wake()
	for ; next != nil; next = next.next {
		next.follower.Ended()
	}
}

// link makes c end with its parent, and reports whether c is still running. c.mu is
// held.
func (c *Context) link() bool {
	if c.err == nil && !c.linked {
		c.linked = c.up.Start(c.Parent, (*child)(c))
		if !c.linked {
			c.err = c.Parent.Err()
			c.ended.Store(true)
		}
	}
	return c.err == nil
}

// child is a Context as its parent's follower.
type child Context

func (c *child) Ended() { (*Context)(c).Cancel(c.Parent.Err()) }

// A waiter is the parent of a standard context, whose Done channel the Context returns
// as its own. Package context finds that child through any wrapper, and so needs no
// goroutine for each context that it derives.
type waiter struct {
	of          *Context
	child       context.Context
	done        chan struct{}
	cancelChild func() // ends child
	once        sync.Once
}

func newWaiter(c *Context) *waiter {
	w := &waiter{of: c, done: make(chan struct{}), cancelChild: func() {}}
	child, cancel := context.WithCancel(w)
	w.child, _ = child, cancel // it ends with w, and with w's error
	return w
}

func (w *waiter) wake() {
	if w != nil {
		w.once.Do(func() {
			close(w.done)
			w.cancelChild()
		})
	}
}

func (*waiter) Deadline() (time.Time, bool) { return time.Time{}, false }
func (w *waiter) Done() <-chan struct{}     { return w.done }
func (w *waiter) Value(key any) any         { return w.of.Parent.Value(key) }

func (w *waiter) Err() error {
	select {
	case <-w.done:
		return w.of.err
	default:
		return nil
	}
}

// AfterFunc is called once, for the child.
func (w *waiter) AfterFunc(f func()) (stop func() bool) {
	w.cancelChild = f
	return func() bool { return false }
}
