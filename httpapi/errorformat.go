package httpapi

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"runtime/debug"
	"strings"

	"github.com/virga/virga/internal/quickjson"
)

// An ErrorFormat returns the body with which e is sent in answer to r, and its media
// type. The body is written as JSON. e holds only what the caller may see.
//
// A typed client reads the fields code, details, and message, detail or title.
type ErrorFormat func(r *http.Request, e *Error) (mediaType string, body any)

type errorFormatKey struct{}

// WithErrorFormat returns a context in which errors are sent in format. Return it
// from an http.Server's BaseContext to cover every request. Without it, the body has
// the field names of Spring Boot's, which Java callers already read.
func WithErrorFormat(ctx context.Context, format ErrorFormat) context.Context {
	return context.WithValue(ctx, errorFormatKey{}, format)
}

// ProblemDetails is the [ErrorFormat] of RFC 9457, with code and details as
// extension members.
func ProblemDetails(r *http.Request, e *Error) (mediaType string, body any) {
	path, _, _ := strings.Cut(r.RequestURI, "?") // unlike the URL, it still has the context path
	return "application/problem+json", struct {
		Type     string          `json:"type"`
		Title    string          `json:"title,omitempty"`
		Status   int             `json:"status"`
		Detail   string          `json:"detail,omitempty"`
		Instance string          `json:"instance,omitempty"`
		Code     string          `json:"code,omitempty"`
		Details  json.RawMessage `json:"details,omitempty"`
	}{"about:blank", http.StatusText(e.Status), e.Status, e.Message, path, e.Code, e.Details}
}

// public returns what the caller may see of e.
func (e *Error) public() *Error {
	public := &Error{Status: e.Status, Code: e.Code, Message: e.Message}
	if json.Valid(e.Details) {
		public.Details = e.Details
	}
	return public
}

// defaultBody returns e in the default format.
func (e *Error) defaultBody() []byte {
	data, _ := json.Marshal(struct { // Details is valid, so this cannot fail
		Status  int             `json:"status"`
		Error   string          `json:"error,omitempty"`
		Code    string          `json:"code,omitempty"`
		Message string          `json:"message,omitempty"`
		Details json.RawMessage `json:"details,omitempty"`
	}{e.Status, http.StatusText(e.Status), e.Code, e.Message, e.public().Details})
	return data
}

// encode returns e in the format that r's context names. r may be nil.
func (e *Error) encode(r *http.Request) (mediaType string, data []byte) {
	if r != nil {
		if format, _ := r.Context().Value(errorFormatKey{}).(ErrorFormat); format != nil {
			mediaType, data, err := format.encode(r, e.public())
			if err == nil {
				return mediaType, data
			}
			report(r, http.StatusInternalServerError, fmt.Errorf("the error format failed: %w", err))
		}
	}
	return "application/json", e.defaultBody()
}

func (format ErrorFormat) encode(r *http.Request, e *Error) (mediaType string, data []byte, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
		}
	}()
	mediaType, body := format(r, e)
	data, err = quickjson.Marshal(body)
	return mediaType, data, err
}

func (e *Error) write(w http.ResponseWriter, r *http.Request) {
	mediaType, data := e.encode(r)
	h := w.Header()
	maps.Copy(h, e.sent.Clone())
	h.Del("Content-Length")
	h.Set("Content-Type", mediaType)
	h.Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(e.Status)
	_, _ = w.Write(append(data, '\n')) // fails only if the caller has gone
}
