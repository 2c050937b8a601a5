package gen

import (
	"bytes"
	"encoding/json"
	"go/types"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/virga/virga/internal/transport/apidoc"
	"github.com/virga/virga/internal/transport/rules"
)

// A schema is a JSON Schema, as OpenAPI 3.1 has it.
type schema struct {
	Ref         string    `json:"$ref,omitempty"`
	AnyOf       []*schema `json:"anyOf,omitempty"`
	Type        any       `json:"type,omitempty"` // a name, or a list of them
	Format      string    `json:"format,omitempty"`
	Description string    `json:"description,omitempty"`
	Deprecated  bool      `json:"deprecated,omitempty"`
	Default     any       `json:"default,omitempty"`
	Enum        []any     `json:"enum,omitempty"`
	Pattern     string    `json:"pattern,omitempty"`

	Minimum          json.Number `json:"minimum,omitempty"`
	ExclusiveMinimum json.Number `json:"exclusiveMinimum,omitempty"`
	Maximum          json.Number `json:"maximum,omitempty"`
	ExclusiveMaximum json.Number `json:"exclusiveMaximum,omitempty"`
	MinLength        json.Number `json:"minLength,omitempty"`
	MaxLength        json.Number `json:"maxLength,omitempty"`
	MinItems         json.Number `json:"minItems,omitempty"`
	MaxItems         json.Number `json:"maxItems,omitempty"`
	MinProperties    json.Number `json:"minProperties,omitempty"`
	MaxProperties    json.Number `json:"maxProperties,omitempty"`
	UniqueItems      bool        `json:"uniqueItems,omitempty"`

	Items                *schema    `json:"items,omitempty"`
	Required             []string   `json:"required,omitempty"`
	Properties           properties `json:"properties,omitempty"`
	PropertyNames        *schema    `json:"propertyNames,omitempty"`
	AdditionalProperties *schema    `json:"additionalProperties,omitempty"`
}

// properties keep the order of a struct's fields.
type properties []property

type property struct {
	name   string
	schema *schema
}

func (ps properties) MarshalJSON() ([]byte, error) {
	var members [][]byte
	for _, p := range ps {
		members = append(members, slices.Concat(marshal(p.name), []byte(":"), marshal(p.schema)))
	}
	return slices.Concat([]byte("{"), bytes.Join(members, []byte(",")), []byte("}")), nil
}

// marshal encodes a part of a document, and leaves <, > and & as they are.
func marshal(v any) json.RawMessage {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		panic(err) // every number in a schema has been checked
	}
	return text.Bytes()
}

func (s *schema) add(name string, value *schema, required bool) {
	s.Properties = append(s.Properties, property{name, value})
	if required {
		s.Required = append(s.Required, name)
	}
}

func (s *schema) describe(text string) {
	if text != "" {
		s.Description = strings.TrimSpace(s.Description + "\n\n" + text)
		s.Deprecated = s.Deprecated || isDeprecated(text)
	}
}

func isDeprecated(doc string) bool { return strings.Contains("\n\n"+doc, "\n\nDeprecated: ") }

func (s *schema) orNull() *schema {
	if name, ok := s.Type.(string); ok {
		s.Type = []string{name, "null"}
		if s.Enum != nil {
			s.Enum = append(s.Enum, nil)
		}
	} else if s.Ref != "" {
		s.Ref, s.AnyOf = "", []*schema{{Ref: s.Ref}, {Type: "null"}}
	}
	return s
}

// A schemaSet makes the schemas of one document.
type schemaSet struct {
	doc        func(types.Object) string
	names      map[string]string // of components, by the type's full name
	components map[string]*schema
	expanding  map[types.Type]bool
}

var textFormats = map[string]string{
	"time.Time": "date-time", "time.Duration": "duration",
	httpapiPath + ".LocalDate": "date", httpapiPath + ".LocalDateTime": "date-time-local",
	"github.com/google/uuid.UUID": "uuid",
}

