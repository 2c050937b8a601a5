package service

import (
	"net/http"
	"time"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/transport/response"
	"github.com/virga/virga/observe"
)

// limitClients cuts off a client that is too slow to send its body or to read the
// response. It makes the [response.Writer] that all later handlers share.
func limitClients(next http.Handler, timeout time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 2 {
			growStack(0)
		}
		wrapped := response.Wrap(w, r)
		wrapped.Limit(r, timeout, func(r *http.Request) { next.ServeHTTP(wrapped, r) })
	})
}

// growStack is for HTTP/2, which starts a goroutine for each request. Its stack is cheap to
// move while it has few frames. Moved later, and twice, it takes a tenth of a gateway's CPU time.
//
//go:noinline
func growStack(index int) byte {
	var frame [8 << 10]byte
	return frame[index] // the compiler cannot drop a frame that is read
}

// recoverPanics answers a panic of next with 500, unless the response has begun.
func recoverPanics(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		wrapped := response.Wrap(w, r)
		defer func() {
			if value := recover(); value != nil {
				httpapi.WriteError(wrapped, r, wrapped.Recover(value))
			}
		}()
		next.ServeHTTP(wrapped, r)
	})
}

// returnTraceID tells the caller the id by which its request can be found.
func returnTraceID(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if id := observe.TraceID(r.Context()); id != "" {
			w.Header()[observe.TraceIDHeader] = []string{id}
		}
		next.ServeHTTP(w, r)
	})
}
