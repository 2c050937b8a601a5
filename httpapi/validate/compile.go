package validate

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/virga/virga/internal/transport/rules"
)

type selfValidating interface{ Validate() error }

// A node says how to check one value. A nil node has nothing to check.
type node struct {
	*rules.Tag
	omitsZero   bool
	object      *object // for a struct
	keys, items *node   // for a slice, an array or a map
	hasMethod   bool
}

// An object holds the fields of a struct that have something to check.
type object struct {
	place  string // where in the request it is, which selects the names of its fields
	fields []field
}

type field struct {
	*node
	index int
	name  string // empty if it adds nothing to a path
}

type typeKey struct {
	typ   reflect.Type
	place string
}

// A compiler remembers what it has begun, since a type may contain itself.
type compiler struct {
	objects map[typeKey]*object
	lists   map[typeKey]*node // slices, arrays and maps without rules
}

func compile(t reflect.Type) (*node, error) {
	return compiler{map[typeKey]*object{}, map[typeKey]*node{}}.node(t, new(rules.Tag), "body")
}

func (c compiler) node(t reflect.Type, tag *rules.Tag, place string) (n *node, err error) {
	t = rules.Indirect(t)
	deep := !tag.Shallow && hasChecks(t, map[reflect.Type]bool{})
	plain := *tag == rules.Tag{}
	if known := c.lists[typeKey{t, place}]; known != nil && plain {
		return known, nil
	}
	if !deep && (plain || *tag == rules.Tag{Shallow: true}) {
		return nil, nil
	}
	n = &node{Tag: tag, omitsZero: tag.OmitsZero(), hasMethod: deep && hasMethod(t)}
	switch kind := t.Kind(); {
	case kind == reflect.Struct && deep:
		n.object, err = c.object(t, place)
	case (kind == reflect.Slice || kind == reflect.Array || kind == reflect.Map) && !tag.Shallow:
		if plain {
			c.lists[typeKey{t, place}] = n
		}
		keys, items := tag.Inner()
		if n.items, err = c.node(t.Elem(), items, place); err == nil && kind == reflect.Map {
			n.keys, err = c.node(t.Key(), keys, place)
		}
	}
	return n, err
}

func (c compiler) object(t reflect.Type, place string) (*object, error) {
	if known := c.objects[typeKey{t, place}]; known != nil {
		return known, nil
	}
	o := &object{place: place}
	c.objects[typeKey{t, place}] = o
	for f := range t.Fields() {
		if !isRead(f, place) {
			continue
		}
		tag, err := rules.Of(f.Tag)
		if err == nil {
			err = tag.Check(f.Type, t)
		}
		if err != nil {
			return nil, fmt.Errorf("validate: %v.%s: %w", t, f.Name, err)
		}
		name, inner := nameOf(f, place)
		n, err := c.node(f.Type, tag, inner)
		if err != nil {
			return nil, err
		}
		if n == nil {
			continue
		}
		if f.Anonymous && (hasMethod(t) || !f.IsExported()) {
			n = new(*n)
			n.hasMethod = false // it is the outer struct's method, or that replaces it
		}
		o.fields = append(o.fields, field{n, f.Index[0], name})
	}
	return o, nil
}

// isRead reports whether a request can set f.
func isRead(f reflect.StructField, place string) bool {
	return (f.IsExported() || f.Anonymous && rules.Indirect(f.Type).Kind() == reflect.Struct) && rules.FieldTag(f.Tag, place) != "-"
}

// nameOf returns the name of f on the wire, and the place of the values inside it.
func nameOf(f reflect.StructField, place string) (name, inner string) {
	if param, ok := f.Tag.Lookup("param"); ok {
		switch inner, name, _ = strings.Cut(param, ","); inner {
		case "path", "query", "header", "form", "body":
			return name, inner
		}
	}
	name = rules.WireName(f.Name, f.Tag, place)
	if tagged, _, _ := strings.Cut(rules.FieldTag(f.Tag, place), ","); f.Anonymous && rules.IsComposite(rules.Indirect(f.Type)) && (tagged == "" || place != "body") {
		name = ""
	}
	return name, place
}

func hasMethod(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[selfValidating]())
}

// hasChecks reports whether t, or a type inside it, has a tag or a Validate method.
func hasChecks(t reflect.Type, seen map[reflect.Type]bool) bool {
	if t = rules.Indirect(t); seen[t] {
		return false
	}
	seen[t] = true
	switch kind := t.Kind(); {
	case hasMethod(t):
		return true
	case kind == reflect.Map:
		return hasChecks(t.Key(), seen) || hasChecks(t.Elem(), seen)
	case kind == reflect.Slice, kind == reflect.Array:
		return hasChecks(t.Elem(), seen)
	case kind == reflect.Struct:
		for f := range t.Fields() {
			tag, err := rules.Of(f.Tag)
			if (f.IsExported() || f.Anonymous) && (err != nil || *tag != rules.Tag{} || hasChecks(f.Type, seen)) {
				return true
			}
		}
	}
	return false
}
