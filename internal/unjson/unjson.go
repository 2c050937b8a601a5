// Package unjson decodes the JSON bodies of calls, with the results of
// encoding/json in a fraction of its time.
package unjson

import (
	"encoding/json"
	"maps"
	"reflect"
	"sync/atomic"

	fast "github.com/goccy/go-json"
)

// Decode is json.Unmarshal into a zero value, with two exceptions. A float32
// written with more digits than it holds may differ in its last bit, and null
// does not undo an earlier member of the same name that gave a slice or a map as
// a string. Decode keeps no reference to data.
func Decode[T any](data []byte, dst *T) error {
	if suitsFast(reflect.TypeFor[T]()) {
		if fast.Unmarshal(data, dst) == nil {
			return nil
		}
		// Callers look for encoding/json's own errors.
		*dst = *new(T)
	}
	return json.Unmarshal(data, dst)
}

// verdicts holds the answers of suitsFast by the address of the type, which is
// quicker to hash than the type. A race loses an answer, to be found again.
var verdicts atomic.Pointer[map[uintptr]bool]

// suitsFast reports whether the two decoders agree on a type.
func suitsFast(t reflect.Type) bool {
	var known map[uintptr]bool
	if p := verdicts.Load(); p != nil {
		known = *p
	}
	id := reflect.ValueOf(t).Pointer()
	suits, ok := known[id]
	if !ok {
		suits = !differs(t)
		more := map[uintptr]bool{id: suits}
		maps.Copy(more, known)
		verdicts.Store(&more)
	}
	return suits
}
