// Package auth verifies credentials, and tells handlers who is calling.
//
// A [Verifier] checks the values of an Authorization header: a JSON Web Token, an
// opaque token or a password. A handler reads the resulting [Identity] with
// [Caller]. [Require] limits a route to some callers, and [Public] opens it to all.
// Package auth/resourceserver connects these to a service.
package auth

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
)

var (
	// ErrNoCredentials means that a request has no credentials of a kind that the
	// Verifier accepts.
	ErrNoCredentials = errors.New("no credentials of a kind that is in use")
	// ErrUnavailable means that a token could not be checked, because its issuer did
	// not answer. The token may be valid, so answer 503 rather than 401.
	ErrUnavailable = errors.New("the token's issuer is unavailable")
)

// A Verifier checks credentials. It is safe for concurrent use, and needs no closing.
type Verifier struct {
	tokens *tokenVerifier // nil without JWT or Introspection
	users  *userList      // nil without users
}

// New returns a Verifier, or a [*SettingError]. It does not contact the issuer.
func New(s Settings) (*Verifier, error) {
	tokens, err := newTokenVerifier(s)
	if err != nil {
		return nil, err
	}
	users, err := newUserList(s.Users)
	if err != nil {
		return nil, err
	}
	return &Verifier{tokens, users}, nil
}

// WithSettings is like [New], but the result shares the keys that v has fetched,
// if the issuer is the same. Settings can then change while the issuer is down.
func (v *Verifier) WithSettings(s Settings) (*Verifier, error) {
	next, err := New(s)
	if err == nil && v.tokens != nil && next.tokens != nil {
		next.tokens.inherit(v.tokens)
	}
	return next, err
}

// Verify checks the values of a request's Authorization header, of which there must
// be exactly one. It may block to ask the issuer or to hash a password.
// Its errors never quote the credentials.
func (v *Verifier) Verify(ctx context.Context, authorization []string) (*Identity, error) {
	if len(authorization) == 0 {
		return nil, ErrNoCredentials
	}
	if len(authorization) > 1 {
		// A backend might read a different one from the one verified.
		return nil, errors.New("more than one Authorization header")
	}
	scheme, credentials, _ := strings.Cut(authorization[0], " ")
	if v.tokens != nil && strings.EqualFold(scheme, "Bearer") {
		return v.tokens.verify(ctx, strings.TrimSpace(credentials))
	}
	r := http.Request{Header: http.Header{"Authorization": authorization}}
	if name, password, ok := r.BasicAuth(); ok && v.users != nil {
		return v.users.verify(ctx, name, password)
	}
	return nil, ErrNoCredentials
}

// Challenges returns the values of the WWW-Authenticate header for a 401 response:
// one for each scheme that v accepts.
func (v *Verifier) Challenges(realm string) []string {
	var challenges []string
	if v.tokens != nil {
		challenges = append(challenges, "Bearer")
	}
	if v.users != nil {
		challenges = append(challenges, "Basic realm="+strconv.Quote(realm)+`, charset="UTF-8"`)
	}
	return challenges
}
