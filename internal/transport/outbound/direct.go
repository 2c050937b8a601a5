package outbound

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/internal/transport/socket"
	"github.com/virga/virga/resilience"
)

// directTransport makes HTTP/1.1 exchanges on the calling goroutine, where
// net/http's Transport passes each through two others. net/http still parses the
// responses that are not ordinary, and its Transport carries whatever needs HTTP/2,
// cannot be serialized in memory, is traced by httptrace or is otherwise unusual.
type directTransport struct {
	std  Transport
	idle idleConns
	tls  tlsDialer
	// needsHTTP2 leaves all TLS to std, since an instance has refused HTTP/1.1.
	needsHTTP2 atomic.Bool
}

// An endpoint is where a connection leads.
type endpoint struct {
	addr       string
	serverName string // the name that TLS verifies; empty without TLS
}

// New returns the fastest Transport that supports p.
func New(p Settings) Transport {
	std := newStdTransport(p)
	// Two pools could not keep to one connection limit.
	if !p.FastPath || !socket.Supported || p.MaxConnections > 0 {
		return std
	}
	return &directTransport{std: std, idle: idleConns{timeout: p.IdleTimeout}, tls: tlsDialer{base: p.TLS, files: p.TLSFiles}}
}

func (t *directTransport) CloseIdle() {
	t.idle.closeAll()
	t.std.CloseIdle()
}

var wireBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (t *directTransport) RoundTrip(ctx context.Context, x *Exchange) (*http.Response, bool, error) {
	to, supported := t.endpointOf(x)
	wire := wireBuffers.Get().(*bytes.Buffer)
	wire.Reset()
	if !supported || x.Streamed || OpenEnded(x.Request) || httptrace.ContextClientTrace(ctx) != nil || !writeHead(wire, x.Request) {
		wireBuffers.Put(wire)
		return t.std.RoundTrip(ctx, x)
	}
	defer wireBuffers.Put(wire)
	x.Done = true
	headBytes := wire.Len()
	if err := writeBody(wire, x.Request); err != nil {
		return nil, false, err
	}
	resp, sent, err := t.exchange(ctx, x, to, wire.Bytes())
	if !errors.Is(err, errOnlyHTTP2) {
		return resp, sent, err
	}

	t.needsHTTP2.Store(true)
	if x.Done = false; HasBody(x.Request) {
		x.Request = x.Request.WithContext(ctx)
		x.Request.Body = io.NopCloser(bytes.NewReader(bytes.Clone(wire.Bytes()[headBytes:])))
	}
	resp, sentAgain, err := t.std.RoundTrip(ctx, x)
	return resp, sent || sentAgain, err
}

func (t *directTransport) endpointOf(x *Exchange) (to endpoint, supported bool) {
	u := x.Request.URL
	to.addr = cmp.Or(x.Addr, u.Host)
	if u.Scheme != "https" {
		return to, u.Scheme == "http"
	}
	if t.tls.renew() {
		t.idle.closeAll()
	}
	to.serverName = u.Hostname()
	return to, to.serverName != "" && !t.needsHTTP2.Load()
}

// exchange sends wire, on a second connection too if the first was stale and that is safe.
func (t *directTransport) exchange(ctx context.Context, x *Exchange, to endpoint, wire []byte) (resp *http.Response, sent bool, err error) {
	var due time.Time
	for now := x.Start; ; now = time.Now() {
		if ctx.Err() != nil {
			return nil, sent, context.Cause(ctx)
		}
		var c *conn
		// An instance that drops a request because of what it is must not get it on
		// every idle connection in turn.
		if !sent {
			c = t.idle.take(to, now)
		}
		reused := c != nil
		if !reused {
			since := x.Start
			if sent {
				since = now
			}
			c, err = t.dial(ctx, x, to, since)
			if err != nil {
				return nil, sent, err
			}
			now = time.Now()
		}
		if due.IsZero() {
			due = now.Add(x.ReadTimeout)
		}

		resp, got, err := c.roundTrip(ctx, x, wire, due)
		sent = sent || got > nothingSent
		stale := err != nil && reused && !errors.Is(err, resilience.ErrTimeout)
		if !stale || got == replyBegun || got == requestSent && !safeMethod(x.Request.Method) {
			return resp, sent, err
		}
	}
}

func safeMethod(method string) bool {
	return method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions || method == http.MethodTrace
}

// dial connects within the connect timeout, counted from since.
func (t *directTransport) dial(ctx context.Context, x *Exchange, to endpoint, since time.Time) (c *conn, err error) {
	timed, cancel := context.WithDeadline(ctx, since.Add(x.ConnectTimeout))
	defer cancel()
	c = newConn(&t.idle, to)
	if to.serverName == "" {
		c.socket, err = dialSocket(timed, to.addr)
		c.stream = c.socket
	} else if c.tls, err = t.tls.dial(timed, to); err == nil {
		c.socket, c.stream, c.ticketsDue = c.tls.records.Conn, c.tls, true
	}
	if err == nil {
		return c, nil
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		return nil, ErrConnectTimeout
	}
	return nil, err
}

func dialSocket(ctx context.Context, addr string) (*socket.Conn, error) {
	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	return socket.Wrap(tcp.(*net.TCPConn)), nil
}
