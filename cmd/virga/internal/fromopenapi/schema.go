package fromopenapi

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

// A property is a member of an object, or of one that it includes with allOf.
type property struct {
	name     string
	schema   *openapi3.SchemaRef
	required bool
	// mentions are the property's schemas in all parts. The constraints of each apply.
	mentions []*openapi3.Schema
}

// propertiesOf returns inherited properties first, each in the document's order.
func propertiesOf(s *openapi3.Schema) []property {
	var (
		list     []property
		index    = map[string]int{}
		required []string
		visited  = map[*openapi3.SchemaRef]bool{}
		visit    func(*openapi3.Schema)
	)
	visit = func(s *openapi3.Schema) {
		for _, part := range s.AllOf {
			if !visited[part] {
				visited[part] = true
				visit(valueOf(part))
			}
		}
		required = append(required, s.Required...)
		for _, name := range inOrder(s.Properties) {
			i, inherited := index[name]
			if !inherited {
				i, index[name] = len(list), len(list)
				list = append(list, property{name: name})
			}
			p := &list[i]
			if !inherited || !isEmpty(valueOf(s.Properties[name])) {
				p.schema = s.Properties[name]
			}
			p.mentions = append(p.mentions, valueOf(s.Properties[name]))
		}
	}
	visit(s)
	for _, name := range required {
		if i, ok := index[name]; ok {
			list[i].required = true
		}
	}
	return list
}

func inOrder(schemas openapi3.Schemas) []string {
	position := func(name string) openapi3.Location {
		if ref := schemas[name]; ref != nil && ref.Origin != nil && ref.Origin.Key != nil {
			return *ref.Origin.Key
		}
		return openapi3.Location{}
	}
	return slices.SortedFunc(maps.Keys(schemas), func(a, b string) int {
		p, q := position(a), position(b)
		return cmp.Or(cmp.Compare(p.Line, q.Line), cmp.Compare(p.Column, q.Column), cmp.Compare(a, b))
	})
}

// hasShape reports whether s has all the properties in need, and no others but those in may.
func hasShape(s *openapi3.Schema, need, may string) bool {
	found := 0
	for name := range s.Properties {
		if slices.Contains(strings.Fields(need), name) {
			found++
		} else if !slices.Contains(strings.Fields(may), name) {
			return false
		}
	}
	return found == len(strings.Fields(need)) && len(s.AllOf) == 0
}

// valueOf returns an empty schema for one that is missing, or only refers to itself.
func valueOf(ref *openapi3.SchemaRef) *openapi3.Schema {
	if ref == nil || ref.Value == nil {
		return new(openapi3.Schema)
	}
	return ref.Value
}

// isEmpty reports whether s says nothing about the type of a value.
func isEmpty(s *openapi3.Schema) bool {
	return len(typesOf(s))+len(s.AllOf)+len(s.OneOf)+len(s.AnyOf) == 0
}

// typesOf returns the JSON types that s allows besides null. If s names none, its
// other keywords may imply one.
func typesOf(s *openapi3.Schema) []string {
	types := slices.DeleteFunc(slices.Clone(s.Type.Slice()), func(name string) bool { return name == openapi3.TypeNull })
	switch {
	case len(types) > 0:
		return types
	case len(s.Properties) > 0 || s.AdditionalProperties.Schema != nil:
		return []string{openapi3.TypeObject}
	case s.Items != nil:
		return []string{openapi3.TypeArray}
	case len(enumOf(s, openapi3.TypeString)) > 0 || isBinary(s):
		return []string{openapi3.TypeString}
	}
	return nil
}

func is(s *openapi3.Schema, jsonType string) bool {
	return slices.Equal(typesOf(s), []string{jsonType})
}

func isNull(ref *openapi3.SchemaRef) bool { return valueOf(ref).Type.Is(openapi3.TypeNull) }

// isBinary reports whether s stands for bytes that are not encoded.
func isBinary(s *openapi3.Schema) bool {
	return s.Format == "binary" || s.ContentMediaType != "" && s.ContentEncoding == "" && s.ContentSchema == nil
}

// unwrap returns the one schema that s only annotates or makes nullable, or nil.
func unwrap(s *openapi3.Schema) (inner *openapi3.SchemaRef, nullable bool) {
	if len(s.Properties) > 0 || s.Discriminator != nil {
		return nil, false
	}
	parts := slices.Concat(s.AllOf, s.OneOf, s.AnyOf)
	nullable = slices.ContainsFunc(parts, isNull)
	if len(s.Required) > 0 || slices.ContainsFunc(parts, func(part *openapi3.SchemaRef) bool {
		return isEmpty(valueOf(part)) && len(valueOf(part).Required) > 0
	}) {
		return nil, nullable
	}
	if parts = slices.DeleteFunc(parts, func(part *openapi3.SchemaRef) bool { return isEmpty(valueOf(part)) }); len(parts) != 1 {
		return nil, nullable
	}
	return parts[0], nullable
}

// locate returns the file and the JSON pointer that ref leads to, and the name there.
func locate(ref *openapi3.SchemaRef) (location, name string) {
	if ref == nil || ref.Ref == "" || ref.RefPath() == nil {
		return "", ""
	}
	target := ref.RefPath()
	pointer := strings.TrimPrefix(target.Fragment, "#")
	if pointer == "" {
		return target.Path, strings.TrimSuffix(path.Base(target.Path), path.Ext(target.Path))
	}
	return target.Path + "#" + pointer, path.Base(pointer)
}
