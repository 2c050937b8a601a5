package fromopenapi

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"golang.org/x/net/http/httpguts"

	"github.com/virga/virga/httpapi"
)

const (
	encodedMedia   = "application/x-www-form-urlencoded"
	multipartMedia = "multipart/form-data"

	inQuery  = "query"
	inHeader = "header"
	inForm   = "form"
	inFile   = "file"
	inBody   = "body"

	// maxLoose is the most query parameters or form fields that are not joined in a struct.
	maxLoose = 3
)

// transportHeaders cannot be parameters.
var transportHeaders = []string{"Host", "Content-Length", "Transfer-Encoding", "Connection", "Trailer", httpapi.TimeoutHeader}

// readRequest adds the parameters of m: the path's, the headers, the query and the body.
func (m *method) readRequest(r route, parameters []*openapi3.Parameter, body *openapi3.RequestBodyRef) {
	for _, v := range r.variables {
		in := input{wire: v.name, typ: stringType, schema: new(openapi3.Schema)}
		if i := slices.IndexFunc(parameters, func(p *openapi3.Parameter) bool { return p.In == openapi3.ParameterInPath && p.Name == v.wire }); i >= 0 {
			in = m.parameter(parameters[i])
		}
		if !in.typ.isScalar() {
			m.comment.note("the path variable %s is not a single value, so it is passed as text", v.wire)
			in.typ = stringType
		}
		in.required, in.schema = true, new(openapi3.Schema) // it has no default
		m.addValue(v.name, in)
	}

	var query []input
	for _, p := range parameters {
		switch {
		case p.In == openapi3.ParameterInQuery:
			query = append(query, m.queryInputs(p)...)
		case p.In == openapi3.ParameterInHeader:
			m.addHeader(m.parameter(p))
		case p.In == openapi3.ParameterInCookie:
			m.comment.note("the cookie %s is left out; send it with client.WithInterceptors, and read it with httpapi.WithBefore", p.Name)
		case p.Style == openapi3.SerializationMatrix:
			m.comment.note("the matrix variable %s is left out", p.Name)
		}
	}
	query, paging := cutPaging(query)
	for _, in := range paging {
		m.wires[in.wire] = true
	}
	m.addValues(inQuery, query)
	if m.hasQueryMap {
		m.add(m.locals.claim("query", "otherQuery"), "url.Values")
	}
	if len(paging) > 0 {
		m.addPageable(paging)
	}
	if body != nil && body.Value != nil && len(body.Value.Content) > 0 {
		m.readBody(body.Value)
	}
}

func (m *method) parameter(p *openapi3.Parameter) input {
	in := m.field(property{name: p.Name, schema: p.Schema, required: p.Required})
	in.description, in.deprecated = cmp.Or(p.Description, in.description), p.Deprecated || in.deprecated
	delimited := p.Style == openapi3.SerializationPipeDelimited || p.Style == openapi3.SerializationSpaceDelimited ||
		p.Style == openapi3.SerializationMatrix || p.Style == openapi3.SerializationLabel
	if len(p.Content) > 0 || delimited {
		m.comment.note("the parameter %s has an encoding of its own, so it is passed as text", p.Name)
		in.typ, in.schema = stringType, new(openapi3.Schema)
	}
	return in
}

// field returns a value that is sent as text, if its type allows that.
func (m *method) field(p property) input {
	in := m.catalog.input(p, exported(p.name), nested(m.name, p.name))
	if in.typ.kind == bytesKind || isEmpty(in.schema) {
		in.typ = stringType
	}
	if in.typ.kind == listKind && in.typ.elem.isScalar() { // text has no null
		in.typ.name, in.typ.elem.nullable = "[]"+in.typ.elem.name, false
	}
	return in
}

// queryInputs returns a parameter, or the properties of one that is an object.
func (m *method) queryInputs(p *openapi3.Parameter) (inputs []input) {
	in := m.parameter(p)
	deep := p.Style == openapi3.SerializationDeepObject
	switch {
	case in.typ.kind == mapKind && !deep:
		m.hasQueryMap = true
		return nil
	case in.typ.kind != structKind:
		return []input{in}
	}
	for _, field := range propertiesOf(in.typ.decl.schema) {
		if deep {
			field.name = p.Name + "[" + field.name + "]"
		}
		field.required = field.required && p.Required
		inputs = append(inputs, m.field(field))
	}
	return inputs
}

