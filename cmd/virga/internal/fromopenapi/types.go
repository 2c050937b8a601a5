package fromopenapi

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

// A goType is the Go type of one use of a schema.
type goType struct {
	kind     kind
	name     string  // as it is written in Go
	elem     *goType // of a list, a map or a page
	decl     *declaration
	nullable bool
	limits   limits

	// cases are the types that a raw value may hold, and notes say what was lost.
	cases []*goType
	notes []string
}

type kind int

const (
	textKind kind = iota
	integerKind
	floatKind
	decimalKind
	boolKind
	timeKind   // an instant or a date, whose zero value is none that a service sends
	opaqueKind // any other type that is written as text
	bytesKind
	rawKind
	listKind
	mapKind
	pageKind
	structKind
)

func (g goType) isScalar() bool { return g.kind <= opaqueKind }

// canBeNil reports whether the type can tell an absent value without a pointer.
func (g goType) canBeNil() bool { return bytesKind <= g.kind && g.kind <= mapKind }

var (
	stringType = goType{kind: textKind, name: "string"}
	bytesType  = goType{kind: bytesKind, name: "[]byte"}
	rawType    = goType{kind: rawKind, name: "json.RawMessage"}
)

// formats are the Go types of scalars, by their JSON type and format.
var formats = map[string]goType{
	"boolean":                {kind: boolKind, name: "bool"},
	"integer":                {kind: integerKind, name: "int64"},
	"integer int32":          {kind: integerKind, name: "int32"},
	"integer uint32":         {kind: integerKind, name: "uint32"},
	"integer uint64":         {kind: integerKind, name: "uint64"},
	"number":                 {kind: decimalKind, name: "json.Number"}, // BigDecimal
	"number double":          {kind: floatKind, name: "float64"},
	"number float":           {kind: floatKind, name: "float32"},
	"string":                 stringType,
	"string binary":          bytesType,
	"string byte":            bytesType,
	"string date":            {kind: timeKind, name: "httpapi.LocalDate"},
	"string date-time":       {kind: timeKind, name: "time.Time"},
	"string date-time-local": {kind: timeKind, name: "httpapi.LocalDateTime"},
	"string duration":        {kind: opaqueKind, name: "time.Duration"},
	"string uuid":            {kind: opaqueKind, name: "uuid.UUID"},
}

// maxNesting bounds lists and maps inside each other, which may refer to themselves.
const maxNesting = 16

// A catalog finds the Go types of schemas, and declares those that need a name.
type catalog struct {
	names    scope
	schemas  map[string]*openapi3.Schema // by location, without what stands beside a $ref
	reserved map[*openapi3.Schema]string // the Go names of components
	subtypes map[*openapi3.Schema]openapi3.SchemaRefs

	structs   map[*openapi3.Schema]*declaration
	enums     map[string]*declaration // by enumKey
	enumNames map[string][]string     // by enumKey
	pending   []*declaration          // structs whose fields have not been read
}

func newCatalog(doc *document, names scope) *catalog {
	c := &catalog{
		names: names, schemas: map[string]*openapi3.Schema{}, reserved: map[*openapi3.Schema]string{},
		subtypes: map[*openapi3.Schema]openapi3.SchemaRefs{}, structs: map[*openapi3.Schema]*declaration{},
		enums: map[string]*declaration{}, enumNames: map[string][]string{},
	}
	var components []*openapi3.SchemaRef
	for _, name := range slices.Sorted(maps.Keys(doc.Components.Schemas)) {
		if ref := doc.Components.Schemas[name]; ref != nil && ref.Ref == "" && ref.Value != nil {
			c.schemas[doc.file+"#/components/schemas/"+name] = ref.Value
			c.reserved[ref.Value] = names.claim(typeNames(name)...)
			components = append(components, ref)
		}
	}
	for _, ref := range components {
		for _, part := range ref.Value.AllOf {
			if parent, _ := c.target(part); parent.Discriminator != nil {
				c.subtypes[parent] = append(c.subtypes[parent], ref)
			}
		}
		c.nameEnums(ref.Value)
	}
	return c
}

// typeNames returns the choices for a component, which may have its Java package in front.
func typeNames(component string) []string {
	if i := strings.LastIndexByte(component, '.'); i >= 0 {
		return []string{exported(component[i+1:]), exported(component)}
	}
	return []string{exported(component)}
}

