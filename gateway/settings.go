package gateway

import (
	"net/http"
	"net/netip"
	"time"

	"github.com/virga/virga/auth"
)

// The timeouts of a route with a URL, unless the Settings have others.
const (
	DefaultConnectTimeout = 2 * time.Second
	DefaultReadTimeout    = 10 * time.Second
)

// maxTimeout is the longest timeout that the client takes.
const maxTimeout = 24 * time.Hour

// The defaults for settings that are zero.
const (
	defaultMaxBodyBytes  = 2 << 30
	defaultClientTimeout = time.Minute
)

// Settings are everything about a Gateway that configuration can change. The
// zero value routes /NAME/** to each discovered service, as Zuul does.
//
// Paths are Ant patterns: ? is one character, * any run of characters within a
// segment, and ** any number of segments. They are written decoded.
type Settings struct {
	// Prefix goes before the path of every route, such as "/api".
	Prefix string
	// KeepPrefix leaves Prefix in the path that backends get.
	KeepPrefix bool
	// Routes are tried in order, then the automatic routes, then the route
	// whose path is "/**". Of two routes with one path, the later replaces
	// the earlier in that order.
	//
	// Routes with predicates are sorted by Order, and never replace each other.
	Routes []Route
	// DefaultFilters apply to every route with predicates. As in Spring Cloud
	// Gateway, the first runs before the route's first filter, the second before
	// its second, and so on.
	DefaultFilters []Definition
	// FilterArgs holds, by the name of a built-in filter, the named arguments that
	// it takes where a route gives none.
	FilterArgs map[string]Args
	// KeyResolvers gives further names to the keys of RequestRateLimiter: "user",
	// "address", "path" or "header:NAME". The entry "default" is for a filter
	// that names no key.
	KeyResolvers map[string]string
	// Automatic, if set, makes the automatic route of a service. These routes come
	// before the first route with an Order above zero, or that takes every request.
	Automatic func(service string) Route
	// Services get an automatic route although no registry lists them.
	Services []string
	// IgnoredServices get no automatic route. A * matches any characters.
	IgnoredServices []string
	// IgnoredPatterns are paths, Prefix included, that no route serves.
	IgnoredPatterns []string
	// ExposedPaths are paths, Prefix included, that are forwarded even though
	// the backend would get what looks like a management path: for a service
	// with a /refresh or /health of its own.
	ExposedPaths []string

	// SensitiveHeaders are dropped from requests and responses, unless the
	// route has a list of its own. Nil means Cookie, Set-Cookie and
	// Authorization; an empty list means none.
	SensitiveHeaders []string
	// IgnoredHeaders are dropped from requests and responses on every route.
	IgnoredHeaders []string
	// NoProxyHeaders stops the gateway from adding X-Forwarded-* headers.
	NoProxyHeaders bool
	// OmittedProxyHeaders are those of them that it does not send.
	OmittedProxyHeaders []string
	// PreserveHost sends the client's Host header to backends.
	PreserveHost bool
	// TrustedProxies are the peers whose forwarding headers are accepted.
	// Those of any other peer are dropped.
	TrustedProxies []netip.Prefix
	// TrustedProxyPattern also trusts the peers whose whole address it matches. It
	// is a regular expression in Java's syntax.
	TrustedProxyPattern string
	// RewriteLocations turns a backend's redirect to itself into one to the
	// gateway.
	RewriteLocations bool

	// NoRetry allows only one attempt to reach a backend, on routes that do not
	// say otherwise.
	NoRetry bool
	// ConnectTimeout and ReadTimeout apply to routes with a URL; services have
	// theirs from the client. Zero means 2 and 10 seconds.
	ConnectTimeout, ReadTimeout time.Duration
	// MaxConcurrent bounds the calls that are waiting for one service's answer.
	// It is keyed like Fallbacks. A command's own limit comes before it, and
	// without either the limit is that of every command.
	MaxConcurrent map[string]int
	// Fallbacks answer for a service that cannot. The key is a service's name,
	// the ID of a route with a URL, or "*" for every other service.
	Fallbacks map[string]Reply

	// MaxBodyBytes limits a request's body. Zero means 2 GiB, and a negative
	// number no limit.
	MaxBodyBytes int64
	// ClientTimeout is how long a client may stall while it sends a body, and
	// how long it may take for each 256 KiB of a response. Zero means a minute.
	ClientTimeout time.Duration
	// RateLimit applies, separately, to each route without one of its own.
	RateLimit RateLimit
	Auth      Auth
	CORS      CORS
	// CORSRules are tried in order, and the first that matches a path replaces CORS.
	CORSRules []CORSRule
	// AccessLog writes a line for each request to the logger.
	AccessLog bool
}

// Validate reports why New or Update would refuse s, as a *SettingError. It
// assumes that there is a handler for local routes, and an extension for each
// name that is not built in. [Options.Validate] checks those too.
func (s Settings) Validate() error {
	_, err := compile(s, nil)
	return err
}

// Table returns the routes that s gives, in the order they are tried, without
// the automatic ones. It fails as Validate does.
func (s Settings) Table() ([]RouteInfo, error) {
	c, err := compile(s, nil)
	if err != nil {
		return nil, err
	}
	return newTable(c, nil).infos(), nil
}

