// Package response has the one wrapper that virga puts around an
// [http.ResponseWriter]. It records the status and the route, lifts deadlines
// when the response begins, limits slow clients, and ends a response whose
// handler has panicked.
package response

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/virga/virga/internal/timing"
	"github.com/virga/virga/internal/timing/lazyctx"
)

// bufferedBytes is how much of a body net/http buffers before it sends anything.
const bufferedBytes = 2048

// A Writer has every optional method of net/http's writers. A method that the
// protocol lacks returns [http.ErrNotSupported].
//
// Writers are not pooled: a goroutine that outlived its handler would write to
// another client's response.
type Writer struct {
	inner               http.ResponseWriter
	request             *http.Request
	ctx                 context.Context
	http10, http2, head bool // describe the request

	status   atomic.Int32
	written  int64 // bytes of the body, including the write in progress
	route    string
	prefix   string // the context path
	hijacked net.Conn

	deadlines     []*lazyctx.Liftable
	firstDeadline [1]*lazyctx.Liftable // saves allocating deadlines

	reject     func(status int) bool // set during Try
	discarding bool

	download     timing.Transfer // its Timeout is zero until Limit is called
	body         body
	resetOnClose bool
	failed       bool // a write to the client has failed

	mu                sync.Mutex // the body may be read on another goroutine, and late
	ownRead, ownWrite bool       // the Writer must no longer set that deadline
	closeNotify       chan bool
}

// Wrap returns w if it is a Writer, and otherwise a new Writer around it. r is
// the request that w answers.
func Wrap(w http.ResponseWriter, r *http.Request) *Writer {
	if wrapped, ok := w.(*Writer); ok {
		return wrapped
	}
	wrapped := &Writer{
		inner: w, request: r, ctx: r.Context(),
		http10: !r.ProtoAtLeast(1, 1), http2: r.ProtoMajor > 1, head: r.Method == http.MethodHead,
	}
	wrapped.deadlines = wrapped.firstDeadline[:0]
	return wrapped
}

// Status returns the status of the response, which is zero until it has begun
// and 101 after a hijack. It may be called from any goroutine.
func (w *Writer) Status() int { return int(w.status.Load()) }

// Request returns the request that w was made for.
func (w *Writer) Request() *http.Request { return w.request }

// Written returns the size of the body so far.
func (w *Writer) Written() int64 { return w.written }

// Route returns the first pattern that was given to [SetRoute].
func (w *Writer) Route() string { return w.route }

// SetRoute names the route in each Writer that w is or wraps, unless it has a
// name. The request cannot carry the name, because middleware may copy it.
func SetRoute(w http.ResponseWriter, pattern string) {
	for {
		if wrapped, ok := w.(*Writer); ok && wrapped.route == "" {
			wrapped.route = pattern
		}
		outer, ok := w.(interface{ Unwrap() http.ResponseWriter })
		if !ok {
			return
		}
		w = outer.Unwrap()
	}
}

// SetContextPath gives the prefix that has been removed from the request's path.
// It is put back into a Location header that is a path without it.
func (w *Writer) SetContextPath(prefix string) { w.prefix = prefix }

func (w *Writer) prefixLocation() {
	location := w.Header().Get("Location")
	rest, prefixed := strings.CutPrefix(location, w.prefix)
	if prefixed && (rest == "" || strings.ContainsAny(rest[:1], "/?#;")) {
		return
	}
	if strings.HasPrefix(location, "/") && !strings.HasPrefix(location, "//") {
		w.Header().Set("Location", w.prefix+location)
	}
}

// LiftOnBegin lifts the deadline of ctx when the response begins.
func (w *Writer) LiftOnBegin(ctx *lazyctx.Liftable) { w.deadlines = append(w.deadlines, ctx) }

func (w *Writer) lift() {
	for _, ctx := range w.deadlines {
		ctx.Lift()
	}
	w.deadlines = nil
}

func (w *Writer) begin(status int) {
	w.lift()
	if w.Status() == 0 {
		w.status.Store(int32(status))
	}
}

// Try lets h serve r, and reports whether its response was sent. If reject
// returns true for the status, the response is discarded and w can be used again.
func (w *Writer) Try(h http.Handler, r *http.Request, reject func(status int) bool) (sent bool) {
	w.reject = reject
	defer func() { w.reject, w.discarding = nil, false }()
	h.ServeHTTP(w, r)
	if w.discarding {
		w.clearHeader()
	}
	return !w.discarding
}

// Trying reports whether a call of [Writer.Try] is in progress.
func (w *Writer) Trying() bool { return w.reject != nil }

