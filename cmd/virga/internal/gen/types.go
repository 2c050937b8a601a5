package gen

import (
	"fmt"
	"go/types"
	"reflect"
	"strconv"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/javatime"
)

const (
	clientPath  = "github.com/virga/virga/client"
	httpapiPath = "github.com/virga/virga/httpapi"
	authPath    = "github.com/virga/virga/auth"
)

// A scalar is a type whose values are written as one piece of text.
type scalar struct {
	kind kind
	typ  types.Type
}

// A kind is a way of writing a scalar. Its text, after "Parse", names the
// function that reads it back.
type kind string

const (
	stringKind   kind = "String"
	boolKind     kind = "Bool"
	intKind      kind = "Int"
	uintKind     kind = "Uint"
	floatKind    kind = "Float"
	durationKind kind = "Duration"
	textKind     kind = "Text"
)

// parse returns the JSON value of a parameter's text. The text of a type of the user's
// cannot be checked.
func (s scalar) parse(text string) (value any, err error) {
	switch {
	case s.kind == boolKind:
		return httpapi.ParseBool[bool](text)
	case s.kind == floatKind:
		return httpapi.ParseFloat[float64](text)
	case s.kind == intKind:
		return strconv.ParseInt(text, 10, mirror(s.typ).Bits())
	case s.kind == uintKind:
		return strconv.ParseUint(text, 10, mirror(s.typ).Bits())
	case s.kind == durationKind:
		d, err := httpapi.ParseDuration(text)
		return string(javatime.AppendDuration(nil, d)), err
	case s.kind == textKind && textFormats[s.typ.String()] != "" && isTime(s.typ):
		_, err = javatime.ParseTime(text)
	}
	return text, err
}

// A shape is how many scalars a type holds.
type shape int

const (
	single  shape = iota // T
	pointer              // *T
	list                 // []T
)

func scalarOf(t types.Type) (s scalar, sh shape, ok bool) {
	if k := kindOf(t); k != "" {
		return scalar{k, t}, single, true
	}
	if ptr, ok := types.Unalias(t).(*types.Pointer); ok {
		s, sh = scalar{kindOf(ptr.Elem()), ptr.Elem()}, pointer
	} else if slice, ok := t.Underlying().(*types.Slice); ok && !isBasic(slice.Elem(), types.Byte) {
		s, sh = scalar{kindOf(slice.Elem()), slice.Elem()}, list
	}
	return s, sh, s.kind != ""
}

func kindOf(t types.Type) kind {
	if isNamed(t, "time", "Duration") {
		return durationKind
	}
	if ptr := types.NewPointer(t); hasMethod(ptr, "MarshalText") && hasMethod(ptr, "UnmarshalText") {
		return textKind
	}
	basic, ok := t.Underlying().(*types.Basic)
	if !ok || basic.Kind() == types.Uintptr {
		return ""
	}
	switch info := basic.Info(); {
	case info&types.IsString != 0:
		return stringKind
	case info&types.IsBoolean != 0:
		return boolKind
	case info&types.IsUnsigned != 0:
		return uintKind
	case info&types.IsInteger != 0:
		return intKind
	case info&types.IsFloat != 0:
		return floatKind
	}
	return ""
}

func hasMethod(t types.Type, name string) bool {
	found, _, _ := types.LookupFieldOrMethod(t, false, nil, name)
	_, ok := found.(*types.Func)
	return ok
}

func isNamed(t types.Type, path, name string) bool {
	named, ok := types.Unalias(t).(*types.Named)
	return ok && named.Obj().Name() == name && named.Obj().Pkg() != nil && named.Obj().Pkg().Path() == path
}

func isBasic(t types.Type, k types.BasicKind) bool { return types.Identical(t, types.Typ[k]) }

func isBytes(t types.Type) bool { return types.Identical(t, types.NewSlice(types.Typ[types.Byte])) }

func isError(t types.Type) bool { return types.Identical(t, types.Universe.Lookup("error").Type()) }

func isValues(t types.Type) bool { return isNamed(t, "net/url", "Values") }

