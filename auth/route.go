package auth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/transport/denial"
)

var errNoCaller = errors.New("the route needs a caller, and no token was verified: " +
	"add resourceserver.Module() to service.App.Modules, and set spring.security.oauth2.resourceserver.jwt.issuer-uri")

type callerKey struct{}

// Caller returns who sent the request that ctx belongs to. It returns nil if no
// credentials were verified, as for a request without a token on a [Public] route.
func Caller(ctx context.Context) *Identity {
	id, _ := ctx.Value(callerKey{}).(*Identity)
	return id
}

// WithCaller returns a context in which [Caller] returns id. Use it to test a
// handler, or after verifying credentials yourself.
func WithCaller(ctx context.Context, id *Identity) context.Context {
	return context.WithValue(ctx, callerKey{}, id)
}

type publicHandler struct{ http.Handler }

// Public marks a route as one that needs no token. Register the result directly
// with an [http.ServeMux]: a handler that wraps it hides the mark.
func Public(h http.Handler) http.Handler { return publicHandler{h} }

// IsPublic reports whether routes would serve r with a handler from [Public]. It
// looks into ServeMuxes, nested ones included, and into no other handler. A
// ServeMux's own answers are not public, except for the redirect that adds a final
// slash to a public route.
func IsPublic(routes http.Handler, r *http.Request) bool {
	mux, ok := routes.(*http.ServeMux)
	if !ok {
		_, public := routes.(publicHandler)
		return public
	}
	h, pattern := mux.Handler(r)
	if IsPublic(h, r) {
		return true
	}
	if _, nested := h.(*http.ServeMux); nested || pattern == "" || strings.HasSuffix(r.URL.Path, "/") {
		return false
	}
	// A pattern has one handler. So if that is public and h is not, h is the redirect.
	slashed := r.WithContext(r.Context())
	slashed.URL = &url.URL{Path: r.URL.Path + "/", RawPath: r.URL.EscapedPath() + "/"}
	target, targetPattern := mux.Handler(slashed)
	_, public := target.(publicHandler)
	return public && targetPattern == pattern
}

// A Rule is a condition on the caller, for [Require]. The zero Rule admits nobody.
type Rule struct {
	scopes, roles []string
}

// AnyScope admits a caller who has at least one of the scopes.
func AnyScope(scopes ...string) Rule { return Rule{scopes: slices.Clone(scopes)} }

// AnyRole admits a caller who has at least one of the roles. "ADMIN" and
// "ROLE_ADMIN" name the same role. A scope of that name is not enough.
func AnyRole(roles ...string) Rule { return Rule{roles: withoutRolePrefix(roles)} }

// Admits reports whether id, which may be nil, satisfies the rule.
func (r Rule) Admits(id *Identity) bool {
	return id != nil && (overlap(r.scopes, id.Scopes) || overlap(r.roles, id.Roles))
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(s string) bool { return slices.Contains(b, s) })
}

// refusal says why the rule does not admit id, for the log.
func (r Rule) refusal(id *Identity) error {
	switch {
	case len(r.roles) == 0:
		return fmt.Errorf("the route needs one of the scopes %q, and the caller has %q", r.scopes, id.Scopes)
	case len(id.Roles) == 0:
		return fmt.Errorf("the route needs one of the roles %q, and the caller has none: roles come from the claim in "+
			"spring.security.oauth2.resourceserver.jwt.authorities-claim-name, with authority-prefix set to ROLE_", r.roles)
	}
	return fmt.Errorf("the route needs one of the roles %q, and the caller has %q", r.roles, id.Roles)
}

// Require returns a handler that runs h only for a [Caller] who satisfies all the
// rules. It answers 401 if there is no caller, even if nothing is configured to
// verify one, and 403 if a rule fails.
func Require(h http.Handler, rules ...Rule) http.Handler {
	rules = slices.Clone(rules)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := Caller(r.Context())
		if id == nil {
			w.Header().Set("WWW-Authenticate", "Bearer")
			httpapi.WriteError(w, r, denial.ErrUnauthorized.Wrap(errNoCaller))
			return
		}
		for _, rule := range rules {
			if !rule.Admits(id) {
				w.Header().Set("WWW-Authenticate", `Bearer error="insufficient_scope"`)
				httpapi.WriteError(w, r, denial.ErrForbidden.Wrap(rule.refusal(id)))
				return
			}
		}
		h.ServeHTTP(w, r)
	})
}
