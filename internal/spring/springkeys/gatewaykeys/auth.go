package gatewaykeys

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/virga/virga/gateway"
	"github.com/virga/virga/internal/spring/props"
	keys "github.com/virga/virga/internal/spring/springkeys"
)

const (
	authKeys = gatewayKeys + "auth."
	// Spring Security's keys, and those of the OAuth project before it.
	jwtKeys      = "spring.security.oauth2.resourceserver.jwt."
	oldOAuthKeys = "security.oauth2.resource."
)

// TokenKeys returns those of Spring's resource server keys that a gateway enforces.
func TokenKeys() []string {
	return []string{
		jwtKeys + "jwk-set-uri", jwtKeys + "issuer-uri", jwtKeys + "public-key-location", jwtKeys + "audiences",
		jwtKeys + "jws-algorithms", jwtKeys + "jws-algorithm", oldOAuthKeys + "jwk.key-set-uri", oldOAuthKeys + "jwt.key-value",
	}
}

func (r gatewayReader) auth() gateway.Auth {
	auth := gateway.Auth{JWT: r.jwt()}
	r.Accept(authKeys+"users", authKeys+"rules") // present when they are empty
	for i, index := range r.items(authKeys + "users") {
		field, key := fmt.Sprintf("Auth.Users[%d]", i), authKeys+"users."+index
		auth.Users = append(auth.Users, gateway.User{
			Name:     r.text("", field, key+".name"),
			Password: keys.Or(r.Reader, "", keys.Text, r.track("", field, key+".password")...),
			Scopes:   r.list("", field, key+".scopes"),
		})
	}
	r.track("", "Auth.Rules", authKeys+"rules")
	for i, index := range r.items(authKeys + "rules") {
		field, key := fmt.Sprintf("Auth.Rules[%d]", i), authKeys+"rules."+index
		auth.Rules = append(auth.Rules, gateway.Rule{
			Path:    r.text("", field, key+".path"),
			Methods: r.list("", field, key+".methods"),
			Public:  keys.Or(r.Reader, false, keys.Bool, r.track("", field, key+".public")...),
			Scopes:  r.list("", field, key+".scopes"),
		})
	}
	// A misspelt key here would leave a door open, so a warning is not enough.
	for _, p := range r.Unread() {
		if strings.HasPrefix(props.Canonical(p.Key), authKeys) {
			r.Fail(p.Errorf("there is no such key"))
		}
	}
	return auth
}

// items returns the indexes of a list of maps.
func (r gatewayReader) items(key string) []string {
	if p, ok := r.Lookup(key); ok {
		r.Fail(p.Errorf("want a list of entries, not a single value"))
	}
	return r.Names(key)
}

func (r gatewayReader) jwt() gateway.JWT {
	j := gateway.JWT{
		Secret:       keys.Or(r.Reader, "", keys.Text, r.track("", "Auth.JWT.Secret", authKeys+"jwt.secret")...),
		PublicKey:    r.text("", "Auth.JWT.PublicKey", authKeys+"jwt.public-key"),
		JWKSURL:      r.text("", "Auth.JWT.JWKSURL", jwtKeys+"jwk-set-uri", oldOAuthKeys+"jwk.key-set-uri"),
		Issuer:       r.text("", "Auth.JWT.Issuer", jwtKeys+"issuer-uri"),
		Audiences:    r.list("", "Auth.JWT.Audiences", jwtKeys+"audiences"),
		Algorithms:   r.list("", "Auth.JWT.Algorithms", jwtKeys+"jws-algorithms", jwtKeys+"jws-algorithm"),
		ClaimHeaders: r.Map(r.track("", "Auth.JWT.ClaimHeaders", authKeys+"jwt.claim-headers")[0]),
	}
	r.track("", "Auth.JWT", authKeys+"jwt", jwtKeys, oldOAuthKeys+"jwt", oldOAuthKeys+"jwk")
	j.PublicKey = cmp.Or(j.PublicKey, keys.Or(r.Reader, "", keys.From(readKeyFile), r.track("", "Auth.JWT.PublicKey", jwtKeys+"public-key-location")...))

	const either = oldOAuthKeys + "jwt.key-value"
	if value := keys.Or(r.Reader, "", keys.Text, either); strings.Contains(value, "-----BEGIN") {
		r.track("", "Auth.JWT.PublicKey", either)
		j.PublicKey = cmp.Or(j.PublicKey, value)
	} else {
		r.track("", "Auth.JWT.Secret", either)
		j.Secret = cmp.Or(j.Secret, value)
	}

	if j.Secret+j.PublicKey+j.JWKSURL+j.Issuer == "" {
		// Most likely a variable that was meant to be set. Passing everyone
		// would be the worst way to find out.
		for _, key := range []string{
			authKeys + "jwt.secret", authKeys + "jwt.public-key", jwtKeys + "jwk-set-uri", jwtKeys + "issuer-uri",
			jwtKeys + "public-key-location", either, oldOAuthKeys + "jwk.key-set-uri",
		} {
			if p, ok := r.Snapshot().Lookup(key); ok && p.Err == nil && strings.TrimSpace(p.Value) == "" {
				r.Fail(p.Errorf("the value is empty; give one, or remove the key to verify no tokens"))
			}
		}
	}
	return j
}

func readKeyFile(location string) (string, error) {
	pem, err := os.ReadFile(strings.TrimPrefix(strings.TrimPrefix(location, "classpath:"), "file:"))
	if err == nil && len(pem) == 0 {
		err = fmt.Errorf("%s is empty", location)
	}
	return string(pem), err
}
