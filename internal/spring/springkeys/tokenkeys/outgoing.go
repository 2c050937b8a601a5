package tokenkeys

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/internal/spring/props"
	keys "github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/transport/httpurl"
)

const (
	services          = "virga.client.services"
	registrations     = "spring.security.oauth2.client.registration"
	providers         = "spring.security.oauth2.client.provider"
	feignEnabled      = "spring.cloud.openfeign.oauth2.enabled"
	feignRegistration = "spring.cloud.openfeign.oauth2.client-registration-id"

	clientCredentials = "client_credentials"
)

// Calls says which outgoing calls get which token.
type Calls struct {
	// Services holds the services that virga's keys name, for calls of any kind.
	Services ByService[Grant]
	// Typed holds the services that OpenFeign's keys name, for typed calls.
	Typed ByService[Registration]
	// OtherTyped, unless nil, is for typed calls to any other service without a fixed URL.
	OtherTyped *Registration
}

// ByService holds values for services. Unlike in other keys, user-service and
// userservice are two names, so that neither gets the other's token.
type ByService[T any] map[serviceName]T

type serviceName struct {
	text   string
	folded bool // it comes from a variable, which cannot spell a dash
}

// For returns the value for a service, whose name must be in lower case.
func (b ByService[T]) For(service string) (value T, ok bool) {
	if value, ok = b[serviceName{text: service}]; !ok {
		value, ok = b[serviceName{names.Fold(service), true}]
	}
	return value, ok
}

// plainVariable matches the source of a variable whose name has no dots or dashes.
var plainVariable = regexp.MustCompile(`^environment variable \w+$`)

// nameIn returns the name as p spells it, after prefix and before the last levels of its key.
func nameIn(p configcenter.Property, prefix string, last int, name string) serviceName {
	levels, first := props.Split(p.Key), len(props.Split(prefix))
	if plainVariable.MatchString(p.Source) && !strings.HasSuffix(p.Source, "SPRING_APPLICATION_JSON") || len(levels) <= first+last {
		return serviceName{names.Fold(name), true}
	}
	return serviceName{text: strings.ToLower(strings.Join(levels[first:len(levels)-last], "."))}
}

// A Grant is the token of one service. The zero Grant is no token.
type Grant struct {
	Relay        bool
	Registration *Registration
}

// A Registration says how to get a token by client credentials.
type Registration struct {
	Name                   string
	ClientID, ClientSecret string
	// SecretInBody sends the credentials as form fields, in place of a header.
	SecretInBody bool
	// Scopes are separated by spaces.
	Scopes string
	// Issuer is used to discover TokenURL if that is empty.
	TokenURL, Issuer string
}

// Outgoing reads which calls get a token. It reads only the registrations in use, since
// a shared file may have others, whose secrets this service is not given.
func Outgoing(r *keys.Reader) Calls {
	c := Calls{Services: ByService[Grant]{}, Typed: ByService[Registration]{}}
	for _, service := range r.Names(services, "oauth2") {
		key := services + "." + service + ".oauth2."
		relay, stated := keys.Get(r, keys.Bool, key+"relay")
		g := Grant{Relay: relay, Registration: namedRegistration(r, key+"registration")}
		if g.Relay && g.Registration != nil {
			r.Failf(key+"relay", "a service gets either the caller's token or a registration's; remove one of the keys")
		}
		if stated || g.Registration != nil {
			p, _ := r.Lookup(key+"registration", key+"relay")
			c.Services[nameIn(p, services, 2, service)] = g
		}
	}
	if !keys.Or(r, false, keys.Bool, feignEnabled) {
		r.Accept(feignRegistration)
		return c
	}
	if c.OtherTyped = namedRegistration(r, feignRegistration); c.OtherTyped != nil {
		return c
	}
	for _, name := range r.Names(registrations, "authorization-grant-type") {
		if grantType(r, name) == clientCredentials {
			p, _ := r.Lookup(registrations + "." + name + ".authorization-grant-type")
			c.Typed[nameIn(p, registrations, 1, name)] = registration(r, name)
		}
	}
	return c
}

// FirstOutgoing returns a property that gives calls a token.
func FirstOutgoing(r *keys.Reader) (configcenter.Property, bool) {
	switches := []string{feignEnabled}
	for _, service := range r.Names(services, "oauth2") {
		switches = append(switches, services+"."+service+".oauth2.relay", services+"."+service+".oauth2.registration")
	}
	for _, key := range switches {
		p, found := r.Lookup(key)
		if on, err := p.Bool(); found && (on || err != nil) {
			return p, true
		}
	}
	return configcenter.Property{}, false
}

// namedRegistration reads the registration that key names. It returns nil if key is not set.
func namedRegistration(r *keys.Reader, key string) *Registration {
	name := strings.TrimSpace(keys.Or(r, "", keys.Text, key))
	if name == "" {
		return nil
	}
	if grantType(r, name) != clientCredentials {
		r.Failf(key, "%s.%s.authorization-grant-type must be %s", registrations, name, clientCredentials)
		return nil
	}
	return new(registration(r, name))
}

func grantType(r *keys.Reader, name string) string {
	return strings.ToLower(strings.TrimSpace(keys.Or(r, "", keys.Text, registrations+"."+name+".authorization-grant-type")))
}

func registration(r *keys.Reader, name string) Registration {
	key, before := registrations+"."+name+".", len(r.Errors())
	provider := providers + "." + cmp.Or(strings.TrimSpace(keys.Or(r, "", keys.Text, key+"provider")), name) + "."
	inBody := map[string]bool{"client_secret_basic": false, "client_secret_post": true, "basic": false, "post": true}
	scopes, _ := keys.List(r, keys.Text, key+"scope")
	reg := Registration{
		Name:         name,
		ClientID:     keys.Or(r, "", keys.Text, key+"client-id"),
		ClientSecret: keys.Or(r, "", keys.Text, key+"client-secret"),
		SecretInBody: keys.Or(r, false, keys.OneOf(inBody), key+"client-authentication-method"),
		Scopes:       strings.Join(scopes, " "),
		TokenURL:     keys.Or(r, "", keys.From(checkURL), provider+"token-uri"),
		Issuer:       keys.Or(r, "", keys.From(checkURL), provider+"issuer-uri"),
	}
	switch {
	case len(r.Errors()) > before:
	case reg.ClientID == "":
		r.Failf(key+"client-id", "the registration needs a client id")
	case reg.TokenURL+reg.Issuer == "":
		r.Failf(key+"client-id", "the registration needs %stoken-uri or issuer-uri", provider)
	}
	return reg
}

func checkURL(text string) (string, error) {
	text = strings.TrimSpace(text)
	_, err := httpurl.Parse(text)
	return text, err
}
