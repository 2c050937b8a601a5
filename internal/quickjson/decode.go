// Package quickjson reads and writes the JSON bodies of calls, with the results of
// encoding/json in a fraction of its time.
package quickjson

import (
	"encoding/json"
	"reflect"

	fast "github.com/goccy/go-json"
)

// Decode is json.Unmarshal into a zero value, with two exceptions. A float32
// written with more digits than it holds may differ in its last bit, and null
// does not undo an earlier member of the same name that gave a slice or a map as
// a string. Decode keeps no reference to data.
func Decode[T any](data []byte, dst *T) error {
	if !decodesOtherwise.of(reflect.TypeFor[T]()) {
		if fast.Unmarshal(data, dst) == nil {
			return nil
		}
		// Callers look for encoding/json's own errors.
		*dst = *new(T)
	}
	return json.Unmarshal(data, dst)
}

var decodesOtherwise = verdicts{judge: differs}
