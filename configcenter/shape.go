package configcenter

import (
	"cmp"
	"encoding"
	"net/url"
	"reflect"
	"strings"

	"github.com/virga/virga/internal/spring/props"
)

// A shape is what decoding needs to know of a type.
type shape struct {
	scalar, list bool
	fields       []field
	keys         []string // of the fields, promoted ones included
}

type field struct {
	name     string
	key      string // canonical, or empty if it has none
	embedded bool
	keyed    bool // its properties are under key, not beside those of its siblings
	scalar   bool
}

// shapes holds each type's shape, so that a map of many structs asks once.
type shapes map[reflect.Type]*shape

func (known shapes) shapeOf(t reflect.Type) *shape {
	if s := known[t]; s != nil {
		return s
	}
	s := &shape{scalar: isScalar(t), list: t.Kind() == reflect.Slice || t.Kind() == reflect.Array}
	known[t] = s
	if t.Kind() != reflect.Struct {
		return s
	}
	for f := range t.Fields() {
		embedded := f.Anonymous && indirect(f.Type).Kind() == reflect.Struct
		s.fields = append(s.fields, field{
			name: f.Name, key: fieldKey(f), embedded: embedded,
			keyed: !embedded || f.Tag.Get("config") != "", scalar: !embedded && isScalar(f.Type),
		})
	}
	for _, f := range reflect.VisibleFields(t) {
		if key := fieldKey(f); key != "" && !s.scalar {
			s.keys = append(s.keys, key)
		}
	}
	return s
}

// fieldKey returns the canonical key of a field, or "" if it has none.
func fieldKey(f reflect.StructField) string {
	tag, _, _ := strings.Cut(cmp.Or(f.Tag.Get("config"), f.Tag.Get("mapstructure")), ",")
	if !f.IsExported() {
		return ""
	}
	return props.Canonical(cmp.Or(tag, f.Name))
}

func indirect(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

func isScalar(t reflect.Type) bool {
	switch kind := t.Kind(); {
	case kind == reflect.String, reflect.Bool <= kind && kind <= reflect.Float64:
		return true
	case kind == reflect.Slice && t.Elem() == reflect.TypeFor[byte]():
		return true
	}
	return t == reflect.TypeFor[url.URL]() || reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}
