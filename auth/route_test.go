package auth_test

import (
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/virga/virga/auth"
	"github.com/virga/virga/httpapi"
)

func TestRequire(t *testing.T) {
	ann := &auth.Identity{Subject: "ann", Scopes: []string{"read", "ADMIN"}, Roles: []string{"VET"}}
	challenges := map[int]string{401: "Bearer", 403: `Bearer error="insufficient_scope"`}
	for name, c := range map[string]struct {
		caller *auth.Identity
		rules  []auth.Rule
		status int
		cause  string
	}{
		"no caller":         {nil, nil, 401, "resourceserver.Module()"},
		"any caller":        {ann, nil, 204, ""},
		"one of the scopes": {ann, []auth.Rule{auth.AnyScope("write", "read")}, 204, ""},
		"both rules":        {ann, []auth.Rule{auth.AnyScope("read"), auth.AnyRole("ROLE_VET")}, 204, ""},
		"one rule of two":   {ann, []auth.Rule{auth.AnyRole("VET"), auth.AnyScope("write")}, 403, `scopes ["write"]`},
		"a scope as a role": {ann, []auth.Rule{auth.AnyRole("ADMIN")}, 403, `has ["VET"]`},
		"a role as a scope": {ann, []auth.Rule{auth.AnyScope("VET")}, 403, `scopes ["VET"]`},
		"no roles at all":   {&auth.Identity{}, []auth.Rule{auth.AnyRole("VET")}, 403, "authority-prefix"},
		"an empty rule":     {ann, []auth.Rule{auth.AnyScope()}, 403, ""},
	} {
		cause := ""
		ctx := httpapi.WithErrorHook(auth.WithCaller(t.Context(), c.caller), func(_ *http.Request, _ int, err error) { cause = err.Error() })
		w := httptest.NewRecorder()
		auth.Require(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }), c.rules...).
			ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
		if w.Code != c.status || w.Header().Get("WWW-Authenticate") != challenges[c.status] || !strings.Contains(cause, c.cause) {
			t.Errorf("%s: got %d %v, because of %q", name, w.Code, w.Header(), cause)
		}
	}
}

// Whatever IsPublic lets through must not reach a closed handler, however the path is spelt.
func TestIsPublicAgreesWithTheServeMux(t *testing.T) {
	reached := ""
	route := func(kind string) http.Handler {
		return http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached = kind })
	}
	open, closed := auth.Public(route("open")), route("closed")
	mux, nested := http.NewServeMux(), http.NewServeMux()
	for pattern, h := range map[string]http.Handler{
		"GET /open": open, "POST /open": closed, "/docs/": open, "/docs/closed": closed, "/docs/api/": closed,
		"/closed": closed, "/closed/{$}": open, "/api/": nested, "other.example/open": closed,
		"/wrapped/": http.StripPrefix("/wrapped", open),
	} {
		mux.Handle(pattern, h)
	}
	nested.Handle("/api/open/{id}", open)
	nested.Handle("/api/docs/", open)
	nested.Handle("/api/", closed)

	for request, want := range map[string]bool{
		"GET /open": true, "HEAD /open": true, "GET /docs/a": true, "GET /docs": true, "GET /api/docs": true, "GET /api/open/1": true,
		"POST /open": false, "OPTIONS /open": false, "GET /missing": false, "GET /closed": false, "GET /docs/api": false,
		"GET /docs/../closed": false, "GET /api/open": false, "GET /wrapped/a": false, "GET http://other.example/open": false,
	} {
		method, target, _ := strings.Cut(request, " ")
		if got := auth.IsPublic(mux, httptest.NewRequest(method, target, nil)); got != want {
			t.Errorf("%s: got %v", request, got)
		}
	}

	random := rand.New(rand.NewPCG(1, 2))
	pick := func(words string) string {
		all := strings.Split(words, " ")
		return all[random.IntN(len(all))]
	}
	served := 0
	for range 20_000 {
		path := ""
		for range 1 + random.IntN(4) {
			path += "/" + pick("open docs docs closed api api  . .. %2e%2e %2F %63losed closed%2F docs%2Fclosed open;a")
		}
		r := httptest.NewRequest(http.MethodGet, path, nil)
		r.Method, reached = pick("GET POST CONNECT OPTIONS"), ""
		public := auth.IsPublic(mux, r)
		mux.ServeHTTP(httptest.NewRecorder(), r)
		if reached != "" && public != (reached == "open") {
			t.Fatalf("%s %s: public is %v, and it reached the %s handler", r.Method, path, public, reached)
		}
		if reached == "open" {
			served++
		}
	}
	if served < 1000 {
		t.Errorf("only %d requests reached a public handler", served)
	}
}
