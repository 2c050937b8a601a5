// Package tokenkeys reads the keys of a Spring resource server, for gateways and
// services alike, and those that give outgoing calls a token.
package tokenkeys

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/virga/virga/auth"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/javaregex"
	keys "github.com/virga/virga/internal/spring/springkeys"
)

// Spring Security's keys, and those of the OAuth project before it.
const (
	prefix      = "spring.security.oauth2.resourceserver.jwt."
	keySet      = prefix + "jwk-set-uri"
	issuer      = prefix + "issuer-uri"
	keyFile     = prefix + "public-key-location"
	audiences   = prefix + "audiences"
	algorithms  = prefix + "jws-algorithms"
	algorithm   = prefix + "jws-algorithm"
	oldKeySet   = "security.oauth2.resource.jwk.key-set-uri"
	keyOrSecret = "security.oauth2.resource.jwt.key-value"

	principal       = prefix + "principal-claim-name"
	claimName       = prefix + "authorities-claim-name"
	expressions     = prefix + "authorities-claim-expressions"
	delimiter       = prefix + "authorities-claim-delimiter"
	authorityPrefix = prefix + "authority-prefix"

	opaque        = "spring.security.oauth2.resourceserver.opaquetoken."
	introspection = opaque + "introspection-uri"
	clientID      = opaque + "client-id"
	clientSecret  = opaque + "client-secret"
	cacheTTL      = "virga.auth.introspection.cache-ttl"
)

// All returns the keys that [Read] reads.
func All() []string {
	return append(jwtKeys(), introspection, clientID, clientSecret, claimName, expressions, delimiter, authorityPrefix, principal, cacheTTL)
}

func jwtKeys() []string {
	return []string{keySet, issuer, keyFile, audiences, algorithms, algorithm, oldKeySet, keyOrSecret}
}

// Origins maps the field in an [auth.SettingError] to the keys that set it.
func Origins() map[string][]string {
	return map[string][]string{
		"JWT": jwtKeys(), "JWT.Secret": {keyOrSecret}, "JWT.PublicKey": {keyFile, keyOrSecret}, "JWT.JWKSURL": {keySet, oldKeySet},
		"JWT.Issuer": {issuer}, "JWT.Audiences": {audiences}, "JWT.Algorithms": {algorithms, algorithm},
		"Introspection": {clientID, clientSecret}, "Introspection.URL": {introspection}, "Claims.Authorities": {claimName, expressions},
	}
}

// Read reads which tokens are valid, and what their claims mean.
func Read(r *keys.Reader) auth.Settings {
	return auth.Settings{JWT: readJWT(r), Introspection: readIntrospection(r), Claims: readClaims(r)}
}

func readIntrospection(r *keys.Reader) auth.Introspection {
	s := auth.Introspection{
		URL:          strings.TrimSpace(keys.Or(r, "", keys.Text, introspection)),
		ClientID:     keys.Or(r, "", keys.Text, clientID),
		ClientSecret: keys.Or(r, "", keys.Text, clientSecret),
	}
	if s.URL != "" {
		s.CacheTTL = 30 * time.Second
	}
	keys.Set(r, &s.CacheTTL, keys.Duration(time.Second, 0), cacheTTL)
	return s
}

func readJWT(r *keys.Reader) auth.JWT {
	j := auth.JWT{
		PublicKey: keys.Or(r, "", keys.From(readKeyFile), keyFile),
		JWKSURL:   strings.TrimSpace(keys.Or(r, "", keys.Text, keySet, oldKeySet)),
		Issuer:    strings.TrimSpace(keys.Or(r, "", keys.Text, issuer)),
	}
	j.Audiences, _ = keys.List(r, keys.Text, audiences)
	j.Algorithms, _ = keys.List(r, keys.Text, algorithms, algorithm)
	if value := keys.Or(r, "", keys.Text, keyOrSecret); strings.Contains(value, "-----BEGIN") {
		j.PublicKey = cmp.Or(j.PublicKey, value)
	} else {
		j.Secret = value
	}
	return j
}

