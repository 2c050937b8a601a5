// Package tokenkeys reads the JWT keys of a Spring resource server, for gateways
// and services alike.
package tokenkeys

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/virga/virga/auth"
	"github.com/virga/virga/configcenter"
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
)

// All returns the keys that [JWT] reads.
func All() []string {
	return []string{keySet, issuer, keyFile, audiences, algorithms, algorithm, oldKeySet, keyOrSecret}
}

// Origins maps the field in an [auth.SettingError] to the keys that set it.
func Origins() map[string][]string {
	return map[string][]string{
		"JWT": All(), "JWT.Secret": {keyOrSecret}, "JWT.PublicKey": {keyFile, keyOrSecret}, "JWT.JWKSURL": {keySet, oldKeySet},
		"JWT.Issuer": {issuer}, "JWT.Audiences": {audiences}, "JWT.Algorithms": {algorithms, algorithm},
	}
}

// JWT reads which tokens are valid.
func JWT(r *keys.Reader) auth.JWT {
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

// IsOn reports whether j has anything to verify tokens by.
func IsOn(j auth.JWT) bool { return j.Secret+j.PublicKey+j.JWKSURL+j.Issuer != "" }

// RefuseEmpty is for settings that are not on. It records an error for each key that
// would turn them on but is empty, among Spring's and the others given. Most likely
// a variable was meant to be set, and passing everyone is the worst way to find out.
func RefuseEmpty(r *keys.Reader, others ...string) {
	for _, key := range append(others, keySet, issuer, keyFile, keyOrSecret, oldKeySet) {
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
func Service(r *keys.Reader) auth.JWT {
	before := len(r.Errors())
	j := JWT(r)
	if len(r.Errors()) > before {
		return j
	}
	if !IsOn(j) {
		RefuseEmpty(r)
	}
	_, err := auth.New(auth.Settings{JWT: j})
	if invalid, ok := errors.AsType[*auth.SettingError](err); ok {
		if p, found := First(r, Origins()[invalid.Field]); found {
			err = p.Errorf("%w", invalid.Err)
		}
	}
	r.Fail(err)
	return j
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
