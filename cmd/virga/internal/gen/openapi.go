package gen

import (
	"bytes"
	"cmp"
	"encoding/json"
	"go/types"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/transport/apidoc"
	"github.com/virga/virga/internal/transport/result"
	"github.com/virga/virga/internal/transport/rules"
)

const (
	documentSuffix = ".openapi.json"
	// documentMarker is what marker is to the Go file.
	documentMarker = `"x-generator": "virga gen"`
)

// DocumentFile is the name of the interface's OpenAPI document.
func (a *api) DocumentFile() string { return strings.ToLower(a.Name) + documentSuffix }

// Document is the variable that holds it.
func (a *api) Document() string { return rules.LowerCamel(a.Name) + "OpenAPI" }

type operation struct {
	Tags        []string              `json:"tags"`
	OperationID string                `json:"operationId"`
	Summary     string                `json:"summary,omitempty"`
	Description string                `json:"description,omitempty"`
	Deprecated  bool                  `json:"deprecated,omitempty"`
	Parameters  []parameter           `json:"parameters,omitempty"`
	RequestBody *payload              `json:"requestBody,omitempty"`
	Responses   map[string]payload    `json:"responses"`
	Security    []map[string][]string `json:"security,omitzero"` // empty for a public route
}

type parameter struct {
	Name        string  `json:"name,omitempty"`
	In          place   `json:"in,omitempty"`
	Description string  `json:"description,omitempty"`
	Required    bool    `json:"required,omitempty"`
	Deprecated  bool    `json:"deprecated,omitempty"`
	Schema      *schema `json:"schema"`
	Rest        bool    `json:"x-rest-of-path,omitempty"` // {name...}, which OpenAPI lacks
}

// A payload is a request body or a response.
type payload struct {
	Ref         string               `json:"$ref,omitempty"`
	Description string               `json:"description,omitempty"`
	Required    bool                 `json:"required,omitempty"`
	Headers     map[string]parameter `json:"headers,omitempty"`
	Content     map[string]parameter `json:"content,omitempty"`
}

func content(mediaType string, s *schema) map[string]parameter {
	return map[string]parameter{mediaType: {Schema: s}}
}

var pathVariable = regexp.MustCompile(`\{(\w|[^\x00-\x7f])+(\.\.\.)?\}`)

// document returns the OpenAPI document of a.
func (g *generator) document(src *source, a *api) ([]byte, error) {
	ss := &schemaSet{
		doc:   func(obj types.Object) string { return g.docOf(src, obj) },
		names: map[string]string{}, components: map[string]*schema{}, expanding: map[types.Type]bool{},
	}
	d := apidoc.New(a.Name)
	d.Generator, d.Tags = "virga gen", []apidoc.Tag{{Name: a.Name, Description: ss.doc(src.types.Scope().Lookup(a.Name))}}
	secured := slices.ContainsFunc(a.Methods, func(m *method) bool { return m.public || m.requires != nil })
	if secured {
		d.DeclareBearer()
	}
	// OpenAPI allows only one spelling of paths that differ in the names of variables.
	spellings := map[string]*method{}
	for _, m := range a.Methods {
		shape := pathVariable.ReplaceAllString(m.path, "{}")
		first := cmp.Or(spellings[shape], m)
		spellings[shape] = first
		op := ss.operation(m, first.variables)
		if secured {
			op.secure(m)
		}
		path := strings.Replace(first.path, "...}", "}", 1)
		if d.Paths[path] == nil {
			d.Paths[path] = map[string]json.RawMessage{}
		}
		d.Paths[path][strings.ToLower(m.verb)] = marshal(op)
	}
	for name, s := range ss.components {
		d.Components.Schemas[name] = marshal(s)
	}
	var text bytes.Buffer
	err := json.Indent(&text, marshal(d), "", "  ")
	return text.Bytes(), err
}

var firstSentence = regexp.MustCompile(`(?s)^(.*?)(?:\.\s+|\.$|\n\n|$)(.*)`)

// operation describes m. variables are the names for those in its path.
func (ss *schemaSet) operation(m *method, variables []string) *operation {
	op := &operation{Tags: []string{m.api.Name}, OperationID: rules.LowerCamel(m.Name), Deprecated: isDeprecated(m.doc)}
	parts := firstSentence.FindStringSubmatch(m.doc)
	op.Summary, op.Description = strings.ReplaceAll(parts[1], "\n", " "), parts[2]

	form := &schema{Type: "object"}
	for _, p := range m.Params {
		for _, described := range ss.parameters(p) {
			switch described.In {
			case inBody:
				op.RequestBody = &payload{Required: described.Required, Content: content(described.Name, described.Schema)}
			case inForm, inFile:
				form.add(described.Name, described.Schema, described.Required)
			case inPath:
				described.Name = variables[slices.Index(m.variables, p.Name)]
				described.Rest = strings.HasSuffix(m.path, "{"+p.Name+"...}")
				fallthrough
			default:
				s := described.Schema
				described.Description, described.Deprecated, s.Description, s.Deprecated = s.Description, s.Deprecated, "", false
				op.Parameters = append(op.Parameters, described)
			}
		}
	}
	if len(m.in(inFile)) > 0 {
		op.RequestBody = &payload{Required: form.Required != nil, Content: content("multipart/form-data", form)}
	} else if form.Properties != nil {
		op.RequestBody = &payload{Required: form.Required != nil, Content: content("application/x-www-form-urlencoded", form)}
	}

	op.Responses = map[string]payload{"default": {Ref: errorRef}}
	for _, status := range m.statuses {
		op.Responses[strconv.Itoa(status)] = ss.response(m, status)
	}
	op.addErrors(m.errors...)
	if len(m.Params) > 0 {
		op.addErrors(http.StatusBadRequest)
	}
	if op.RequestBody != nil {
		op.addErrors(http.StatusRequestEntityTooLarge, http.StatusUnsupportedMediaType)
	}
	return op
}

