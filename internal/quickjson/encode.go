package quickjson

import (
	"bytes"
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
// empty one, and a time.Duration in ISO 8601.
func Marshal(v any) ([]byte, error) { return json.Marshal(v, forJava) }

// Encode adds to w what [Marshal] returns, and a newline.
func Encode(w *bytes.Buffer, v any) error {
	if err := json.MarshalWrite(w, v, forJava); err != nil {
		return err
	}
	return w.WriteByte('\n')
}
