package gen

import (
	"go/token"
	"go/types"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/virga/virga/internal/transport/rules"
)

func addTag(tags reflect.StructTag, key, value string) reflect.StructTag {
	return reflect.StructTag(strings.TrimSpace(string(tags) + " " + key + ":" + strconv.Quote(value)))
}

// checkRules reports the rules for m's arguments that cannot work, and notes whether
// there is anything to validate.
func (g *generator) checkRules(m *method) {
	c := &ruleChecker{generator: g, seen: map[string]bool{}}
	var fields []*types.Var
	for _, p := range m.Params {
		fields = append(fields, types.NewField(token.NoPos, nil, p.Field(), p.Type, false))
	}
	args := types.NewStruct(fields, nil)
	for _, p := range m.Params {
		c.checkValue(p.rulesPos, "parameter "+p.Name, p.Type, p.tags, args, p.place)
	}
	m.Validates = c.found
}

type ruleChecker struct {
	*generator
	seen  map[string]bool
	found bool
}

func (c *ruleChecker) checkValue(pos token.Pos, name string, t types.Type, tags reflect.StructTag, parent *types.Struct, in place) {
	tag, err := rules.Of(tags)
	if err == nil && *tag != (rules.Tag{}) && *tag != (rules.Tag{Shallow: true}) {
		c.found, err = true, tag.Check(mirror(t), mirror(parent))
	}
	if err != nil {
		c.mistake(pos, "%s cannot be validated: %v", name, err)
	} else if !tag.Shallow {
		c.checkType(t, in)
	}
}

func (c *ruleChecker) checkType(t types.Type, in place) {
	key := string(in) + " " + t.String()
	if c.seen[key] {
		return
	}
	c.seen[key] = true
	if method, _, _ := types.LookupFieldOrMethod(t, true, nil, "Validate"); method != nil {
		sig, ok := method.Type().(*types.Signature)
		c.found = c.found || ok && sig.Params().Len() == 0 && sig.Results().Len() == 1 && isError(sig.Results().At(0).Type())
	}
	switch u := t.Underlying().(type) {
	case *types.Struct:
		for i := range u.NumFields() {
			f, tags := u.Field(i), reflect.StructTag(u.Tag(i))
			if (f.Exported() || f.Embedded()) && rules.FieldTag(tags, string(in)) != "-" {
				c.checkValue(f.Pos(), "field "+f.Name(), f.Type(), tags, u, in)
			}
		}
	case *types.Map:
		c.checkType(u.Key(), in)
		c.checkType(u.Elem(), in)
	case interface{ Elem() types.Type }:
		c.checkType(u.Elem(), in)
	}
}

// mirror returns a run-time type to which rules apply as they do to t, so that the
// validator itself can say whether they work.
func mirror(t types.Type) reflect.Type { return mirrorTo(t, 8) }

// A valuer stands for a type with validator's ValidatorValue method.
type valuer struct{}

func (valuer) ValidatorValue() any { return nil }

var basicTypes = map[types.BasicKind]reflect.Type{
	types.Bool: reflect.TypeFor[bool](), types.String: reflect.TypeFor[string](),
	types.Int: reflect.TypeFor[int64](), types.Int64: reflect.TypeFor[int64](), types.Int32: reflect.TypeFor[int32](),
	types.Int16: reflect.TypeFor[int16](), types.Int8: reflect.TypeFor[int8](),
	types.Uint: reflect.TypeFor[uint64](), types.Uint64: reflect.TypeFor[uint64](), types.Uint32: reflect.TypeFor[uint32](),
	types.Uint16: reflect.TypeFor[uint16](), types.Uint8: reflect.TypeFor[uint8](),
	types.Float32: reflect.TypeFor[float32](), types.Float64: reflect.TypeFor[float64](),
}

// mirrorTo stops at a depth, since a type may contain itself.
func mirrorTo(t types.Type, depth int) reflect.Type {
	switch _, isPointer := t.Underlying().(*types.Pointer); {
	case depth <= 0:
		return reflect.TypeFor[struct{}]()
	case isNamed(t, "time", "Duration"):
		return reflect.TypeFor[time.Duration]()
	case isNamed(t, "encoding/json", "Number"):
		return reflect.TypeFor[float64]()
	case isTime(t):
		return reflect.TypeFor[time.Time]()
	case !isPointer && hasMethod(t, "ValidatorValue"):
		return reflect.TypeFor[valuer]()
	}
	switch u := t.Underlying().(type) {
	case *types.Basic:
		if known := basicTypes[u.Kind()]; known != nil {
			return known
		}
	case *types.Pointer:
		return reflect.PointerTo(mirrorTo(u.Elem(), depth-1))
	case *types.Slice:
		return reflect.SliceOf(mirrorTo(u.Elem(), depth-1))
	case *types.Array:
		return reflect.ArrayOf(1, mirrorTo(u.Elem(), depth-1))
	case *types.Map:
		return reflect.MapOf(mirrorTo(u.Key(), 1), mirrorTo(u.Elem(), depth-1))
	case *types.Struct:
		return reflect.StructOf(mirrorFields(nil, u, depth-4))
	}
	return reflect.TypeFor[any]()
}

// mirrorFields appends the exported fields of s, and those promoted to it.
func mirrorFields(fields []reflect.StructField, s *types.Struct, depth int) []reflect.StructField {
	for f := range s.Fields() {
		if f.Exported() && !slices.ContainsFunc(fields, func(other reflect.StructField) bool { return other.Name == f.Name() }) {
			fields = append(fields, reflect.StructField{Name: f.Name(), Type: mirrorTo(f.Type(), depth)})
		}
	}
	for f := range s.Fields() {
		if inner, ok := f.Type().Underlying().(*types.Struct); ok && f.Embedded() {
			fields = mirrorFields(fields, inner, depth)
		}
	}
	return fields
}

// isTime reports whether t is time.Time or is defined by it.
func isTime(t types.Type) bool {
	s, ok := t.Underlying().(*types.Struct)
	return ok && s.NumFields() > 0 && s.Field(0).Name() == "wall" && s.Field(0).Pkg().Path() == "time"
}

// Tags returns the tags of the parameter's field in the struct of arguments, as Go source.
func (p *param) Tags() string {
	where := string(p.place)
	switch {
	case p.place == inFile:
		where = "form," + p.wire
	case len(p.values) == 1 && p.values[0].selector == "":
		where += "," + p.values[0].wire
	}
	tags := strings.TrimSpace(string(addTag("", "param", where) + " " + p.tags))
	if strconv.CanBackquote(tags) {
		return "`" + tags + "`"
	}
	return strconv.Quote(tags)
}
