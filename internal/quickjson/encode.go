package quickjson

import (
	"bytes"
	"encoding/json"
	"reflect"

	fast "github.com/goccy/go-json"
)

var encodesOtherwise = typeCache[bool]{compute: encodesUnusually}

func suitsEncoder(v any) bool { return v != nil && !encodesOtherwise.of(reflect.TypeOf(v)) }

// Marshal is json.Marshal.
func Marshal(v any) ([]byte, error) {
	if suitsEncoder(v) {
		if data, err := fast.Marshal(v); err == nil {
			return data, nil
		}
	}
	return json.Marshal(v)
}

// Encode adds v to w as a json.Encoder does.
func Encode(w *bytes.Buffer, v any) error {
	if suitsEncoder(v) && fast.NewEncoder(w).Encode(v) == nil {
		return nil
	}
	return json.NewEncoder(w).Encode(v)
}
