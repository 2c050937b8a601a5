package gen

import (
	"go/ast"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

// An accepted directive gives a route that serves its own path, with each of its
// variables, and that reads the same when written out again.
func FuzzRouteDirective(f *testing.F) {
	for _, line := range []string{"route GET /a/{id} // a remark", "route\tPOST  /{a}/{rest...} 201", "route GET /größe/ +204", "route GET /\x01", "route", ""} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		d, ok := parseDirective(&ast.Comment{Text: "//virga:" + line})
		if !ok {
			t.Fatalf("%q is not taken for a directive", line)
		}
		r, err := parseRoute("/api", d.args)
		if err != nil {
			return
		}
		again, err := parseRoute("", strings.Fields(r.Route()))
		if err != nil || again.Route() != r.Route() || !slices.Equal(again.variables, r.variables) {
			t.Fatalf("%q came back as %q, %v", r.Route(), again.Route(), err)
		}
		path := r.path
		for _, name := range r.variables {
			path = strings.NewReplacer("{"+name+"}", "x", "{"+name+"...}", "x").Replace(path)
		}
		req, err := http.NewRequestWithContext(t.Context(), r.verb, "http://localhost"+path, nil)
		if err != nil {
			t.Fatalf("nobody can call %q: %v", r.Route(), err)
		}
		mux, served := http.NewServeMux(), false
		mux.HandleFunc(r.Pattern(), func(_ http.ResponseWriter, req *http.Request) {
			served = !slices.ContainsFunc(r.variables, func(name string) bool { return req.PathValue(name) != "x" })
		})
		if mux.ServeHTTP(httptest.NewRecorder(), req); !served {
			t.Fatalf("%q does not serve %q", r.Pattern(), path)
		}
	})
}
