package outbound

import (
	"fmt"
	"net/http"
)

// SmallBody is the size up to which a request's body counts as sent at once, for
// the timeouts, and is worth holding in memory to send again.
const SmallBody = 64 << 10

// HasBody reports whether req has a body.
func HasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

// OpenEnded reports whether req may take any time to send.
func OpenEnded(req *http.Request) bool {
	return HasBody(req) && (req.ContentLength <= 0 || req.ContentLength > SmallBody)
}

// CloseBody closes the body of req, if there is one.
func CloseBody(req *http.Request) {
	if req.Body != nil {
		_ = req.Body.Close()
	}
}

// WrongLength returns the error for a body that is not of the stated length.
func WrongLength(stated int64) error {
	return fmt.Errorf("it is not of the stated length, %d bytes", stated)
}
