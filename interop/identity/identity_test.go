package identity

import (
	"testing"
	"time"

	"github.com/virga/virga/internal/test/mockissuer"
	"github.com/virga/virga/internal/test/spring"
)

type claims = mockissuer.Claims

const (
	ann     = "200 ann"
	nobody  = "200 nobody"
	missing = "401 Bearer"
	invalid = "401 Bearer invalid_token"
	denied  = "403 Bearer insufficient_scope"
)

func header(values ...string) func() []string { return func() []string { return values } }

func bearer(token string) func() []string { return header("Bearer " + token) }

func TestSameAnswersAsSpringSecurity(t *testing.T) {
	spring.Each(t, func(t *testing.T, g spring.Generation) {
		t.Parallel()
		issuer := mockissuer.New(t)
		servers := []server{defaults(issuer, mockissuer.New(t)), prefixedRoles(issuer), namedScopes(issuer), keycloak(issuer, g), opaque(issuer)}
		compare(t, g, append(servers, outages(issuer)...))
	})
}

func defaults(issuer, other *mockissuer.Issuer) server {
	with := func(c claims) func() []string { return bearer(issuer.JWT(c)) }
	// timed signs when the request is sent, which may be long after the test's start.
	timed := func(claim string, d time.Duration) func() []string {
		return func() []string { return with(claims{claim: time.Now().Add(d).Unix()})() }
	}
	token := issuer.JWT(nil)
	valid := bearer(token)
	return server{name: "defaults", keys: []string{"jwt.issuer-uri=" + issuer.URL}, checks: []check{
		{"no token", "GET /me", nil, missing, ""},
		{"no token", "GET /open", nil, nobody, ""},
		{"no token", "GET /admin", nil, missing, ""},
		{"no token", "GET /unknown", nil, missing, ""},
		{"no token", "POST /open", nil, missing, ""},
		{"no token", "OPTIONS /open", nil, missing, ""},
		{"preflight", "OPTIONS /me", nil, missing, ""},
		{"valid", "GET /me", valid, ann, ""},
		{"valid", "GET /open", valid, ann, ""},
		{"valid", "GET /unknown", valid, "404", ""},
		{"valid", "POST /open", valid, "405", ""},
		{"valid", "OPTIONS /me", valid, "200", ""},
		{"lower case", "GET /me", header("bearer " + token), ann, ""},
		{"in the query", "GET /me?access_token=" + token, nil, missing, ""},
		{"a password", "GET /me", header("Basic YTpi"), missing, ""},
		{"a password", "GET /open", header("Basic YTpi"), nobody, ""},
		{"not a JWT", "GET /me", bearer("text"), invalid, ""},
		{"not a JWT", "GET /open", bearer("text"), invalid, ""},
		{"empty", "GET /open", header("Bearer"), invalid, ""},
		{"two words", "GET /me", bearer("a b"), invalid, ""},
		{"another issuer's name", "GET /me", with(claims{"iss": other.URL}), invalid, ""},
		{"another issuer's key", "GET /me", bearer(other.JWT(claims{"iss": issuer.URL})), invalid, ""},
		{"an unknown key id", "GET /me", bearer(issuer.JWTWithHeader(claims{"kid": "2"}, nil)), invalid, ""},
		{"a logout token", "GET /me", bearer(issuer.JWTWithHeader(claims{"kid": "1", "typ": "logout+jwt"}, nil)), invalid, ""},
		{"no key id", "GET /me", bearer(issuer.JWTWithHeader(nil, nil)), ann, ""},
		{"just expired", "GET /me", timed("exp", -30*time.Second), ann, ""},
		{"expired", "GET /me", timed("exp", -62*time.Second), invalid, ""},
		{"almost valid", "GET /me", timed("nbf", 58*time.Second), ann, ""},
		{"not yet valid", "GET /me", timed("nbf", 90*time.Second), invalid, ""},
		{"no scope", "GET /read", valid, denied, ""},
		{"scope", "GET /read", with(claims{"scope": "write read"}), ann, ""},
		{"scp", "GET /read", with(claims{"scp": []string{"read"}}), ann, ""},
		{"scopes that look like roles", "GET /admin", with(claims{"scope": "ADMIN ROLE_ADMIN"}), denied, ""},

		{"no expiry", "GET /me", with(claims{"exp": nil}), invalid, ann},
		{"RFC 9068's type", "GET /me", bearer(issuer.JWTWithHeader(claims{"kid": "1", "typ": "at+jwt"}, nil)), ann, invalid},
		{"two headers", "GET /me", header("Bearer "+token, "Bearer text"), invalid, ann},
		{"scope and scp", "GET /read", with(claims{"scope": "write", "scp": "read"}), ann, denied},
		{"authorities", "GET /admin", with(claims{"authorities": []string{"ROLE_ADMIN"}}), ann, denied},
		{"an unclean path", "GET /open/../me", nil, missing, "400"},
	}}
}

