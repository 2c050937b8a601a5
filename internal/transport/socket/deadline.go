package socket

import (
	"sync"
	"time"
)

// A deadline is that of one direction of a connection. Nearly every request moves
// one later, and to move the runtime's timer each time would be dear. So that is
// left to go off early, and is set again by whoever it then interrupts.
type deadline struct {
	arm func(time.Time) error

	mu          sync.Mutex
	want, armed time.Time // zero is never
	exact       bool      // the timer may interrupt others, who would not know that
}

func (d *deadline) set(t time.Time) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.want = t
	if !d.exact && (t.IsZero() || !d.armed.IsZero() && !t.Before(d.armed)) {
		return nil
	}
	d.armed = t
	return d.arm(t)
}

// renew follows the timer's going off, and reports whether that was early.
func (d *deadline) renew() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.want.IsZero() && time.Until(d.want) <= 0 {
		return false
	}
	d.armed = d.want
	return d.arm(d.want) == nil
}

// makeExact keeps the timer at the deadline from now on.
func (d *deadline) makeExact() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.exact {
		d.exact, d.armed = true, d.want
		_ = d.arm(d.want) // fails only if the connection is closed
	}
}
