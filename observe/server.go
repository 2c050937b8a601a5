package observe

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/virga/virga/internal/route"
)

// statusClientLeft is recorded for a client that went before any answer.
const statusClientLeft = 499

// Handler measures the requests that next serves, and gives each a span within
// the trace that it arrives with.
//
// Requests are told apart by their route's pattern, never by their path. That is
// known for a ServeMux, a gateway, and the handlers of package httpapi. For
// another router, see [SetRoute].
func (o *Observer) Handler(next http.Handler) http.Handler {
	if o.metrics == nil && o.tracer == nil {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(w, joinTrace(r)) })
	}
	epoch := time.Now() // reading only the monotonic clock is cheaper
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r = joinTrace(r); o.tracer != nil {
			r = o.startServerSpan(r)
		}
		if o.metrics != nil {
			o.metrics.arrived.Add(1)
		}
		// Not pooled: a goroutine that outlived its handler would write to the
		// answer of someone else.
		answer := &response{ResponseWriter: w}
		start, returned := time.Since(epoch), false
		defer func() {
			route.Set(answer, r.Pattern)
			status := answer.finalStatus(r, returned)
			if r.Method == http.MethodConnect && status/100 == 3 {
				answer.Pattern = "" // for this redirect, a ServeMux gives the path as the pattern
			}
			if m := o.metrics; m != nil {
				m.requests.Get(requestKey{answer.Pattern, methodIndex(r.Method), uint32(status)}).Observe((time.Since(epoch) - start).Seconds())
				if m.served.Add(1); status >= http.StatusInternalServerError {
					m.failed.Add(1)
				}
			}
			if o.tracer != nil {
				endServerSpan(r, answer.Pattern, status, returned)
			}
		}()
		next.ServeHTTP(answer, r)
		returned = true
	})
}

// Served returns how many requests [Observer.Handler] has seen to their end, and
// how many of them had a status from 500. Without metrics both are zero.
func (o *Observer) Served() (requests, failures uint64) {
	if o.metrics == nil {
		return 0, 0
	}
	failures = o.metrics.failed.Load()
	return o.metrics.served.Load(), failures
}

// SetRoute names the route of the request that w answers, for its metrics and
// its span. pattern is such as "/users/{id}", and must not come from the request.
// The first name given stands. Any wrapper of w needs an Unwrap method, as for
// [http.ResponseController].
func SetRoute(w http.ResponseWriter, pattern string) { route.Set(w, pattern) }

// A response notes the status on its way out.
type response struct {
	http.ResponseWriter
	route.Slot
	status int
}

func (w *response) finalStatus(r *http.Request, returned bool) int {
	switch {
	case w.status != 0:
		return w.status
	case errors.Is(r.Context().Err(), context.Canceled):
		return statusClientLeft
	case !returned:
		return http.StatusInternalServerError
	}
	return http.StatusOK
}

func (w *response) note(status int) {
	if w.status == 0 {
		w.status = status
	}
}

func (w *response) WriteHeader(status int) {
	w.ResponseWriter.WriteHeader(status)
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		w.note(status)
	}
}

func (w *response) Write(p []byte) (int, error) {
	w.note(http.StatusOK)
	return w.ResponseWriter.Write(p)
}

func (w *response) WriteString(s string) (int, error) {
	w.note(http.StatusOK)
	return io.WriteString(w.ResponseWriter, s)
}

// ReadFrom keeps sendfile available to io.Copy and http.ServeFile.
func (w *response) ReadFrom(r io.Reader) (int64, error) {
	n, err := io.Copy(w.ResponseWriter, r)
	if n > 0 {
		w.note(http.StatusOK)
	}
	return n, err
}

func (w *response) Flush() { _ = w.FlushError() }

func (w *response) FlushError() error {
	w.note(http.StatusOK)
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *response) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		w.note(http.StatusSwitchingProtocols)
	}
	return conn, buffers, err
}

func (w *response) Unwrap() http.ResponseWriter { return w.ResponseWriter }
