package client

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"runtime/debug"
	"sync"
	"time"

	"github.com/virga/virga/internal/transport/outbound"
	"github.com/virga/virga/lb"
	"github.com/virga/virga/resilience"
)

var errReclaimed = errors.New("the request body went to another attempt")

// The start of an upload is kept for keepTime, up to keepBytes, so that it can be sent
// to another instance if this one refuses it at once. HTTP/2's flow control lets less
// than keepBytes be sent before the instance has accepted the request.
const (
	keepBytes = 2 << 20
	keepTime  = 2 * time.Second
)

// An upload lends a streamed request body to one attempt. While none of the body
// is lost, it can be taken back for the next. The time that it takes to send
// counts neither for the command's timeout nor as the instance's latency.
type upload struct {
	ctx    context.Context // the command's
	pick   *lb.Pick
	length int64 // if positive
	// fromSender means that a read may wait for another program, so the call gives up its
	// concurrency slot meanwhile.
	fromSender bool
	// pauseUntilAnswer keeps the command's timeout paused after the last byte, since the
	// instance may still be reading.
	pauseUntilAnswer bool

	mu        sync.Mutex
	body      io.ReadCloser // nil once closed or taken back
	started   bool
	reading   bool
	returned  bool // the transport has closed it
	committed bool // it will not be taken back
	ended     bool // the attempt has ended
	read      int64
	keeping   bool // kept has all that has been read
	kept      net.Buffers
	expiry    *time.Timer // calls stopKeeping
	resume    func()      // set while the command's timeout is paused
	err       error
}

func (u *upload) Read(p []byte) (int, error) {
	body := u.beginRead()
	if body == nil {
		return 0, errReclaimed
	}
	if u.fromSender {
		defer resilience.Yield(u.ctx)()
	}
	n, err := readRecovering(body, p)

	u.mu.Lock()
	defer u.mu.Unlock()
	u.reading = false
	u.read += int64(n)
	whole := err == io.EOF //nolint:errorlint // a wrapped EOF is a failure
	if u.length > 0 && (u.read > u.length || whole && u.read < u.length) {
		n, whole, err = 0, false, outbound.WrongLength(u.length)
	}
	failed := err != nil && !whole
	if failed && !u.returned {
		u.err = err
	}
	switch {
	case failed || u.read > keepBytes:
		u.keeping, u.kept = false, nil
	case u.keeping:
		u.kept = append(u.kept, bytes.Clone(p[:n]))
	}
	if err != nil && !u.ended {
		u.pick.Resume()
		if !u.pauseUntilAnswer {
			u.resumeTimeout()
		}
	}
	return n, err
}

// readRecovering reads a caller's body on a goroutine where nothing else would recover a panic.
func readRecovering(body io.Reader, p []byte) (n int, err error) {
	defer func() {
		if value := recover(); value != nil {
			n, err = 0, &resilience.PanicError{Value: value, Stack: debug.Stack()}
		}
	}()
	return body.Read(p)
}

// beginRead returns the body, or nil if the attempt no longer has it.
func (u *upload) beginRead() io.Reader {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.body == nil || u.returned {
		return nil
	}
	if !u.started && !u.ended {
		u.resume = resilience.Pause(u.ctx)
		u.pick.Pause()
	}
	if !u.started && u.keeping {
		u.expiry = time.AfterFunc(keepTime, func() { u.update(u.stopKeeping) })
	}
	u.started, u.reading = true, true
	return u.body
}

func (u *upload) Close() error {
	u.update(func() {
		u.returned = true
		if u.ctx.Err() != nil {
			u.stopKeeping()
		}
	})
	return nil
}

// commit leaves the body with this attempt, since there will be no other.
func (u *upload) commit() {
	u.update(func() {
		u.committed = true
		u.stopKeeping()
	})
}

// update calls change with u.mu held, and then closes the body if nobody can want
// it any more.
func (u *upload) update(change func()) {
	u.mu.Lock()
	change()
	var body io.ReadCloser
	if u.returned && (u.committed || u.started && !u.keeping) {
		body, u.body = u.body, nil
	}
	u.mu.Unlock()
	if body != nil {
		_ = body.Close()
	}
}

// stopKeeping is called with u.mu held.
func (u *upload) stopKeeping() {
	u.keeping, u.kept = false, nil
	if u.expiry != nil {
		u.expiry.Stop()
	}
}

// reclaimable reports whether another attempt could have the whole body.
func (u *upload) reclaimable() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.intact()
}

// intact is reclaimable with u.mu held.
func (u *upload) intact() bool { return u.body != nil && (!u.started || u.keeping && !u.reading) }

// reclaim takes the whole body back, or returns nil.
func (u *upload) reclaim() (body io.ReadCloser) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.intact() {
		return nil
	}
	body, u.body = u.body, nil
	if kept := u.kept; u.started {
		body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(&kept, body), body}
	}
	u.stopKeeping()
	return body
}

// end is called when the attempt has ended. It returns the error, if any, that
// reading the body gave.
func (u *upload) end() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.ended = true
	u.resumeTimeout()
	return u.err
}

// resumeTimeout is called with u.mu held.
func (u *upload) resumeTimeout() {
	if u.resume != nil {
		u.resume()
		u.resume = nil
	}
}
