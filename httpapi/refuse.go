package httpapi

import (
	"net/http"

	"github.com/virga/virga/internal/transport/response"
)

// RefusedHeader is the response header by which a server says that it refused a
// request before doing any of its work, so that the request is safe to send again
// whatever its method. Its value is a [Refusal].
//
// It applies to one hop. A server that has itself done work must not copy it
// from a response to one of its own calls.
const RefusedHeader = "X-Request-Refused"

// A Refusal is the reason why a server refused a request.
type Refusal string

// The reasons for a refusal.
const (
	Expired    Refusal = "expired"    // the caller had no time left
	Draining   Refusal = "draining"   // the server is stopping
	Overloaded Refusal = "overloaded" // the server is overloaded and is shedding load
)

// Refuse answers a request of which no work has been done: 504 for [Expired]
// and 503 otherwise, with the reason as the error's code and in
// [RefusedHeader].
func Refuse(w http.ResponseWriter, reason Refusal) {
	var r *http.Request
	if wrapped, ok := w.(*response.Writer); ok {
		r = wrapped.Request()
	}
	refuse(w, r, reason)
}

// refuse takes a nil r if the request is not known.
func refuse(w http.ResponseWriter, r *http.Request, reason Refusal) {
	status := http.StatusServiceUnavailable
	if reason == Expired {
		status = http.StatusGatewayTimeout
	}
	w.Header().Set(RefusedHeader, string(reason))
	NewError(status, string(reason), "the request was not started: "+string(reason)).write(w, r)
}

// Refused reports whether resp says that none of its request's work was done,
// and why.
func Refused(resp *http.Response) (reason Refusal, ok bool) {
	if resp.StatusCode < http.StatusBadRequest {
		return "", false
	}
	reason = Refusal(resp.Header.Get(RefusedHeader))
	return reason, reason != ""
}
