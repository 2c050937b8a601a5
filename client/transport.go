package client

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/virga/virga/internal/transport/http1"
)

// A transport carries single requests to instances, and owns the connections.
// It knows nothing of retries, balancing or breakers.
type transport interface {
	// roundTrip sends x.request and returns once it has the response's headers.
	// It adds no header that HTTP does not need, other than a User-Agent if the
	// key is absent, and neither follows redirects nor decompresses. It does not
	// modify the request, and always closes its body, possibly later.
	//
	// ctx, not the request's context, governs the exchange, including the reading
	// of the response body. Past a limit of x, the error is errConnectTimeout or
	// errReadTimeout, even if the response has just come. A request that HTTP
	// cannot carry gives an error that wraps errInvalidRequest.
	//
	// With an error, sent is false only if no byte of the request can have reached
	// the instance, or HTTP/2 says that it did not accept it. A request that may have is sent again only if its
	// method is safe and it met a stale connection.
	roundTrip(ctx context.Context, x *exchange) (resp *http.Response, sent bool, err error)

	// closeIdle closes the connections that are idle, and the others once they
	// become so.
	closeIdle()
}

// An exchange is one request to one instance, with its time limits.
type exchange struct {
	request *http.Request
	start   time.Time
	// connect bounds the wait for a connection, and read the wait from then on
	// for the response's headers.
	connect, read time.Duration
	// streamed means that reading the request's body may block or go on for long.
	// The read limit then stops during each read, and starts afresh after it. The
	// body is closed when ctx ends, to wake a blocked read.
	streamed bool
	// stopped, if set, reports whether the instance has stopped. It cuts short the
	// extra time that the instance gets to read a streamed body.
	stopped func(context.Context) bool
	// brief means that the response is no stream, and that of the headers of a 2xx
	// only [exchange.contentType] is wanted.
	brief bool

	// done is set by a transport that is through with the request once it returns.
	done bool

	// Room for the transport's use, to spare allocating it.
	response http1.Response
	body     connBody
}

// bounds reports whether the read limit applies to each read of resp's body. A
// body of unknown length may be a stream, which can be silent for any time.
func (x *exchange) bounds(resp *http.Response) bool { return x.brief || resp.ContentLength >= 0 }

func (x *exchange) contentType(resp *http.Response) string {
	if resp.Header == nil {
		return x.response.ContentType
	}
	return resp.Header.Get("Content-Type")
}

const (
	maxIdlePerInstance     = 1024
	maxResponseHeaderBytes = 1 << 20
)

var (
	errConnectTimeout = timeoutError("connect timeout")
	errReadTimeout    = timeoutError("read timeout")
	errInvalidRequest = errors.New("invalid request")
)

type timeoutError string

func (e timeoutError) Error() string { return string(e) }
func (e timeoutError) Timeout() bool { return true }
func (e timeoutError) Unwrap() error { return ErrTimeout }

// poolSettings are those that a transport is built with, and cannot change.
type poolSettings struct {
	connect, idle  time.Duration
	maxConnections int
	tls            *tlsMaterial
}

func (p poolSettings) equal(o poolSettings) bool {
	return p.connect == o.connect && p.idle == o.idle && p.maxConnections == o.maxConnections && p.tls.equal(o.tls)
}
