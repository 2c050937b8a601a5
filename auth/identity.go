package auth

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// The headers in which a proxy passes an [Identity] to a backend.
const (
	SubjectHeader = "X-Verified-Subject"
	// ScopesHeader holds the scopes, separated by spaces.
	ScopesHeader = "X-Verified-Scopes"
	// RolesHeader holds the roles in the same way, except for any with a space in it.
	RolesHeader = "X-Verified-Roles"
)

// An Identity describes a client whose credentials were verified. It may be shared
// between requests and must not be changed.
type Identity struct {
	// Subject, Scopes and Roles are the user's, or come from the token by the
	// [ClaimMapping]. Roles have no ROLE_ prefix.
	Subject string
	Scopes  []string
	Roles   []string
	// Claims are the token's, with numbers as json.Number.
	Claims map[string]any

	header http.Header // for SetHeaders
	token  *string     // a pointer, so that printing an Identity does not show it
}

func newIdentity(subject string, scopes, roles []string) (*Identity, error) {
	if !isExactHeaderValue(subject) {
		return nil, errors.New("the name has a control character, or space at an end")
	}
	id := &Identity{Subject: subject, Scopes: scopes, Roles: roles, header: http.Header{}}
	if subject != "" {
		id.header.Set(SubjectHeader, subject)
	}
	if len(scopes) > 0 {
		id.header.Set(ScopesHeader, strings.Join(scopes, " "))
	}
	if words := slices.DeleteFunc(slices.Clone(roles), isNotWord); len(words) > 0 {
		id.header.Set(RolesHeader, strings.Join(words, " "))
	}
	return id, nil
}

// Token returns the bearer token that was verified. It returns "" for a user with a
// password, and if id is nil.
func (id *Identity) Token() string {
	if id == nil || id.token == nil {
		return ""
	}
	return *id.token
}

// SetHeaders sets [SubjectHeader], [ScopesHeader], [RolesHeader] and the
// [JWT.ClaimHeaders] in h, where the identity has a value for them. It removes nothing:
// a proxy must first drop the headers of those names that its client sent.
func (id *Identity) SetHeaders(h http.Header) {
	for name, values := range id.header {
		h[name] = slices.Clone(values)
	}
}

// isExactHeaderValue reports whether a backend would get exactly value. A subject
// "admin " must not arrive as "admin".
func isExactHeaderValue(value string) bool {
	return httpguts.ValidHeaderFieldValue(value) && strings.TrimSpace(value) == value
}

// isNotWord reports whether s cannot be an item of a header that spaces separate.
func isNotWord(s string) bool {
	return s == "" || !isExactHeaderValue(s) || strings.ContainsAny(s, " \t")
}

func withoutRolePrefix(roles []string) (bare []string) {
	for _, role := range roles {
		bare = append(bare, strings.TrimPrefix(role, rolePrefix))
	}
	return bare
}
