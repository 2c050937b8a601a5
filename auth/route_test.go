package auth_test

import (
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
