package gateway

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"time"
)

// A requestBody is a client's body with a limit on its size; the exchange's writer
// enforces a minimum rate. The transport may read it on another goroutine, and after the
// response has begun.
type requestBody struct {
	x      *Exchange
	source *http.Request

	// These belong to the goroutine that is reading.
	size    int64
	trailer http.Header

	reading sync.WaitGroup
	mu      sync.Mutex
	started bool
	busy    bool  // a Read is in progress
	closed  bool  // no further Read is allowed
	err     error // what ended the body; io.EOF if it was complete
}

func (x *Exchange) maxBodyBytes() int64 {
	if x.route == nil {
		return x.table.MaxBodyBytes
	}
	return cmp.Or(x.route.maxStreamBytes, x.route.maxBodyBytes)
}

func (b *requestBody) Read(p []byte) (int, error) {
	if err := b.beginRead(); err != nil {
		return 0, err
	}
	n, err := b.source.Body.Read(p)
	b.size += int64(n)
	switch limit := b.x.maxBodyBytes(); {
	case limit > 0 && b.size > limit:
		n, err = 0, errLargeBody
	case errors.Is(err, io.EOF):
		b.fillTrailer()
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = errSlowBody
	case err != nil:
		err = errBadBody.Wrap(err)
	}
	b.endRead(err)
	return n, err
}

func (b *requestBody) beginRead() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err != nil {
		return b.err
	}
	if b.closed {
		return http.ErrBodyReadAfterClose
	}
	b.started, b.busy = true, true
	b.reading.Add(1)
	return nil
}

func (b *requestBody) endRead(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.busy, b.err = false, err
	b.reading.Done()
}

// Close leaves the client's body open, so that an attempt which was never sent
// can be made again.
func (*requestBody) Close() error { return nil }

// announceTrailer returns the trailer for the outbound request, whose values
// arrive with the end of the body.
func (b *requestBody) announceTrailer() http.Header {
	for name, values := range b.source.Trailer {
		if b.x.route.headers.passesRequest(name, false) {
			if b.trailer == nil {
				b.trailer = http.Header{}
			}
			b.trailer[name] = values
		}
	}
	return b.trailer
}

func (b *requestBody) fillTrailer() {
	for name := range b.trailer {
		b.trailer[name] = b.source.Trailer[name]
	}
}

// failure returns the error that ended the body early, if any.
func (b *requestBody) failure() error {
	if b == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if errors.Is(b.err, io.EOF) {
		return nil
	}
	return b.err
}

// unread reports whether nothing has begun to read the body.
func (b *requestBody) unread() bool {
	if b == nil {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return !b.started
}

// beginResponse must precede the response's headers. Over HTTP/1, net/http
// would then discard the rest of the request's body, even while a backend is still
// reading it, unless the connection is marked to be closed.
func (x *Exchange) beginResponse() {
	b := x.body
	if b == nil || x.Request.ProtoMajor != 1 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case errors.Is(b.err, io.EOF):
	case b.started || x.result.Backend != "":
		x.w.Header().Set("Connection", "close")
	default:
		b.closed = true
		_ = x.w.SetReadDeadline(b.discardDeadline())
	}
}

// finish ends all reading, as the handler must before it returns, and bounds
// the time that net/http will spend on what is left.
func (b *requestBody) finish() {
	b.mu.Lock()
	complete := errors.Is(b.err, io.EOF)
	b.closed = true
	interrupted := b.busy && b.x.w.SetReadDeadline(time.Unix(1, 0)) == nil
	b.mu.Unlock()
	if interrupted {
		b.reading.Wait()
	}
	if !complete {
		_ = b.x.w.SetReadDeadline(b.discardDeadline())
	}
}

// discardDeadline is when net/http must stop discarding an unwanted body, and close
// the connection instead. It leaves time to write the answer afterwards.
func (b *requestBody) discardDeadline() time.Time {
	return time.Now().Add(min(time.Second, b.x.table.ClientTimeout/4))
}