// A Route sends some requests to a service or a URL.
//
// A route with Predicates has Spring Cloud Gateway's defaults: it takes neither
// Path, Rewrite nor Settings.Prefix, strips nothing, passes cookies and credentials on,
// and has no retry without a Retry filter. Any other route has Zuul's.
type Route struct {
	// ID names the route in errors, logs and hooks. It is required and unique.
	ID string
	// Path is the pattern, without Settings.Prefix. Empty means /ID/**.
	Path string
	// Predicates, unless nil, choose the route's requests in place of Path. All must hold.
	Predicates []Definition
	// Filters run in order on the request, and in reverse order on the response.
	Filters []Definition
	// Order ranks the route. The lowest is tried first.
	Order int
	// Service is the service to call. Empty means ID.
	Service string
	// URL, if set, is called in place of a service. Its path goes before the
	// request's. With "forward:/path", Options.Local serves the request.
	//
	// With Predicates, the URL's path is not used, except that forward:/path
	// replaces the request's. The URL may then also be ws://host, wss://host,
	// lb://service, lb:https://service, or no://op for an empty response.
	URL string
	// KeepPrefix leaves in the path the segments of Path that come before its
	// first *. By default they are stripped.
	KeepPrefix bool
	// Rewrite changes the path after stripping.
	Rewrite Rewrite

	// SensitiveHeaders, unless nil, replace those of the Settings.
	SensitiveHeaders []string
	// Retry, unless nil, overrides Settings.NoRetry.
	Retry *bool
	// RewriteLocations, unless nil, overrides that of the Settings.
	RewriteLocations *bool
	// ConnectTimeout and ReadTimeout, unless zero, replace those of the service or
	// the Settings.
	ConnectTimeout, ReadTimeout time.Duration
	// MaxBodyBytes, unless zero, overrides that of the Settings.
	MaxBodyBytes int64
	// RateLimit, unless nil, replaces that of the Settings.
	RateLimit *RateLimit
}

// A Rewrite replaces each match of a regular expression in a path. It sees the
// path as the client encoded it. The zero value changes nothing.
type Rewrite struct {
	Pattern string
	// Replacement may name groups of Pattern as $1 or ${name}.
	Replacement string
}

// A RateLimit bounds the requests on a route. A whole period's allowance may be
// spent at once, and comes back evenly over the period. Zero means no limit.
type RateLimit struct {
	// PerClient is the allowance of each authenticated subject, or else of
	// each IPv4 address or IPv6 /64 network.
	PerClient int
	// Total is the allowance of all clients together.
	Total int
	// Period is a second if zero.
	Period time.Duration
}

// A Reply is a response that the gateway gives itself.
type Reply struct {
	// Status is 200 if zero.
	Status int
	// Header without a Content-Type gets one for JSON or plain text, whichever
	// Body is.
	Header http.Header
	Body   string
}

// Auth says who may send requests. It is on if it has a key, issuer or user; every
// path then needs credentials unless a rule makes it public.
type Auth struct {
	// At most one of JWT and Introspection may be set.
	JWT           JWT
	Introspection auth.Introspection
	// Claims says which claims of a token give its subject, scopes and roles.
	Claims auth.ClaimMapping
	// Users may log in with basic authentication.
	Users []User
	// Rules are tried in order, and the first that matches decides.
	Rules []Rule
}

// These are the types of package auth, which verifies the credentials.
type (
	// JWT says which bearer tokens are valid.
	JWT = auth.JWT
	// A User is an account for basic authentication.
	User = auth.User
	// An Identity describes a client whose credentials were verified.
	Identity = auth.Identity
)

// A Rule says what a request needs. Without Public, Scopes or Roles, any
// verified identity is accepted.
type Rule struct {
	// Path is a pattern, Settings.Prefix included.
	Path string
	// Methods limits the rule to these; GET includes HEAD. Empty means all.
	Methods []string
	// Public admits anyone. Valid credentials are still passed on.
	Public bool
	// Scopes admits only an identity that has one of them.
	Scopes []string
	// Roles does the same for roles. With Scopes, an identity needs one of each.
	Roles []string
}

// CORS says which sites' pages may call the gateway. With no Origins, CORS is
// left to backends; with any, the gateway alone answers for it.
type CORS struct {
	// Origins are such as https://shop.example, https://*.shop.example or *.
	Origins []string
	// Methods are GET, HEAD, POST, PUT, PATCH and DELETE if empty.
	Methods []string
	// Headers are those that pages may send. Empty means any.
	Headers []string
	// ExposedHeaders are those that pages may read.
	ExposedHeaders []string
	// Credentials lets pages send cookies. It cannot go with the origin *.
	Credentials bool
	// MaxAge is how long browsers may keep an answer. Zero means 30 minutes.
	MaxAge time.Duration
}

// A CORSRule is the CORS policy of some paths, as Spring applies one. A request
// from another site that it does not allow gets 403. Empty Methods mean GET and
// HEAD, empty Headers none, and a zero MaxAge leaves the time to the browser.
type CORSRule struct {
	// Path is a pattern, as for the Path predicate.
	Path string
	CORS
	// OriginPatterns are origins in which * is any text, and a final :[80,8080] or
	// :[*] lists ports. Unlike Origins, they allow * with Credentials.
	OriginPatterns []string
}

// A SettingError says which setting is wrong.
type SettingError struct {
	// Route is the ID of the route at fault, if any.
	Route string
	// Field is a field of that Route or else of Settings, such as "Path" or
	// "Auth.Rules[2]".
	Field string
	Err   error
}

func (e *SettingError) Error() string {
	if e.Route != "" {
		return "gateway route " + e.Route + ": " + e.Field + ": " + e.Err.Error()
	}
	return "gateway: " + e.Field + ": " + e.Err.Error()
}

func (e *SettingError) Unwrap() error { return e.Err }
