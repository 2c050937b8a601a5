package quickjson

import (
	"cmp"
	"reflect"
	"strings"

	"github.com/tidwall/gjson"
)

// A shape is what it takes to estimate the memory of a decoded value before
// decoding it. Text is left out, since it takes as much as in the document. A type
// with its own unmarshaler is taken to read the JSON that its fields suggest.
type shape struct {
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
	// maxNesting is where both decoders stop.
	maxNesting = 10_000
)

// shapes holds the shape of each type that a decoded type contains.
type shapes map[reflect.Type]*shape

func (known shapes) of(t reflect.Type) *shape {
	if s := known[t]; s != nil {
		return s
	}
	s := new(shape)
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
			inner := f.Type
			if inner.Kind() == reflect.Pointer {
				inner = inner.Elem()
			}
			switch {
			case f.Tag.Get("json") == "-":
			case name != "" || !f.Anonymous || inner.Kind() != reflect.Struct:
				name = cmp.Or(name, f.Name)
				for _, key := range []string{name, fold(name)} {
					s.fields[key] = cmp.Or(s.fields[key], known.of(f.Type))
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

// field returns the shape of the member with a quoted name, or nil if the
// decoder skips it.
func (s *shape) field(quoted []byte) *shape {
	if s.fields == nil {
		return s.element
	}
	if f := s.fields[string(quoted[1:len(quoted)-1])]; f != nil {
		return f
	}
	name := gjson.ParseBytes(quoted).Str
	return cmp.Or(s.fields[name], s.fields[fold(name)])
}

// A container is an array or an object that is being measured.
type container struct {
	shape    *shape // nil if the decoder skips it
	isObject bool
	members  int
}

// exceeds reports whether decoding data into s would take more than limit bytes,
// or data is nested too deep to tell. It does not check the syntax.
func (s *shape) exceeds(data []byte, limit int64) bool {
	var (
		open    []container
		next    = s // the shape of the next value
		wantKey bool
	)
	for i := 0; i < len(data) && limit >= 0 && len(open) <= maxNesting; {
		token := nextToken(data[i:])
		i += len(token)
		switch c := token[0]; {
		case c <= ' ' || c == ':':
		case c == ',':
			wantKey = len(open) > 0 && open[len(open)-1].isObject
		case c == ']' || c == '}':
			open, wantKey = open[:max(0, len(open)-1)], false
		case wantKey:
			wantKey, next = false, nil
			if in := &open[len(open)-1]; in.shape != nil && len(token) >= len(`""`) {
				limit -= int64(in.addMember())
				next = in.shape.field(token)
			}
		default:
			if n := len(open); n > 0 && !open[n-1].isObject {
				next = open[n-1].shape
				if next != nil {
					limit -= int64(next.item)
					next = next.element
				}
			}
			for next != nil && c != 'n' && limit >= 0 {
				limit -= int64(next.size)
				if !next.pointer {
					break
				}
				next = next.element
			}
			if c == '[' || c == '{' {
				open, wantKey = append(open, container{shape: next, isObject: c == '{'}), c == '{'
			}
		}
	}
	return limit < 0 || len(open) > maxNesting
}

// addMember returns the memory that one more member takes.
func (c *container) addMember() int {
	c.members++
	switch {
	case c.members == 1:
		return c.shape.object
	case c.members > mapGroup:
		return c.shape.member
	}
	return 0
}

// nextToken returns the string, the literal or the one other byte that data
// starts with.
func nextToken(data []byte) []byte {
	ends := func(c byte) bool {
		return c <= ' ' || c == ',' || c == ':' || c == '[' || c == ']' || c == '{' || c == '}' || c == '"'
	}
	end := 1
	switch {
	case data[0] == '"':
		for ; end < len(data) && data[end] != '"'; end++ {
			if data[end] == '\\' {
				end++
			}
		}
		end++
	case !ends(data[0]):
		for end < len(data) && !ends(data[end]) {
			end++
		}
	}
	return data[:min(end, len(data))]
}
