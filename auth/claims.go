package auth

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

// The prefixes by which Spring Security tells scopes and roles apart.
const (
	scopePrefix = "SCOPE_"
	rolePrefix  = "ROLE_"
)

// A ClaimMapping says which of a token's claims give its subject, scopes and
// roles. A name such as "realm_access.roles" finds a nested claim, unless a claim
// has that whole name.
//
// With the zero value, the scopes are the values of scope, scp and authorities,
// and the roles are those values of authorities that start with ROLE_.
type ClaimMapping struct {
	// Subject names the claim to use in place of sub, user_name or client_id.
	Subject string
	// Authorities names the claims to use in place of scope, scp and authorities.
	// As in Spring Security, Prefix is put before each of their values. A result that
	// starts with ROLE_ is a role, and any other is a scope, without its SCOPE_.
	Authorities []string
	// Prefix is SCOPE_ if nil. If it is ROLE_, scope and scp still give the scopes.
	Prefix *string
	// Delimiter splits a claim that is one string. Nil means white space.
	Delimiter *regexp.Regexp
}

func (m ClaimMapping) subject(claims map[string]any) string {
	if m.Subject != "" {
		return claimText(findClaim(claims, m.Subject))
	}
	return cmp.Or(claimText(claims["sub"]), claimText(claims["user_name"]), claimText(claims["client_id"]))
}

func (m ClaimMapping) grants(claims map[string]any) (scopes, roles []string) {
	prefix := *cmp.Or(m.Prefix, new(scopePrefix))
	if len(m.Authorities) == 0 {
		// The authorities claim is that of Spring's earlier OAuth project.
		own, authorities := values(claims, m.Delimiter, "scope", "scp"), values(claims, nil, "authorities")
		_, ownRoles := splitAuthorities(prefix, own)
		_, roles = splitAuthorities("", authorities)
		scopes, roles = slices.Concat(own, authorities), slices.Concat(ownRoles, roles)
	} else {
		scopes, roles = splitAuthorities(prefix, values(claims, m.Delimiter, m.Authorities...))
		if prefix == rolePrefix {
			scopes = values(claims, nil, "scope", "scp")
		}
	}
	return slices.DeleteFunc(scopes, isNotWord), roles
}

func splitAuthorities(prefix string, values []string) (scopes, roles []string) {
	for _, value := range values {
		if role, ok := strings.CutPrefix(prefix+value, rolePrefix); ok {
			roles = append(roles, role)
		} else {
			scopes = append(scopes, strings.TrimPrefix(prefix+value, scopePrefix))
		}
	}
	return scopes, roles
}

// values returns the items of the named claims, each of which is a list or a string.
func values(claims map[string]any, delimiter *regexp.Regexp, names ...string) (all []string) {
	for _, name := range names {
		switch claim := findClaim(claims, name).(type) {
		case string:
			if delimiter == nil {
				all = append(all, strings.Fields(claim)...)
				break
			}
			for _, item := range delimiter.Split(claim, -1) {
				all = append(all, strings.TrimSpace(item))
			}
		case []any:
			for _, item := range claim {
				all = append(all, claimText(item))
			}
		}
	}
	return slices.DeleteFunc(all, func(s string) bool { return s == "" })
}

// findClaim returns the named claim, or nil. Any level's own name may hold dots.
func findClaim(claims map[string]any, name string) any {
	if claim, ok := claims[name]; ok {
		return claim
	}
	for i := range len(name) {
		if name[i] != '.' {
			continue
		}
		if inner, ok := claims[name[:i]].(map[string]any); ok {
			if claim := findClaim(inner, name[i+1:]); claim != nil {
				return claim
			}
		}
	}
	return nil
}

// claimText returns a string as it is, and any other claim as JSON.
func claimText(claim any) string {
	if text, ok := claim.(string); ok || claim == nil {
		return text
	}
	text, _ := json.Marshal(claim) // it was decoded from JSON
	return string(text)
}
