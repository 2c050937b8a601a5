package fromopenapi

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

// maxCombinations bounds the ways to satisfy a method's scope directives, each of
// which gen lists in its document.
const maxCombinations = 256

// security returns the directives that say who may call op. Where they cannot say
// what the document does, they allow less.
func (doc *document) security(op *openapi3.Operation) (c comment) {
	requirements := doc.Security
	if op.Security != nil {
		requirements = *op.Security
	}
	isAnonymous := func(r openapi3.SecurityRequirement) bool { return len(r) == 0 }
	switch {
	case op.Security != nil && len(requirements) == 0, slices.ContainsFunc(requirements, isAnonymous):
		c.direct("public")
		return c
	// springdoc knows only the rules that an annotation repeats, so silence opens nothing.
	case len(requirements) == 0 && len(doc.Components.SecuritySchemes) > 0:
		c.note("the document names no security for this; add //virga:public if it needs no token")
	}

	var alternatives [][]string // each lists scopes that are all needed
	for _, requirement := range requirements {
		var scopes []string
		takesToken := false
		for _, name := range slices.Sorted(maps.Keys(requirement)) {
			if !isBearer(doc.Components.SecuritySchemes[name]) {
				c.note("the security scheme %s is not a bearer token; send it with client.WithInterceptors, and check it in middleware", name)
				continue
			}
			takesToken = true
			for _, scope := range requirement[name] {
				if !isWord(scope) {
					c.note("the scope %q cannot be written in a directive, so no token has the one below", scope)
					scope = "invalid:" + url.QueryEscape(scope)
				}
				scopes = append(scopes, scope)
			}
		}
		if takesToken {
			alternatives = append(alternatives, scopes)
		}
	}
	clauses, ok := allOfAny(alternatives)
	if !ok {
		c.note("the document allows more combinations of scopes than the first, which is below")
		clauses, _ = allOfAny(alternatives[:1])
	}
	for _, clause := range clauses {
		c.require(clause)
	}
	return c
}

// require adds the directive for a caller who has any of the authorities.
func (c *comment) require(authorities []string) {
	var scopes, roles []string
	for _, name := range authorities {
		if role, ok := strings.CutPrefix(name, "ROLE_"); ok && isWord(role) {
			roles = append(roles, role)
		} else {
			scopes = append(scopes, name)
		}
	}
	if len(scopes) == 0 {
		c.direct("role", strings.Join(roles, " "))
		return
	}
	c.direct("scope", strings.Join(scopes, " "))
	if len(roles) > 0 {
		c.note("the document also accepts the role %s in place of a scope", strings.Join(roles, " or "))
	}
}

// isBearer is true for a scheme that is not declared, as in many springdoc documents.
func isBearer(ref *openapi3.SecuritySchemeRef) bool {
	if ref == nil || ref.Value == nil {
		return true
	}
	s := ref.Value
	return s.Type == "oauth2" || s.Type == "openIdConnect" || s.Type == "http" && strings.EqualFold(s.Scheme, "bearer")
}

// allOfAny turns "all scopes of any alternative" into "any scope of each clause".
// It reports false if that would take too many.
func allOfAny(alternatives [][]string) (clauses [][]string, ok bool) {
	if len(alternatives) > 0 {
		clauses = [][]string{nil}
	}
	for _, scopes := range alternatives {
		var next [][]string
		for _, clause := range clauses {
			for _, scope := range scopes {
				wider := clause
				if !slices.Contains(clause, scope) {
					wider = append(slices.Clip(clause), scope)
				}
				// A clause adds nothing beside one that it contains.
				if !slices.ContainsFunc(next, func(other []string) bool { return containsAll(wider, other) }) {
					next = append(slices.DeleteFunc(next, func(other []string) bool { return containsAll(other, wider) }), wider)
				}
			}
		}
		clauses = next
		combinations := 1
		for _, clause := range clauses {
			if combinations *= len(clause); combinations > maxCombinations {
				return nil, false
			}
		}
	}
	return clauses, true
}

func containsAll(list, items []string) bool {
	return !slices.ContainsFunc(items, func(item string) bool { return !slices.Contains(list, item) })
}