func prefixedRoles(issuer *mockissuer.Issuer) server {
	with := func(auth string) func() []string {
		return bearer(issuer.JWT(claims{"aud": []string{"shop", "ledger"}, "sub": "42", "name": "ann", "scope": "read", "auth": auth}))
	}
	return server{name: "an empty prefix", keys: []string{
		"jwt.jwk-set-uri=" + issuer.KeysURL, "jwt.audiences=ledger", "jwt.principal-claim-name=name",
		"jwt.authorities-claim-name=auth", "jwt.authority-prefix=", "jwt.authorities-claim-delimiter=[,;]",
	}, checks: []check{
		{"role", "GET /admin", with("ROLE_USER;ROLE_ADMIN"), ann, ""},
		{"no prefix", "GET /admin", with("ADMIN"), denied, ""},
		{"scope", "GET /read", with("ROLE_USER,SCOPE_read"), ann, ""},
		{"the scope claim", "GET /read", with("ROLE_USER"), denied, ""},
		{"another audience", "GET /me", bearer(issuer.JWT(claims{"aud": "shop"})), invalid, ""},
		{"no audience", "GET /me", bearer(issuer.JWT(nil)), invalid, ""},
	}}
}

func namedScopes(issuer *mockissuer.Issuer) server {
	const claim = "https://shop.example/permissions"
	token := bearer(issuer.JWT(claims{claim: []string{"read", "ADMIN", "ROLE_ADMIN"}}))
	return server{name: "no prefix", keys: []string{"jwt.issuer-uri=" + issuer.URL, "jwt.authorities-claim-name=" + claim}, checks: []check{
		{"scope", "GET /read", token, ann, ""},
		{"not a role", "GET /admin", token, denied, ""},
		{"the scope claim", "GET /read", bearer(issuer.JWT(claims{"scope": "read"})), denied, ""},
	}}
}

// keycloak has a nested claim, which only Boot 4 can name.
func keycloak(issuer *mockissuer.Issuer, g spring.Generation) server {
	admin := claims{"roles": []string{"ADMIN"}}
	s := server{name: "Keycloak", keys: []string{"jwt.issuer-uri=" + issuer.URL, "jwt.authority-prefix=ROLE_"}, checks: []check{
		{"realm role", "GET /admin", bearer(issuer.JWT(claims{"realm_access": admin})), ann, ""},
		{"no role", "GET /admin", bearer(issuer.JWT(claims{"scope": "ADMIN"})), denied, ""},
		{"the scope claim", "GET /read", bearer(issuer.JWT(claims{"scope": "read"})), ann, denied},
	}}
	if g == spring.Boot3 {
		s.keys = append(s.keys, "jwt.authorities-claim-name=realm_access.roles")
		s.checks[0].inSpring = denied
		return s
	}
	s.keys = append(s.keys, "jwt.authorities-claim-expressions=[realm_access][roles],['resource_access']['my-shop']['roles']")
	s.checks = append(s.checks, check{"client role", "GET /admin", bearer(issuer.JWT(claims{"resource_access": claims{"my-shop": admin}})), ann, ""})
	return s
}

func opaque(issuer *mockissuer.Issuer) server {
	token, revoked := issuer.Opaque(claims{"scope": "write read"}), issuer.Opaque(nil)
	// Each side sees the token once while it is active.
	uses := 0
	revokedAfterUse := func() []string {
		if uses++; uses > 2 {
			issuer.Revoke(revoked)
		}
		return bearer(revoked)()
	}
	return server{name: "introspection", keys: []string{
		"opaquetoken.introspection-uri=" + issuer.IntrospectionURL,
		"opaquetoken.client-id=" + mockissuer.ClientID, "opaquetoken.client-secret=" + mockissuer.ClientSecret,
	}, checks: []check{
		{"no token", "GET /me", nil, missing, ""},
		{"active", "GET /read", bearer(token), ann, ""},
		{"no role", "GET /admin", bearer(token), denied, ""},
		{"unknown", "GET /me", bearer("unknown"), invalid, ""},
		{"unknown", "GET /open", bearer("unknown"), invalid, ""},
		{"no scope", "GET /read", revokedAfterUse, denied, ""},
		{"just revoked", "GET /me", revokedAfterUse, ann, invalid},
	}}
}

// outages must come last, since they take the issuer down.
func outages(issuer *mockissuer.Issuer) []server {
	down := func() { issuer.Down.Store(true) }
	return []server{
		{"no keys", []string{"jwt.jwk-set-uri=" + issuer.KeysURL}, down, []check{
			{"valid", "GET /me", bearer(issuer.JWT(nil)), "503", "500"},
			{"no token", "GET /open", nil, nobody, ""},
		}},
		{"no introspection", opaque(issuer).keys, down, []check{{"active", "GET /me", bearer(issuer.Opaque(nil)), "503", "500"}}},
	}
}
