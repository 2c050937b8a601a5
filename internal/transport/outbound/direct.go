package outbound

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"time"

	"github.com/virga/virga/internal/transport/socket"
	"github.com/virga/virga/resilience"
)

// directTransport makes plain HTTP/1.1 exchanges on the calling goroutine, where
// net/http's Transport passes each through two others. net/http still parses the
// responses that are not ordinary, and its Transport carries whatever needs TLS,
// cannot be serialized in memory, is traced by httptrace or is otherwise unusual.
type directTransport struct {
	std  Transport
	idle idleConns
}

// New returns the fastest Transport that supports p.
func New(p Settings) Transport {
	std := newStdTransport(p)
	// Two pools could not keep to one connection limit.
	if !p.FastPath || !socket.Supported || p.MaxConnections > 0 {
		return std
	}
	return &directTransport{std: std, idle: idleConns{timeout: p.IdleTimeout}}
}

func (t *directTransport) CloseIdle() {
	t.idle.closeAll()
	t.std.CloseIdle()
}

var wireBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (t *directTransport) RoundTrip(ctx context.Context, x *Exchange) (resp *http.Response, sent bool, err error) {
	wire := wireBuffers.Get().(*bytes.Buffer)
	wire.Reset()
	if x.Request.URL.Scheme != "http" || x.Streamed || OpenEnded(x.Request) ||
		httptrace.ContextClientTrace(ctx) != nil || !writeHead(wire, x.Request) {
		wireBuffers.Put(wire)
		return t.std.RoundTrip(ctx, x)
	}
	defer wireBuffers.Put(wire)
	x.Done = true
	if err := writeBody(wire, x.Request); err != nil {
		return nil, false, err
	}

	var due time.Time
	for now := x.Start; ; now = time.Now() {
		if ctx.Err() != nil {
			return nil, sent, context.Cause(ctx)
		}
		var c *conn
		// An instance that drops a request because of what it is must not get it on
		// every idle connection in turn.
		if !sent {
			c = t.idle.take(x.addr(), now)
		}
		reused := c != nil
		if !reused {
			c, err = t.dial(ctx, x, sent)
			if err != nil {
				return nil, sent, err
			}
			now = time.Now()
		}
		if due.IsZero() {
			due = now.Add(x.ReadTimeout)
		}

		resp, got, err := c.roundTrip(ctx, x, wire.Bytes(), due)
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

func (t *directTransport) dial(ctx context.Context, x *Exchange, again bool) (*conn, error) {
	dialer := net.Dialer{Deadline: x.Start.Add(x.ConnectTimeout)}
	if again {
		dialer = net.Dialer{Timeout: x.ConnectTimeout}
	}
	addr, generation := x.addr(), t.idle.generation.Load()
	tcp, err := dialer.DialContext(ctx, "tcp", addr)
	if err == nil {
		return newConn(socket.Wrap(tcp.(*net.TCPConn)), &t.idle, addr, generation), nil
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		return nil, ErrConnectTimeout
	}
	return nil, err
}
