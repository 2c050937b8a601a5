package response

import (
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/virga/virga/internal/timing"
	"github.com/virga/virga/internal/transport/socket"
)

// Limit calls serve with r, or a copy, and disconnects a client that sends the body or
// reads the response too slowly, by the rules of package timing. Unlike the timeouts of
// [http.Server], it does not count the handler's own time.
//
// A handler that sets a deadline through [http.ResponseController] takes over
// that direction. A nested call of Limit takes both back, and replaces the timeout.
func (w *Writer) Limit(r *http.Request, timeout time.Duration, serve func(*http.Request)) {
	nested := w.limited()
	w.mu.Lock()
	w.download.Timeout, w.body.timeout, w.body.left = timeout, timeout, timeout
	w.ownRead, w.ownWrite = false, false
	w.mu.Unlock()
	if nested {
		serve(r)
		return
	}
	defer w.finish()
	if r.ContentLength != 0 && r.Body != nil {
		if !w.http2 { // net/http waits for a body that the handler leaves unread
			w.readBy(time.Now().Add(timeout))
		}
		if _, mutable := w.inner.(interface{ RequestIsMutable() }); !mutable {
			r = new(*r) // net/http inspects the type of the original request's body
		}
		w.body.ReadCloser, w.body.w = r.Body, w
		r.Body = &w.body
	}
	serve(r)
}

func (w *Writer) limited() bool { return w.download.Timeout > 0 }

func (w *Writer) finish() {
	w.extendWriteDeadline() // for what the server still has in its buffer
	w.release()
	w.download.Timeout = 0
}

// release leaves the connection to the server, or to a handler that hijacked it.
func (w *Writer) release() {
	w.takeOver(&w.ownRead)
	w.takeOver(&w.ownWrite)
	if !w.failed {
		w.setResetOnClose(false)
	}
}

// beforeWrite precedes each wait for the client, in which n more bytes are written.
func (w *Writer) beforeWrite(n int64) {
	w.written += n
	if w.limited() && w.hijacked == nil {
		w.extendWriteDeadline()
		w.setResetOnClose(w.resetOnClose || w.endsAtClose())
	}
}

// afterWrite lifts the deadline in HTTP/2, where it would end the stream even
// while nothing is being written.
func (w *Writer) afterWrite(err error) {
	if err != nil && !errors.Is(err, http.ErrNotSupported) {
		w.failed = true
	}
	if w.limited() && w.http2 {
		w.writeBy(time.Time{})
	}
}

// setResetOnClose makes the client see an error after any close that the handler does
// not cause itself: a write timeout, the server's Close, or the end of the process.
func (w *Writer) setResetOnClose(reset bool) {
	if reset != w.resetOnClose {
		w.resetOnClose = reset
		socket.ResetOnClose(w.ctx, reset)
	}
}

// extendWriteDeadline adds a second, because net/http may read the rest of the
// body, until that deadline, before it writes.
func (w *Writer) extendWriteDeadline() { w.writeBy(w.download.Deadline(w.written).Add(time.Second)) }

func (w *Writer) readBy(deadline time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.ownRead {
		_ = w.control().SetReadDeadline(deadline) // a writer without deadlines has no limit
	}
}

func (w *Writer) writeBy(deadline time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.ownWrite {
		_ = w.control().SetWriteDeadline(deadline) // a writer without deadlines has no limit
	}
}

func (w *Writer) takeOver(direction *bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	*direction = true
}

// SetReadDeadline is for [http.ResponseController.SetReadDeadline].
func (w *Writer) SetReadDeadline(deadline time.Time) error {
	w.takeOver(&w.ownRead)
	return w.control().SetReadDeadline(deadline)
}

// SetWriteDeadline is for [http.ResponseController.SetWriteDeadline].
func (w *Writer) SetWriteDeadline(deadline time.Time) error {
	w.takeOver(&w.ownWrite)
	return w.control().SetWriteDeadline(deadline)
}

// A body is a request's body that sets a deadline for each Read.
type body struct {
	io.ReadCloser
	w       *Writer
	timeout time.Duration
	left    time.Duration // how much longer the client may keep the reader waiting
}

func (b *body) Read(p []byte) (int, error) {
	start := time.Now()
	b.w.readBy(start.Add(b.left))
	n, err := b.ReadCloser.Read(p)
	b.left = timing.ReadTimeLeft(b.left, b.timeout, time.Since(start), n)
	// After the body, an HTTP/1 deadline would end the request's context.
	if b.w.http2 || errors.Is(err, io.EOF) || errors.Is(err, http.ErrBodyReadAfterClose) {
		b.w.readBy(time.Time{})
	}
	return n, err
}
