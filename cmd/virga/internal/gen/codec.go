package gen

import (
	"fmt"
	"go/types"
	"slices"
	"strconv"
	"strings"
)

// accessor is the method of client.Request that writes to a place, and of
// httpapi.Params that reads from it.
func (pl place) accessor() string { return Exported(string(pl)) }

// encode returns the statements that put a method's arguments in a request.
func (im *imports) encode(m *method) string {
	var lines, last []string
	for _, p := range m.Params {
		arg := "args." + p.Field()
		switch {
		case p.place == inBody:
			lines = append(lines, fmt.Sprintf("r.%s(%s)", bodyAccessor(p.Type), arg))
		case p.place == inFile:
			sh, _ := fileShape(p.Type)
			lines = append(lines, each(sh, arg, func(v string) string { return fmt.Sprintf("r.File(%q, %s)", p.wire, v) }))
		case p.paging != nil:
			lines = append(lines, fmt.Sprintf("r.Pageable(%s)", arg))
		case isValues(p.Type):
			// QueryValues leaves out the names that have been added before it.
			last = append(last, fmt.Sprintf("r.QueryValues(%s)", arg))
		default:
			var fields []string
			for _, v := range p.values {
				fields = append(fields, im.encodeValue(p.place, v, arg+v.selector))
			}
			statements := strings.Join(fields, "\n")
			if p.isStructPointer() {
				statements = fmt.Sprintf("if %s != nil {\n%s\n}", arg, statements)
			}
			lines = append(lines, statements)
		}
	}
	return strings.Join(append(lines, last...), "\n")
}

func bodyAccessor(t types.Type) string {
	switch {
	case isBasic(t, types.String):
		return "Text"
	case isBytes(t):
		return "Bytes"
	}
	return "JSON"
}

func (p *param) isStructPointer() bool {
	return p.values[0].selector != "" && pointee(p.Type) != p.Type
}

// each applies a statement to every element that expr holds.
func each(sh shape, expr string, statement func(element string) string) string {
	switch sh {
	case pointer:
		return fmt.Sprintf("if %s != nil {\n%s\n}", expr, statement("*"+expr))
	case list:
		return fmt.Sprintf("for _, v := range %s {\n%s\n}", expr, statement("v"))
	}
	return statement(expr)
}

func (im *imports) encodeValue(pl place, v value, expr string) string {
	statement := each(v.shape, expr, func(element string) string {
		text := im.format(v.scalar, element)
		if v.shape == list && isBasic(v.typ.Underlying(), types.String) {
			text = fmt.Sprintf("r.Item(%q, %s, len(%s))", v.wire, text, expr)
		}
		return fmt.Sprintf("r.%s(%q, %s)", pl.accessor(), v.wire, text)
	})
	if v.shape == list && !v.omitEmpty { // Spring tells an empty list from an absent one
		return fmt.Sprintf("if %[1]s != nil && len(%[1]s) == 0 {\nr.%s(%q, \"\")\n}\n%s", expr, pl.accessor(), v.wire, statement)
	}
	if v.omitEmpty && v.shape == single {
		if condition := im.nonZero(v.typ, expr); condition != "" {
			return fmt.Sprintf("if %s {\n%s\n}", condition, statement)
		}
	}
	return statement
}

// format returns an expression for the text of a scalar.
func (im *imports) format(s scalar, expr string) string {
	as := func(k types.BasicKind) string {
		if isBasic(s.typ, k) {
			return expr
		}
		return types.Typ[k].Name() + "(" + expr + ")"
	}
	receiver, isPointer := strings.CutPrefix(expr, "*")
	switch s.kind {
	case stringKind:
		return as(types.String)
	case boolKind:
		return fmt.Sprintf("%s.FormatBool(%s)", im.pkg("strconv"), as(types.Bool))
	case intKind:
		if isBasic(s.typ.Underlying(), types.Int) {
			return fmt.Sprintf("%s.Itoa(%s)", im.pkg("strconv"), as(types.Int))
		}
		return fmt.Sprintf("%s.FormatInt(%s, 10)", im.pkg("strconv"), as(types.Int64))
	case uintKind:
		return fmt.Sprintf("%s.FormatUint(%s, 10)", im.pkg("strconv"), as(types.Uint64))
	case floatKind:
		bits := 64
		if isBasic(s.typ.Underlying(), types.Float32) {
			bits = 32
		}
		return fmt.Sprintf("%s.FormatFloat(%s, 'f', -1, %d)", im.pkg("strconv"), as(types.Float64), bits)
	case durationKind:
		return "r.FormatDuration(" + expr + ")"
	}
	if !isPointer && !hasMethod(s.typ, "MarshalText") {
		receiver = "&" + receiver
	}
	return "r.Format(" + receiver + ")"
}

