// Package quickjson reads and writes the JSON bodies of calls, with the results of
// encoding/json in a fraction of its time.
package quickjson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"

	fast "github.com/goccy/go-json"
)

// A SizeError is the error for a document whose values would take too much
// memory, as millions of empty objects in place of large structs would.
type SizeError struct{ Limit int64 }

func (e *SizeError) Error() string {
	return fmt.Sprintf("its JSON values would take more than the limit of %d bytes of memory", e.Limit)
}

// allowance returns the memory that the values in a body of the given length may
// take, where maxBody is the limit on that length. Raising maxBody is the way to
// admit more, and lowering it admits no less.
func allowance(length int, maxBody int64) int64 {
	maxBody = min(max(maxBody, 32<<20), 1<<58) // the upper bound avoids overflow
	return min(2*maxBody+20*int64(length), 12*maxBody)
}

// Decode is json.Unmarshal into a zero value, with three exceptions. It fails with
// a [*SizeError] if the values would take more than allowance gives for maxBody.
// A float32 written with more digits than it holds may differ in its last bit.
// And null does not undo an earlier member of the same name that gave a slice or a
// map as a string. Decode keeps no reference to data.
func Decode[T any](data []byte, dst *T, maxBody int64) error {
	plan := decodePlans.of(reflect.TypeFor[T]())
	if limit := allowance(len(data), maxBody); plan.exceeds(data, limit) {
		if !json.Valid(data) {
			return json.Unmarshal(data, dst) // for its error, which comes before any decoding
		}
		return &SizeError{limit}
	}
	if !plan.differs {
		if fast.Unmarshal(data, dst) == nil {
			return nil
		}
		// Callers look for encoding/json's own errors.
		*dst = *new(T)
	}
	return json.Unmarshal(data, dst)
}

// A decodePlan is what Decode knows of a type.
type decodePlan struct {
	differs  bool
	shape    *shape
	perValue int64 // no JSON value takes more memory
}

var decodePlans = typeCache[*decodePlan]{compute: func(t reflect.Type) *decodePlan {
	known := shapes{}
	plan := &decodePlan{differs: differs(t), shape: known.of(t)}
	var pointers, largest int
	for _, s := range known {
		if s.pointer {
			pointers += s.size // one value can pass through several
		} else {
			largest = max(largest, s.size+s.object+s.item+s.member)
		}
	}
	plan.perValue = int64(pointers + 2*largest) // for the value and for its place
	return plan
}}

// exceeds spares most documents the estimate, by their length or by the most
// values that they can have.
func (p *decodePlan) exceeds(data []byte, limit int64) bool {
	if int64(len(data))*p.perValue <= limit {
		return false
	}
	values := 1 + bytes.Count(data, []byte(",")) + bytes.Count(data, []byte("[")) + bytes.Count(data, []byte("{"))
	return int64(values)*p.perValue > limit && p.shape.exceeds(data, limit)
}
