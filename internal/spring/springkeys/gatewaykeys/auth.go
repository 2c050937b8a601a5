package gatewaykeys

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/virga/virga/gateway"
	"github.com/virga/virga/internal/spring/props"
	keys "github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/spring/springkeys/tokenkeys"
)

const authKeys = gatewayKeys + "auth."

func (r gatewayReader) auth() gateway.Auth {
	auth := r.tokens()
	r.Accept(authKeys+"users", authKeys+"rules") // present when they are empty
	for i, index := range r.items(authKeys + "users") {
		field, key := fmt.Sprintf("Auth.Users[%d]", i), authKeys+"users."+index
		auth.Users = append(auth.Users, gateway.User{
			Name:     r.text("", field, key+".name"),
			Password: keys.Or(r.Reader, "", keys.Text, r.track("", field, key+".password")...),
			Scopes:   r.list("", field, key+".scopes"),
			Roles:    r.list("", field, key+".roles"),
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
			Roles:   r.list("", field, key+".roles"),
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

// tokens reads Spring's keys, and virga's own, which outrank them.
func (r gatewayReader) tokens() gateway.Auth {
	const secret, publicKey = authKeys + "jwt.secret", authKeys + "jwt.public-key"
	s := tokenkeys.Read(r.Reader)
	j := &s.JWT
	j.Secret = cmp.Or(keys.Or(r.Reader, "", keys.Text, r.track("", "Auth.JWT.Secret", secret)...), j.Secret)
	j.PublicKey = cmp.Or(r.text("", "Auth.JWT.PublicKey", publicKey), j.PublicKey)
	j.ClaimHeaders = r.Map(r.track("", "Auth.JWT.ClaimHeaders", authKeys+"jwt.claim-headers")[0])
	r.track("", "Auth.JWT", authKeys+"jwt")
	for field, from := range tokenkeys.Origins() {
		r.track("", "Auth."+field, from...)
	}
	if !tokenkeys.IsOn(s) {
		tokenkeys.RefuseEmpty(r.Reader, secret, publicKey)
	}
	return gateway.Auth{JWT: s.JWT, Introspection: s.Introspection, Claims: s.Claims}
}
