package quickjson

import (
	"bytes"
	"encoding"
	"reflect"
	"time"

	v1 "github.com/goccy/go-json"
	"github.com/goccy/go-json/jsontext"
	"github.com/goccy/go-json/v2"

	"github.com/virga/virga/internal/javatime"
)

var forJava = json.JoinOptions(
	v1.DefaultOptionsV1(),
	json.FormatNilSliceAsNull(false),
	json.FormatNilMapAsNull(false),
	json.WithMarshalers(json.MarshalToFunc(func(e *jsontext.Encoder, d time.Duration) error {
		return e.WriteValue(append(javatime.AppendDuration(append(e.AvailableBuffer(), '"'), d), '"'))
	})),
)

// Marshal is like encoding/json's Marshal. But it writes a nil slice or map as an
// empty one, and a time.Duration in ISO 8601. It calls methods with pointer receivers, as if given &v.
func Marshal(v any) ([]byte, error) { return json.Marshal(addressable(v), forJava) }

// Encode adds to w what [Marshal] returns, and a newline.
func Encode(w *bytes.Buffer, v any) error {
	if err := json.MarshalWrite(w, addressable(v), forJava); err != nil {
		return err
	}
	return w.WriteByte('\n')
}

// addressable returns a pointer to a copy of v, if that changes how it is written.
// Otherwise a field such as a big.Int would be written as {}.
func addressable(v any) any {
	if v == nil || !needsAddress.of(reflect.TypeOf(v)) {
		return v
	}
	pointer := reflect.New(reflect.TypeOf(v))
	pointer.Elem().Set(reflect.ValueOf(v))
	return pointer.Interface()
}

var needsAddress = typeCache[bool]{compute: func(t reflect.Type) bool {
	return t.Kind() != reflect.Pointer && holds(t, map[reflect.Type]bool{}, func(t reflect.Type) bool {
		return onlyPointerHas[json.Marshaler](t) || onlyPointerHas[encoding.TextMarshaler](t)
	})
}}

func onlyPointerHas[I any](t reflect.Type) bool {
	return has[I](t) && !t.Implements(reflect.TypeFor[I]())
}
