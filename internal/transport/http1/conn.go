package http1

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"os"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/virga/virga/internal/timing"
	"github.com/virga/virga/internal/timing/lazyctx"
	"github.com/virga/virga/internal/transport/socket"
)

const (
	// maxHeadBytes is the largest head of an ordinary request.
	maxHeadBytes = 8 << 10
	// lingerTimeout is how long a client that is still sending has to read the response.
	// Closing at once would reset the connection, which could discard the response.
	lingerTimeout = 500 * time.Millisecond
)

// A conn is a connection that the Server has not handed over.
type conn struct {
	server *Server
	socket *socket.Conn
	stream socket.Stream        // socket, or the TLS connection over it
	tls    *tls.ConnectionState // nil without TLS
	in     *bufio.Reader
	ctx    lazyctx.Context
	remote string
	// idle is true between requests. Whoever sets it to false owns the connection.
	idle     atomic.Bool
	watch    watch
	hijacked bool
}

func newConn(ctx context.Context, s *Server, sock *socket.Conn, stream socket.Stream) *conn {
	if s.std.ConnContext != nil {
		ctx = s.std.ConnContext(ctx, stream)
	}
	in, _ := s.readers.Get().(*bufio.Reader)
	if in == nil {
		in = bufio.NewReaderSize(nil, maxHeadBytes)
	}
	in.Reset(stream)
	return &conn{
		server: s, socket: sock, stream: stream, in: in,
		ctx: lazyctx.Context{Parent: context.WithValue(ctx, http.LocalAddrContextKey, sock.LocalAddr())}, remote: sock.RemoteAddr().String(),
	}
}

func (c *conn) setState(state http.ConnState) {
	if hook := c.server.std.ConnState; hook != nil {
		hook(c.stream, state)
	}
}

func (c *conn) serve() {
	std := c.server.std
	handedOver := false
	defer func() {
		c.ctx.Cancel(context.Canceled)
		if c.hijacked {
			return
		}
		if !handedOver {
			_ = c.stream.Close()
			c.setState(http.StateClosed)
		}
		c.in.Reset(nil)
		c.server.readers.Put(c.in)
		c.server.remove(c)
	}()

	secure, _ := c.stream.(*tls.Conn)
	if secure != nil && !c.handshake(secure) {
		// net/http serves HTTP/2, and reports a handshake that has failed.
		handedOver = c.idle.CompareAndSwap(true, false) && c.server.handOver(secure)
		return
	}
	var last string // the method of the request before
	for timeout := std.ReadHeaderTimeout; c.await(timeout, last == http.MethodPost); timeout = std.IdleTimeout {
		var req http.Request
		if !readRequest(c.in, cmp.Or(std.MaxHeaderBytes, http.DefaultMaxHeaderBytes), &req) {
			unread, _ := c.in.Peek(c.in.Buffered())
			switch {
			case secure != nil:
				handedOver = c.handOverTLS(secure, bytes.Clone(unread))
			case last != "" && bytes.HasPrefix(unread, []byte("PRI ")):
				// net/http would treat the connection as new, and might switch to HTTP/2.
			default:
				c.socket.Unread(bytes.Clone(unread))
				handedOver = c.server.handOver(c.socket)
			}
			return
		}
		c.setState(http.StateActive)
		last = req.Method
		if !c.exchange(&req) {
			return
		}
		c.setState(http.StateIdle)
	}
}

// await waits for a request, and reports whether to serve it.
func (c *conn) await(timeout time.Duration, afterPost bool) bool {
	c.idle.Store(true)
	if c.server.closing.Load() {
		return false
	}
	if timeout > 0 {
		_ = c.socket.SetReadDeadline(time.Now().Add(timeout)) // fails only if reading will
	}
	start, err := c.in.Peek(len(crlf + crlf))
	if afterPost && err == nil {
		// Some old clients follow the body with a line break (RFC 9112, section 2.2).
		_, _ = c.in.Discard(len(start) - len(bytes.TrimLeft(start, crlf)))
	}
	ok := err == nil && c.awaitHead()
	_ = c.socket.SetDeadline(time.Time{})
	return ok && c.idle.CompareAndSwap(true, false)
}

// awaitHead waits for the rest of a head that begins well, and reports false if that takes too
// long. A head with a token in it often comes in several TCP segments or TLS records.
func (c *conn) awaitHead() bool {
	for first := true; ; first = false {
		part, _ := c.in.Peek(c.in.Buffered())
		if bytes.Contains(part, []byte("\n"+crlf)) || bytes.Contains(part, []byte("\n\n")) || !bytes.Contains(part, []byte(protocol+crlf)) {
			return true
		}
		if timeout := c.server.std.ReadHeaderTimeout; first && timeout > 0 {
			_ = c.socket.SetReadDeadline(time.Now().Add(timeout))
		}
		if _, err := c.in.Peek(len(part) + 1); err != nil {
			return !errors.Is(err, os.ErrDeadlineExceeded)
		}
	}
}

// exchange answers a request, and reports whether another may follow.
func (c *conn) exchange(req *http.Request) (reusable bool) {
	// Nothing that a handler sees is reused, since the handler may keep it.
	w := &response{conn: c, length: -1, isHead: req.Method == http.MethodHead, closing: req.Close}
	w.ctx.Parent = &c.ctx
	w.request = *req.WithContext(&w.ctx)
	w.request.RemoteAddr, w.request.TLS, w.request.Body = c.remote, c.tls, http.NoBody
	w.body.response, w.body.left = w, req.ContentLength
	if req.ContentLength > 0 {
		w.request.Body = &w.body
	} else {
		c.beginWatch(w)
	}
	w.out = c.server.takeOutput(w)

	defer func() {
		if v := recover(); v != nil && v != http.ErrAbortHandler { //nolint:errorlint // as net/http compares it
			c.server.log.Printf("http: panic serving %v: %v\n%s", c.remote, v, debug.Stack())
		}
		w.cancel()
		if c.hijacked {
			return
		}
		whole := w.finish()
		if !w.body.finish() {
			whole = false
			_ = c.stream.CloseWrite()
			timing.Sleep(&c.ctx, lingerTimeout)
		}
		c.endWatch()
		if form := w.request.MultipartForm; form != nil {
			_ = form.RemoveAll()
		}
		reusable = whole && !w.closing
	}()
	c.server.std.Handler.ServeHTTP(w, &w.request)
	w.returned = true
	return false
}
