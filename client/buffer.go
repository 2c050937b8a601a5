package client

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/virga/virga/internal/transport/outbound"
)

// bufferTimeout limits the wait for a body that is not in memory. It is also how long
// the start of a real stream is delayed.
const bufferTimeout = 50 * time.Millisecond

// bufferSmallBody makes a small body of a stated length replayable, by reading it into
// memory. A sender that waits for 100 Continue is left to wait for the instance's.
func bufferSmallBody(req *http.Request) error {
	if !outbound.HasBody(req) || req.GetBody != nil || outbound.OpenEnded(req) || len(req.Header["Expect"]) > 0 {
		return nil
	}
	held := make([]byte, req.ContentLength)
	_, err := io.ReadFull(req.Body, held)
	_ = req.Body.Close()
	setBody(req, held)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrRequestBody, err)
	}
	return nil
}

func setBody(req *http.Request, content []byte) {
	req.ContentLength = int64(len(content))
	req.GetBody = func() (io.ReadCloser, error) {
		if len(content) == 0 {
			return http.NoBody, nil
		}
		return io.NopCloser(bytes.NewReader(content)), nil
	}
	req.Body, _ = req.GetBody()
}

// bufferQuickBody reads a body into memory if it is small and arrives at once. Most do,
// even those of unknown length, since many clients send everything in chunks. The
// request then has a deadline and retries like any other. Otherwise the body is
// streamed, starting with what has been read.
func bufferQuickBody(ctx context.Context, req *http.Request) {
	stated := req.ContentLength
	if !outbound.HasBody(req) || stated > outbound.SmallBody || stated > 0 && req.GetBody != nil || len(req.Trailer) > 0 || len(req.Header["Expect"]) > 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, bufferTimeout)
	defer cancel()
	ahead := &readAhead{ReadCloser: req.Body}
	req.Body = ahead
	for ahead.err == nil && len(ahead.held) <= outbound.SmallBody {
		ahead.begin()
		select {
		case p := <-ahead.pending:
			ahead.take(p)
		case <-ctx.Done():
			return
		}
	}
	size := int64(len(ahead.held))
	if ahead.err == io.EOF && size <= outbound.SmallBody && (stated <= 0 || size == stated) { //nolint:errorlint // a wrapped EOF is a failure
		_ = ahead.Close()
		setBody(req, ahead.held)
	}
}

// A readAhead is a body whose start has been read, or is being read.
type readAhead struct {
	io.ReadCloser
	held    []byte
	err     error      // the error to return after held
	pending chan piece // set while a read is under way
}

type piece struct {
	data []byte
	err  error
}

// begin starts a read in the background. Closing the body ends it.
func (r *readAhead) begin() {
	pending, space := make(chan piece, 1), make([]byte, max(len(r.held), 1<<10))
	r.pending = pending
	go func() {
		n, err := readRecovering(r.ReadCloser, space)
		pending <- piece{space[:n], err}
	}()
}

func (r *readAhead) take(p piece) { r.held, r.err, r.pending = append(r.held, p.data...), p.err, nil }

func (r *readAhead) Read(p []byte) (int, error) {
	if len(r.held) == 0 && r.pending != nil {
		r.take(<-r.pending)
	}
	switch {
	case len(r.held) > 0:
		n := copy(p, r.held)
		r.held = r.held[n:]
		return n, nil
	case r.err != nil:
		return 0, r.err
	}
	return r.ReadCloser.Read(p)
}
