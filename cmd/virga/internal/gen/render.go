package gen

import (
	"bytes"
	_ "embed" // for the template
	"fmt"
	"go/build/constraint"
	"go/format"
	"go/types"
	"net/http"
	"strconv"
	"strings"
	"text/template"
)

//go:embed api.go.tmpl
var apiTemplate string

// render returns the generated file of a package.
func render(src *source, apis []*api) ([]byte, error) {
	im := &imports{local: src.types, names: map[string]string{}, specs: map[string]string{}}
	// These come first so that they keep their own names.
	for _, path := range []string{"context", "net/http", clientPath, httpapiPath} {
		im.pkg(path)
	}
	im.specs["embed"] = `_ "embed"`
	tmpl, err := template.New("api").Funcs(template.FuncMap{
		"context":  func() string { return im.pkg("context") },
		"http":     func() string { return im.pkg("net/http") },
		"client":   func() string { return im.pkg(clientPath) },
		"httpapi":  func() string { return im.pkg(httpapiPath) },
		"validate": func() string { return im.pkg(httpapiPath + "/validate") },
		"guard":    im.guard,
		"type":     im.typ,
		"params":   im.params,
		"results":  im.results,
		"status":   im.status,
		"encode":   im.encode,
		"decode":   im.decode,
	}).Parse(apiTemplate)
	if err != nil {
		return nil, err
	}
	var body bytes.Buffer
	for _, a := range apis {
		if err := tmpl.Execute(&body, a); err != nil {
			return nil, err
		}
	}
	return format.Source(fmt.Appendf(nil, "%s\n\n%spackage %s\n\n%s%s", marker, buildLine(apis), src.types.Name(), im.block(), &body))
}

// buildLine keeps the generated file out of the builds that lack one of its
// interfaces.
func buildLine(apis []*api) string {
	var all constraint.Expr
	seen := map[string]bool{}
	for _, a := range apis {
		for _, group := range a.file.Comments {
			for _, c := range group.List {
				expr, err := constraint.Parse(c.Text)
				if err != nil || !constraint.IsGoBuild(c.Text) || c.Pos() > a.file.Package || seen[expr.String()] {
					continue
				}
				seen[expr.String()] = true
				if all != nil {
					expr = &constraint.AndExpr{X: all, Y: expr}
				}
				all = expr
			}
		}
	}
	if all == nil {
		return ""
	}
	return "//go:build " + all.String() + "\n\n"
}

// params is a method's parameter list. A fallback takes its cause last, so it
// gets a variadic parameter as a slice.
func (im *imports) params(m *method, variadic bool) string {
	list := []string{"ctx " + im.pkg("context") + ".Context"}
	for _, p := range m.Params {
		if p.Variadic && variadic {
			list = append(list, p.Local()+" ..."+im.typ(p.Type.(*types.Slice).Elem()))
		} else {
			list = append(list, p.Local()+" "+im.typ(p.Type))
		}
	}
	return strings.Join(list, ", ")
}

func (im *imports) results(m *method) string {
	if m.Result == nil {
		return "error"
	}
	return "(" + im.typ(m.Result) + ", error)"
}

func (im *imports) status(m *method) string {
	switch status := m.statuses[0]; status {
	case http.StatusOK, http.StatusCreated, http.StatusAccepted, http.StatusNoContent,
		http.StatusResetContent, http.StatusPartialContent, http.StatusMultiStatus,
		http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return im.pkg("net/http") + ".Status" + strings.NewReplacer(" ", "", "-", "").Replace(http.StatusText(status))
	default:
		return strconv.Itoa(status)
	}
}

// A wrapper is the code around an expression.
type wrapper struct{ Before, After string }

// guard returns the code that says who may use a method's handler.
func (im *imports) guard(m *method) (w wrapper) {
	switch {
	case m.public:
		return wrapper{im.pkg(authPath) + ".Public(", ")"}
	case m.requires == nil:
		return w
	}
	for _, r := range m.requires {
		rule := "AnyScope"
		if r.isRole {
			rule = "AnyRole"
		}
		w.After += fmt.Sprintf(", %s.%s(%s)", im.pkg(authPath), rule, strings.Join(quoteAll(r.names), ", "))
	}
	return wrapper{im.pkg(authPath) + ".Require(", w.After + ")"}
}