// of returns a new schema for the JSON of t, or of what it points to.
func (ss *schemaSet) of(t types.Type) *schema {
	t = types.Unalias(indirect(t))
	named, _ := t.(*types.Named)
	switch format := textFormats[t.String()]; {
	case format != "":
		return &schema{Type: "string", Format: format}
	case isNamed(t, httpapiPath, "Page"):
		return ss.component(named, func() *schema { return pageSchema(ss.of(typeArg(t, 0))) })
	case isNamed(t, "encoding/json", "Number"):
		return &schema{Type: "number"}
	case hasMethod(types.NewPointer(t), "MarshalJSON"), ss.expanding[t]:
		return new(schema)
	case hasMethod(types.NewPointer(t), "MarshalText"):
		return &schema{Type: "string"}
	}
	if fields, ok := t.Underlying().(*types.Struct); ok && named != nil {
		return ss.component(named, func() *schema {
			s := ss.object(fields)
			s.describe(ss.doc(named.Obj()))
			return s
		})
	}
	ss.expanding[t] = true // a slice or a map may contain itself
	defer delete(ss.expanding, t)
	switch u := t.Underlying().(type) {
	case *types.Struct:
		return ss.object(u)
	case *types.Map:
		return &schema{Type: "object", AdditionalProperties: ss.element(u.Elem())}
	case *types.Slice:
		item := types.NewPointer(u.Elem())
		if types.Identical(u.Elem().Underlying(), types.Typ[types.Byte]) && !hasMethod(item, "MarshalJSON") && !hasMethod(item, "MarshalText") {
			return &schema{Type: "string", Format: "byte"}
		}
		return &schema{Type: "array", Items: ss.element(u.Elem())}
	case *types.Array:
		return &schema{Type: "array", Items: ss.element(u.Elem()), MinItems: number(u.Len()), MaxItems: number(u.Len())}
	}
	return basicSchema(mirror(t))
}

// element is like of, but allows null for a pointer.
func (ss *schemaSet) element(t types.Type) *schema {
	if indirect(t) != t {
		return ss.of(t).orNull()
	}
	return ss.of(t)
}

func number(n int64) json.Number { return json.Number(strconv.FormatInt(n, 10)) }

