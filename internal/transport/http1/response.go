package http1

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/virga/virga/internal/timing/lazyctx"
)

var errFinished = errors.New("http: the response was used after its handler had returned")

// A response is the [http.ResponseWriter] of one request. It supports all that an
// [http.ResponseController] asks for.
type response struct {
	conn    *conn
	request http.Request
	body    body
	ctx     lazyctx.Context
	header  http.Header
	out     *output // nil once finished or hijacked

	status          int   // zero until the head has been formatted
	length, written int64 // of the body; the first is -1 while unknown
	framing         framing

	isHead     bool // the body is not to be sent
	closing    bool // no request is to follow
	fullDuplex bool
	returned   bool // the handler has returned without a panic
	hijacked   bool
}

// RequestIsMutable tells middleware that it may replace the request's Body, which
// with net/http needs a copy of the request.
func (*response) RequestIsMutable() {}

func (w *response) cancel() { w.ctx.Cancel(context.Canceled) }

func (w *response) Header() http.Header {
	if w.header == nil {
		w.header = http.Header{}
	}
	return w.header
}

func (w *response) WriteHeader(status int) {
	switch {
	case w.out == nil, w.status != 0:
		w.conn.server.log.Printf("http: superfluous WriteHeader(%d) for a %s request", status, w.request.Method)
	case status < 100 || status > 999:
		panic(fmt.Sprintf("invalid WriteHeader code %v", status))
	case status < http.StatusOK && status != http.StatusSwitchingProtocols:
		w.writeInformational(status)
	default:
		w.formatHead(status)
	}
}

// begin sets the default status if there is none. It returns an error if nothing can be
// sent.
func (w *response) begin() error {
	switch {
	case w.hijacked:
		return http.ErrHijacked
	case w.out == nil:
		return errFinished
	case w.status == 0:
		w.formatHead(http.StatusOK)
	}
	return nil
}

// countBody counts n more bytes of the body, or returns an error if they are not
// allowed.
func (w *response) countBody(n int) error {
	if err := w.begin(); err != nil || n == 0 {
		return err
	}
	if !allowsBody(w.status) {
		return http.ErrBodyNotAllowed
	}
	w.written += int64(n)
	if w.length >= 0 && w.written > w.length {
		return http.ErrContentLength
	}
	return nil
}

func (w *response) Write(p []byte) (int, error) {
	if err := w.countBody(len(p)); err != nil {
		return 0, err
	}
	return w.flushIfLarge(w.out.held.Write(p))
}

func (w *response) WriteString(s string) (int, error) {
	if err := w.countBody(len(s)); err != nil {
		return 0, err
	}
	return w.flushIfLarge(w.out.held.WriteString(s))
}

// flushIfLarge is called with the results of a write. No more may stay buffered than
// with net/http, or the client of a slow handler might time out waiting for the head.
func (w *response) flushIfLarge(n int, err error) (int, error) {
	if err == nil && w.out.wire.Buffered() > 2*heldBytes {
		err = w.out.wire.Flush()
	}
	return n, err
}

// ReadFrom lets the kernel send the large files of [http.ServeContent].
func (w *response) ReadFrom(r io.Reader) (int64, error) {
	part, ok := r.(*io.LimitedReader)
	if !ok || w.conn.tls != nil || part.N < wireBytes || part.N > w.length-w.written || !w.framing.verbatim() || w.isHead || !allowsBody(w.status) {
		return io.Copy(struct{ io.Writer }{w}, r)
	}
	if err := w.FlushError(); err != nil {
		return 0, err
	}
	n, err := w.conn.socket.ReadFrom(r)
	w.written += n
	return n, err
}

func (w *response) Flush() { _ = w.FlushError() }

func (w *response) FlushError() error {
	if err := w.begin(); err != nil {
		return err
	}
	w.release()
	return w.out.wire.Flush()
}

func (w *response) SetReadDeadline(t time.Time) error  { return w.conn.socket.SetReadDeadline(t) }
func (w *response) SetWriteDeadline(t time.Time) error { return w.conn.socket.SetWriteDeadline(t) }

func (w *response) EnableFullDuplex() error {
	w.fullDuplex = true
	return nil
}

func (w *response) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if w.out == nil {
		return nil, nil, w.begin()
	}
	if w.status != 0 {
		w.Flush()
	}
	c := w.conn
	w.body.hijack()
	c.endWatch()
	_ = c.socket.SetDeadline(time.Time{})
	w.hijacked, c.hijacked = true, true
	w.returnOutput()
	c.server.remove(c)
	c.setState(http.StateHijacked)
	return c.stream, bufio.NewReadWriter(c.in, bufio.NewWriter(c.stream)), nil
}

// finish sends what is left, and reports whether the response was complete. After a
// panic it does not write the end, so that the client sees a truncated response.
func (w *response) finish() (whole bool) {
	defer w.returnOutput()
	if w.returned {
		_ = w.begin()
		w.release()
		w.endChunks()
	}
	sent := w.out.wire.Flush() == nil
	return sent && w.returned && (w.length < 0 || w.written == w.length || w.isHead || !allowsBody(w.status))
}
