package http1

import (
	"bufio"
	"io"
	"net/http"
	"sync"
	"time"
)

// maxDiscard is how much of an unread body is discarded so that its connection can be
// reused.
const maxDiscard = 256 << 10

// ReadBody reads from a body of which *left bytes are to come from in. It returns
// [io.EOF] together with the last of them.
func ReadBody(in *bufio.Reader, left *int64, p []byte) (n int, err error) {
	if *left > 0 {
		n, err = in.Read(p[:min(int64(len(p)), *left)])
	}
	*left -= int64(n)
	switch {
	case *left == 0:
		return n, io.EOF
	case err == io.EOF:
		return n, io.ErrUnexpectedEOF
	}
	return n, err
}

// A body is the body of a request. Any goroutine may read it, at any time.
type body struct {
	response *response

	mu       sync.Mutex // held during a read
	left     int64
	closed   bool
	hijacked bool
}

func (b *body) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.closed:
		return 0, http.ErrBodyReadAfterClose
	case b.left == 0:
		return 0, io.EOF
	}
	n, err := ReadBody(b.response.conn.in, &b.left, p)
	b.afterRead(err)
	return n, err
}

func (b *body) afterRead(err error) {
	switch c := b.response.conn; {
	case b.hijacked:
	case b.left == 0:
		_ = c.socket.SetReadDeadline(time.Time{})
		c.beginWatch(b.response)
	case err != nil:
		b.response.cancel()
	}
}

func (b *body) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.close()
	return nil
}

func (b *body) close() {
	in := b.response.conn.in
	// If the connection is about to close, the rest of the body is not waited for.
	if !b.closed && b.left > 0 && b.left < maxDiscard && (!b.response.request.Close || b.left <= int64(in.Buffered())) {
		n, err := in.Discard(int(b.left))
		b.left -= int64(n)
		b.afterRead(err)
	}
	b.closed = true
}

// discard closes the body, unless too much of it is left, and reports whether all of it
// has been read. Some clients do not read the response until they have written the
// whole request.
func (b *body) discard() (whole bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.left < maxDiscard {
		b.close()
	}
	return b.left == 0
}

// lockNow locks the body. It interrupts any read on another goroutine, and reports
// whether there was one.
func (b *body) lockNow() (interrupted bool) {
	interrupted = !b.mu.TryLock()
	if interrupted {
		b.response.conn.interruptRead(b.mu.Lock)
	}
	return interrupted
}

// finish closes the body after its response. It reports false if the client may still
// be sending.
func (b *body) finish() (whole bool) {
	// An interrupt clears the read deadline, so another read could block forever.
	if b.lockNow() {
		b.closed = true
	}
	defer b.mu.Unlock()
	b.close()
	return b.left == 0
}

// hijack leaves the connection to the handler.
func (b *body) hijack() {
	b.lockNow()
	defer b.mu.Unlock()
	b.hijacked = true
}
