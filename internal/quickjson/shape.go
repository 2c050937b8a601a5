package quickjson

import (
	"cmp"
	"reflect"
	"strings"
)

// A shape describes a Go type for a [walk]. Its sizes leave out text, which takes
// as much memory as in the document. They assume that a type with its own
// unmarshaler reads the JSON that its fields suggest.
type shape struct {
	scalar reflect.Type // nil unless the type is a scalar, a time or a UUID
	opaque bool         // its values must reach the decoder as they are
	quoted bool         // it is a number or a bool that the decoder wants inside a string

	size    int // allocated for a value, apart from the place that holds it
	object  int // allocated for an object with members: a map's first group
	item    int // for each item of an array
	member  int // for each member of an object
	element *shape
	pointer bool // the value itself has the shape of element
	// fields are by JSON name, and again by folded name.
	fields map[string]*shape
}

const (
	mapHeader = 48
	mapGroup  = 8 // entries
	// growth allows for slices and maps, which double when they are full.
	growth = 2
)

// shapes holds the shape of each type that a decoded type contains.
type shapes map[reflect.Type]*shape

func (known shapes) of(t reflect.Type) *shape {
	if s := known[t]; s != nil {
		return s
	}
	mayBeBlank := isTime(t) || isUUID(t)
	s := &shape{opaque: unmarshals(t) && !mayBeBlank}
	if isScalar(t) || mayBeBlank {
		s.scalar = t
	}
	known[t] = s
	switch t.Kind() {
	case reflect.Pointer:
		s.pointer, s.size, s.element = true, int(t.Elem().Size()), known.of(t.Elem())
	case reflect.Slice:
		s.item, s.element = growth*int(t.Elem().Size()), known.of(t.Elem())
	case reflect.Array:
		s.element = known.of(t.Elem())
	case reflect.Map:
		entry := int(t.Key().Size() + t.Elem().Size())
		s.size, s.object, s.member, s.element = mapHeader, mapGroup*entry, growth*entry, known.of(t.Elem())
	case reflect.Interface: // it gets a float64, a string, an []any or a map[string]any
		const header = 16 // of a string or an interface
		*s = shape{size: header, object: mapHeader + mapGroup*2*header, item: growth * header, member: growth * 2 * header, element: s}
	case reflect.Struct:
		s.fields = map[string]*shape{}
		known.addFields(s, t)
	default:
	}
	return s
}

// addFields takes the fields of embedded structs after those that hide them.
func (known shapes) addFields(s *shape, t reflect.Type) {
	seen := map[reflect.Type]bool{t: true}
	for queue := []reflect.Type{t}; len(queue) > 0; queue = queue[1:] {
		for _, f := range jsonFields(queue[0]) {
			name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			inner := pointee(f.Type)
			switch {
			case f.Tag.Get("json") == "-":
			case name != "" || !f.Anonymous || inner.Kind() != reflect.Struct:
				name = cmp.Or(name, f.Name)
				field := known.of(f.Type)
				if quoted(f) {
					field = &shape{opaque: true, pointer: true, element: field, quoted: isScalar(inner) && inner.Kind() != reflect.String}
				}
				for _, key := range []string{name, fold(name)} {
					s.fields[key] = cmp.Or(s.fields[key], field)
				}
			case !seen[inner]:
				seen[inner], queue = true, append(queue, inner)
				if inner != f.Type {
					s.object += int(inner.Size())
				}
			}
		}
	}
}

// fold gives the names that differ in case one form, which no field's name has.
func fold(name string) string { return `"` + strings.ToLower(strings.ToUpper(name)) }

// field returns the shape of an object's member, or nil if the decoder skips it.
func (s *shape) field(quoted []byte) *shape {
	if s.fields == nil {
		return s.element
	}
	if f := s.fields[string(quoted[1:len(quoted)-1])]; f != nil {
		return f
	}
	name := unquote(quoted)
	return cmp.Or(s.fields[name], s.fields[fold(name)])
}

// largestValue returns the most memory that one JSON value can take.
func (known shapes) largestValue() int64 {
	var pointers, largest int
	for _, s := range known {
		if s.pointer {
			pointers += s.size // one value can pass through several
		} else {
			largest = max(largest, s.size+s.object+s.item+s.member)
		}
	}
	return int64(pointers + 2*largest) // for the value and for its place
}
