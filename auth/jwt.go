package auth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/virga/virga/internal/transport/httpurl"
)

const (
	// clockSkew is how far the issuer's clock may be from ours, as in Spring Security.
	clockSkew   = 60 * time.Second
	jwtCacheTTL = time.Minute
)

var errNothingToVerifyBy = errors.New("tokens are described, but there is no key or issuer to verify them by")

var (
	hmacAlgorithms    = []string{"HS256", "HS384", "HS512"}
	rsaAlgorithms     = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512"}
	ecdsaAlgorithms   = []string{"ES256", "ES384", "ES512"}
	ed25519Algorithms = []string{"EdDSA"}
)

// A jwtChecker checks the signature and the standard claims of JSON Web Tokens.
type jwtChecker struct {
	parser *jwt.Parser
	key    any     // a fixed key, or
	keys   *keySet // the issuer's
}

// newJWTChecker returns nil if s has no key or issuer.
func newJWTChecker(s JWT) (*jwtChecker, error) {
	if s.Secret+s.PublicKey+s.JWKSURL+s.Issuer == "" {
		if len(s.Audiences)+len(s.Algorithms) > 0 {
			return nil, settingError("JWT", errNothingToVerifyBy)
		}
		return nil, nil
	}
	v := new(jwtChecker)
	algorithms, err := v.findKey(s)
	if err != nil {
		return nil, err
	}
	for _, name := range s.Algorithms {
		if !slices.Contains(algorithms, name) {
			return nil, settingError("JWT.Algorithms", fmt.Errorf("%q does not fit the key, which takes %s", name, strings.Join(algorithms, ", ")))
		}
	}
	if len(s.Algorithms) > 0 {
		algorithms = slices.Clone(s.Algorithms)
	}
	options := []jwt.ParserOption{
		jwt.WithValidMethods(algorithms), jwt.WithExpirationRequired(), jwt.WithLeeway(clockSkew),
		jwt.WithIssuer(s.Issuer), jwt.WithJSONNumber(),
	}
	if len(s.Audiences) > 0 {
		options = append(options, jwt.WithAudience(slices.Clone(s.Audiences)...))
	}
	v.parser = jwt.NewParser(options...)
	return v, nil
}

// findKey sets the key and returns the algorithms that fit it. Leaving that to
// the token would let a public key be used as an HMAC secret.
func (v *jwtChecker) findKey(s JWT) (algorithms []string, err error) {
	switch {
	case s.Secret+s.PublicKey+s.JWKSURL != cmp.Or(s.Secret, s.PublicKey, s.JWKSURL):
		return nil, settingError("JWT", errors.New("give only one of a secret, a public key and a key set's URL"))
	case strings.Contains(s.Secret, "-----BEGIN"):
		return nil, settingError("JWT.Secret", errors.New("this is a PEM key, not a secret"))
	case s.Secret != "" && len(s.Secret) < sha256.Size:
		return nil, settingError("JWT.Secret", errors.New("a secret of under 32 bytes can be guessed from any token"))
	case s.Secret != "":
		v.key = []byte(s.Secret)
		return hmacAlgorithms, nil
	case s.PublicKey != "":
		pem := []byte(s.PublicKey)
		v.key, err = jwt.ParseRSAPublicKeyFromPEM(pem)
		if err == nil {
			return rsaAlgorithms, nil
		}
		v.key, err = jwt.ParseECPublicKeyFromPEM(pem)
		if err == nil {
			return ecdsaAlgorithms, nil
		}
		v.key, err = jwt.ParseEdPublicKeyFromPEM(pem)
		if err == nil {
			return ed25519Algorithms, nil
		}
		return nil, settingError("JWT.PublicKey", errors.New("want an RSA, ECDSA or Ed25519 public key in PEM"))
	}
	if _, err := httpurl.Parse(cmp.Or(s.JWKSURL, s.Issuer)); err != nil {
		if s.JWKSURL != "" {
			return nil, settingError("JWT.JWKSURL", err)
		}
		return nil, settingError("JWT.Issuer", err)
	}
	v.keys = newKeySet(s.JWKSURL, s.Issuer)
	return slices.Concat(rsaAlgorithms, ecdsaAlgorithms, ed25519Algorithms), nil
}

// accessTokenType matches RFC 9068's type, and issuers' own variants of it.
var accessTokenType = regexp.MustCompile(`(^|[/-])at\+jwt$`)

// check returns the claims of a valid token.
func (v *jwtChecker) check(ctx context.Context, text string) (jwt.MapClaims, error) {
	claims := jwt.MapClaims{}
	var keyErr error
	_, err := v.parser.ParseWithClaims(text, claims, func(t *jwt.Token) (key any, _ error) {
		if _, ok := t.Header["crit"]; ok {
			return nil, errors.ErrUnsupported
		}
		// The issuer signs other kinds of token too, such as logout+jwt (RFC 8725, section 3.11).
		kind, _ := t.Header["typ"].(string)
		if kind = strings.ToLower(kind); strings.HasSuffix(kind, "+jwt") && !accessTokenType.MatchString(kind) {
			return nil, errors.ErrUnsupported
		}
		key = v.key
		if v.keys != nil {
			key, keyErr = v.keys.keyFor(ctx, t)
		}
		return key, keyErr
	})
	if errors.Is(keyErr, ErrUnavailable) {
		return nil, keyErr
	}
	if err != nil {
		return nil, withoutToken(err)
	}
	return claims, nil
}

// withoutToken reduces an error to its kind, because its text may quote the token.
func withoutToken(err error) error {
	for _, kind := range []error{
		jwt.ErrTokenExpired, jwt.ErrTokenNotValidYet, jwt.ErrTokenInvalidIssuer, jwt.ErrTokenInvalidAudience,
		jwt.ErrTokenRequiredClaimMissing, jwt.ErrTokenSignatureInvalid, jwt.ErrTokenUnverifiable,
	} {
		if errors.Is(err, kind) {
			return kind
		}
	}
	return jwt.ErrTokenMalformed
}