// cutPaging separates the three parameters of Spring Data's Pageable from the rest.
func cutPaging(query []input) (rest, paging []input) {
	for _, in := range query {
		first, _ := scalarText(in.schema.Default)
		switch {
		case in.required:
		case in.wire == "page" && in.typ.kind == integerKind && in.typ.limits.low.value == 0 && cmp.Or(first, "0") == "0",
			in.wire == "size" && in.typ.kind == integerKind,
			in.wire == "sort" && in.typ.name == "[]string":
			if !slices.ContainsFunc(paging, func(other input) bool { return other.wire == in.wire }) {
				paging = append(paging, in)
			}
			continue
		}
		rest = append(rest, in)
	}
	if len(paging) < 3 {
		return query, nil
	}
	return rest, paging
}

var sortValue = regexp.MustCompile(`^[A-Za-z_]\w*(\.\w+|,[A-Za-z_]\w*)*$`)

func (m *method) addPageable(paging []input) {
	m.add(m.locals.claim("pageable"), "httpapi.Pageable")
	for _, in := range paging {
		value := in.schema.Default
		if orders, ok := value.([]any); ok {
			value = joinOrders(orders)
		}
		text, _ := scalarText(value)
		switch size, _ := strconv.Atoi(text); {
		case value == nil || in.wire == "page" || size == httpapi.DefaultPageSize:
		case in.wire == "sort" && sortValue.MatchString(text), in.wire == "size" && 1 <= size && size <= httpapi.MaxPageSize:
			m.defaults = append(m.defaults, in.wire+"="+directiveValue(text))
		default:
			m.comment.note("a handler does not apply the default %v of %s", value, in.wire)
		}
	}
}

// joinOrders returns the orders as one value, such as "a,b,DESC", if they have the same direction.
func joinOrders(orders []any) any {
	var properties, directions []string
	for _, order := range orders {
		property, direction, _ := strings.Cut(fmt.Sprint(order), ",")
		properties, directions = append(properties, property), append(directions, direction)
	}
	if len(orders) == 0 {
		return nil
	}
	if directions = slices.Compact(directions); len(directions) > 1 {
		return orders
	}
	return strings.TrimSuffix(strings.Join(properties, ",")+","+directions[0], ",")
}

func (m *method) addHeader(in input) {
	name := http.CanonicalHeaderKey(in.wire)
	if !httpguts.ValidHeaderFieldName(name) || slices.Contains(transportHeaders, name) {
		m.comment.note("the header %s cannot be a parameter", in.wire)
	} else if m.admit(inHeader, name, in) {
		param := m.locals.claim(local(strings.TrimPrefix(name, "X-")))
		m.place(inHeader, param, in.wire)
		m.addValue(param, in)
	}
}

// admit reports whether in can be sent as text, and takes its name if so.
func (m *method) admit(place, wire string, in input) bool {
	key := wire // a handler reads the query and the form alike
	if place == inHeader {
		key = "header " + wire
	}
	switch g := in.typ; {
	case !isWord(wire) || wire == "-":
		m.comment.note("the %s parameter %q is left out, because a directive cannot hold its name", place, wire)
	case place != inFile && !g.isScalar() && (g.kind != listKind || !g.elem.isScalar()):
		m.comment.note("the %s parameter %s is left out, because it is not a single value or a list of them", place, wire)
	case m.wires[key]:
		m.comment.note("the %s parameter %s is left out, because another has its name", place, wire)
	default:
		m.wires[key] = true
		return true
	}
	return false
}

// addValues adds the parameters of a query or a form, as a struct if they are
// many. Only in a struct can an enum be optional without a pointer.
func (m *method) addValues(place string, inputs []input) {
	inputs = slices.DeleteFunc(inputs, func(in input) bool { return !m.admit(place, in.wire, in) })
	if len(inputs) <= maxLoose && !slices.ContainsFunc(inputs, input.isOptionalEnum) {
		for _, in := range inputs {
			name := m.locals.claim(local(in.wire))
			if place == inForm || name != in.wire || in.typ.kind == listKind && m.takesBody() {
				m.place(place, name, in.wire)
			}
			m.addValue(name, in)
		}
		return
	}
	d := &declaration{name: m.catalog.names.claim(m.name+words(place), m.api.stem()+m.name+words(place)), place: place, fields: inputs}
	d.comment.say(d.name + " is the " + place + " of [" + m.api.name + "." + m.name + "].")
	name := m.locals.claim(place)
	if place == inForm || m.takesBody() {
		m.place(place, name, name)
	}
	m.add(name, m.use(goType{kind: structKind, name: d.name, decl: d}, true).name)
}