// nameEnums proposes names for the enums of an object. springdoc repeats a Java enum
// wherever it is used, without its name, and the shortest proposal wins.
func (c *catalog) nameEnums(owner *openapi3.Schema) {
	for _, p := range propertiesOf(owner) {
		s, name := valueOf(p.schema), exported(p.name)
		if s.Items != nil {
			s, name = valueOf(s.Items), singular(name)
		}
		choices := enumNames(c.reserved[owner], name)
		key := enumKey(s)
		if other, ok := c.enumNames[key]; !ok || len(choices[0]) < len(other[0]) {
			c.enumNames[key] = choices
		}
	}
}

// target returns the schema that ref names, and the name that it has there, if any.
func (c *catalog) target(ref *openapi3.SchemaRef) (*openapi3.Schema, string) {
	s := valueOf(ref)
	location, name := locate(ref)
	if location == "" {
		return s, ""
	}
	known := cmp.Or(c.schemas[location], s)
	c.schemas[location] = known
	// The library adds the keywords beside a $ref to allOf, in a copy.
	if n := len(s.AllOf); n > len(known.AllOf) && len(valueOf(s.AllOf[n-1]).Properties) > 0 {
		return s, ""
	}
	return known, name
}

// typeOf returns the Go type of a schema. If that needs a declaration and the schema
// has no name, it gets one of the choices.
func (c *catalog) typeOf(ref *openapi3.SchemaRef, choices ...string) goType {
	return c.resolve(ref, choices, 0)
}

func (c *catalog) resolve(ref *openapi3.SchemaRef, choices []string, depth int) goType {
	if depth > maxNesting {
		return raw("lists or maps are nested too deeply here, so the innermost value is raw JSON")
	}
	s, name := c.target(ref)
	if name != "" {
		choices = typeNames(name)
	}
	var g goType
	inner, nullable := unwrap(s)
	if inner != nil {
		g = c.resolve(inner, choices, depth+1)
	} else {
		g = c.convert(s, name != "", choices, depth)
	}
	use := valueOf(ref)
	g.nullable = g.nullable || nullable || use.Nullable || use.Type.IncludesNull()
	g.limits.add(use, g.kind)
	for _, part := range use.AllOf {
		g.limits.add(valueOf(part), g.kind)
	}
	return g
}

func raw(note string) goType {
	g := rawType
	g.notes = []string{note}
	return g
}

func (c *catalog) convert(s *openapi3.Schema, named bool, choices []string, depth int) goType {
	cases := slices.Concat(s.OneOf, s.AnyOf)
	if len(cases) == 0 {
		cases = c.subtypes[s]
	}
	types := typesOf(s)
	isScalar := len(types) == 1 && formats[types[0]].name != ""
	if !isScalar && slices.ContainsFunc(cases, func(ref *openapi3.SchemaRef) bool { return !isEmpty(valueOf(ref)) }) {
		return c.union(s, cases, choices, depth)
	}
	switch {
	case isScalar:
		return c.scalar(s, types[0], named, choices)
	case len(types) > 1:
		return raw("the value may be " + strings.Join(types, " or ") + ", so it is raw JSON")
	case is(s, openapi3.TypeArray):
		return c.container(listKind, "[]%s", s.Items, choices, depth)
	case isPage(s):
		return c.container(pageKind, "httpapi.Page[%s]", valueOf(s.Properties["content"]).Items, choices, depth)
	// Some versions of springdoc list the getters of these classes, which Jackson writes as text.
	case hasShape(s, "seconds nano zero negative", "positive units"):
		return formats["string duration"]
	case hasShape(s, "hour minute second nano", "") && choices[0] == "LocalTime":
		return stringType
	case len(propertiesOf(s)) > 0:
		return c.object(s, choices)
	case s.AdditionalProperties.Schema != nil || s.AdditionalProperties.Has != nil:
		return c.container(mapKind, "map[string]%s", s.AdditionalProperties.Schema, choices, depth)
	}
	return rawType // springdoc describes Java's Object as an object, though it may be anything
}

// isPage reports whether s is Spring Data's Page or PagedModel.
func isPage(s *openapi3.Schema) bool {
	return is(valueOf(s.Properties["content"]), openapi3.TypeArray) &&
		(hasShape(s, "content number size totalElements totalPages", "numberOfElements first last empty sort pageable page") ||
			hasShape(s, "content page", "") && hasShape(valueOf(s.Properties["page"]), "number size totalElements totalPages", ""))
}

func (c *catalog) container(k kind, pattern string, items *openapi3.SchemaRef, choices []string, depth int) goType {
	elem := c.resolve(items, []string{singular(choices[len(choices)-1])}, depth+1)
	name := elem.name
	if elem.nullable && elem.kind != rawKind {
		name = "*" + name
	}
	return goType{kind: k, name: strings.Replace(pattern, "%s", name, 1), elem: &elem, notes: elem.notes}
}

