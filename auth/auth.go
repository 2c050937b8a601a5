// Package auth verifies the credentials in an Authorization header: JSON Web
// Tokens, and the passwords of basic authentication. It takes the header's values,
// so it works for HTTP and gRPC alike. What an [Identity] may do is for the caller
// to decide.
package auth

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
)

// ErrUnavailable means that a token could not be checked, because its issuer's keys
// could not be fetched. The token may be valid, so answer 503 rather than 401.
var ErrUnavailable = errors.New("the issuer's keys could not be fetched")

// A Verifier checks credentials. It is safe for concurrent use, and needs no closing.
type Verifier struct {
	tokens *tokenVerifier // nil without JWT
	users  *userList      // nil without users
}

// New returns a Verifier, or a [*SettingError]. It does not contact the issuer.
func New(s Settings) (*Verifier, error) {
	tokens, err := newTokenVerifier(s.JWT)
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
	if err != nil || v.tokens == nil || next.tokens == nil {
		return next, err
	}
	if old, fresh := v.tokens.keys, next.tokens.keys; old != nil && fresh != nil && old.url == fresh.url && old.issuer == fresh.issuer {
		next.tokens.keys = old
	}
	return next, nil
}

// Verify checks the values of a request's Authorization header, of which there must
// be exactly one. It may block to fetch the issuer's keys or to hash a password.
// Its errors never quote the credentials.
func (v *Verifier) Verify(ctx context.Context, authorization []string) (*Identity, error) {
	if len(authorization) == 0 {
		return nil, errors.New("no Authorization header")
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
	return nil, errors.New("credentials of a kind that is not in use")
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