func readClaims(r *keys.Reader) auth.ClaimMapping {
	m := auth.ClaimMapping{
		Subject:   strings.TrimSpace(keys.Or(r, "", keys.Text, principal)),
		Prefix:    keys.Opt(r, keys.Text, authorityPrefix),
		Delimiter: keys.Or(r, nil, keys.From(compileDelimiter), delimiter),
	}
	if _, present := r.Snapshot().Lookup(authorityPrefix); present && m.Prefix == nil {
		m.Prefix = new("") // for values that have their prefix already
	}
	m.Authorities, _ = keys.List(r, keys.From(claimOfExpression), expressions)
	if name := strings.TrimSpace(keys.Or(r, "", keys.Text, claimName)); name != "" {
		if len(m.Authorities) > 0 {
			r.Failf(claimName, "give either this key or authorities-claim-expressions")
		}
		m.Authorities = []string{name}
	}
	return m
}

func compileDelimiter(java string) (*regexp.Regexp, error) {
	expr, err := javaregex.Translate(java)
	if err != nil {
		return nil, err
	}
	return regexp.Compile(expr)
}

// selector matches one step of a SpEL expression: [name], ['name'], ["name"] or .name.
var selector = regexp.MustCompile(`^(?:\[\s*(?:(\w+)|'([^']+)'|"([^"]+)")\s*\]|\.?(\w+))`)

// claimOfExpression returns the name of the claim that a SpEL expression selects.
func claimOfExpression(expr string) (string, error) {
	var levels []string
	for rest := strings.TrimSpace(expr); rest != "" || levels == nil; {
		m := selector.FindStringSubmatch(rest)
		if m == nil {
			return "", errors.New("an expression can only select a claim, as [realm_access][roles] does")
		}
		levels, rest = append(levels, cmp.Or(m[1:]...)), rest[len(m[0]):]
	}
	return strings.Join(levels, "."), nil
}

// IsOn reports whether s has anything to verify tokens by.
func IsOn(s auth.Settings) bool {
	return s.JWT.Secret+s.JWT.PublicKey+s.JWT.JWKSURL+s.JWT.Issuer+s.Introspection.URL != ""
}

// RefuseEmpty is for settings that are not on. It records an error for each key that
// would turn them on but is empty, among Spring's and the others given. Most likely
// a variable was meant to be set, and passing everyone is the worst way to find out.
func RefuseEmpty(r *keys.Reader, others ...string) {
	for _, key := range append(others, keySet, issuer, keyFile, keyOrSecret, oldKeySet, introspection) {
		if p, ok := r.Snapshot().Lookup(key); ok && p.Err == nil && strings.TrimSpace(p.Value) == "" {
			r.Fail(p.Errorf("the value is empty; give one, or remove the key to verify no tokens"))
		}
	}
}

func readKeyFile(location string) (string, error) {
	pem, err := os.ReadFile(strings.TrimPrefix(strings.TrimPrefix(location, "classpath:"), "file:"))
	if err == nil && len(pem) == 0 {
		err = fmt.Errorf("%s is empty", location)
	}
	return string(pem), err
}

// Service reads and validates the keys for a service, which has no others for tokens.
func Service(r *keys.Reader) auth.Settings {
	before := len(r.Errors())
	s := Read(r)
	if len(r.Errors()) > before {
		return s
	}
	if !IsOn(s) {
		RefuseEmpty(r)
	}
	_, err := auth.New(s)
	if invalid, ok := errors.AsType[*auth.SettingError](err); ok {
		if p, found := First(r, Origins()[invalid.Field]); found {
			err = p.Errorf("%w", invalid.Err)
		}
	}
	r.Fail(err)
	return s
}

// First returns the first property at or below one of the keys.
func First(r *keys.Reader, among []string) (configcenter.Property, bool) {
	for _, key := range among {
		for p := range r.Snapshot().All(key) {
			return p, true
		}
	}
	return configcenter.Property{}, false
}
