package httpapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"github.com/virga/virga/internal/transport/content"
)

// An Error is a failure that is meant for the caller to see. A handler returns
// one, wrapped or not, and the caller of a typed client gets an equal one:
//
//	var ErrNoUser = httpapi.NewError(404, "no_user", "no such user")
//
//	return User{}, ErrNoUser.Withf("no user has id %d", id) // in the server
//	if errors.Is(err, ErrNoUser) { ... }                    // in the caller
//
// The methods never change an Error, so one can be shared as a sentinel.
type Error struct {
	Status  int             // the HTTP status
	Code    string          // a stable name for programs to branch on; optional
	Message string          // text for people; optional
	Details json.RawMessage // any further JSON for the caller; optional

	// Header and Body are those of the response that [ReadError] read, for
	// servers with an error format of their own. They are never sent on.
	Header http.Header
	Body   []byte

	sent     http.Header // from WithHeader
	cause    error
	received bool
}

// NewError returns an error with an HTTP status from 400 to 599.
func NewError(status int, code, message string) *Error {
	return &Error{Status: status, Code: code, Message: message}
}

// Withf returns a copy of e with another message, which callers will see.
func (e *Error) Withf(format string, args ...any) *Error {
	c := *e
	c.Message = fmt.Sprintf(format, args...)
	return &c
}

// WithHeader returns a copy of e that is sent with one more header, such as
// Retry-After. The caller finds it in the Header of the error that it gets.
func (e *Error) WithHeader(name, value string) *Error {
	c := *e
	c.sent = make(http.Header, len(e.sent)+1)
	maps.Copy(c.sent, e.sent.Clone())
	c.sent.Add(name, value)
	return &c
}

// Wrap returns a copy of e with a cause, which is logged and never sent.
func (e *Error) Wrap(cause error) *Error {
	c := *e
	c.cause = cause
	return &c
}

func (e *Error) Error() string {
	text := strings.TrimSpace(strconv.Itoa(e.Status) + " " + cmp.Or(e.Code, http.StatusText(e.Status)))
	if e.Message != "" {
		text += ": " + e.Message
	}
	if e.cause != nil {
		text += ": " + e.cause.Error()
	}
	return text
}

// Unwrap returns the cause given to [Error.Wrap].
func (e *Error) Unwrap() error { return e.cause }

// Is reports whether target is an *Error with the same status and code. A
// target without a code matches every error of its status.
func (e *Error) Is(target error) bool {
	t, ok := target.(*Error)
	return ok && t != nil && e != nil && t.Status == e.Status && (t.Code == "" || t.Code == e.Code)
}

// StatusCode returns e.Status, which makes e a go-kit StatusCoder.
func (e *Error) StatusCode() int { return e.Status }

const (
	maxErrorBody    = 64 << 10
	maxErrorMessage = 1 << 10
)

// ReadError returns the error that a failed response describes. It reads up to
// 64 KiB of the body and does not close it.
//
// It understands what [WriteError] writes, Spring Boot's default error body,
// problem details (RFC 9457) and plain text. Anything else gives an error with
// only Status, Header and Body.
func ReadError(resp *http.Response) *Error {
	e := &Error{Status: resp.StatusCode, Header: resp.Header, received: true}
	// The status is worth having even if the body is truncated.
	e.Body, _ = io.ReadAll(io.LimitReader(resp.Body, maxErrorBody))
	charset, _ := content.CharsetOf(resp.Header.Get("Content-Type")) // or else UTF-8
	data := charset.Decode(e.Body)

	var body struct {
		Code, Message, Detail, Title scalar
		Details                      json.RawMessage
	}
	if json.Unmarshal(data, &body) == nil {
		e.Code, e.Details = string(body.Code), body.Details
		e.Message = string(cmp.Or(body.Message, body.Detail, body.Title))
	} else if strings.HasPrefix(resp.Header.Get("Content-Type"), "text/plain") {
		text := string(data[:min(len(data), maxErrorMessage)])
		e.Message = strings.Join(strings.Fields(strings.ToValidUTF8(text, "")), " ")
	}
	return e
}

// scalar is a JSON string or number as text, since many services number their
// error codes. Any other value leaves it empty.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	switch c := data[0]; {
	case c == '"':
		return json.Unmarshal(data, (*string)(s))
	case c == '-' || '0' <= c && c <= '9':
		*s = scalar(data)
	}
	return nil
}
