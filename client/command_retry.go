package client

import (
	"net/http"

	"github.com/virga/virga/resilience"
)

// adoptRetry gives the retry loop the attempts and waits of the command's Retry, if
// it has one. The budget, and which requests may be repeated, stay the service's.
func (r *run) adoptRetry() {
	r.retry = r.circuit.Retry()
	if r.retry == nil {
		return
	}
	s := *r.loop.Settings
	s.SameInstance, s.NextInstance = 0, r.retry.Attempts-1
	s.Wait, s.MaxBackoff = r.retry.Wait.Delay, r.retry.MaxWait()
	r.loop.Settings = &s
}

// countAttempts reports the end of the retry loop to the command's Retry. last may be nil.
func (r *run) countAttempts(last *attempt) {
	if r.retry != nil {
		r.circuit.CountAttempts(len(r.attempts), last == nil || last.failure() != nil)
	}
}

// failure returns the attempt's error, or one for its status if that is 400 or more.
func (a *attempt) failure() error {
	if a.err != nil || a.Status < http.StatusBadRequest || a.dismissed() {
		return a.err
	}
	return statusErrors[min(a.Status-http.StatusBadRequest, len(statusErrors)-1)]
}

// dismissed reports whether the answer is a 404 that stands for an empty result.
func (a *attempt) dismissed() bool { return a.Status == http.StatusNotFound && a.run.dismisses404 }

// A statusError tells a command about a status that is not an error for the caller.
type statusError int

func (e statusError) StatusCode() int { return int(e) }

func (e statusError) Error() string {
	if e < http.StatusInternalServerError {
		return "the service rejected the request"
	}
	return "the service answered with a server error"
}

// statusErrors holds those from 400 to 599, so that no call allocates one.
var statusErrors = func() (all [200]error) {
	for i := range 100 {
		all[i] = resilience.BadRequest(statusError(http.StatusBadRequest + i))
		all[100+i] = resilience.Tolerate(statusError(http.StatusInternalServerError + i))
	}
	return all
}()
