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
)

const rolePrefix = "ROLE_"

// An Identity describes a client whose credentials were verified. It may be shared
// between requests and must not be changed.
type Identity struct {
	// Subject is the user's name, or the token's sub, user_name or client_id.
	Subject string
	// Scopes are the user's, or the token's scope, scp and authorities.
	Scopes []string
	// Roles are the authorities that start with ROLE_, without that prefix.
	Roles []string
	// Claims are the token's, with numbers as json.Number.
	Claims map[string]any

	header http.Header // for SetHeaders
}

func newIdentity(subject string, scopes []string) (*Identity, error) {
	if !isExactHeaderValue(subject) {
		return nil, errors.New("the name has a control character, or space at an end")
	}
	id := &Identity{Subject: subject, Scopes: scopes, header: http.Header{}}
	if subject != "" {
		id.header.Set(SubjectHeader, subject)
	}
	if len(scopes) > 0 {
		id.header.Set(ScopesHeader, strings.Join(scopes, " "))
	}
	return id, nil
}

// SetHeaders sets [SubjectHeader], [ScopesHeader] and the [JWT.ClaimHeaders] in h,
// where the identity has a value for them. It removes nothing: a proxy must first
// drop the headers of those names that its client sent.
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

func isScope(s string) bool {
	return s != "" && isExactHeaderValue(s) && !strings.ContainsAny(s, " \t")
}
