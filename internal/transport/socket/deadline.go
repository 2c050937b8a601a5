package socket

import (
	"sync"
	"time"
)

// A deadline is the read or the write deadline of a connection. Nearly every request
// moves it later, and resetting the runtime's timer each time would be expensive. So
// the timer is left to fire early, and the call that it interrupts sets it again.
type deadline struct {
	arm func(time.Time) error

	mu          sync.Mutex
	want, armed time.Time // zero is never
	exact       bool      // the timer must not fire early, since code outside this package would see it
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

// renew is called when the timer has fired. If that was early, it sets the timer again
// and reports true.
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
