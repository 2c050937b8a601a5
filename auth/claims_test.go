package auth

import (
	"encoding/json"
	"fmt"
	"regexp"
	"testing"
)

func TestClaimMapping(t *testing.T) {
	var claims map[string]any
	if err := json.Unmarshal([]byte(`{
		"sub": "42", "user": {"name": "ann"}, "scope": "read ROLE_FAKE", "authorities": ["ROLE_OLD", "audit"],
		"realm_access": {"roles": ["ADMIN", "Team Lead"]}, "resource_access": {"shop.example": {"roles": ["CLERK"]}},
		"https://shop.example/roles": ["VET"], "auth": "ROLE_USER, SCOPE_write,pets:read,", "count": 3
	}`), &claims); err != nil {
		t.Fatal(err)
	}
	role := new("ROLE_")
	for want, m := range map[string]ClaimMapping{
		`42 ["read" "ROLE_FAKE" "ROLE_OLD" "audit"] ["OLD"]`:                    {},
		`ann ["read" "ROLE_FAKE" "ROLE_OLD" "audit"] ["OLD"]`:                   {Subject: "user.name"},
		`42 ["read" "ROLE_FAKE" "ROLE_OLD" "audit"] ["read" "ROLE_FAKE" "OLD"]`: {Prefix: role},
		`42 ["ADMIN"] []`: {Authorities: []string{"realm_access.roles"}},
		`42 ["read" "ROLE_FAKE"] ["ADMIN" "Team Lead"]`: {Authorities: []string{"realm_access.roles"}, Prefix: role},
		`42 ["read" "ROLE_FAKE"] ["CLERK" "VET"]`:       {Authorities: []string{"resource_access.shop.example.roles", "https://shop.example/roles"}, Prefix: role},
		`42 ["write" "pets:read"] ["USER"]`:             {Authorities: []string{"auth"}, Prefix: new(""), Delimiter: regexp.MustCompile(",")},
		` [] []`:                                        {Subject: "sub.name", Authorities: []string{"count", "realm_access", "realm_access.roles.x", "."}},
	} {
		scopes, roles := m.grants(claims)
		if got := fmt.Sprintf("%s %q %q", m.subject(claims), scopes, roles); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
