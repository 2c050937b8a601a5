package quickjson

import (
	"encoding"
	stdjson "encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/goccy/go-json/v2"
)

// RunsOwnCode reports whether decoding a t may run its author's code, which could
// block or panic.
func RunsOwnCode(t reflect.Type) bool {
	return holds(t, map[reflect.Type]bool{}, func(t reflect.Type) bool {
		return unmarshals(t) && t != reflect.TypeFor[time.Time]() && t != reflect.TypeFor[stdjson.RawMessage]() ||
			t.Kind() == reflect.Map && unmarshals(t.Key())
	})
}

// hasWrongTags reports whether t is a struct that the decoder would refuse, such
// as one with a tag on an unexported field, or the string option on a slice.
func hasWrongTags(t reflect.Type) bool {
	if t.Kind() != reflect.Struct || unmarshals(t) {
		return false
	}
	return json.Unmarshal([]byte("{}"), reflect.New(t).Interface(), exact) != nil ||
		slices.ContainsFunc(jsonFields(t), func(f reflect.StructField) bool { return quoted(f) && !isScalar(pointee(f.Type)) })
}

func isScalar(t reflect.Type) bool {
	return reflect.Bool <= t.Kind() && t.Kind() <= reflect.Float64 || t.Kind() == reflect.String
}

func isTime(t reflect.Type) bool {
	// Package httpapi imports this one, so its local times cannot be named here.
	isLocal := strings.HasSuffix(t.PkgPath(), "/virga/httpapi") && t.ConvertibleTo(reflect.TypeFor[time.Time]())
	return isLocal || t == reflect.TypeFor[time.Time]() || t == reflect.TypeFor[time.Duration]()
}

func isUUID(t reflect.Type) bool {
	return t.ConvertibleTo(reflect.TypeFor[[16]byte]()) && t.Kind() == reflect.Array && unmarshals(t)
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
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
