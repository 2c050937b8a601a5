package gen

import (
	"errors"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"reflect"
	"slices"
	"strings"

	"github.com/virga/virga/internal/transport/rules"
)

// A method is one method of an api.
type method struct {
	route
	answer
	Name      string
	Params    []*param   // without the context
	Result    types.Type // nil if it returns only an error
	Validates bool       // its arguments have rules or Validate methods

	doc      string
	errors   []int
	public   bool
	requires []requirement

	api      *api
	pos      token.Pos
	routePos token.Pos
}

// A param is a parameter of a method.
type param struct {
	Name     string
	Type     types.Type
	Variadic bool

	place  place
	wire   string    // its name on the wire, if a directive gives one
	pos    token.Pos // of the directive that places it, or of the method
	values []value   // none for a body, a file, url.Values or paging
	paging *paging   // for an httpapi.Pageable

	tags     reflect.StructTag // validate and pattern, from directives
	rulesPos token.Pos
}

// A place is the part of a request that carries a parameter. Its text is the
// name of a directive.
type place string

const (
	inPath   place = "path"
	inQuery  place = "query"
	inHeader place = "header"
	inForm   place = "form"
	inFile   place = "file"
	inBody   place = "body"
)

func (m *method) Args() string   { return m.api.Name + m.Name + "Args" }
func (m *method) Encode() string { return "encode" + Exported(m.api.Name) + m.Name }
func (m *method) Decode() string { return "decode" + Exported(m.api.Name) + m.Name }

// Field is the method's field in the generated client.
func (m *method) Field() string {
	name := rules.LowerCamel(m.Name)
	if token.IsKeyword(name) {
		name += "Method"
	}
	return name
}

// Field is the parameter's field in the struct of arguments.
func (p *param) Field() string { return Exported(p.Name) }

// Local is the parameter's name in generated code.
func (p *param) Local() string {
	if slices.Contains([]string{"c", "ctx", "cause", "err"}, p.Name) {
		return p.Name + "Arg"
	}
	return p.Name
}

// readMethod parses a method and its directives. It returns nil after a mistake
// that prevents further checks.
func (g *generator) readMethod(src *source, a *api, fn member, field *ast.Field) *method {
	m := &method{Name: fn.Name(), api: a, pos: field.Pos(), doc: g.docOf(src, fn)}
	directives := directivesIn(field.Doc, field.Comment)
	if !g.readRoute(m, directives) {
		return nil
	}
	if strings.Contains(fn.Signature().String(), "invalid type") {
		g.mistake(m.pos, "the signature of %s does not compile: %s", m.Name, src.whyInvalid(field))
		return nil
	}
	if err := m.readSignature(fn.Func, src.types); err != nil {
		g.mistake(m.pos, "%s %v", m.Name, err)
		return nil
	}
	if err := m.checkStatuses(); err != nil {
		g.mistake(m.routePos, "%v", err)
	}
	levels := g.levelsOf(src, fn)
	g.readAccess(m, levels)
	g.checkAccessIsKept(src, m, fn, levels)
	if !g.placeParams(m, directives) {
		return m
	}
	g.bindParams(m, src.types)
	g.readSettings(m, directives)
	if paging := m.pageable(); paging != nil {
		if err := paging.check(); err != nil {
			g.mistake(m.pos, "%v", err)
		}
	}
	g.checkRules(m)
	return m
}

func (g *generator) readRoute(m *method, directives []directive) bool {
	routes := slices.DeleteFunc(slices.Clone(directives), func(d directive) bool { return d.name != "route" })
	if len(routes) == 0 {
		g.mistake(m.pos, "%s has no //virga:route directive", m.Name)
		return false
	}
	if len(routes) > 1 {
		g.mistake(routes[1].pos, "%s has a second //virga:route directive", m.Name)
		return false
	}
	var err error
	m.routePos = routes[0].pos
	if m.route, err = parseRoute(m.api.prefix, routes[0].args); err != nil {
		g.mistake(m.routePos, "%v", err)
	}
	return err == nil
}

// readSignature reads the parameters and the result. Its error completes a
// sentence that starts with the method's name.
func (m *method) readSignature(fn *types.Func, local *types.Package) error {
	sig := fn.Signature()
	params, results := slices.Collect(sig.Params().Variables()), slices.Collect(sig.Results().Variables())
	switch n := len(results); {
	case !fn.Exported():
		return errors.New("must be exported")
	case len(params) == 0 || !isNamed(params[0].Type(), "context", "Context"):
		return errors.New("must take a context.Context first")
	case n == 0 || n > 2 || !isError(results[n-1].Type()):
		return errors.New("must return an error, or a result and an error")
	case n == 2:
		m.Result = results[0].Type()
	}
	var err error
	if m.answer, err = answerOf(m.Result, local); err != nil {
		return fmt.Errorf("has a result that %w", err)
	}
	for _, v := range slices.Concat(params, results) {
		if hidden := hiddenType(v.Type(), local); hidden != "" {
			return fmt.Errorf("uses %s, which its package does not export", hidden)
		}
	}
	for i, v := range params[1:] {
		p := &param{Name: v.Name(), Type: v.Type(), Variadic: sig.Variadic() && i == len(params)-2, pos: m.pos}
		if !token.IsExported(p.Field()) {
			return errors.New("needs names for its parameters, each starting with a letter that has a capital")
		}
		for _, other := range m.Params {
			if other.Field() == p.Field() || other.Local() == p.Local() {
				return fmt.Errorf("has parameters %s and %s, whose names are too alike", other.Name, p.Name)
			}
		}
		m.Params = append(m.Params, p)
	}
	return nil
}

func (m *method) param(name string) *param {
	if i := slices.IndexFunc(m.Params, func(p *param) bool { return p.Name == name }); i >= 0 {
		return m.Params[i]
	}
	return nil
}

// placeParams decides which part of the request carries each parameter.
func (g *generator) placeParams(m *method, directives []directive) (ok bool) {
	ok = true
	fail := func(pos token.Pos, format string, args ...any) {
		g.mistake(pos, format, args...)
		ok = false
	}
	for _, name := range m.variables {
		if p := m.param(name); p != nil {
			p.place = inPath
		} else {
			fail(m.routePos, "the path variable {%s} is not a parameter of %s", name, m.Name)
		}
	}
	for _, d := range directives {
		if !slices.Contains(placeDirectives, d.name) {
			continue
		}
		if len(d.args) == 0 {
			fail(d.pos, "//virga:%s needs the name of a parameter", d.name)
		}
		for _, arg := range d.args {
			name, wire, renamed := strings.Cut(arg, "=")
			switch p := m.param(name); {
			case p == nil:
				fail(d.pos, "%s is not a parameter of %s; want //virga:%s PARAMETER[=NAME] ...", name, m.Name, d.name)
			case p.place != "":
				fail(d.pos, "%s is already in the %s", name, p.place)
			case renamed && wire == "":
				fail(d.pos, "a name must follow %s=", name)
			default:
				p.place, p.wire, p.pos = place(d.name), wire, d.pos
			}
		}
	}
	for _, p := range m.Params {
		switch _, shape, isScalar := scalarOf(p.Type); {
		case p.place != "":
		case isFile(p.Type):
			p.place = inFile
		case !m.takesBody() || isScalar && shape != list || isValues(p.Type) || isNamed(p.Type, httpapiPath, "Pageable"):
			p.place = inQuery
		default:
			p.place = inBody
		}
	}
	return ok
}

func (m *method) in(places ...place) []*param {
	return slices.DeleteFunc(slices.Clone(m.Params), func(p *param) bool { return !slices.Contains(places, p.place) })
}
