package client

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/virga/virga/internal/quickjson"
	"github.com/virga/virga/internal/transport/content"
)

// quickBody is the size up to which decoding takes under a millisecond or so.
const quickBody = 256 << 10

// decode gives up when ctx ends, if the call runs on its caller's goroutine.
func (m *Method[Args, Result]) decode(ctx context.Context, a *attempt) (none Result, err error) {
	if !m.prompt || len(a.content) <= quickBody && a.response.Header["Content-Encoding"] == nil {
		return decodeResult[Result](a)
	}
	var decoded struct {
		result Result
		err    error
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		decoded.result, decoded.err = decodeResult[Result](a)
	}()
	select {
	case <-done:
		return decoded.result, decoded.err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func decodeResult[Result any](a *attempt) (result Result, err error) {
	if err := readResult(a, &result); err != nil {
		if _, ok := errors.AsType[*quickjson.SizeError](err); ok {
			err = fmt.Errorf("%w: %w", ErrResponseTooLarge, err)
		}
		return *new(Result), fmt.Errorf("decoding the %d answer, of type %q: %w", a.Status, a.exchange.ContentType(a.response), err)
	}
	return result, nil
}

func readResult[Result any](a *attempt, result *Result) error {
	if _, ignored := any(result).(*struct{}); ignored {
		return nil
	}
	body, err := a.decompressed()
	if err != nil {
		return err
	}
	if dst, ok := any(result).(*[]byte); ok {
		*dst = body
		return nil
	}
	charset, err := content.CharsetOf(a.exchange.ContentType(a.response))
	if err != nil || len(body) == 0 {
		return err
	}
	if dst, ok := any(result).(*string); ok {
		*dst = string(charset.Decode(body))
		return nil
	}
	return quickjson.Decode(charset.Decode(body), result, a.run.config.MaxResponseBytes)
}

// decompressed returns the response's body without its Content-Encoding.
func (a *attempt) decompressed() (body []byte, err error) {
	var r io.Reader
	switch encoding := strings.ToLower(a.response.Header.Get("Content-Encoding")); {
	case encoding == "", encoding == "identity", len(a.content) == 0:
		return a.content, nil
	case encoding == "gzip", encoding == "x-gzip":
		r, err = gzip.NewReader(bytes.NewReader(a.content))
	case encoding == "deflate":
		r, err = zlib.NewReader(bytes.NewReader(a.content))
	case strings.HasPrefix(encoding, "utf"): // some servers put their charset here
		return a.content, nil
	default:
		err = fmt.Errorf("the Content-Encoding %.40q is not supported", encoding)
	}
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
