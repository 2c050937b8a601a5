package httpapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"

	"github.com/virga/virga/internal/quickjson"
	"github.com/virga/virga/internal/transport/content"
)

// BindBody reads the request's body into dst: a []byte as it is, a string as text,
// and any other type as JSON. Text and JSON are in the charset that the request
// declares. A JSON body is required, and null is not accepted for a struct or a
// pointer. Unknown fields are ignored.
func BindBody[T any](dst *T, p *Params) { p.bindBody(dst) }

func (p *Params) bindBody(dst any) {
	buf := takeBuffer()
	defer buf.release()
	switch dst := dst.(type) {
	case *string:
		*dst = string(p.readText(buf))
		return
	case *[]byte:
		*dst = bytes.Clone(p.readBody(buf))
		return
	}

	// Browsers send forms, plain text and bodies of no type to other sites without
	// asking, so accepting those as JSON would allow request forgery.
	if t := p.mediaType(); (t != "" || p.r.Header["Origin"] != nil) && t != "application/json" && !strings.HasSuffix(t, "+json") {
		p.Fail(unsupported("Content-Type must be application/json"))
	}
	data := p.readText(buf)
	if p.err != nil {
		return
	}
	if text := bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\uFEFF"))); len(text) == 0 || string(text) == "null" && needsValue(dst) {
		p.Fail(badRequest("missing_body", "a JSON body is required"))
	} else if err := quickjson.DecodeValue(data, dst, p.options.maxBody); err != nil {
		p.Fail(jsonError(err))
	}
}

func needsValue(dst any) bool {
	kind := reflect.TypeOf(dst).Elem().Kind()
	return kind == reflect.Pointer || kind == reflect.Struct
}

func jsonError(err error) error {
	if _, ok := errors.AsType[*quickjson.SizeError](err); ok {
		return NewError(http.StatusRequestEntityTooLarge, "body_too_large", "the body is too large: "+err.Error())
	}
	return badRequest("invalid_body", "the body is not valid: %v", err)
}

func unsupported(message string) *Error {
	return NewError(http.StatusUnsupportedMediaType, "unsupported_media_type", message)
}

func (p *Params) mediaType() string {
	mediaType, _, _ := strings.Cut(p.r.Header.Get("Content-Type"), ";")
	return strings.ToLower(strings.TrimSpace(mediaType))
}

// openBody returns the body, cut off at limit, or nil if the request has
// already failed or fails now.
func (p *Params) openBody(limit int64) io.Reader {
	if encoding := p.r.Header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		p.Fail(unsupported("a compressed body is not accepted"))
	}
	if p.form != nil && p.form.parts != nil {
		p.Fail(unsupported("Content-Type must not be " + multipartForm))
	}
	if p.r.ContentLength > limit {
		p.Fail(tooLarge(limit))
	}
	switch {
	case p.err != nil:
		return nil
	case p.r.Body == nil:
		return http.NoBody
	}
	return http.MaxBytesReader(p.w, p.r.Body, limit)
}

// readBody returns the body, which is valid as long as buf is.
func (p *Params) readBody(buf *buffer) []byte {
	body := p.openBody(p.options.maxBody)
	if body == nil {
		return nil
	}
	// Allocate only a limited size in advance: a caller can state any length.
	buf.Grow(int(min(max(p.r.ContentLength, 0), maxPooledBuffer)) + bytes.MinRead)
	if _, err := buf.ReadFrom(body); err != nil {
		p.Fail(readError(err))
	}
	return buf.Bytes()
}

// readText is like readBody, but returns UTF-8.
func (p *Params) readText(buf *buffer) []byte { return p.charset().Decode(p.readBody(buf)) }

func (p *Params) charset() content.Charset {
	charset, err := content.CharsetOf(p.r.Header.Get("Content-Type"))
	if err != nil {
		p.Fail(unsupported(err.Error()))
	}
	return charset
}

func tooLarge(limit int64) *Error {
	return NewError(http.StatusRequestEntityTooLarge, "body_too_large", fmt.Sprintf("the body is over the limit of %d bytes", limit))
}

func readError(err error) error {
	if e, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return tooLarge(e.Limit)
	}
	return badRequest("invalid_body", "the body is incomplete or malformed").Wrap(err)
}