func isFile(t types.Type) bool {
	_, ok := fileShape(t)
	return ok
}

func fileShape(t types.Type) (shape, bool) {
	sh := single
	switch u := types.Unalias(t).(type) {
	case *types.Pointer:
		t, sh = u.Elem(), pointer
	case *types.Slice:
		t, sh = u.Elem(), list
	}
	return sh, isNamed(t, httpapiPath, "File")
}

// pointee returns what t points to, or t if it is not a pointer.
func pointee(t types.Type) types.Type {
	if ptr, ok := types.Unalias(t).(*types.Pointer); ok {
		return ptr.Elem()
	}
	return t
}

// indirect is like pointee, for any number of pointers.
func indirect(t types.Type) types.Type {
	for pointee(t) != t {
		t = pointee(t)
	}
	return t
}

func typeName(t types.Type, local *types.Package) string {
	return types.TypeString(t, func(p *types.Package) string {
		if p.Path() == local.Path() {
			return ""
		}
		return p.Name()
	})
}

// hiddenType returns a type that t mentions and local cannot, or "".
func hiddenType(t types.Type, local *types.Package) string {
	var parts []types.Type
	switch t := t.(type) {
	case interface {
		Obj() *types.TypeName
		TypeArgs() *types.TypeList
	}:
		if obj := t.Obj(); obj.Pkg() != nil && obj.Pkg().Path() != local.Path() && !obj.Exported() {
			return typeName(obj.Type(), local)
		}
		for arg := range t.TypeArgs().Types() {
			parts = append(parts, arg)
		}
	case *types.Map:
		parts = append(parts, t.Key(), t.Elem())
	case interface{ Elem() types.Type }:
		parts = append(parts, t.Elem())
	}
	for _, part := range parts {
		if hidden := hiddenType(part, local); hidden != "" {
			return hidden
		}
	}
	return ""
}

// checkJSON reports a type that encoding/json would refuse at run time, or
// would send as an empty object.
func checkJSON(t types.Type, local *types.Package) error {
	if fields, ok := pointee(t).Underlying().(*types.Struct); ok && fields.NumFields() > 0 && !encodesItself(pointee(t)) {
		visible := false
		for field := range fields.Fields() {
			visible = visible || field.Exported() || field.Embedded()
		}
		if !visible {
			return fmt.Errorf("cannot be sent as JSON: %s has no exported fields", typeName(pointee(t), local))
		}
	}
	if bad := unencodable(t, map[types.Type]bool{}); bad != nil {
		return fmt.Errorf("cannot be sent as JSON because of the type %s", typeName(bad, local))
	}
	return nil
}

func encodesItself(t types.Type) bool {
	ptr := types.NewPointer(t)
	return hasMethod(ptr, "MarshalJSON") || hasMethod(ptr, "UnmarshalJSON") || hasMethod(ptr, "MarshalText")
}

func unencodable(t types.Type, seen map[types.Type]bool) types.Type {
	if isNamed(t, httpapiPath, "Page") {
		return unencodable(typeArg(t, 0), seen)
	}
	if seen[t] || encodesItself(t) {
		return nil
	}
	seen[t] = true
	switch u := t.Underlying().(type) {
	case *types.Chan, *types.Signature:
		return t
	case *types.Basic:
		if u.Info()&types.IsComplex != 0 {
			return t
		}
	case *types.Interface:
		if u.NumMethods() > 0 {
			return t
		}
	case *types.Struct:
		for i := range u.NumFields() {
			if field := u.Field(i); field.Exported() && reflect.StructTag(u.Tag(i)).Get("json") != "-" {
				if bad := unencodable(field.Type(), seen); bad != nil {
					return bad
				}
			}
		}
	case *types.Map:
		if k := kindOf(u.Key()); k == "" || k == boolKind || k == floatKind {
			return t
		}
		return unencodable(u.Elem(), seen)
	case interface{ Elem() types.Type }:
		return unencodable(u.Elem(), seen)
	}
	return nil
}