// nonZero returns "" for a type that offers no way to tell.
func (im *imports) nonZero(t types.Type, expr string) string {
	if hasMethod(types.NewPointer(t), "IsZero") {
		return "!" + expr + ".IsZero()"
	}
	switch u := t.Underlying().(type) {
	case *types.Basic:
		switch {
		case u.Info()&types.IsString != 0:
			return expr + ` != ""`
		case u.Info()&types.IsBoolean != 0:
			return expr
		}
		return expr + " != 0"
	case *types.Slice, *types.Map:
		return "len(" + expr + ") > 0"
	}
	if types.Comparable(t) && hiddenType(t, im.local) == "" {
		return fmt.Sprintf("%s != (%s{})", expr, im.typ(t))
	}
	return ""
}

// decode returns the statements that read a method's arguments from a request.
// The body comes last, so that a request already found wrong is not read.
func (im *imports) decode(m *method) string {
	var lines []string
	for _, p := range slices.Concat(m.in(inPath, inQuery, inHeader), m.in(inForm, inFile, inBody)) {
		arg := "args." + p.Field()
		switch {
		case p.place == inBody:
			lines = append(lines, fmt.Sprintf("%s.BindBody(&%s, p)", im.pkg(httpapiPath), arg))
		case p.place == inFile:
			lines = append(lines, fmt.Sprintf("%s = p.%s(%q)", arg, m.fileAccessor(p), p.wire))
		case p.paging != nil:
			args := []string{"&" + arg, reader(inQuery, "page", ""), reader(inQuery, "size", p.paging.defaultSize), reader(inQuery, "sort", p.paging.defaultSort)}
			lines = append(lines, fmt.Sprintf("%s.BindPageable(%s)", im.pkg(httpapiPath), strings.Join(append(args, quoteAll(p.paging.sortable)...), ", ")))
		case isValues(p.Type):
			lines = append(lines, fmt.Sprintf("%s = p.QueryValues(%s)", arg, strings.Join(m.queryNames(), ", ")))
		default:
			if p.isStructPointer() {
				lines = append(lines, fmt.Sprintf("%s = new(%s)", arg, im.typ(pointee(p.Type))))
			}
			for _, v := range p.values {
				lines = append(lines, im.decodeValue(p.place, v, arg+v.selector))
			}
		}
	}
	return strings.Join(lines, "\n")
}

func (m *method) fileAccessor(p *param) string {
	switch sh, _ := fileShape(p.Type); {
	case sh == pointer:
		return "OptionalFile"
	case sh == list:
		return "Files"
	case len(m.in(inForm, inFile)) == 1:
		return "StreamFile"
	}
	return "File"
}

func (m *method) queryNames() []string {
	var names []string
	for _, p := range m.in(inQuery, inForm) {
		for _, v := range p.values {
			names = append(names, v.wire)
		}
	}
	if m.pageable() != nil {
		names = append(names, pagingNames...)
	}
	return quoteAll(names)
}

func quoteAll(texts []string) (quoted []string) {
	for _, text := range texts {
		quoted = append(quoted, strconv.Quote(text))
	}
	return quoted
}

// reader returns an expression for an httpapi.Param.
func reader(pl place, name, fallback string) string {
	expr := fmt.Sprintf("p.%s(%q)", pl.accessor(), name)
	if fallback != "" {
		expr += fmt.Sprintf(".Or(%q)", fallback)
	}
	return expr
}

func (im *imports) decodeValue(pl place, v value, expr string) string {
	bind := "Bind"
	switch {
	case v.shape == pointer:
		bind = "BindPointer"
	case v.shape == list:
		bind = "BindList"
	case v.selector != "":
		bind = "BindOptional"
	}
	return fmt.Sprintf("%s.%s(&%s, %s, %s.Parse%s)", im.pkg(httpapiPath), bind, expr, reader(pl, v.wire, v.fallback), im.pkg(httpapiPath), v.kind)
}
