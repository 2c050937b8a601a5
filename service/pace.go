package service

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/virga/virga/internal/http1"
	"github.com/virga/virga/internal/pace"
)

// piece is how much of an answer a caller must take within the timeout.
const piece = 256 << 10

// paced cuts off a caller that keeps next waiting for timeout, to send its body
// or to take the answer. Unlike the timeouts of [http.Server] it does not count
// the handler's own time, so streams and long uploads last. A handler that sets
// a deadline through [http.ResponseController] takes over that direction.
func paced(next http.Handler, timeout time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p := &pacer{ResponseWriter: w, control: *http.NewResponseController(w), timeout: timeout, http2: r.ProtoMajor > 1}
		defer p.finish()
		if r.ContentLength != 0 {
			if !p.http2 { // net/http waits for a body that the handler leaves unread
				p.readBy(time.Now().Add(timeout))
			}
			if !http1.Answers(w) {
				r = new(*r) // net/http goes by the type of the original's body
			}
			r.Body = &pacedBody{ReadCloser: r.Body, pacer: p, patience: timeout}
		}
		next.ServeHTTP(p, r)
	})
}

// A pacer sets a deadline before each wait for the caller. In HTTP/2 it lifts
// it afterwards, since there a deadline ends a stream even if nobody is waiting.
type pacer struct {
	http.ResponseWriter
	control http.ResponseController
	timeout time.Duration
	http2   bool
	written int

	mu                sync.Mutex // a body may be read on another goroutine, and late
	ownRead, ownWrite bool       // the deadline is no longer the pacer's to set
}

func (p *pacer) readBy(deadline time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.ownRead {
		_ = p.control.SetReadDeadline(deadline) // fails only if reading will
	}
}

func (p *pacer) writeBy(deadline time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.ownWrite {
		_ = p.control.SetWriteDeadline(deadline) // fails only if writing will
	}
}

func (p *pacer) yield(directions ...*bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, own := range directions {
		*own = true
	}
}

// beginWrite also allows for a body's deadline: net/http may read before it writes.
func (p *pacer) beginWrite() { p.writeBy(time.Now().Add(p.timeout + time.Second)) }

func (p *pacer) endWrite() {
	if p.http2 {
		p.writeBy(time.Time{})
	}
}

func (p *pacer) finish() {
	p.beginWrite() // for what is still buffered
	p.yield(&p.ownRead, &p.ownWrite)
}

func (p *pacer) Write(b []byte) (n int, err error) {
	if p.written += min(len(b), http1.HeldBytes); p.written < http1.HeldBytes {
		return p.ResponseWriter.Write(b)
	}
	p.written = http1.HeldBytes
	defer p.endWrite()
	for {
		p.beginWrite()
		m, err := p.ResponseWriter.Write(b[n:min(len(b), n+piece)])
		if n += m; err != nil || n == len(b) {
			return n, err
		}
	}
}

// ReadFrom keeps sendfile available to [http.ServeFile].
func (p *pacer) ReadFrom(r io.Reader) (n int64, err error) {
	part, ok := r.(*io.LimitedReader)
	if ok {
		_, ok = part.R.(*os.File)
	}
	if !ok {
		return io.Copy(struct{ io.Writer }{p}, r)
	}
	p.written = http1.HeldBytes
	defer p.endWrite()
	for m := int64(piece); m == piece && err == nil; {
		p.beginWrite()
		m, err = io.Copy(p.ResponseWriter, io.LimitReader(part.R, min(part.N, piece)))
		n, part.N = n+m, part.N-m
	}
	return n, err
}

func (p *pacer) Flush() { _ = p.FlushError() }

func (p *pacer) FlushError() error {
	p.beginWrite()
	defer p.endWrite()
	return p.control.Flush()
}

func (p *pacer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := p.control.Hijack()
	if err == nil {
		p.yield(&p.ownRead, &p.ownWrite)
	}
	return conn, buffers, err
}

func (p *pacer) SetReadDeadline(deadline time.Time) error {
	p.yield(&p.ownRead)
	return p.control.SetReadDeadline(deadline)
}

func (p *pacer) SetWriteDeadline(deadline time.Time) error {
	p.yield(&p.ownWrite)
	return p.control.SetWriteDeadline(deadline)
}

func (p *pacer) Unwrap() http.ResponseWriter { return p.ResponseWriter }

type pacedBody struct {
	io.ReadCloser
	pacer    *pacer
	patience time.Duration // waiting uses it up, and bytes restore it
}

func (b *pacedBody) Read(buf []byte) (int, error) {
	start := time.Now()
	b.pacer.readBy(start.Add(b.patience))
	n, err := b.ReadCloser.Read(buf)
	b.patience = pace.Patience(b.patience, b.pacer.timeout, time.Since(start), n)
	// After the body, an HTTP/1 deadline would end the request's context.
	if b.pacer.http2 || errors.Is(err, io.EOF) || errors.Is(err, http.ErrBodyReadAfterClose) {
		b.pacer.readBy(time.Time{})
	}
	return n, err
}
