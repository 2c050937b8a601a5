package resilience

import (
	"context"
	"sync"
	"time"
)

// Pause stops the timeout of the command whose work was given ctx, for time
// that says nothing of the dependency, such as a large upload. resume restarts
// it with the time that was left; it may be called more than once, from any
// goroutine, and after the call has ended. Meanwhile ctx reports only the
// caller's deadline, which still applies.
//
// Pause does nothing outside a command or once the timeout has passed.
func Pause(ctx context.Context) (resume func()) {
	if c, ok := ctx.Value(workKey{}).(*workContext); ok && c.pause() {
		return sync.OnceFunc(c.resume)
	}
	return func() {}
}

// stopwatch is a call's timeout. The workContext's lock guards it.
type stopwatch struct {
	timer    *time.Timer // nil if there is no timeout or the call has ended
	due      instant     // when it would fire with no pauses
	pauses   int
	pausedAt instant
	paused   time.Duration // in pauses that have ended
}

// pause reports false if the timeout has already fired.
func (c *workContext) pause() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := &c.timeout
	if t.pauses == 0 {
		if t.timer != nil && !t.timer.Stop() {
			return false
		}
		t.pausedAt = clock()
	}
	t.pauses++
	return true
}

func (c *workContext) resume() {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := &c.timeout
	t.pauses--
	if t.pauses > 0 {
		return
	}
	now := clock()
	t.paused += now - t.pausedAt
	c.wall = time.Time{}
	if t.timer != nil {
		t.timer.Reset(t.due + t.paused - now)
	}
}

func (c *workContext) pausedUntil(now instant) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := &c.timeout
	if t.pauses > 0 {
		return t.paused + max(now-t.pausedAt, 0)
	}
	return t.paused
}

// stopTimer reports whether the timer was still running.
func (c *workContext) stopTimer() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	timer := c.timeout.timer
	c.timeout.timer = nil
	return timer.Stop()
}
