package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/virga/virga/internal/quickjson"
)

// quickBody is the size up to which decoding takes under a millisecond or so.
const quickBody = 256 << 10

// decode gives up when ctx ends, if the call runs on its caller's goroutine.
func (m *Method[Args, Result]) decode(ctx context.Context, a *attempt) (none Result, err error) {
	if !m.prompt || len(a.content) <= quickBody {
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
	body := a.content
	switch dst := any(&result).(type) {
	case *struct{}:
	case *string:
		*dst = string(body)
	case *[]byte:
		*dst = body
	default:
		if len(body) == 0 {
			break
		}
		if err := quickjson.Decode(bytes.TrimPrefix(body, []byte("\uFEFF")), &result, a.run.config.MaxResponseBytes); err != nil {
			if _, ok := errors.AsType[*quickjson.SizeError](err); ok {
				err = fmt.Errorf("%w: %w", ErrResponseTooLarge, err)
			}
			var none Result
			return none, fmt.Errorf("decoding the %d answer, of type %q: %w", a.Status, a.exchange.ContentType(a.response), err)
		}
	}
	return result, nil
}
