package outbound

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/virga/virga/internal/timing/lazyctx"
	"github.com/virga/virga/internal/transport/http1"
	"github.com/virga/virga/internal/transport/socket"
)

var (
	errStale       = errors.New("the instance closed the connection, or wrote to it unasked")
	errLongHeaders = fmt.Errorf("the response's headers exceed %d bytes", maxResponseHeaderBytes)
)

// A conn is a connection of the direct transport. It belongs to one exchange at
// a time, or to its pool. Only abort and Ended may be called by others.
type conn struct {
	socket *socket.Conn
	tls    *tlsStream    // nil without TLS
	stream socket.Stream // tls, or else socket
	reader *bufio.Reader // reads through conn.Read
	// ticketsDue is set until the first request over TLS, whose server may write session
	// tickets unasked.
	ticketsDue bool

	pool       *idleConns
	to         endpoint
	generation uint64
	idleSince  time.Time

	onSend func(fd uintptr) bool // made once, or each use would allocate it

	unsent   []byte
	sendErr  error
	overflow chan error   // the end of a write that did not fit the socket's buffer
	link     lazyctx.Link // to the exchange's context

	inBody          bool
	headerBytesLeft int           // what remains of maxResponseHeaderBytes
	readTimeout     time.Duration // if set, limits each read of the body
	timedOut        bool
}

// newConn returns a conn that has yet to be connected.
func newConn(pool *idleConns, to endpoint) *conn {
	c := &conn{pool: pool, to: to, generation: pool.generation.Load()}
	c.reader, c.onSend = bufio.NewReader(c), c.send
	return c
}

func (c *conn) abort() { _ = c.socket.Close() }

// close closes an idle connection, and says so in TLS.
func (c *conn) close() { _ = c.stream.Close() }

// Ended aborts the exchange when its context ends.
func (c *conn) Ended() { c.abort() }

// progress is how far an exchange got.
type progress uint8

const (
	nothingSent progress = iota
	requestSent          // or part of it
	replyBegun
)

// roundTrip sends wire, which is x.Request serialized, and waits until due for the
// response's headers. The connection then belongs to the response.
func (c *conn) roundTrip(ctx context.Context, x *Exchange, wire []byte, due time.Time) (*http.Response, progress, error) {
	if !c.link.Start(ctx, c) {
		c.pool.put(c)
		return nil, nothingSent, context.Cause(ctx)
	}
	c.unsent, c.inBody, c.headerBytesLeft = wire, false, maxResponseHeaderBytes
	_ = c.socket.SetReadDeadline(due) // fails only if the reads will

	var resp *http.Response
	err := c.write()
	got := requestSent
	if c.unsent != nil {
		got, c.unsent = nothingSent, nil
	} else if err == nil {
		_, err = c.reader.Peek(1)
		if err == nil {
			got = replyBegun
			resp, err = c.readResponse(x)
		}
	}
	switch {
	case time.Until(due) <= 0:
		err = ErrReadTimeout
	case err != nil && ctx.Err() != nil:
		err = context.Cause(ctx)
	}
	if err != nil {
		c.finish(false)
		return nil, got, err
	}

	if c.tls != nil {
		resp.TLS = &c.tls.state
	}
	c.inBody, c.readTimeout = true, 0
	keep := !resp.Close && !x.Request.Close && resp.StatusCode >= http.StatusOK
	switch {
	case switchesProtocol(resp):
		c.link.Stop()
		resp.Body = switched{c.reader, c.stream}
	case resp.Body == http.NoBody:
		c.finish(keep)
	default:
		if x.timesReads(resp) {
			c.readTimeout = x.ReadTimeout
		}
		x.body = connBody{ctx: ctx, conn: c, source: resp.Body, early: c.reader.Buffered(), left: resp.ContentLength, keep: keep}
		resp.Body = &x.body
	}
	return resp, got, nil
}

// write sends c.unsent, and usually waits for the response to begin.
func (c *conn) write() error {
	if c.tls != nil {
		sealed := wireBuffers.Get().(*bytes.Buffer)
		defer wireBuffers.Put(sealed)
		sealed.Reset()
		if err := c.tls.seal(sealed, c.unsent); err != nil {
			return err
		}
		c.unsent = sealed.Bytes()
	}
	if err := c.socket.Await(c.onSend); err != nil {
		return err
	}
	return c.sendErr
}

// send writes the request. It is the callback of a raw read, so it is called again once
// there is something to read, unless it reports that it is done.
//
// Waiting for a socket must begin with a read that finds nothing. Making that
// read before the request leaves, not after, also shows at no cost whether the
// instance has closed the connection in the meantime.
func (c *conn) send(fd uintptr) (done bool) {
	if c.unsent == nil {
		return true
	}
	if !c.ticketsDue && !isIdle(fd) {
		c.sendErr = errStale
		return true
	}
	var n int
	n, c.sendErr = socket.WriteNow(fd, c.unsent)
	if c.sendErr != nil {
		return true
	}
	if n < len(c.unsent) {
		// The instance may answer without reading the rest.
		rest, overflow := bytes.Clone(c.unsent[n:]), make(chan error, 1)
		c.overflow = overflow
		go func() {
			_, err := c.socket.Write(rest)
			overflow <- err
		}()
	}
	done, c.unsent, c.ticketsDue = c.ticketsDue, nil, false
	return done
}