// union returns a raw value, since a Go struct would lose the fields of other cases.
func (c *catalog) union(s *openapi3.Schema, cases openapi3.SchemaRefs, choices []string, depth int) goType {
	var (
		found []*goType
		names []string
	)
	for _, ref := range slices.DeleteFunc(slices.Clone(cases), isNull) {
		g := rawType
		switch target, name := c.target(ref); {
		case name != "" && len(propertiesOf(target)) > 0: // which may be the base class of the others
			g = c.object(target, typeNames(name))
		case len(target.OneOf)+len(target.AnyOf) == 0:
			// A case gets few more levels, or a union that holds itself would take exponential time.
			g = c.resolve(ref, []string{choices[len(choices)-1] + "Case"}, max(depth+1, maxNesting-2))
		}
		found, names = append(found, &g), append(names, g.name)
	}
	note := "the value is one of " + strings.Join(slices.Compact(names), ", ")
	if s.Discriminator != nil {
		note += ", as its property " + s.Discriminator.PropertyName + " says"
	}
	g := raw(note + "; Go has no such type, so it is raw JSON")
	g.cases = found
	return g
}

func (c *catalog) scalar(s *openapi3.Schema, jsonType string, named bool, choices []string) goType {
	g, ok := formats[jsonType+" "+s.Format]
	if !ok {
		g = formats[jsonType]
	}
	if g.kind == textKind && (isBinary(s) || s.ContentEncoding == "base64") {
		return bytesType
	}
	// A const is only a rule.
	if key := enumKey(s); len(s.Enum) > 0 && key != "" && (g.kind == textKind || g.kind == integerKind) {
		g.decl = c.enum(s, key, g, named, choices)
		g.name = g.decl.name
	}
	return g
}

func (c *catalog) enum(s *openapi3.Schema, key string, base goType, named bool, choices []string) *declaration {
	if named {
		choices = []string{cmp.Or(c.reserved[s], choices[0])}
		key = choices[0] + "=" + key
	} else if proposed, ok := c.enumNames[key]; ok {
		choices = proposed
	}
	if d := c.enums[key]; d != nil {
		return d
	}
	d := &declaration{name: c.nameOf(s, choices), base: base}
	if named {
		d.comment.say(s.Description)
	}
	for _, value := range enumOf(s, typesOf(s)[0]) {
		name := words(value)
		if strings.HasPrefix(value, "-") {
			name = "Minus" + name
		}
		d.constants = append(d.constants, constant{c.names.claim(d.name + cmp.Or(name, "Value")), value})
	}
	c.enums[key] = d
	return d
}

func (c *catalog) object(s *openapi3.Schema, choices []string) goType {
	d := c.structs[s]
	if d == nil {
		d = &declaration{name: c.nameOf(s, choices), schema: s}
		c.structs[s], c.pending = d, append(c.pending, d)
	}
	return goType{kind: structKind, name: d.name, decl: d}
}

func (c *catalog) nameOf(s *openapi3.Schema, choices []string) string {
	if name, ok := c.reserved[s]; ok {
		return name
	}
	return c.names.claim(choices...)
}

// readFields completes the structs that have been named, and those that they name.
func (c *catalog) readFields() {
	for ; len(c.pending) > 0; c.pending = c.pending[1:] {
		d := c.pending[0]
		d.comment.say(d.schema.Description)
		d.comment.deprecate(d.schema.Deprecated)
		if extra := d.schema.AdditionalProperties; extra.Schema != nil || extra.Has != nil && *extra.Has {
			d.comment.note("%s may have other properties than these, which are dropped", d.name)
		}
		for _, p := range propertiesOf(d.schema) {
			if !isJSONName(p.name) {
				d.comment.note("the property %q is left out, because a json tag cannot hold its name", p.name)
				continue
			}
			d.fields = append(d.fields, c.input(p, nested(d.name, p.name)))
		}
	}
}

// input returns a field or a parameter.
func (c *catalog) input(p property, choices ...string) input {
	use := valueOf(p.schema)
	in := input{wire: p.name, typ: c.typeOf(p.schema, choices...), required: p.required && !use.ReadOnly, schema: use}
	for _, s := range p.mentions {
		in.typ.limits.add(s, in.typ.kind)
		if item := in.typ.elem; in.typ.kind == listKind {
			item.limits.add(valueOf(s.Items), item.kind)
		}
	}
	// A named type has its own comment.
	if target, name := c.target(p.schema); name == "" || in.typ.decl == nil || use.Description != target.Description {
		in.description = use.Description
	}
	in.deprecated = use.Deprecated
	return in
}