func basicSchema(t reflect.Type) *schema {
	switch kind := t.Kind(); kind {
	case reflect.String:
		return &schema{Type: "string"}
	case reflect.Bool:
		return &schema{Type: "boolean"}
	case reflect.Float32:
		return &schema{Type: "number", Format: "float"}
	case reflect.Float64:
		return &schema{Type: "number", Format: "double"}
	case reflect.Int32, reflect.Int64:
		return &schema{Type: "integer", Format: kind.String()}
	case reflect.Int8, reflect.Int16:
		return &schema{Type: "integer", Format: "int32", Minimum: number(-1 << (t.Bits() - 1)), Maximum: number(1<<(t.Bits()-1) - 1)}
	case reflect.Uint8, reflect.Uint16:
		return &schema{Type: "integer", Format: "int32", Minimum: "0", Maximum: number(1<<t.Bits() - 1)}
	case reflect.Uint32:
		return &schema{Type: "integer", Format: "int64", Minimum: "0", Maximum: number(math.MaxUint32)}
	case reflect.Uint64:
		return &schema{Type: "integer", Format: "int64", Minimum: "0"}
	default:
		return new(schema)
	}
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_]`)

// component returns a reference to the schema of t, which it makes on first use.
func (ss *schemaSet) component(t *types.Named, build func() *schema) *schema {
	name, known := ss.names[t.String()]
	if !known {
		base := notInName.ReplaceAllString(componentName(t), "_")
		name = base
		for n := 2; ss.components[name] != nil || name == apidoc.ErrorName; n++ {
			name = base + strconv.Itoa(n)
		}
		ss.names[t.String()], ss.components[name] = name, new(schema)
		outer := ss.expanding
		ss.expanding = map[types.Type]bool{} // a reference ends any cycle through t
		ss.components[name] = build()
		ss.expanding = outer
	}
	return &schema{Ref: apidoc.SchemaRef + name}
}

// componentName turns Page[[]Owner] into PageOwnerList.
func componentName(t types.Type) string {
	switch t := types.Unalias(indirect(t)).(type) {
	case *types.Named:
		parts := []string{t.Obj().Name()}
		for arg := range t.TypeArgs().Types() {
			parts = append(parts, componentName(arg))
		}
		return strings.Join(parts, "")
	case *types.Basic:
		return Exported(t.Name())
	case *types.Slice:
		return componentName(t.Elem()) + "List"
	}
	return "Object"
}

func (ss *schemaSet) object(fields *types.Struct) *schema {
	s := &schema{Type: "object"}
	for _, f := range jsonFields(fields) {
		options := strings.Split(f.tags.Get("json"), ",")[1:]
		omitted := slices.Contains(options, "omitempty") || slices.Contains(options, "omitzero")
		value := ss.of(f.Type())
		if slices.Contains(options, "string") && kindOf(pointee(f.Type())) != "" {
			value = &schema{Type: "string"}
		}
		value.describe(ss.doc(f.Var))
		required := ss.constrain(value, f.Type(), f.tags, !omitted)
		if indirect(f.Type()) != f.Type() && !omitted && !required {
			value.orNull()
		}
		s.add(f.name, value, required && !f.optional)
	}
	return s
}

type jsonField struct {
	*types.Var
	name string
	tags reflect.StructTag
	rank int // of those with one name, only a single lowest is used
	// optional means that it belongs to a struct that is embedded by a pointer.
	optional bool
}

// jsonFields lists the fields that encoding/json uses, with those of embedded structs.
func jsonFields(s *types.Struct) []jsonField {
	var all []jsonField
	var collect func(s *types.Struct, outer []*types.Struct, optional bool)
	collect = func(s *types.Struct, outer []*types.Struct, optional bool) {
		for i := range s.NumFields() {
			f := jsonField{Var: s.Field(i), tags: reflect.StructTag(s.Tag(i)), rank: 2 * len(outer), optional: optional}
			tagged, _, _ := strings.Cut(f.tags.Get("json"), ",")
			inner, isStruct := pointee(f.Type()).Underlying().(*types.Struct)
			switch {
			case f.tags.Get("json") == "-":
			case f.Embedded() && isStruct && tagged == "":
				if !slices.Contains(outer, inner) {
					collect(inner, append(outer, s), optional || pointee(f.Type()) != f.Type() && !strings.Contains(f.tags.Get("validate"), "required"))
				}
			case f.Exported(), f.Embedded() && isStruct:
				if f.name = rules.WireName(f.Name(), f.tags, ""); tagged == "" {
					f.rank++
				}
				all = append(all, f)
			}
		}
	}
	collect(s, nil, false)
	return slices.DeleteFunc(slices.Clone(all), func(f jsonField) bool {
		return slices.ContainsFunc(all, func(other jsonField) bool { return other != f && other.name == f.name && other.rank <= f.rank })
	})
}

// pageSchema describes what httpapi.Page writes.
func pageSchema(item *schema) *schema {
	object := func(fields string, more ...property) *schema {
		s := &schema{Type: "object", Properties: more}
		for field := range strings.FieldsSeq(fields) {
			name, format, _ := strings.Cut(field, ":")
			if format == "" {
				s.add(name, &schema{Type: "boolean"}, false)
			} else {
				s.add(name, &schema{Type: "integer", Format: format}, false)
			}
		}
		return s
	}
	sort := property{"sort", object("sorted unsorted empty")}
	return object("number:int32 size:int32 totalElements:int64 totalPages:int32 numberOfElements:int32 first last empty",
		property{"content", &schema{Type: "array", Items: item}}, sort,
		property{"page", object("number:int32 size:int32 totalElements:int64 totalPages:int32")},
		property{"pageable", object("pageNumber:int32 pageSize:int32 offset:int64 paged unpaged", sort)})
}