// isIdle reports whether a socket is open and has nothing to read. Otherwise the socket
// cannot be reused.
func isIdle(fd uintptr) bool {
	var b [1]byte
	n, err := socket.ReadNow(fd, b[:])
	return n == 0 && err == nil
}

// readResponse skips informational responses. An ordinary response comes with a
// nil Body, unless that is empty.
func (c *conn) readResponse(x *Exchange) (*http.Response, error) {
	if resp := &x.response.Response; x.response.Read(c.reader, x.Request, x.Brief) {
		if resp.ContentLength == 0 {
			resp.Body = http.NoBody
		}
		return resp, nil
	}
	for {
		resp, err := http.ReadResponse(c.reader, x.Request)
		switch {
		case err != nil && c.headerBytesLeft <= 0:
			return nil, errLongHeaders
		case err != nil, resp.StatusCode/100 != 1, resp.StatusCode == http.StatusSwitchingProtocols:
			return resp, err
		}
	}
}

// Read reads from the stream, within the limits of the part of the response that
// is being read.
func (c *conn) Read(p []byte) (int, error) {
	if !c.inBody {
		if c.headerBytesLeft <= 0 {
			return 0, errLongHeaders
		}
		n, err := c.stream.Read(p[:min(len(p), c.headerBytesLeft)])
		c.headerBytesLeft -= n
		return n, err
	}
	var due time.Time
	if c.readTimeout > 0 {
		due = time.Now().Add(c.readTimeout)
	}
	_ = c.socket.SetReadDeadline(due)
	n, err := c.stream.Read(p)
	if err != nil && errors.Is(err, os.ErrDeadlineExceeded) {
		c.timedOut = true
	}
	return n, err
}

// finish ends an exchange. With keep set it pools the connection, if the
// exchange has left nothing behind on it.
func (c *conn) finish(keep bool) {
	keep = c.link.Stop() && keep && c.reader.Buffered() == 0
	if c.overflow != nil {
		// This ends the write, unless it has already ended.
		_ = c.socket.SetWriteDeadline(time.Unix(1, 0))
		keep = <-c.overflow == nil && keep
		_ = c.socket.SetWriteDeadline(time.Time{})
	}
	if !keep || c.tls != nil && !c.tls.drained() {
		c.abort()
		return
	}
	c.overflow = nil
	c.pool.put(c)
}

// stale reports whether an idle connection has been closed or written to.
func (c *conn) stale() bool {
	ok := false
	_ = c.socket.Control(func(fd uintptr) { ok = isIdle(fd) })
	return !ok
}

// A connBody is the body of a response on a conn. Close may interrupt Read.
type connBody struct {
	ctx    context.Context
	conn   *conn
	source io.Reader // net/http's, if any; never closed, since that would read it to its end
	early  int       // bytes that came with the headers
	left   int64     // without a source
	keep   bool
	err    error // what ended the reading
	over   atomic.Bool
}

func (b *connBody) Read(p []byte) (n int, err error) {
	if b.err != nil {
		return 0, b.err
	}
	if b.over.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	if b.source != nil {
		n, err = b.source.Read(p)
	} else {
		n, err = http1.ReadBody(b.conn.reader, &b.left, p)
	}
	if err == nil {
		return n, nil
	}
	whole := err == io.EOF //nolint:errorlint // a wrapped EOF is a failure
	switch {
	case whole:
	case b.conn.timedOut:
		err = ErrReadTimeout
	case b.ctx.Err() != nil:
		err = context.Cause(b.ctx)
	}
	b.err = err
	b.end(whole && b.keep)
	return n, err
}

// Buffered returns how many bytes arrived with the headers.
func (b *connBody) Buffered() int { return b.early }

func (b *connBody) Close() error {
	b.end(false)
	return nil
}

func (b *connBody) end(keep bool) {
	if b.over.CompareAndSwap(false, true) {
		b.conn.finish(keep)
	}
}

func switchesProtocol(resp *http.Response) bool {
	return resp.StatusCode == http.StatusSwitchingProtocols && resp.Header.Get("Upgrade") != "" &&
		httpguts.HeaderValuesContainsToken(resp.Header["Connection"], "Upgrade")
}

// switched is a connection that has left HTTP.
type switched struct {
	io.Reader
	stream socket.Stream
}

func (s switched) Write(p []byte) (int, error) { return s.stream.Write(p) }
func (s switched) CloseWrite() error           { return s.stream.CloseWrite() }
func (s switched) Close() error                { return s.stream.Close() }