// clearHeader keeps Connection, which is about the connection and not the response.
func (w *Writer) clearHeader() {
	h := w.Header()
	closing := h.Get("Connection") == "close"
	clear(h)
	if closing {
		h.Set("Connection", "close")
	}
}

// Header implements [http.ResponseWriter].
func (w *Writer) Header() http.Header { return w.inner.Header() }

// WriteHeader implements [http.ResponseWriter].
func (w *Writer) WriteHeader(status int) {
	if w.discarding || w.Trying() && w.Status() == 0 && w.reject(status) {
		w.discarding = true
		return
	}
	if w.prefix != "" {
		w.prefixLocation()
	}
	w.inner.WriteHeader(status)
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		w.begin(status)
	}
}

// RecordStatus changes what Status returns for a response that has begun. It is for
// gRPC, whose HTTP status is 200 however the call ends.
func (w *Writer) RecordStatus(status int) {
	if w.Status() != 0 {
		w.status.Store(int32(status))
	}
}

// Write implements [http.ResponseWriter].
func (w *Writer) Write(p []byte) (int, error) { return write(w, p, io.Writer.Write) }

// WriteString implements [io.StringWriter].
func (w *Writer) WriteString(s string) (int, error) { return write(w, s, io.WriteString) }

func write[T []byte | string](w *Writer, p T, send func(io.Writer, T) (int, error)) (n int, err error) {
	if w.discarding {
		return len(p), nil
	}
	w.begin(http.StatusOK)
	// The server buffers the first bytes, so writing them needs no deadline.
	if !w.limited() || w.written+int64(len(p)) < bufferedBytes {
		w.written += int64(len(p))
		return send(w.inner, p)
	}
	for {
		piece := p[n:min(len(p), n+timing.Piece)]
		w.beforeWrite(int64(len(piece)))
		m, err := send(w.inner, piece)
		w.afterWrite(err)
		n += m
		if err != nil || n == len(p) {
			return n, err
		}
	}
}

// ReadFrom implements [io.ReaderFrom], which keeps sendfile available to
// [http.ServeFile].
func (w *Writer) ReadFrom(r io.Reader) (n int64, err error) {
	part, isFile := r.(*io.LimitedReader)
	if isFile {
		_, isFile = part.R.(*os.File)
	}
	// Any other source may be slow, and its time must not count against the client.
	if w.discarding || w.limited() && !isFile {
		return io.Copy(struct{ io.Writer }{w}, r)
	}
	w.lift()
	if w.limited() {
		n, err = w.sendFile(part)
	} else {
		n, err = io.Copy(w.inner, r)
		w.written += n
	}
	if n > 0 {
		w.begin(http.StatusOK)
	}
	return n, err
}

func (w *Writer) sendFile(part *io.LimitedReader) (n int64, err error) {
	for m := int64(timing.Piece); m == timing.Piece && err == nil; {
		size := min(part.N, timing.Piece)
		w.beforeWrite(size)
		m, err = io.Copy(w.inner, io.LimitReader(part.R, size))
		w.afterWrite(err)
		n, part.N = n+m, part.N-m
	}
	return n, err
}

// Flush implements [http.Flusher].
func (w *Writer) Flush() { _ = w.FlushError() }

// FlushError is for [http.ResponseController.Flush].
func (w *Writer) FlushError() error {
	if w.discarding {
		return nil
	}
	w.begin(http.StatusOK)
	w.beforeWrite(0)
	err := w.control().Flush()
	w.afterWrite(err)
	return err
}

// Hijack implements [http.Hijacker].
func (w *Writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.lift()
	conn, buffers, err := w.control().Hijack()
	if err == nil {
		w.hijacked = conn
		w.begin(http.StatusSwitchingProtocols)
		w.release()
	}
	return conn, buffers, err
}

// CloseNotify implements [http.CloseNotifier], which is deprecated, but which
// gin requires. The channel receives a value when the request's context ends.
func (w *Writer) CloseNotify() <-chan bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closeNotify == nil {
		closed := make(chan bool, 1)
		context.AfterFunc(w.ctx, func() { closed <- true })
		w.closeNotify = closed
	}
	return w.closeNotify
}

// Push implements [http.Pusher].
func (w *Writer) Push(target string, opts *http.PushOptions) error {
	if pusher, ok := w.inner.(http.Pusher); ok {
		return pusher.Push(target, opts)
	}
	return http.ErrNotSupported
}

// Unwrap is for [http.ResponseController].
func (w *Writer) Unwrap() http.ResponseWriter { return w.inner }

func (w *Writer) control() *http.ResponseController { return http.NewResponseController(w.inner) }
