package gen

import (
	"cmp"
	"errors"
	"fmt"
	"go/types"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/transport/rules"
)

// A value is a parameter, or a field of one, that is sent as text.
type value struct {
	scalar
	shape     shape
	wire      string
	selector  string // below the parameter: "" or such as ".Page"
	omitEmpty bool
	fallback  string // the default, if not empty

	field *types.Var // nil for a whole parameter
	tags  reflect.StructTag
}

// bindParams checks that each parameter can be sent in its part of the request,
// and that the parts are compatible.
func (g *generator) bindParams(m *method, local *types.Package) {
	type slot struct {
		place place
		wire  string
	}
	owners := map[slot]string{}
	for _, p := range m.Params {
		if err := p.bind(local); err != nil {
			g.mistake(p.pos, "parameter %s of %s %v", p.Name, m.Name, err)
			continue
		}
		claim := func(s slot, owner string) {
			if s.place == inForm {
				s.place = inQuery // a server reads either from both
			}
			if other, ok := owners[s]; ok {
				g.mistake(p.pos, "%s and %s are both %q in the %s", other, owner, s.wire, strings.Replace(string(s.place), "query", "query or form", 1))
			}
			owners[s] = owner
		}
		for _, v := range p.values {
			claim(slot{p.place, v.wire}, p.Name+v.selector)
		}
		if p.paging != nil {
			for _, name := range pagingNames {
				claim(slot{inQuery, name}, p.Name)
			}
		}
		if p.place == inFile {
			claim(slot{inForm, p.wire}, p.Name)
		}
	}

	bodies, form := m.in(inBody), m.in(inForm, inFile)
	maps := slices.DeleteFunc(m.in(inQuery), func(p *param) bool { return !isValues(p.Type) })
	switch carried := slices.Concat(bodies, form); {
	case len(carried) > 0 && (m.verb == http.MethodGet || m.verb == http.MethodHead):
		g.mistake(carried[0].pos, "a %s has no body to carry %s", m.verb, carried[0].Name)
	case len(bodies) > 1:
		g.mistake(m.pos, "%s has two bodies, %s and %s; join them in a struct, or move one with //virga:query", m.Name, bodies[0].Name, bodies[1].Name)
	case len(bodies) > 0 && len(form) > 0:
		g.mistake(m.pos, "%s has both a body, %s, and a form, for %s; add //virga:form %[2]s or //virga:query %[2]s", m.Name, bodies[0].Name, form[0].Name)
	case len(maps) > 1:
		g.mistake(m.pos, "%s has two url.Values, %s and %s, which a server could not tell apart", m.Name, maps[0].Name, maps[1].Name)
	}
}

var pagingNames = []string{"page", "size", "sort"}

// reservedHeaders are set by the transport, which would drop or contradict a
// parameter.
var reservedHeaders = []string{"Host", "Content-Length", "Transfer-Encoding", "Connection", "Trailer", httpapi.TimeoutHeader}

// bind sets how a parameter is sent. Its error completes a sentence that starts
// with the parameter's name.
func (p *param) bind(local *types.Package) error {
	s, shape, isScalar := scalarOf(p.Type)
	name := cmp.Or(p.wire, p.Name)
	switch {
	case isNamed(p.Type, "net/http", "Header"):
		return errors.New("is an http.Header; give each header a parameter and //virga:header, or use an interceptor")
	case isFile(p.Type) != (p.place == inFile):
		return fmt.Errorf("cannot go in the %s: uploads, and only they, are httpapi.File, or a pointer to or slice of it", p.place)
	case p.place == inFile:
		p.wire = name
		return nil
	case p.wire != "" && (p.place == inBody || !isScalar):
		return errors.New("has no name of its own on the wire, so it cannot be given one")
	case p.place == inQuery && isNamed(p.Type, httpapiPath, "Pageable"):
		p.paging = new(paging)
		return nil
	case p.place == inBody:
		return checkJSON(p.Type, local)
	case p.place == inQuery && isValues(p.Type):
		return nil
	case p.place == inPath && (!isScalar || shape != single):
		return fmt.Errorf("is a path variable, so it must be %s, not %s", scalars, typeName(p.Type, local))
	case p.place == inHeader:
		name = http.CanonicalHeaderKey(name)
		if !httpguts.ValidHeaderFieldName(name) || slices.Contains(reservedHeaders, name) {
			return fmt.Errorf("cannot be sent as the header %q", name)
		}
	}
	if isScalar {
		p.values = []value{{scalar: s, shape: shape, wire: name}}
		return nil
	}
	fields, ok := pointee(p.Type).Underlying().(*types.Struct)
	if !ok || p.place == inHeader {
		return fmt.Errorf("cannot go in the %s: %s is not %s", p.place, typeName(p.Type, local), p.place.accepts())
	}
	if err := p.bindFields(fields, "", local); err != nil {
		return err
	}
	if len(p.values) == 0 {
		return errors.New("has no exported fields")
	}
	return nil
}

const scalars = "a string, number, bool, time.Duration or type with MarshalText and UnmarshalText"

func (pl place) accepts() string {
	text := scalars + ", or a pointer to or slice of one"
	switch pl {
	case inQuery:
		return text + ", a struct of those, or url.Values"
	case inForm:
		return text + ", or a struct of those"
	}
	return text
}

// bindFields gives each field of a struct a value. Embedded structs are
// flattened, as encoding/json flattens them.
func (p *param) bindFields(fields *types.Struct, selector string, local *types.Package) error {
	for i := range fields.NumFields() {
		field, tags := fields.Field(i), reflect.StructTag(fields.Tag(i))
		tag := rules.FieldTag(tags, string(p.place))
		s, shape, isScalar := scalarOf(field.Type())
		_, isStruct := pointee(field.Type()).Underlying().(*types.Struct)
		inner, isInline := field.Type().Underlying().(*types.Struct)
		switch {
		case tag == "-":
		case isNamed(field.Type(), httpapiPath, "Pageable"):
			return errors.New("holds an httpapi.Pageable; make that a parameter of its own")
		case field.Embedded() && isInline && !isScalar:
			if err := p.bindFields(inner, selector+"."+field.Name(), local); err != nil {
				return err
			}
		case field.Embedded() && isStruct && !isScalar:
			return fmt.Errorf("embeds %s by pointer; embed it by value", field.Name())
		case !field.Exported():
		case !isScalar:
			return fmt.Errorf("cannot go in the %s: its field %s is %s, not %s; tag it `%[1]s:\"-\"` to leave it out",
				p.place, field.Name(), typeName(field.Type(), local), inHeader.accepts())
		default:
			_, options, _ := strings.Cut(tag, ",")
			v := value{scalar: s, shape: shape, wire: rules.WireName(field.Name(), tags, string(p.place)), selector: "." + field.Name(), field: field, tags: tags}
			if err := v.setDefault(tags.Get("default")); err != nil {
				return fmt.Errorf("has the field %s, which %w", field.Name(), err)
			}
			v.omitEmpty = strings.Contains(options, "omitempty") || strings.Contains(options, "omitzero")
			if promoted, _, _ := types.LookupFieldOrMethod(p.Type, true, local, field.Name()); promoted != field {
				v.selector = selector + v.selector
			}
			p.values = append(p.values, v)
		}
	}
	return nil
}
