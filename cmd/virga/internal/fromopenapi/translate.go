package fromopenapi

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

// verbs are the methods that a route can have, in the order in which they are written.
var verbs = []string{
	http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut,
	http.MethodPatch, http.MethodDelete, http.MethodOptions,
}

// An api is the interface of one tag.
type api struct {
	name        string
	comment     comment
	methods     []*method
	methodNames scope
}

func (a *api) stem() string { return strings.TrimSuffix(a.name, "API") }

// A translator is the state of one translation.
type translator struct {
	doc     *document
	pkg     goPackage
	catalog *catalog
	prefix  string
	router  router

	notes comment // about the whole document
	apis  map[apiKey]*api
}

// An apiKey selects an interface. A route that conflicts with another needs another mux.
type apiKey struct {
	name string
	mux  int
}

// translate returns the Go file for a document.
func translate(doc *document, pkg goPackage) ([]byte, error) {
	names := scope{}
	names.take(pkg.declared...)
	t := &translator{doc: doc, pkg: pkg, catalog: newCatalog(doc, names), apis: map[apiKey]*api{}}
	var err error
	if t.prefix, err = contextPath(doc.Servers); err != nil {
		t.notes.note("%v", err)
	} else if t.prefix != "" {
		t.notes.note("the context path %s is the prefix in //virga:client; remove it there in a service that sets server.servlet.context-path", t.prefix)
	}
	if len(doc.Webhooks) > 0 {
		t.notes.note("the webhooks are left out")
	}
	for _, path := range slices.Sorted(maps.Keys(doc.Paths.Map())) {
		t.readPath(path, doc.Paths.Value(path))
	}
	if len(t.apis) == 0 {
		return nil, errors.New(strings.Join(append([]string{"the document has no operation that can become a method"}, t.notes.notes...), "\n"))
	}
	t.catalog.readFields()
	return t.render()
}

func (t *translator) readPath(path string, item *openapi3.PathItem) {
	if item == nil {
		return
	}
	operations := item.Operations()
	for _, verb := range verbs {
		if op := operations[verb]; op != nil {
			t.readOperation(verb, path, item, op)
		}
		delete(operations, verb)
	}
	for _, verb := range slices.Sorted(maps.Keys(operations)) {
		t.notes.note("%s %s is left out: a route cannot have that method", verb, path)
	}
}

func (t *translator) readOperation(verb, path string, item *openapi3.PathItem, op *openapi3.Operation) {
	m := &method{catalog: t.catalog, verb: verb, locals: scope{}, security: t.doc.security(op)}
	m.locals.take("ctx", "ctxArg", "cArg", "causeArg", "errArg") // gen uses these
	parameters := parametersOf(item, op)
	r, err := parseRoute(markRest(path, parameters), m.locals)
	if err != nil {
		t.notes.note("%s %s is left out: %v", verb, path, err)
		return
	}
	mux, rival := t.router.add(verb + " " + r.path)
	if mux > 0 {
		m.comment.note("http.ServeMux refuses this route beside %s, so it is in an interface of its own, which a client can use as it is", rival)
	}
	m.api = t.apiFor(op, path, mux)
	m.name = firstThat(func(name string) bool {
		return m.api.methodNames.free(name) && t.catalog.names.free(m.api.name+name+"Args")
	}, methodName(op.OperationID, verb, path))
	m.api.methodNames.take(m.name)
	t.catalog.names.take(m.api.name + m.name + "Args")
	m.read(r, parameters, item, op)
	m.api.methods = append(m.api.methods, m)
}

// apiFor returns the interface of an operation's first tag.
func (t *translator) apiFor(op *openapi3.Operation, path string, mux int) *api {
	tag, fallback := "", t.pkg.service
	if len(op.Tags) > 0 {
		tag, fallback = op.Tags[0], resourceOf(path)
	}
	choices := interfaceNames(tag, fallback)
	key := apiKey{choices[0], mux}
	if a := t.apis[key]; a != nil {
		return a
	}
	if mux > 0 {
		choices = []string{choices[0] + strconv.Itoa(mux+1)}
	}
	generated := func(name string) []string {
		return []string{name, name + "Client", name + "Fallback", "New" + name + "Client", "Mount" + name, name + "OpenAPI"}
	}
	a := &api{methodNames: scope{}}
	a.name = firstThat(func(name string) bool { return t.catalog.names.free(generated(name)...) }, choices...)
	t.catalog.names.take(generated(a.name)...)
	if described := t.doc.Tags.Get(tag); described != nil {
		a.comment.say(described.Description)
	}
	t.apis[key] = a
	return a
}

var commonSegment = regexp.MustCompile(`^(api|v\d+|\{.*|)$`)

// resourceOf returns the first segment that tells a path from others: owners in /api/v1/owners.
func resourceOf(path string) string {
	for segment := range strings.SplitSeq(path, "/") {
		if !commonSegment.MatchString(segment) {
			return segment
		}
	}
	return "root"
}

func (t *translator) render() ([]byte, error) {
	var (
		body     strings.Builder
		declared []*declaration
	)
	for _, a := range slices.SortedFunc(maps.Values(t.apis), func(a, b *api) int { return strings.Compare(a.name, b.name) }) {
		a.comment.direct(strings.TrimSpace("client " + t.pkg.service + " " + t.prefix))
		a.hoist(func(m *method) *comment { return &m.errors })
		a.hoist(func(m *method) *comment { return &m.security })
		var methods []string
		for _, m := range a.methods {
			methods = append(methods, m.String())
			for _, u := range m.uses {
				declared = reach(declared, u.typ, u.inRequest)
			}
		}
		fmt.Fprintf(&body, "%stype %s interface {\n%s}\n\n", a.comment, a.name, strings.Join(methods, "\n"))
	}
	for _, d := range declared {
		fmt.Fprintln(&body, d)
	}

	var head comment
	head.say(fmt.Sprintf("This file started from the OpenAPI document %q. Edit it as you like, and then run virga gen.", oneLine(t.doc.Info.Title)))
	head.add(t.notes)
	return assemble(fmt.Sprintf("%s\npackage %s\n", head, t.pkg.name), body.String())
}

// hoist moves a part of the methods' comments to the interface, if all have the same.
func (a *api) hoist(part func(*method) *comment) {
	shared := *part(a.methods[0])
	if len(a.methods) == 1 || slices.ContainsFunc(a.methods, func(m *method) bool { return part(m).String() != shared.String() }) {
		return
	}
	a.comment.add(shared)
	for _, m := range a.methods {
		*part(m) = comment{}
	}
}
