package auth

import (
	"context"
	"crypto/sha256"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const maxTokenBytes = 16 << 10

// bearerSyntax is RFC 6750's.
var bearerSyntax = regexp.MustCompile(`^[\w.~+/-]+=*$`)

// A tokenVerifier turns bearer tokens into identities. It has either a
// jwtChecker or an introspector.
type tokenVerifier struct {
	jwt          *jwtChecker
	introspector *introspector

	mapping      ClaimMapping
	claimHeaders map[string]string
	cache        *tokenCache
}

// newTokenVerifier returns nil if s has nothing to verify tokens by.
func newTokenVerifier(s Settings) (_ *tokenVerifier, err error) {
	v := &tokenVerifier{mapping: s.Claims, claimHeaders: maps.Clone(s.JWT.ClaimHeaders), cache: newTokenCache()}
	v.mapping.Authorities = slices.Clone(s.Claims.Authorities)
	if v.jwt, err = newJWTChecker(s.JWT); err != nil {
		return nil, err
	}
	if v.introspector, err = newIntrospector(s.Introspection); err != nil {
		return nil, err
	}
	switch {
	case v.jwt != nil && v.introspector != nil:
		return nil, settingError("Introspection.URL", errors.New("tokens are verified either as JWTs or by introspection; remove the settings of one"))
	case v.jwt != nil || v.introspector != nil:
		return v, nil
	case len(v.claimHeaders) > 0:
		return nil, settingError("JWT", errNothingToVerifyBy)
	case len(s.Claims.Authorities) > 0:
		return nil, settingError("Claims.Authorities", errNothingToVerifyBy)
	}
	return nil, nil
}

// inherit takes over what old has fetched or opened, where the settings allow.
func (v *tokenVerifier) inherit(old *tokenVerifier) {
	if v.jwt != nil && old.jwt != nil {
		if keys, fresh := old.jwt.keys, v.jwt.keys; keys != nil && fresh != nil && keys.url == fresh.url && keys.issuer == fresh.issuer {
			v.jwt.keys = keys
		}
	}
	if v.introspector != nil && old.introspector != nil {
		v.introspector.client = old.introspector.client
	}
}

func (v *tokenVerifier) verify(ctx context.Context, text string) (*Identity, error) {
	if len(text) > maxTokenBytes {
		return nil, jwt.ErrTokenMalformed
	}
	key := sha256.Sum256([]byte(text))
	if id := v.cache.get(key); id != nil {
		return id, nil
	}
	var (
		claims jwt.MapClaims
		err    error
	)
	entry := cachedToken{bytes: len(text)}
	switch {
	case v.jwt != nil:
		entry.until = time.Now().Add(jwtCacheTTL)
		claims, err = v.jwt.check(ctx, text)
	case bearerSyntax.MatchString(text):
		entry.until = time.Now().Add(v.introspector.CacheTTL)
		claims, err = v.introspector.check(ctx, text)
		entry.bytes += len(claimText(claims))
	default:
		err = jwt.ErrTokenMalformed
	}
	if err != nil {
		return nil, err
	}
	if entry.identity, err = v.identityOf(claims); err != nil {
		return nil, err
	}
	entry.identity.token = new(strings.Clone(text))
	if expiry, _ := claims.GetExpirationTime(); expiry != nil && expiry.Before(entry.until) {
		entry.until = expiry.Time
	}
	v.cache.add(key, entry)
	return entry.identity, nil
}

func (v *tokenVerifier) identityOf(claims map[string]any) (*Identity, error) {
	scopes, roles := v.mapping.grants(claims)
	id, err := newIdentity(v.mapping.subject(claims), scopes, roles)
	if err != nil {
		return nil, err
	}
	id.Claims = claims
	for name, header := range v.claimHeaders {
		if text := claimText(findClaim(claims, name)); text != "" && isExactHeaderValue(text) {
			id.header.Set(header, text)
		}
	}
	return id, nil
}
