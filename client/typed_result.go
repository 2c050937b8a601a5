package client

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"

	"github.com/virga/virga/internal/quickjson"
	"github.com/virga/virga/internal/transport/content"
	"github.com/virga/virga/internal/transport/outbound"
	"github.com/virga/virga/internal/transport/result"
)

// quickBody is the size up to which decoding takes under a millisecond or so.
const quickBody = 256 << 10

// decode gives up when ctx ends, if the call runs on its caller's goroutine.
func (m *typedRoute) decode(ctx context.Context, a *attempt, dst any) error {
	if !m.prompt || len(a.content) <= quickBody && a.response.Header["Content-Encoding"] == nil {
		return m.decodeNow(a, dst)
	}
	done := make(chan error, 1)
	go func() { done <- m.decodeNow(a, dst) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (m *typedRoute) decodeNow(a *attempt, dst any) error {
	err := readBody(a, m.shape.Kind, m.bodyOf(dst, a))
	if err == nil {
		return nil
	}
	if _, ok := errors.AsType[*quickjson.SizeError](err); ok {
		err = fmt.Errorf("%w: %w", ErrResponseTooLarge, err)
	}
	return fmt.Errorf("%w the %d answer, of type %q: %w", outbound.ErrDecoding, a.Status, a.exchange.ContentType(a.response), err)
}

// bodyOf returns a pointer to where the body goes in the result. If that is an
// httpapi.Response, it first sets the status and the headers.
func (m *typedRoute) bodyOf(dst any, a *attempt) any {
	if !m.shape.IsResponse {
		return dst
	}
	status, header, body := result.ResponseFields(reflect.ValueOf(dst).Elem())
	status.SetInt(int64(a.Status))
	h := a.response.Header.Clone()
	if m.shape.Kind != result.None && h["Content-Encoding"] != nil { // they do not describe the body that the caller gets
		h.Del("Content-Encoding")
		h.Del("Content-Length")
	}
	header.Set(reflect.ValueOf(h))
	return body.Addr().Interface()
}

func readBody(a *attempt, kind result.Kind, dst any) error {
	if kind == result.None {
		return nil
	}
	body, err := a.decompressed()
	if err != nil {
		return err
	}
	if kind == result.Bytes {
		reflect.ValueOf(dst).Elem().SetBytes(body)
		return nil
	}
	charset, err := content.CharsetOf(a.exchange.ContentType(a.response))
	if err != nil || len(body) == 0 {
		return err
	}
	if kind == result.Text {
		*dst.(*string) = string(charset.Decode(body))
		return nil
	}
	return quickjson.DecodeValue(charset.Decode(body), dst, a.run.config.MaxResponseBytes)
}

// decompressed returns the response's body without its Content-Encoding.
func (a *attempt) decompressed() (body []byte, err error) {
	if len(a.content) == 0 || a.response.Header["Content-Encoding"] == nil {
		return a.content, nil
	}
	r, err := decompress(a.response.Header, bytes.NewReader(a.content))
	if err != nil {
		return nil, err
	}
	limit := a.run.config.MaxResponseBytes
	body, err = io.ReadAll(io.LimitReader(r, limit+1))
	if int64(len(body)) > limit {
		return nil, fmt.Errorf("%w: it has over %d bytes when decompressed", ErrResponseTooLarge, limit)
	}
	return body, err
}

// decompress returns a reader of what body holds, or nil and an error.
func decompress(header http.Header, body io.Reader) (r io.Reader, err error) {
	switch encoding := strings.ToLower(header.Get("Content-Encoding")); {
	case encoding == "", encoding == "identity", strings.HasPrefix(encoding, "utf"): // some servers put their charset here
		return body, nil
	case encoding == "gzip", encoding == "x-gzip":
		r, err = gzip.NewReader(body)
	case encoding == "deflate":
		r, err = zlib.NewReader(body)
	default:
		err = fmt.Errorf("the Content-Encoding %.40q is not supported", encoding)
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}
