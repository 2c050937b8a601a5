// Package quickjson reads and writes the JSON bodies of calls. It follows the
// struct tags and methods of encoding/json, and the values of Java's Jackson.
package quickjson

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"unicode/utf8"

	v1 "github.com/goccy/go-json"
	"github.com/goccy/go-json/jsontext"
	"github.com/goccy/go-json/v2"
)

// exact reads each value from its own kind of JSON, and stops at the first error.
var exact = json.JoinOptions(
	v1.DefaultOptionsV1(),
	v1.ReportErrorsWithLegacySemantics(false),
	json.WithUnmarshalers(json.JoinUnmarshalers(json.UnmarshalFunc(ReadTime), json.UnmarshalFunc(readDuration), json.UnmarshalFunc(readNumber))),
)

// Decode reads data into dst, which must hold a zero value. It reads what
// encoding/json does, but for a time.Duration in nanoseconds and text that is not
// UTF-8. It also reads Java's times, and a scalar of another kind if that loses
// nothing. It keeps no reference to data.
//
// Decode fails with a [*SizeError] if the values would take too much memory for a
// body limit of maxBody. Any other error names the field or the offset.
func Decode[T any](data []byte, dst *T, maxBody int64) error { return DecodeValue(data, dst, maxBody) }

// DecodeValue is [Decode] for a pointer whose type is not known at compile time.
func DecodeValue(data []byte, dst any, maxBody int64) error {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	if !utf8.Valid(data) {
		return errors.New("the text is not UTF-8, and declares no other charset")
	}
	plan := plans.of(reflect.TypeOf(dst).Elem())
	limit := allowance(len(data), maxBody)
	if plan.mayExceed(data, limit) {
		if _, err := walk(data, plan.shape, limit, false); err != nil {
			return describe(err)
		}
	}
	if json.Unmarshal(data, dst, plan.options) == nil {
		return nil
	}
	converted, err := walk(data, plan.shape, limit, true)
	if err != nil {
		return describe(err)
	}
	reflect.ValueOf(dst).Elem().SetZero()
	return describe(json.Unmarshal(converted, dst, plan.options))
}

// A plan is what Decode knows of a type.
type plan struct {
	options  json.Options
	shape    *shape
	perValue int64 // no JSON value takes more memory
}

var plans = typeCache[*plan]{compute: func(t reflect.Type) *plan {
	known := shapes{}
	p := &plan{options: exact, shape: known.of(t)}
	p.perValue = known.largestValue()
	if holds(t, map[reflect.Type]bool{}, hasWrongTags) {
		// encoding/json ignores wrong tags. This mode does too, but it is slower, and
		// its errors say less.
		p.options = json.JoinOptions(exact, v1.ReportErrorsWithLegacySemantics(true))
	}
	return p
}}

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

// mayExceed spares most documents the estimate of their memory, by their length or
// by the most values that they can have.
func (p *plan) mayExceed(data []byte, limit int64) bool {
	if int64(len(data))*p.perValue <= limit {
		return false
	}
	values := 1 + bytes.Count(data, []byte(",")) + bytes.Count(data, []byte("[")) + bytes.Count(data, []byte("{"))
	return int64(values)*p.perValue > limit
}

// describe puts an error in the terms of the document's sender: without Go's
// types, and without the value, which may be a secret.
func describe(err error) error {
	if e, ok := errors.AsType[*json.SemanticError](err); ok {
		what := "the value"
		if e.JSONPointer != "" {
			what = fmt.Sprintf("field %.200q", e.JSONPointer[1:])
		}
		switch t := e.GoType; {
		case t != nil && isScalar(t) && !isTime(t) && !unmarshals(t):
			return fmt.Errorf("%s: want %s", what, wanted(t))
		case e.Err == nil:
			return fmt.Errorf("%s cannot be a JSON %s", what, kindName(e.JSONKind))
		}
		return fmt.Errorf("%s: %w", what, e.Err)
	}
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("the text is not JSON: %w at byte %d", e.Err, e.ByteOffset)
	}
	return err
}

func kindName(k jsontext.Kind) string {
	switch k {
	case '{':
		return "object"
	case '[':
		return "array"
	case 't', 'f':
		return "bool"
	default:
		return k.String()
	}
}
