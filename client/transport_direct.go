package client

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
)

// directTransport makes plain HTTP/1.1 exchanges on the calling goroutine, where
// net/http's Transport passes each through two others. net/http still parses the
// responses that are not ordinary, and its Transport carries whatever needs TLS,
// cannot be laid out in memory, is traced by httptrace or is otherwise unusual.
type directTransport struct {
	std  transport
	idle idleConns
}

// newTransport returns the fastest transport that can honour p.
func newTransport(p poolSettings) transport {
	std := newStdTransport(p)
	// Two pools could not keep to one limit.
	if !socket.Supported || p.maxConnections > 0 {
		return std
	}
	return &directTransport{std: std, idle: idleConns{timeout: p.idle}}
}

func (t *directTransport) closeIdle() {
	t.idle.closeAll()
	t.std.closeIdle()
}

var wireBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (t *directTransport) roundTrip(ctx context.Context, x *exchange) (resp *http.Response, sent bool, err error) {
	wire := wireBuffers.Get().(*bytes.Buffer)
	wire.Reset()
	if x.request.URL.Scheme != "http" || x.streamed || openEnded(x.request) ||
		httptrace.ContextClientTrace(ctx) != nil || !writeHead(wire, x.request) {
		wireBuffers.Put(wire)
		return t.std.roundTrip(ctx, x)
	}
	defer wireBuffers.Put(wire)
	x.done = true
	if err := writeBody(wire, x.request); err != nil {
		return nil, false, err
	}

	var due time.Time
	for now := x.start; ; now = time.Now() {
		if ctx.Err() != nil {
			return nil, sent, context.Cause(ctx)
		}
		var c *conn
		// An instance that drops a request because of what it is must not get it on
		// every idle connection in turn.
		if !sent {
			c = t.idle.take(x.request.URL.Host, now)
		}
		reused := c != nil
		if !reused {
			if c, err = t.dial(ctx, x, sent); err != nil {
				return nil, sent, err
			}
			now = time.Now()
		}
		if due.IsZero() {
			due = now.Add(x.read)
		}

		resp, got, err := c.roundTrip(ctx, x, wire.Bytes(), due)
		sent = sent || got > nothingSent
		stale := err != nil && reused && !errors.Is(err, ErrTimeout)
		if !stale || got == replyBegun || got == requestSent && !safeMethod(x.request.Method) {
			return resp, sent, err
		}
	}
}

func safeMethod(method string) bool {
	return method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions || method == http.MethodTrace
}

func (t *directTransport) dial(ctx context.Context, x *exchange, again bool) (*conn, error) {
	dialer := net.Dialer{Deadline: x.start.Add(x.connect)}
	if again {
		dialer = net.Dialer{Timeout: x.connect}
	}
	addr, era := x.request.URL.Host, t.idle.era.Load()
	tcp, err := dialer.DialContext(ctx, "tcp", addr)
	if err == nil {
		return newConn(socket.Wrap(tcp.(*net.TCPConn)), &t.idle, addr, era), nil
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		return nil, errConnectTimeout
	}
	return nil, err
}
