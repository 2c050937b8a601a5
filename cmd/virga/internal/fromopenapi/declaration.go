package fromopenapi

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/google/uuid"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/javatime"
)

// A declaration is a named type: an enum or a struct.
type declaration struct {
	name    string
	comment comment

	base      goType
	constants []constant

	schema *openapi3.Schema // nil for a struct of parameters
	fields []input
	place  string // of a struct of parameters

	listed    bool // the file declares it
	inRequest bool // a handler validates it
}

type constant struct{ name, value string }

// An input is a field or a parameter.
type input struct {
	wire        string
	typ         goType
	schema      *openapi3.Schema
	required    bool
	description string
	deprecated  bool
}

// isJSONName reports whether encoding/json accepts name in a tag.
func isJSONName(name string) bool {
	return name != "" && name != "-" && !strings.ContainsFunc(name, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("!#$%&()*+-./:;<=>?@[]^_{|}~ ", r)
	})
}

// reach appends the declarations that g needs to list, each before those that it needs.
func reach(list []*declaration, g goType, inRequest bool) []*declaration {
	if d := g.decl; d != nil && (!d.listed || inRequest && !d.inRequest) {
		if !d.listed {
			list = append(list, d)
		}
		d.listed, d.inRequest = true, inRequest
		for _, field := range d.fields {
			list = reach(list, field.typ, inRequest)
		}
	}
	if g.elem != nil {
		list = reach(list, *g.elem, inRequest)
	}
	for _, c := range g.cases {
		list = reach(list, *c, inRequest)
	}
	return list
}

func (d *declaration) String() string {
	var b strings.Builder
	if len(d.constants) > 0 {
		fmt.Fprintf(&b, "%stype %s %s\n\n// The values of %[2]s.\nconst (\n", d.comment, d.name, d.base.name)
		for _, c := range d.constants {
			if d.base.kind == textKind {
				c.value = strconv.Quote(c.value)
			}
			fmt.Fprintf(&b, "%s %s = %s\n", c.name, d.name, c.value)
		}
		return b.String() + ")\n"
	}
	fmt.Fprintf(&b, "%stype %s struct {\n", d.comment, d.name)
	names, describe := scope{}, d.jsonField
	if d.place != "" {
		describe = d.parameterField
	}
	for _, field := range d.fields {
		var c comment
		c.say(field.description)
		typ, tag := describe(field, &c)
		c.deprecate(field.deprecated)
		for _, note := range field.typ.notes {
			c.note("%s", note)
		}
		fmt.Fprintf(&b, "%s%s %s %s\n", c, names.claim(exported(field.wire)), typ, tag)
	}
	return b.String() + "}\n"
}

// jsonField returns a field that tells an absent value from a zero, where that matters.
func (d *declaration) jsonField(f input, c *comment) (typ string, tag tags) {
	g := f.typ
	mustBeSet := f.required && !g.nullable
	sure := mustBeSet && !f.schema.WriteOnly
	pointer := !sure || g.kind == structKind || g.kind == pageKind || d.inRequest && !g.refusesZero()
	if g.canBeNil() { // a nil list or map is written as an empty one
		pointer = f.required && g.nullable && g.kind != rawKind
	}
	var omit string
	switch {
	case f.required && !f.schema.WriteOnly:
	case pointer:
		omit = ",omitempty"
	default:
		omit = ",omitzero" // which keeps an empty list
	}
	if text, ok := scalarText(f.schema.Default); ok && !f.required && text != "" {
		c.say("The default is " + text + ".")
	}
	tag.set("json", f.wire+omit)
	d.constrain(&tag, f, mustBeSet, c)
	if pointer {
		return "*" + g.name, tag
	}
	return g.name, tag
}

// parameterField returns a field of a query or a form. A client leaves out one that is not set.
func (d *declaration) parameterField(f input, c *comment) (typ string, tag tags) {
	g := f.typ
	fallback, hasDefault := f.fallback(c)
	required := f.required && !hasDefault
	// Zero can stand for the default if it is the default, or if it is not valid.
	isPlain := (required || hasDefault) && g.refusesZero() || hasDefault && g.isZero(fallback)
	isPlain = isPlain || f.isOptionalEnum()
	if isPlain && !required {
		tag.set(d.place, f.wire+",omitempty")
	} else {
		tag.set(d.place, f.wire)
	}
	if hasDefault && !g.isZero(fallback) {
		tag.set("default", fallback)
	}
	if isPlain && hasDefault {
		tag.set("validate", strings.Join(g.rules(f.wire, c), ","))
		tag.set("pattern", g.goPattern(c))
	} else {
		d.constrain(&tag, f, required, c)
	}
	if isPlain || g.canBeNil() {
		return g.name, tag
	}
	return "*" + g.name, tag
}

// isOptionalEnum reports whether a blank parameter must count as absent, as it does in Spring.
func (f input) isOptionalEnum() bool {
	return !f.required && f.schema.Default == nil && f.typ.kind == textKind && f.typ.decl != nil && f.typ.refusesZero()
}

func (d *declaration) constrain(tag *tags, f input, required bool, c *comment) {
	if !d.inRequest {
		// Nothing validates a response, but its rules are in the document that gen writes.
		c = new(comment)
	}
	tag.set("validate", joinRules(f.typ.rules(f.wire, c), required && d.inRequest, !required))
	tag.set("pattern", f.typ.goPattern(c))
}

// joinRules puts a rule about the value's presence before the others.
func joinRules(rules []string, required, optional bool) string {
	text := strings.Join(rules, ",")
	switch {
	case required:
		return strings.TrimSuffix("required,"+text, ",")
	case optional && text != "" && rules[0] != "dive" && rules[0] != "omitzero":
		return "omitempty," + text
	}
	return text
}

// fallback returns the default of a parameter, or adds a note to c if it cannot have it.
func (f input) fallback(c *comment) (text string, ok bool) {
	g, values := f.typ, []any{f.schema.Default}
	if g.kind == listKind {
		g = *g.elem
		if list, ok := f.schema.Default.([]any); ok {
			values = list
		}
	}
	var texts []string
	for _, value := range values {
		if value == nil || value == "" {
			continue
		}
		text, ok := scalarText(value)
		if !ok || !g.accepts(text) || len(values) > 1 && strings.Contains(text, ",") {
			c.note("a handler does not apply the default %v of %s", f.schema.Default, f.wire)
			return "", false
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, ","), len(texts) > 0
}

// accepts reports whether text is a value of a scalar type.
func (g goType) accepts(text string) bool {
	var err error
	switch name := g.underlying(); {
	case g.kind == boolKind:
		_, err = httpapi.ParseBool[bool](text)
	case strings.HasPrefix(name, "uint"):
		_, err = strconv.ParseUint(text, 10, integerBits(name))
	case g.kind == integerKind:
		_, err = strconv.ParseInt(text, 10, integerBits(name))
	case g.kind == floatKind, g.kind == decimalKind:
		_, err = httpapi.ParseFloat[float32](text)
	case g.kind == timeKind:
		_, err = javatime.ParseTime(text)
	case name == "time.Duration":
		_, err = httpapi.ParseDuration(text)
	case name == "uuid.UUID":
		err = uuid.Validate(text)
	}
	return err == nil
}

func (g goType) underlying() string {
	if g.decl != nil {
		return g.decl.base.name
	}
	return g.name
}

func (g goType) isZero(text string) bool {
	return (g.kind == integerKind || g.kind == floatKind) && text == "0" || g.kind == boolKind && text == "false"
}
