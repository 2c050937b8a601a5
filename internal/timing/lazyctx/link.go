package lazyctx

import "context"

// A Follower is notified of the end of a context, on any goroutine. It must not block.
type Follower interface{ Ended() }

// A Link is context.AfterFunc without the allocations, where the context is one
// of this package. It can be started again once Stop has reported true.
type Link struct {
	follower   Follower
	of         *Context // nil for a context of another kind
	prev, next *Link
	stop       func() bool
}

type followable interface{ follow(l *Link) bool }

// Start arranges for f to be notified when ctx ends. If ctx has already ended, Start
// only reports false.
func (l *Link) Start(ctx context.Context, f Follower) bool {
	*l = Link{follower: f}
	return l.start(ctx)
}

func (l *Link) start(ctx context.Context) bool {
	if own, ok := ctx.(followable); ok {
		return own.follow(l)
	}
	if ctx.Err() != nil {
		return false
	}
	if ctx.Done() != nil {
		l.stop = context.AfterFunc(ctx, l.follower.Ended)
	}
	return true
}

// Stop must be called once after a Start that reported true. It reports whether it
// prevented the notification.
func (l *Link) Stop() bool {
	switch {
	case l.of != nil:
		return l.of.unfollow(l)
	case l.stop != nil:
		stop := l.stop
		*l = Link{}
		return stop()
	}
	return true
}

func (c *Context) follow(l *Link) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.link() {
		return false
	}
	l.of, l.next = c, c.followers
	if l.next != nil {
		l.next.prev = l
	}
	c.followers = l
	return true
}

func (c *Context) unfollow(l *Link) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return false
	}
	if l.prev == nil {
		c.followers = l.next
	} else {
		l.prev.next = l.next
	}
	if l.next != nil {
		l.next.prev = l.prev
	}
	*l = Link{} // so that an idle owner keeps no request in memory
	return true
}

// Values is for embedding in a context that only adds values to its parent, so
// that a [Link] sees through it.
type Values struct{ context.Context }

func (v Values) follow(l *Link) bool { return l.start(v.Context) }

// SeeThrough returns derived, which other code has made by adding values to parent, in a
// form that a [Link] sees through.
func SeeThrough(derived, parent context.Context) context.Context {
	return &seenThrough{Values{parent}, derived}
}

type seenThrough struct {
	Values
	derived context.Context
}

func (c *seenThrough) Value(key any) any { return c.derived.Value(key) }
