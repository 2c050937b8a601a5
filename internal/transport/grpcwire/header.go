package grpcwire

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// The headers and trailers of the protocol.
const (
	TimeoutHeader = "Grpc-Timeout"
	StatusHeader  = "Grpc-Status"
	MessageHeader = "Grpc-Message"
)

// ContentType is the media type of gRPC, without a codec.
const ContentType = "application/grpc"

// IsCall reports whether a server's request is a gRPC call. gRPC-Web is not.
func IsCall(r *http.Request) bool {
	return r.ProtoMajor == 2 && r.Method == http.MethodPost && HasContentType(r.Header)
}

// HasContentType reports whether h is that of a gRPC request or response.
func HasContentType(h http.Header) bool {
	codec, ok := strings.CutPrefix(h.Get("Content-Type"), ContentType)
	return ok && (codec == "" || codec[0] == '+' || codec[0] == ';')
}

// A timeout has at most eight digits, and one of these units.
const (
	maxTimeoutValue = 99_999_999
	unitLetters     = "numSMH"
)

var units = [...]time.Duration{time.Nanosecond, time.Microsecond, time.Millisecond, time.Second, time.Minute, time.Hour}

// ParseTimeout reads the value of [TimeoutHeader]. One that is too long for a Duration
// gives the longest.
func ParseTimeout(text string) (_ time.Duration, ok bool) {
	if len(text) < 2 || len(text) > 9 {
		return 0, false
	}
	last := len(text) - 1
	n, err := strconv.ParseUint(text[:last], 10, 32)
	i := strings.IndexByte(unitLetters, text[last])
	switch {
	case err != nil || i < 0:
		return 0, false
	case time.Duration(n) > math.MaxInt64/units[i]:
		return math.MaxInt64, true
	}
	return time.Duration(n) * units[i], true
}

// FormatTimeout returns the value of [TimeoutHeader] for d. It rounds up, so that a
// server does not give up before its caller.
func FormatTimeout(d time.Duration) string {
	for i := 0; ; i++ {
		n := max(d, 0) / units[i]
		if d%units[i] > 0 {
			n++
		}
		if n <= maxTimeoutValue { // in hours, every Duration is
			return strconv.FormatInt(int64(n), 10) + unitLetters[i:i+1]
		}
	}
}

// StatusOf returns the HTTP status that stands for the gRPC status in h, and false if h
// has none. UNIMPLEMENTED is 404, since any caller can ask for an unknown method.
func StatusOf(h http.Header) (status int, ok bool) {
	values := h[StatusHeader]
	if len(values) == 0 {
		return 0, false
	}
	switch code, err := strconv.ParseUint(values[0], 10, 32); {
	case err != nil:
		return http.StatusInternalServerError, true
	case uint32(code) == unimplemented:
		return http.StatusNotFound, true
	default:
		return HTTPStatus(uint32(code)), true
	}
}

// SetError puts in h the gRPC status of a call that a proxy failed with an HTTP status.
// An empty message is replaced by the text of that status.
func SetError(h http.Header, status int, message string) {
	code := Code(status)
	switch status {
	case http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusUnsupportedMediaType:
		code = unimplemented // it is the method that is missing
	case http.StatusRequestURITooLong, http.StatusRequestHeaderFieldsTooLarge:
		code = resourceExhausted
	}
	h[StatusHeader] = []string{strconv.Itoa(int(code))}
	h[MessageHeader] = []string{encodeMessage(cmp.Or(message, http.StatusText(status)))}
}

// encodeMessage returns the value of [MessageHeader] for any text.
func encodeMessage(text string) string {
	var b strings.Builder
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || c == '%' {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}
