// Package timing holds the rules about waiting that several packages share.
package timing

import (
	"context"
	"time"
)

// Sleep waits for d, and reports false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// timePerByte sets the minimum rate of a body, 250 bytes a second. Without a minimum, a
// client could hold a connection forever by sending a byte now and then.
const timePerByte = 4 * time.Millisecond

// ReadTimeLeft returns how much longer the sender of a body may keep its reader
// waiting, after a read of n bytes. Waiting uses up the time that was left, and
// bytes restore it, up to limit.
func ReadTimeLeft(left, limit, waited time.Duration, n int) time.Duration {
	return min(limit, left-waited+time.Duration(n)*timePerByte)
}
