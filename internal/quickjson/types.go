package quickjson

import (
	"encoding"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// RunsOwnCode reports whether decoding a t may run its author's code, which could
// block or panic.
func RunsOwnCode(t reflect.Type) bool {
	return holds(t, map[reflect.Type]bool{}, func(t reflect.Type) bool {
		return unmarshals(t) && t != reflect.TypeFor[time.Time]() && t != reflect.TypeFor[json.RawMessage]() ||
			t.Kind() == reflect.Map && unmarshals(t.Key())
	})
}

// differs finds what the fast decoder reads in its own way: a field with the
// string option, for which it takes "+2"; an unusual key of a map; and a struct
// that has an unmarshaler but no name.
func differs(t reflect.Type) bool {
	return holds(t, map[reflect.Type]bool{}, func(t reflect.Type) bool {
		switch {
		case t.Kind() == reflect.Map:
			kind := t.Key().Kind()
			plain := kind == reflect.String || reflect.Int <= kind && kind <= reflect.Uintptr || has[encoding.TextUnmarshaler](t.Key())
			return !plain || has[json.Unmarshaler](t.Key())
		case t.Kind() != reflect.Struct:
			return false
		case unmarshals(t):
			return t.Name() == ""
		}
		return slices.ContainsFunc(jsonFields(t), quoted)
	})
}

// encodesUnusually finds all but the plain types, on which the tests hold the two
// encoders to the same bytes.
func encodesUnusually(t reflect.Type) bool {
	return holds(t, map[reflect.Type]bool{}, func(t reflect.Type) bool {
		switch {
		case t == reflect.TypeFor[time.Time](), t == reflect.TypeFor[*time.Time]():
			return false
		case has[json.Marshaler](t), has[encoding.TextMarshaler](t), has[interface{ IsZero() bool }](t), unmarshals(t), t == reflect.TypeFor[json.Number]():
			return true
		case t.Kind() == reflect.Map:
			return t.Key().Kind() != reflect.String || encodesUnusually(t.Key())
		case t.Kind() == reflect.Struct:
			return slices.ContainsFunc(jsonFields(t), func(f reflect.StructField) bool { return f.Anonymous || quoted(f) })
		}
		return t.Kind() > reflect.Float64 && t.Kind() != reflect.String && t.Kind() != reflect.Pointer && t.Kind() != reflect.Slice
	})
}

func quoted(f reflect.StructField) bool {
	return slices.Contains(strings.Split(f.Tag.Get("json"), ",")[1:], "string")
}

// A typeCache holds the result of compute for each type.
type typeCache[V any] struct {
	compute func(reflect.Type) V
	// By the address of the type, which is quicker to hash than the type. A race
	// loses an answer, to be found again.
	known atomic.Pointer[map[uintptr]V]
}

func (v *typeCache[V]) of(t reflect.Type) V {
	var known map[uintptr]V
	if p := v.known.Load(); p != nil {
		known = *p
	}
	id := reflect.ValueOf(t).Pointer()
	result, ok := known[id]
	if !ok {
		result = v.compute(t)
		more := map[uintptr]V{id: result}
		maps.Copy(more, known)
		v.known.Store(&more)
	}
	return result
}

// holds reports whether t, or a type that JSON takes as part of it, is wanted.
func holds(t reflect.Type, seen map[reflect.Type]bool, wanted func(reflect.Type) bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	if wanted(t) {
		return true
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return holds(t.Elem(), seen, wanted)
	case reflect.Struct:
		return !unmarshals(t) && slices.ContainsFunc(jsonFields(t), func(f reflect.StructField) bool { return holds(f.Type, seen, wanted) })
	default:
		return false
	}
}

func jsonFields(t reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool { return !f.IsExported() && !f.Anonymous })
}

func unmarshals(t reflect.Type) bool {
	return has[json.Unmarshaler](t) || has[encoding.TextUnmarshaler](t)
}

func has[I any](t reflect.Type) bool { return reflect.PointerTo(t).Implements(reflect.TypeFor[I]()) }
