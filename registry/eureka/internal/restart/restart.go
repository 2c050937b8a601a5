// Package restart holds the headers by which virga's Eureka server and client
// recover from a restart of the registry. A stock Eureka ignores them.
package restart

import (
	"net/http"
	"strconv"
	"time"
)

// EpochHeader identifies, on an answer, this run of the server. On a write, it
// identifies the run that took the client's previous write.
const EpochHeader = "X-Virga-Epoch"

// RefillHeader is sent, to clients and peers, by a server that recently started
// with no registrations to copy. It holds a number of milliseconds.
const RefillHeader = "X-Virga-Refill"

// SetRefill says that the server recently started empty, and that its list is
// incomplete for the time left. Zero means that it has seen no sign of that.
func SetRefill(h http.Header, left time.Duration) {
	h.Set(RefillHeader, strconv.FormatInt(left.Milliseconds(), 10))
}

// Refill reads what SetRefill wrote. ok is false if the header is absent.
func Refill(h http.Header) (left time.Duration, ok bool) {
	ms, err := strconv.ParseUint(h.Get(RefillHeader), 10, 32)
	if err != nil {
		return 0, false
	}
	return time.Duration(ms) * time.Millisecond, true
}
