package fromopenapi

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

// A method is the translation of one operation.
type method struct {
	api     *api
	catalog *catalog
	name    string
	verb    string

	params []string // as they are written in Go
	result string   // empty for none
	uses   []use

	// The comment, and the directives in the order in which they are written.
	comment                           comment
	route                             string
	places                            map[string][]string
	defaults                          []string
	rules, produces, errors, security comment

	described   []string
	locals      scope
	wires       map[string]bool // the names of the parameters on the wire
	hasQueryMap bool
}

// A use is a type in a method's signature.
type use struct {
	typ       goType
	inRequest bool
}

func (m *method) read(r route, parameters []*openapi3.Parameter, item *openapi3.PathItem, op *openapi3.Operation) {
	m.places, m.wires = map[string][]string{}, map[string]bool{}
	m.comment.say(op.Summary)
	m.comment.say(op.Description)
	m.readRequest(r, parameters, op.RequestBody)
	if len(m.described) > 0 {
		m.comment.say("Parameters:\n" + strings.Join(m.described, "\n"))
	}
	m.route = strings.Join(append([]string{m.verb, r.path}, m.readResponses(op.Responses)...), " ")
	m.comment.deprecate(op.Deprecated)
	if len(op.Callbacks) > 0 {
		m.comment.note("the callbacks are left out")
	}
	if len(item.Servers) > 0 || op.Servers != nil && len(*op.Servers) > 0 {
		m.comment.note("the document names another server for this; give it a client of its own with client.WithURL")
	}
}

// parametersOf returns the parameters of a path and then those of its operation,
// which may replace them.
func parametersOf(item *openapi3.PathItem, op *openapi3.Operation) (list []*openapi3.Parameter) {
	index := map[[2]string]int{}
	for _, ref := range slices.Concat(item.Parameters, op.Parameters) {
		if ref == nil || ref.Value == nil {
			continue
		}
		key := [2]string{ref.Value.In, ref.Value.Name}
		if i, ok := index[key]; ok {
			list[i] = ref.Value
		} else {
			index[key], list = len(list), append(list, ref.Value)
		}
	}
	return list
}

func (m *method) takesBody() bool {
	return m.verb == http.MethodPost || m.verb == http.MethodPut || m.verb == http.MethodPatch
}

func (m *method) add(name, typ string) { m.params = append(m.params, name+" "+typ) }

// place adds a parameter to the directive of a part of the request.
func (m *method) place(place, name, wire string) {
	if wire != name {
		name += "=" + wire
	}
	m.places[place] = append(m.places[place], name)
}

func (m *method) describe(name, text string) {
	if text = oneLine(text); text != "" {
		m.described = append(m.described, "  - "+name+": "+text)
	}
}

// use records that the file needs g, and returns it.
func (m *method) use(g goType, inRequest bool) goType {
	m.uses = append(m.uses, use{g, inRequest})
	for _, note := range g.notes {
		m.comment.note("%s", note)
	}
	return g
}

func (m *method) String() string {
	var c comment
	c.add(m.comment)
	c.direct("route", m.route)
	for _, place := range []string{inHeader, inQuery, inForm, inFile, inBody} {
		if names := m.places[place]; len(names) > 0 {
			c.direct(place, strings.Join(names, " "))
		}
	}
	if len(m.defaults) > 0 {
		c.direct("default", strings.Join(m.defaults, " "))
	}
	for _, part := range []comment{m.rules, m.produces, m.errors, m.security} {
		c.add(part)
	}
	results := "error"
	if m.result != "" {
		results = "(" + m.result + ", error)"
	}
	return fmt.Sprintf("%s%s(%s) %s\n", c, m.name, strings.Join(append([]string{"ctx context.Context"}, m.params...), ", "), results)
}
