package outbound

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/transport/grpcwire"
	"github.com/virga/virga/resilience"
)

// ErrNoHTTP2 means that a gRPC call was made to a port that speaks only HTTP/1. Any
// client of a proxy can cause that, so it wraps [ErrInvalidRequest].
var ErrNoHTTP2 = fmt.Errorf("%w: the instance does not speak HTTP/2 on this port", ErrInvalidRequest)

// grpcPingInterval is above the five minutes that gRPC servers require by default. They
// close a connection that pings more often, with all its streams.
const grpcPingInterval = 6 * time.Minute

// statusWait is how long the headers of a response are held back, to see whether a status
// follows them in place of a message.
const statusWait = 50 * time.Millisecond

// A poolKind selects the protocols of a connection pool.
type poolKind uint8

const (
	httpPool poolKind = iota
	grpcTLSPool
	grpcPlainPool
)

func poolFor(x *Exchange) poolKind {
	switch {
	case !x.GRPC:
		return httpPool
	case x.Request.URL.Scheme == "https":
		return grpcTLSPool
	}
	return grpcPlainPool
}

// adaptToGRPC changes a transport for HTTP into one for a pool of that kind.
func adaptToGRPC(t *http.Transport, kind poolKind, connectTimeout time.Duration) {
	t.HTTP2 = &http.HTTP2Config{SendPingTimeout: grpcPingInterval}
	if kind != grpcPlainPool {
		return
	}
	t.Protocols = new(http.Protocols)
	t.Protocols.SetUnencryptedHTTP2(true)
	dial := t.DialContext
	t.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return &h2cConn{Conn: conn, timeout: connectTimeout}, nil
	}
}

// roundTripGRPC is RoundTrip for an [Exchange] that is a gRPC call.
func (t *stdTransport) roundTripGRPC(ctx context.Context, x *Exchange) (*http.Response, bool, error) {
	if left, ok := httpapi.Timeout(x.Request.Header); ok {
		x.Request = x.Request.Clone(ctx)
		x.Request.Header.Set(grpcwire.TimeoutHeader, grpcwire.FormatTimeout(left))
	} else {
		// This may be a stream, whose headers come only with its first message.
		defer resilience.Yield(ctx)()
	}
	resp, sent, err := t.roundTrip(ctx, x)
	if err == nil && resp.StatusCode == http.StatusOK && grpcwire.HasContentType(resp.Header) {
		adoptStatus(resp)
	}
	return resp, sent, err
}

// adoptStatus gives resp the HTTP equivalent of its gRPC status, if it has no message.
func adoptStatus(resp *http.Response) {
	if status, ended := grpcwire.StatusOf(resp.Header); ended {
		resp.StatusCode = status
		return
	}
	// Some servers, such as grpc-go behind net/http, send headers even before a failure.
	body := peek(resp.Body)
	resp.Body = body
	select {
	case <-body.ready:
	case <-time.After(statusWait):
		return
	}
	if body.n > 0 {
		return
	}
	if status, ended := grpcwire.StatusOf(resp.Trailer); ended {
		resp.StatusCode = status
		if reason, ok := resp.Trailer[httpapi.RefusedHeader]; ok {
			resp.Header[httpapi.RefusedHeader] = reason
		}
	}
}

// A peeked is a body whose first byte is read in the background. Close ends that read.
type peeked struct {
	io.ReadCloser
	ready chan struct{} // closed once the other fields are set
	first [1]byte
	n     int
	err   error
}

func peek(body io.ReadCloser) *peeked {
	b := &peeked{ReadCloser: body, ready: make(chan struct{})}
	go func() {
		defer close(b.ready)
		b.n, b.err = io.ReadFull(body, b.first[:])
	}()
	return b
}

func (b *peeked) Read(p []byte) (int, error) {
	<-b.ready
	if b.err != nil || len(p) == 0 {
		return 0, b.err
	}
	held := copy(p, b.first[:b.n])
	b.n = 0
	n, err := b.ReadCloser.Read(p[held:]) // a message has at least five bytes
	return held + n, err
}

// Buffered is as [Transport] describes it.
func (b *peeked) Buffered() int {
	select {
	case <-b.ready:
		return b.n
	default:
		return 0
	}
}

// An h2cConn holds its first Write, which is the client's preface, until the server's
// preface begins. So no call is sent to a server that has stopped or does not speak
// HTTP/2. With TLS, the handshake ensures that.
type h2cConn struct {
	net.Conn
	timeout time.Duration

	once  sync.Once
	ahead bytes.Buffer // read, and not yet passed on; net/http reads only after its first Write
}

func (c *h2cConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if err == nil {
		c.once.Do(func() { err = c.awaitPreface() })
	}
	return n, err
}

func (c *h2cConn) awaitPreface() error {
	const typeOffset, settingsFrame = 3, 4
	_ = c.SetReadDeadline(time.Now().Add(c.timeout)) // if these fail, so does the read
	_, err := io.CopyN(&c.ahead, c.Conn, typeOffset+1)
	_ = c.SetReadDeadline(time.Time{})
	if err == nil && c.ahead.Bytes()[typeOffset] != settingsFrame {
		return ErrNoHTTP2
	}
	return err
}

func (c *h2cConn) Read(p []byte) (int, error) {
	if c.ahead.Len() > 0 {
		return c.ahead.Read(p)
	}
	return c.Conn.Read(p)
}
