package timing

import (
	"cmp"
	"time"
)

const (
	// Piece is how much a peer must read in each timeout. A writer must not write
	// more than this under one deadline.
	Piece = 256 << 10
	// defaultBuffered is Linux's largest send buffer.
	defaultBuffered = 4 << 20
	// maxTimeout keeps multiples of a timeout from overflowing.
	maxTimeout = 365 * 24 * time.Hour
)

// A Transfer gives the write deadlines for a peer that must read a [Piece] in each
// Timeout.
//
// A writer cannot see that rate. Buffers in the kernel, in proxies and in HTTP/2
// peers accept megabytes at once, and then nothing until a large part has been
// read. So the deadline is one Timeout after a peer at the minimum rate would have
// read what has been written.
type Transfer struct {
	Timeout time.Duration
	// Buffered is the most that the buffers are assumed to hold. Zero means 4 MiB.
	Buffered int64

	written int64
	readBy  time.Time // when a peer at the minimum rate has read that much
}

// Deadline returns the deadline of a write that brings the total to written bytes.
func (t *Transfer) Deadline(written int64) time.Time {
	now, timeout, buffered := time.Now(), min(t.Timeout, maxTimeout), cmp.Or(t.Buffered, defaultBuffered)
	timeFor := func(bytes int64) time.Duration { return time.Duration(float64(bytes) / Piece * float64(timeout)) }
	backlog := timeFor(min(written-t.written, buffered))
	if t.readBy.After(now) {
		backlog += t.readBy.Sub(now)
	}
	t.written, t.readBy = written, now.Add(min(backlog, timeFor(buffered)))
	return t.readBy.Add(timeout)
}

// MaxStall returns the longest that a [Transfer] with the default Buffered lets
// one write wait.
func MaxStall(timeout time.Duration) time.Duration {
	return (defaultBuffered/Piece + 1) * min(timeout, maxTimeout)
}
