package springkeys

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/virga/virga/access"
	"github.com/virga/virga/configcenter"
)

// ErrUnenforced is in the error about a key that protects something in Spring
// and would not here.
var ErrUnenforced = errors.New("virga does not enforce this key")

// A protection is a family of Spring's keys that virga has no reader to enforce.
type protection struct {
	// keys, with spaces between, each stand for themselves and all keys below. One
	// level may be *, which is a name. harmless lists the exceptions.
	keys, harmless string
	// parts are the programs in which the keys protect something. Nil means all.
	parts []Part
	// off lists the values that ask for no protection, as an empty one does.
	off string
	// unless, if set, reports whether the keys are moot, or others do their work.
	unless func(c situation) bool
	// risk is what would happen, and fix is the way forward.
	risk, fix string
}

// A situation is what decides whether a protection is missing.
type situation struct {
	*configcenter.Snapshot
	part Part
	name string // what * stands for
}

const (
	resourceServer    = "spring.security.oauth2.resourceserver"
	oldResourceServer = "security.oauth2.resource"
	oauthClients      = "spring.security.oauth2.client.registration."
	cloudGateway      = "spring.cloud.gateway"

	useGateway    = "authenticate at a gateway, with " + resourceServer + ".jwt.jwk-set-uri or virga.gateway.auth.users"
	useSystemRoot = "add the authority to the system's, or name it in SSL_CERT_FILE; a client certificate needs a proxy that presents it"
	noKeyStores   = "this client does not read key stores"
)

var protections = []protection{
	{
		keys: resourceServer + " " + oldResourceServer,
		harmless: resourceServer + ".jwt.authority-prefix " + resourceServer + ".jwt.principal-claim-name " +
			"security.oauth2.resource.filter-order security.oauth2.resource.service-id security.oauth2.resource.token-type " +
			"security.oauth2.resource.prefer-token-info security.oauth2.resource.load-balanced",
		risk: "tokens would not be checked as it says",
		fix: "verify tokens with " + resourceServer + ".jwt.issuer-uri, jwt.jwk-set-uri, jwt.public-key-location or opaquetoken.introspection-uri: " +
			`at a gateway, or in a service that imports "github.com/virga/virga/auth/resourceserver" and has resourceserver.Module() in service.App.Modules`,
	},
	{
		keys: oauthClients + "*.client-id",
		unless: func(c situation) bool { // the other grants get tokens for outgoing calls
			grant, _ := c.Lookup(oauthClients + c.name + ".authorization-grant-type")
			return grant.Err == nil && !isOneOf(grant.Value, "authorization_code implicit") && grant.Value != ""
		},
		risk: "there is no OAuth2 login, so nobody would be asked to log in",
		fix:  "log users in at a proxy in front, or set authorization-grant-type if this client is for outgoing calls",
	},
	{
		keys: "security.oauth2.sso spring.security.saml2.relyingparty",
		risk: "there is no single sign-on, so nobody would be asked to log in", fix: "log users in at a proxy in front",
	},
	{
		keys: "spring.security.oauth2.authorizationserver.client security.oauth2.authorization",
		risk: "there is no authorization server", fix: "keep that application on Spring",
	},
	{
		keys: "security.basic", harmless: "security.basic.realm", off: "false none",
		unless: func(c situation) bool {
			guardsAll := slices.Contains([]Part{PartRegistry, PartConfig, PartDashboard, PartBus}, c.part)
			return c.isFalse("security.basic.enabled") || guardsAll && hasPassword(c.Snapshot)
		},
		risk: "routes would need no credentials",
		fix:  useGateway + "; the registry, config server, dashboard and bus need only " + KeyPassword,
	},
	{
		keys: "management.security.enabled endpoints.sensitive endpoints.*.sensitive", off: "false",
		unless: func(c situation) bool { return hasPassword(c.Snapshot) || c.isFalse("management.security.enabled") },
		risk:   "local requests could use management without credentials", fix: "set " + KeyPassword,
	},
	{
		keys: "security.enable-csrf security.headers", harmless: "security.headers.content-security-policy-mode", off: "false none",
		risk: "there are no CSRF tokens, and no security headers are added", fix: "do that in a proxy in front",
	},

	{
		keys: "security.require-ssl", off: "false",
		unless: func(c situation) bool { return c.servesTLS() },
		risk:   "plain HTTP would be served", fix: "set server.ssl.certificate and certificate-private-key, or require TLS at a proxy in front",
	},
	{
		keys: "server.ssl", parts: []Part{PartBus},
		unless: func(c situation) bool { return c.servesTLS() || c.isFalse(sslKeys+"enabled") },
		risk:   "the bus server would not use TLS", fix: "set virga.bus.server.tls.cert-file and key-file",
	},
	{
		keys:   sslKeys + "server-name-bundles " + managementSSL + "server-name-bundles",
		unless: func(c situation) bool { return c.isFalse(sslKeys + "enabled") },
		risk:   "one certificate is served for every host name", fix: "put all the names in one certificate",
	},
	{
		keys: "management.server.address management.address",
		unless: func(c situation) bool {
			server := Server(NewReader(c.Snapshot))
			return server.ManagementPort != nil || server.ManagementAddress == server.Address || access.IsLoopback(server.Address) ||
				endpoints(NewReader(c.Snapshot)).most == AccessNone
		},
		risk: "management would be served at server.address", fix: "give it a port of its own with " + KeyManagementPort,
	},

	{
		keys: "eureka.client.tls.enabled", off: "false",
		unless: func(c situation) bool { return c.isFalse("eureka.client.enabled") },
		risk:   noKeyStores, fix: useSystemRoot,
	},
	{
		keys: "spring.cloud.config.tls.enabled", off: "false",
		unless: func(c situation) bool { return c.isFalse("spring.cloud.config.enabled") },
		risk:   noKeyStores, fix: useSystemRoot,
	},
	{
		keys: "spring.cloud.consul.tls",
		unless: func(c situation) bool {
			return c.isFalse("spring.cloud.consul.enabled") || c.has("virga.consul.tls.ca-file", "virga.consul.tls.cert-file")
		},
		risk: noKeyStores, fix: "set virga.consul.tls.ca-file, and cert-file and key-file for a client certificate",
	},

	{
		keys: strings.Join(CloudGateway("httpclient.proxy.host"), " "), parts: []Part{PartGateway},
		risk: "backends would be called directly, not through the proxy", fix: "let the gateway reach its backends",
	},
	{
		keys: strings.Join(CloudGateway("redis-route-definition-repository.enabled"), " "), parts: []Part{PartGateway}, off: "false",
		risk: "the routes in Redis would be missing", fix: "put the routes in the configuration",
	},
	{
		keys: "zuul.ratelimit.enabled", parts: []Part{PartGateway}, off: "false",
		unless: func(c situation) bool {
			return len(c.Names("virga.gateway.rate-limit"))+len(c.Names("virga.gateway.routes", "rate-limit")) > 0
		},
		risk: "no rate would be limited", fix: "set virga.gateway.rate-limit.*",
	},
	{
		keys: "eureka.server.rate-limiter-enabled", parts: []Part{PartRegistry}, off: "false",
		risk: "no rate would be limited", fix: "limit it at a proxy in front",
	},
	{
		keys: "spring.cloud.config.server.enabled spring.cloud.config.server.monitor.*.enabled", parts: []Part{PartConfig}, off: "true",
		risk: "what it turns off would be served", fix: "guard the server with " + KeyPassword + " and push hooks with virga.config.server.webhook-secret",
	},
	{
		keys: "spring.servlet.multipart.max-file-size spring.http.multipart.max-file-size", parts: []Part{PartService, PartGateway},
		unless: func(c situation) bool {
			r := NewReader(c.Snapshot)
			file := Or(r, 1, configcenter.Property.DataSize, "spring.servlet.multipart.max-file-size", "spring.http.multipart.max-file-size")
			request := bodyLimits(r).Multipart
			return file < 0 || request > 0 && request <= file || r.Err() != nil
		},
		risk: "only the size of a whole request is limited", fix: "set spring.servlet.multipart.max-request-size to this size or less",
	},
}

