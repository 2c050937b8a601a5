// Package outbound has the two transports that carry HTTP requests to instances:
// net/http's, and a faster one for HTTP/1.1.
package outbound

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/virga/virga/internal/transport/http1"
	"github.com/virga/virga/internal/transport/tlsfiles"
	"github.com/virga/virga/resilience"
)

// A Transport carries single requests to instances, and owns the connections.
// It knows nothing of retries, balancing or breakers.
type Transport interface {
	// RoundTrip sends x.Request and returns once it has the response's headers.
	// It adds no header that HTTP does not need, other than a User-Agent if the
	// key is absent, and neither follows redirects nor decompresses. It does not
	// modify the request, and always closes its body, possibly later.
	//
	// ctx, not the request's context, governs the exchange, including the reading
	// of the response body. After a timeout of x, the error is [ErrConnectTimeout]
	// or [ErrReadTimeout], even if the response has just arrived. A request that
	// HTTP cannot carry gives an error that wraps [ErrInvalidRequest].
	//
	// With an error, sent is false only if no byte of the request can have reached
	// the instance, or HTTP/2 says that the instance did not accept it. A request
	// that may have reached it is sent again only if its method is safe and the
	// connection was stale.
	//
	// The response's Body may have a method Buffered() int, which returns how many
	// of its bytes arrived with the headers.
	RoundTrip(ctx context.Context, x *Exchange) (resp *http.Response, sent bool, err error)

	// CloseIdle closes the connections that are idle, and the others once they
	// become idle.
	CloseIdle()
}

// Settings configure a Transport, and cannot change afterwards.
type Settings struct {
	ConnectTimeout, IdleTimeout time.Duration
	// MaxConnections limits the connections to each instance. Zero means no limit.
	MaxConnections int
	TLS            *tls.Config
	// TLSFiles, if not nil, adds certificates and authorities to TLS.
	TLSFiles *tlsfiles.Files
	// FastPath allows the faster transport. Without it, net/http carries every request.
	FastPath bool
}

// An Exchange is one request to one instance, with its timeouts.
type Exchange struct {
	Request *http.Request
	// Addr, if set, is the host and port to connect to. The Host header and TLS still
	// use the host of the request's URL.
	Addr  string
	Start time.Time
	// ConnectTimeout limits the wait for a connection, and ReadTimeout the wait
	// from then on for the response's headers.
	ConnectTimeout, ReadTimeout time.Duration
	// Streamed means that reading the request's body may block or take long. The
	// read timeout then stops during each read, and restarts after it. The body is
	// closed when ctx ends, to wake a blocked read.
	Streamed bool
	// Stopped, if set, reports whether the instance has stopped. It ends the extra
	// time that the instance gets to read a streamed body.
	Stopped func(context.Context) bool
	// Brief means that the response is not a stream, and that the only header of a
	// 2xx that the caller needs is [Exchange.ContentType], unless it is compressed.
	Brief bool
	// GRPC means that the request is a gRPC call, and Streamed must then be set. It is sent
	// over HTTP/2 even without TLS, with its deadline header as grpc-timeout too. A response
	// that has only a gRPC status gets the equivalent HTTP status.
	GRPC bool

	// Done is set by a transport that no longer uses the request once it returns.
	Done bool

	// These fields save the transport an allocation each.
	response http1.Response
	body     connBody
}

// timesReads reports whether the read timeout applies to each read of resp's body.
// A body of unknown length may be a stream, which can be silent for any time.
func (x *Exchange) timesReads(resp *http.Response) bool { return x.Brief || resp.ContentLength >= 0 }

// ContentType returns the Content-Type of resp, which is the response to x.
func (x *Exchange) ContentType(resp *http.Response) string {
	if resp.Header == nil {
		return x.response.ContentType
	}
	return resp.Header.Get("Content-Type")
}

const (
	maxIdlePerInstance     = 1024
	maxResponseHeaderBytes = 1 << 20
)

// The errors of a Transport. Both timeouts wrap [resilience.ErrTimeout].
var (
	ErrConnectTimeout error = timeoutError("connect timeout")
	ErrReadTimeout    error = timeoutError("read timeout")
	ErrInvalidRequest       = errors.New("invalid request")
	ErrRequestBody          = errors.New("cannot read the request body")
)

// ErrDecoding starts the error for an answer that is not what its caller can read.
var ErrDecoding = errors.New("decoding")

type timeoutError string

func (e timeoutError) Error() string { return string(e) }
func (e timeoutError) Timeout() bool { return true }
func (e timeoutError) Unwrap() error { return resilience.ErrTimeout }

// RootCause drops the addresses and system calls that wrap a network error.
func RootCause(err error) error {
	if call, ok := errors.AsType[*os.SyscallError](err); ok {
		return call.Err
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Err != nil {
		return op.Err
	}
	return err
}
