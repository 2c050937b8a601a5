package client

import (
	"bytes"
	"context"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	"github.com/virga/virga/internal/unjson"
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
		if err := unjson.Decode(bytes.TrimPrefix(body, []byte("\uFEFF")), &result); err != nil {
			var none Result
			return none, fmt.Errorf("decoding the %d answer, of type %q: %w", a.Status, a.exchange.contentType(a.response), err)
		}
	}
	return result, nil
}

// decodesItself reports whether decoding a t may run its author's code, which
// could block or panic.
func decodesItself(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] || t == reflect.TypeFor[time.Time]() || t == reflect.TypeFor[json.RawMessage]() {
		return false
	}
	seen[t] = true
	if p := reflect.PointerTo(t); p.Implements(reflect.TypeFor[json.Unmarshaler]()) || p.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
		return true
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return decodesItself(t.Elem(), seen)
	case reflect.Map:
		return decodesItself(t.Key(), seen) || decodesItself(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if decodesItself(field.Type, seen) {
				return true
			}
		}
	default:
	}
	return false
}