// RefuseUnenforced records an error for each family of keys that would protect
// this part in Spring and does not here. It leaves out the claimed keys and
// those below them, which the program enforces itself.
func RefuseUnenforced(r *Reader, part Part, claimed []string) {
	for _, rule := range protections {
		if rule.parts != nil && !slices.Contains(rule.parts, part) {
			continue
		}
		for pattern := range strings.FieldsSeq(rule.keys) {
			before, after, named := strings.Cut(pattern, "*")
			if !named {
				rule.refuse(r, situation{r.snapshot, part, ""}, pattern, claimed)
				continue
			}
			for _, name := range r.Names(strings.TrimSuffix(before, "."), after[1:]) {
				rule.refuse(r, situation{r.snapshot, part, name}, before+name+after, claimed)
			}
		}
	}
}

// refuse records one error for all the keys in section, and marks each as read or refused.
func (rule protection) refuse(r *Reader, c situation, section string, claimed []string) {
	found := slices.Collect(c.All(section))
	if len(found) == 0 || rule.unless != nil && rule.unless(c) {
		return
	}
	excused := map[string]bool{}
	for _, key := range slices.Concat(strings.Fields(rule.harmless), claimed) {
		for p := range c.All(key) {
			excused[identity(p)] = true
		}
	}
	found = slices.DeleteFunc(found, func(p configcenter.Property) bool {
		harmless := excused[identity(p)] || !isSet(p) || rule.isOff(p)
		if harmless {
			r.mark(p)
		} else {
			r.refused[identity(p)] = true
		}
		return harmless
	})
	if len(found) == 0 {
		return
	}
	what := "it"
	if len(found) > 1 {
		what = "it and the others under " + section
	}
	claim := ""
	if c.part == PartService || c.part == PartGateway {
		claim = ` If your own code enforces it, call svc.ClaimKeys("` + section + `").`
	}
	r.Fail(found[0].Errorf("%w: %s. Instead, %s. Then remove %s, or move what is meant for another application from the shared file to that application's own.%s",
		ErrUnenforced, rule.risk, rule.fix, what, claim))
}

func (rule protection) isOff(p configcenter.Property) bool {
	if on, err := p.Bool(); err == nil {
		return isOneOf(strconv.FormatBool(on), rule.off)
	}
	return p.Err == nil && isOneOf(p.Value, rule.off)
}

func isOneOf(value, words string) bool {
	return slices.Contains(strings.Fields(words), strings.ToLower(strings.TrimSpace(value)))
}

// isSet also holds for a value that awaits a variable or a decryption key.
func isSet(p configcenter.Property) bool { return p.Err != nil || strings.TrimSpace(p.Value) != "" }

func hasPassword(s *configcenter.Snapshot) bool {
	return situation{Snapshot: s}.has(KeyPassword, "security.user.password")
}

func (c situation) has(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool {
		p, _ := c.Lookup(key)
		return isSet(p)
	})
}

func (c situation) isFalse(keys ...string) bool {
	return !Or(NewReader(c.Snapshot), true, Bool, keys...)
}

func (c situation) servesTLS() bool {
	if c.part == PartBus {
		return c.has("virga.bus.server.tls.cert-file")
	}
	return c.has(sslKeys+"certificate", sslKeys+"key-store", sslKeys+"bundle") && !c.isFalse(sslKeys+"enabled")
}
