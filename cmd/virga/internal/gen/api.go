package gen

import (
	"cmp"
	"go/ast"
	"go/token"
	"go/types"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// An api is an annotated interface.
type api struct {
	Name    string
	Target  string // a service's name or a URL
	Methods []*method

	file   *ast.File
	prefix string // the prefix of every route's path
}

// The names that are generated for an interface are exported if it is.

func (a *api) Client() string   { return a.Name + "Client" }
func (a *api) Fallback() string { return a.Name + "Fallback" }
func (a *api) New() string      { return a.verb("New") + "Client" }
func (a *api) Mount() string    { return a.verb("Mount") }

func (a *api) verb(verb string) string {
	if !token.IsExported(a.Name) {
		verb = strings.ToLower(verb)
	}
	return verb + Exported(a.Name)
}

func (g *generator) readAPIs(src *source) []*api {
	if len(src.files) == 0 {
		return nil
	}
	g.declared[src.path] = g.index(src.files)
	var apis []*api
	taken := map[string]token.Pos{}
	for _, file := range src.files {
		for _, found := range g.findAnnotated(file) {
			if a := g.readAPI(src, found); a != nil {
				g.checkNames(src, a, found.spec.Pos(), taken)
				apis = append(apis, a)
			}
		}
	}
	return apis
}

func (g *generator) readAPI(src *source, found annotated) *api {
	a := &api{Name: found.spec.Name.Name, file: found.file}
	var iface *types.Interface
	obj, ok := src.types.Scope().Lookup(a.Name).(*types.TypeName)
	if ok {
		iface, _ = obj.Type().Underlying().(*types.Interface)
	}
	switch {
	case iface == nil || iface.IsComparable():
		g.mistake(found.client.pos, "//virga:client needs an interface of methods, and %s is not one", a.Name)
		return nil
	case found.spec.TypeParams != nil:
		g.mistake(found.spec.Pos(), "%s has type parameters; put the directive on an interface that embeds it with type arguments", a.Name)
		return nil
	}
	g.readTarget(a, found.client)

	funcs, complete := methodsOf(iface, []*types.TypeName{obj})
	if !complete {
		g.mistake(found.spec.Pos(), "%s embeds something that is not a valid interface: %s", a.Name, src.whyInvalid(found.spec))
	} else if len(funcs) == 0 {
		g.mistake(found.spec.Pos(), "%s has no methods", a.Name)
	}
	for _, fn := range funcs {
		field := g.declaration(src, fn)
		if fn.Pkg() != src.types && directivesIn(field.Doc, field.Comment) == nil {
			g.mistake(found.spec.Pos(), "%s embeds the method %s, which has no //virga:route directive", a.Name, fn.Name())
		} else if m := g.readMethod(src, a, fn, field); m != nil {
			a.Methods = append(a.Methods, m)
		}
	}
	g.checkConflicts(a)
	return a
}

var serviceName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

func (g *generator) readTarget(a *api, d directive) {
	if len(d.args) == 0 || len(d.args) > 2 {
		g.mistake(d.pos, "want //virga:client SERVICE [/PREFIX], or a URL in place of SERVICE")
		return
	}
	a.Target = d.args[0]
	if len(d.args) == 2 {
		if !strings.HasPrefix(d.args[1], "/") {
			g.mistake(d.pos, "the prefix %q must start with a slash", d.args[1])
			return
		}
		a.prefix = strings.TrimSuffix(d.args[1], "/")
	}
	switch u, err := url.Parse(a.Target); {
	case serviceName.MatchString(a.Target):
	case strings.Contains(a.Target, "${"):
		g.mistake(d.pos, "placeholders are not resolved here; name the service, and pass client.WithURL to %s", a.New())
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "":
		g.mistake(d.pos, "the target is neither a service's name nor an http or https URL")
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		g.mistake(d.pos, "the URL may have only a scheme, a host and a path; add anything else with an interceptor")
	}
}

// A member is a method, with the interfaces that hold it from the inside out.
type member struct {
	*types.Func
	holders []*types.TypeName
	// repeats are the other ways in which the interface has this method.
	repeats []member
}

// methodsOf lists embedded methods and then the interface's own, each in the
// order written. complete is false if something embedded is not an interface.
func methodsOf(iface *types.Interface, holders []*types.TypeName) (funcs []member, complete bool) {
	complete = true
	for embedded := range iface.EmbeddedTypes() {
		inner, ok := embedded.Underlying().(*types.Interface)
		if !ok {
			complete = false
			continue
		}
		innerHolders := holders
		if named, ok := types.Unalias(embedded).(*types.Named); ok {
			innerHolders = append([]*types.TypeName{named.Obj()}, holders...)
		}
		more, ok := methodsOf(inner, innerHolders)
		funcs, complete = append(funcs, more...), complete && ok
	}
	for _, fn := range slices.SortedStableFunc(iface.ExplicitMethods(), func(a, b *types.Func) int { return cmp.Compare(a.Pos(), b.Pos()) }) {
		funcs = append(funcs, member{Func: fn, holders: holders})
	}

	// A method declared again takes the place of the one it repeats.
	var unique []member
	index := map[string]int{}
	for _, fn := range funcs {
		if i, ok := index[fn.Name()]; ok {
			fn.repeats = slices.Concat(fn.repeats, unique[i].repeats, []member{unique[i]})
			unique[i] = fn
		} else {
			index[fn.Name()] = len(unique)
			unique = append(unique, fn)
		}
	}
	return unique, complete
}

// checkNames reports generated names that the package already uses.
func (g *generator) checkNames(src *source, a *api, pos token.Pos, taken map[string]token.Pos) {
	names := []string{a.Client(), a.Fallback(), a.New(), a.Mount(), a.Document(), a.DocumentFile()}
	for _, m := range a.Methods {
		names = append(names, m.Args())
		if len(m.Params) > 0 {
			names = append(names, m.Encode(), m.Decode())
		}
	}
	for _, name := range names {
		if obj := src.types.Scope().Lookup(name); obj != nil {
			g.mistake(obj.Pos(), "%s is also generated for the interface %s; rename one of them", name, a.Name)
		} else if other, ok := taken[name]; ok && other != pos {
			g.mistake(pos, "%s would be generated both for %s and for another interface; rename one of them", name, a.Name)
		}
		taken[name] = pos
	}
}
