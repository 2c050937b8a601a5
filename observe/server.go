package observe

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/virga/virga/internal/telemetry/series"
	"github.com/virga/virga/internal/transport/response"
)

// statusClientLeft is recorded for a client that disconnected before any response.
const statusClientLeft = 499

// Handler measures the requests that next serves, and gives each a span within
// the trace that it arrives with.
//
// Requests are told apart by their route's pattern, never by their path. That is
// known for a ServeMux, a gateway, and the handlers of package httpapi. For
// another router, see [SetRoute].
func (o *Observer) Handler(next http.Handler) http.Handler {
	if o.metrics == nil && o.tracer == nil {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(w, o.inTrace(w, r)) })
	}
	epoch := time.Now() // reading only the monotonic clock is cheaper
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r = o.inTrace(w, r)
		if o.tracer != nil {
			r = o.startServerSpan(r)
		}
		if o.metrics != nil {
			o.metrics.arrived.Add(1)
		}
		answer := response.Wrap(w, r)
		start, returned := time.Since(epoch), false
		defer func() {
			response.SetRoute(answer, r.Pattern)
			pattern, status := answer.Route(), finalStatus(answer, r, returned)
			if r.Method == http.MethodConnect && status/100 == 3 {
				pattern = "" // for this redirect, a ServeMux gives the path as the pattern
			}
			if m := o.metrics; m != nil {
				m.requestEnded(requestKey{pattern, series.MethodIndex(r.Method), uint32(status)}, time.Since(epoch)-start)
			}
			if o.tracer != nil {
				endServerSpan(r, pattern, status, returned)
			}
		}()
		next.ServeHTTP(answer, r)
		returned = true
	})
}

func (m *metrics) requestEnded(key requestKey, took time.Duration) {
	m.requests.Get(key).Observe(took)
	m.served.Add(1)
	if key.status >= http.StatusInternalServerError {
		m.failed.Add(1)
	}
}

// Served returns how many requests [Observer.Handler] has finished, and how many of
// them had a status of 500 or above. Without metrics both are zero.
func (o *Observer) Served() (requests, failures uint64) {
	if o.metrics == nil {
		return 0, 0
	}
	failures = o.metrics.failed.Load()
	return o.metrics.served.Load(), failures
}

// SetRoute names the route of the request that w answers, for its metrics and its span.
// pattern is such as "/users/{id}", and must not come from the request. Only the first
// call has an effect. Any wrapper of w needs an Unwrap method, as for
// [http.ResponseController].
func SetRoute(w http.ResponseWriter, pattern string) { response.SetRoute(w, pattern) }

func finalStatus(w *response.Writer, r *http.Request, returned bool) int {
	switch {
	case w.Status() != 0:
		return w.Status()
	case errors.Is(r.Context().Err(), context.Canceled):
		return statusClientLeft
	case !returned:
		return http.StatusInternalServerError
	}
	return http.StatusOK
}