const errorRef = "#/components/responses/" + apidoc.ErrorName

func (op *operation) addErrors(statuses ...int) {
	for _, status := range statuses {
		op.Responses[strconv.Itoa(status)] = payload{Ref: errorRef, Description: http.StatusText(status)}
	}
}

// secure lists each set of scopes and roles that is enough for m. A role has Spring's prefix.
func (op *operation) secure(m *method) {
	op.Security = []map[string][]string{}
	if m.public {
		return
	}
	op.addErrors(http.StatusUnauthorized)
	sets := [][]string{{}}
	for _, r := range m.requires {
		op.addErrors(http.StatusForbidden)
		var longer [][]string
		for _, set := range sets {
			for _, name := range r.names {
				if r.isRole {
					name = "ROLE_" + strings.TrimPrefix(name, "ROLE_")
				}
				longer = append(longer, append(slices.Clone(set), name))
			}
		}
		sets = longer
	}
	for _, set := range sets {
		op.Security = append(op.Security, map[string][]string{apidoc.Bearer: set})
	}
}

func binary() *schema { return &schema{Type: "string", Format: "binary"} }

// parameters describes what p puts in a request. The name of a body is its media type.
func (ss *schemaSet) parameters(p *param) (all []parameter) {
	one := func(name string, s *schema, required bool) []parameter {
		return []parameter{{Name: name, In: p.place, Schema: s, Required: ss.constrain(s, p.Type, p.tags, false) || required}}
	}
	switch sh, _ := fileShape(p.Type); {
	case p.paging != nil:
		return p.paging.parameters()
	case isValues(p.Type) && p.place == inQuery:
		return one(p.Name, &schema{Type: "object", AdditionalProperties: &schema{Type: "string"}}, false)
	case p.place == inFile && sh == list:
		return one(p.wire, &schema{Type: "array", Items: binary()}, false)
	case p.place == inFile:
		return one(p.wire, binary(), sh == single)
	case p.place == inBody && isBytes(p.Type):
		return one("application/octet-stream", binary(), false)
	case p.place == inBody && isBasic(p.Type, types.String):
		return one("text/plain", ss.of(p.Type), false)
	case p.place == inBody:
		return one("application/json", ss.of(p.Type), true)
	}
	for _, v := range p.values {
		s, typ, tags := ss.of(v.typ), p.Type, p.tags
		if v.kind == textKind && s.Type != "string" {
			s = &schema{Type: "string"}
		} else if v.kind != textKind && v.kind != durationKind {
			s = basicSchema(mirror(v.typ)) // a parameter ignores MarshalJSON
		}
		if v.shape == list {
			s = &schema{Type: "array", Items: s}
		}
		if v.field != nil {
			typ, tags = v.field.Type(), v.tags
			s.describe(ss.doc(v.field))
		}
		s.Default, _ = v.parsedDefault() // it has been checked
		required := ss.constrain(s, typ, tags, false) || v.field == nil && v.shape == single && !v.optional
		all = append(all, parameter{Name: v.wire, In: p.place, Schema: s, Required: required && v.fallback == ""})
	}
	return all
}

func (p *paging) parameters() []parameter {
	sort := &schema{Type: "array", Items: &schema{Type: "string"}, Description: "A property, and optionally `,asc` or `,desc`."}
	if p.sortable != nil {
		sort.Items.Pattern = "^(" + strings.ReplaceAll(strings.Join(p.sortable, "|"), ".", `\.`) + ")(,(asc|desc))?$"
		sort.describe("The properties are " + strings.Join(p.sortable, ", ") + ".")
	}
	if p.defaultSort != "" {
		sort.Default = []string{p.defaultSort}
	}
	size, _ := strconv.Atoi(p.defaultSize)
	return []parameter{
		{Name: "page", In: inQuery, Schema: &schema{Type: "integer", Format: "int32", Minimum: "0", Default: 0, Description: "Counts from zero."}},
		{Name: "size", In: inQuery, Schema: &schema{Type: "integer", Format: "int32", Minimum: "1", Default: cmp.Or(size, httpapi.DefaultPageSize)}},
		{Name: "sort", In: inQuery, Schema: sort},
	}
}

func (ss *schemaSet) response(m *method, status int) payload {
	r := payload{Description: cmp.Or(http.StatusText(status), "Success"), Headers: map[string]parameter{}}
	if m.isResponse && (status == http.StatusCreated || status/100 == 3 && status != http.StatusNotModified) {
		r.Headers["Location"] = parameter{Schema: &schema{Type: "string"}}
	}
	if slices.Contains(m.statuses, http.StatusNotModified) {
		r.Headers["ETag"] = parameter{Schema: &schema{Type: "string"}}
	}
	switch {
	case !allowsBody(status), m.kind == result.None:
	case m.kind == result.Bytes && m.Produces == "" && !isBytes(m.data): // its Headers method says
		r.Content = content("*/*", binary())
	case m.kind == result.Bytes, m.kind == result.Download:
		r.Content = content(m.mediaType(), binary())
	default:
		r.Content = content(m.mediaType(), ss.element(m.data))
	}
	return r
}
