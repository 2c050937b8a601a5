package response

import (
	"fmt"
	"net/http"
	"runtime/debug"
	"strconv"

	"github.com/virga/virga/internal/transport/socket"
)

// Recover takes the value that a deferred function has just recovered from a
// handler's panic. If the response has not begun, it removes the handler's
// headers and returns an error with the stack, for the caller to log and answer.
//
// Otherwise, and always for [http.ErrAbortHandler], it panics again with the same
// value. The server then logs the panic and breaks the connection or the stream.
func (w *Writer) Recover(value any) error {
	aborted := value == http.ErrAbortHandler //nolint:errorlint // as net/http compares it
	if w.Status() == 0 && !aborted {
		w.discarding = false
		w.clearHeader()
		return fmt.Errorf("panic: %v\n%s", value, debug.Stack())
	}
	switch {
	case w.hijacked != nil:
		_ = w.hijacked.Close()
	case w.Status() == 0:
	case w.endsAtClose():
		if conn, _, err := w.Hijack(); err == nil {
			socket.Reset(conn)
		}
	case !aborted && w.expectsMore():
		// A client that gets no status may send the request again.
		w.Flush()
	}
	panic(value)
}

// expectsMore reports whether the client would wait for more of the body, if it
// got all that has been written.
func (w *Writer) expectsMore() bool {
	if status := w.Status(); w.head || status == http.StatusNoContent || status == http.StatusNotModified {
		return false
	}
	length, err := strconv.ParseInt(w.Header().Get("Content-Length"), 10, 64)
	return err != nil || w.written < length
}

// endsAtClose reports whether only the close of the connection marks the end of
// the body, so that a normal close would make a part look like the whole.
func (w *Writer) endsAtClose() bool {
	if w.http2 {
		return false
	}
	h := w.Header()
	coding := h["Transfer-Encoding"]
	unchunked := w.http10 || len(coding) > 0 && coding[0] == "identity"
	return unchunked && len(h["Content-Length"]) == 0 && w.expectsMore()
}
