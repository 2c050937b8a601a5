package pace

import "time"

const (
	// Piece is how much of a response a client must read in each timeout. A
	// writer must not write more than this under one deadline.
	Piece = 256 << 10
	// maxPieces is the most progress that buffers are assumed to hide: 4 MiB.
	maxPieces = 16
	// maxTimeout keeps multiples of a timeout from overflowing.
	maxTimeout = 365 * 24 * time.Hour
)

// A Download gives the write deadlines for a client that must read a [Piece] in
// each Timeout.
//
// A writer cannot see that rate. Buffers in the kernel, in proxies and in HTTP/2
// clients accept megabytes at once, and then nothing until a large part has been
// read. So the deadline is one Timeout after a client at the minimum rate would
// have read all that has been written, and never further off than [MaxStall].
type Download struct {
	Timeout time.Duration

	written int64
	readBy  time.Time // when a client at the minimum rate has read that much
}

// Deadline returns the deadline of a write that brings the total to written bytes.
func (d *Download) Deadline(written int64) time.Time {
	now, timeout := time.Now(), min(d.Timeout, maxTimeout)
	pieces := min(float64(written-d.written)/Piece, maxPieces)
	backlog := time.Duration(pieces * float64(timeout))
	if d.readBy.After(now) {
		backlog += d.readBy.Sub(now)
	}
	d.written, d.readBy = written, now.Add(min(backlog, maxPieces*timeout))
	return d.readBy.Add(timeout)
}

// MaxStall returns the longest that a [Download] lets one write wait.
func MaxStall(timeout time.Duration) time.Duration {
	return (maxPieces + 1) * min(timeout, maxTimeout)
}