// addValue adds a parameter that is one value or a list.
func (m *method) addValue(name string, in input) {
	g := m.use(in.typ, true)
	fallback, hasDefault := in.fallback(&m.comment)
	optional := !in.required && !hasDefault
	if hasDefault {
		m.defaults = append(m.defaults, name+"="+directiveValue(fallback))
	}
	m.validate(name, g, in.required && g.kind == listKind, optional)
	if optional && g.kind != listKind {
		g.name = "*" + g.name
	}
	m.add(name, g.name)
	if in.deprecated {
		in.description += " (deprecated)"
	}
	m.describe(name, in.description)
}

func (m *method) validate(name string, g goType, required, optional bool) {
	rules := g.rules(name, &m.comment)
	if text := joinRules(rules, required, optional); text != "" {
		m.rules.direct("validate", name, text)
	}
	switch pattern := g.goPattern(&m.comment); {
	case pattern == "":
	case pattern != oneLine(pattern) || strings.Contains(" "+pattern, " // "):
		m.comment.note("a handler does not check the pattern %q for %s", pattern, name)
	default:
		m.rules.direct("pattern", name, pattern)
	}
}

func directiveValue(text string) string {
	if isWord(strings.ReplaceAll(text, ",", "-")) {
		return text
	}
	return strings.ReplaceAll(strconv.Quote(text), " // ", `\x20// `) // which would start a comment
}

func (m *method) readBody(body *openapi3.RequestBody) {
	if m.verb == http.MethodGet || m.verb == http.MethodHead {
		m.comment.note("the body is left out, because a %s has none", m.verb)
		return
	}
	media, schema := m.choose(body.Content, "body")
	s := valueOf(schema)
	fields := propertiesOf(s)
	// springdoc calls an upload JSON unless the mapping says what it consumes.
	_, component := locate(schema)
	isUpload := component == "" && slices.ContainsFunc(fields, func(p property) bool { return isFile(valueOf(p.schema)) })
	if len(fields) > 0 && isForm(media) || isUpload {
		m.readForm(fields, media == multipartMedia)
		return
	}

	g, usual := bytesType, bytesMedia
	isData := isJSON(media) || media == anyMedia
	switch {
	case isBinary(s) || s.Format == "byte":
	case isData:
		g, usual = m.catalog.typeOf(schema, m.name+"Request"), jsonMedia
		if g.name == stringType.name { // Spring reads a String as it is, whatever its type
			usual = media
		} else if !body.Required {
			m.comment.note("the body is optional in the document, but a handler requires it")
		}
	case is(s, openapi3.TypeString):
		g, usual = stringType, textMedia
	case !isEmpty(s):
		m.comment.note("the body is %s, so it is passed as bytes", media)
	}
	if media != usual && !strings.Contains(media, "*") && !m.wires["header Content-Type"] {
		m.addHeader(input{wire: "Content-Type", typ: stringType, schema: &openapi3.Schema{Default: media}, description: media})
	}
	choices := []string{"body"}
	if g.kind == structKind && g.name != m.name+"Request" {
		choices = []string{local(g.name), "body"}
	}
	name := m.locals.claim(choices...)
	if g.isScalar() || !m.takesBody() {
		m.place(inBody, name, name)
	}
	m.validate(name, g, false, false)
	m.add(name, m.use(g, true).name)
	m.describe(name, body.Description)
}

func isFile(s *openapi3.Schema) bool { return isBinary(s) || isBinary(valueOf(s.Items)) }

func (m *method) readForm(fields []property, multipart bool) {
	var values, files []input
	for _, p := range fields {
		in := m.field(p)
		switch g := in.typ; {
		case isFile(in.schema):
			files = append(files, in)
		case multipart && !g.isScalar() && (g.kind != listKind || !g.elem.isScalar()):
			m.comment.note("the part %s is %s as JSON; it is passed as a file, whose type a client sets to application/json", p.name, m.use(g, false).name)
			in.schema = new(openapi3.Schema)
			files = append(files, in)
		default:
			values = append(values, in)
		}
	}
	if multipart && len(files) == 0 {
		m.comment.note("a client sends a form without files as %s, not as %s", encodedMedia, multipartMedia)
	}
	m.addValues(inForm, values)
	for _, in := range files {
		if !m.admit(inFile, in.wire, in) {
			continue
		}
		name, typ := m.locals.claim(local(in.wire)), "httpapi.File"
		if name != in.wire {
			m.place(inFile, name, in.wire)
		}
		if in.schema.Items != nil {
			typ = "[]" + typ
			list := goType{kind: listKind, elem: new(goType), limits: in.typ.limits}
			if in.required {
				list.limits.low.tighten(1, false, 1)
			}
			m.validate(name, list, false, !in.required)
		} else if !in.required {
			typ = "*" + typ
		}
		m.add(name, typ)
		m.describe(name, in.description)
	}
}
