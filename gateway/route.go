package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/spring/ant"
)

// RouteInfo describes a current route. Its JSON is that of Zuul's
// /actuator/routes/details.
type RouteInfo struct {
	ID string `json:"id"`
	// FullPath is the pattern that requests are matched against. For a route with
	// predicates it is those of the first Path, with ", " between them, or else "/**".
	FullPath string `json:"fullPath"`
	// Location is the name of the service, or the URL.
	Location string `json:"location"`
	// Path is FullPath without Prefix.
	Path string `json:"path"`
	// Prefix is the gateway's prefix and the segments that the route strips.
	Prefix    string `json:"prefix,omitempty"`
	Retryable bool   `json:"retryable"`
	// SensitiveHeaders is the route's own list, if CustomSensitiveHeaders.
	SensitiveHeaders       []string `json:"sensitiveHeaders,omitempty"`
	CustomSensitiveHeaders bool     `json:"customSensitiveHeaders"`
	PrefixStripped         bool     `json:"prefixStripped"`
	// Automatic marks the route of a discovered service.
	Automatic bool `json:"-"`
	// Local marks a route that the gateway's own handler serves.
	Local bool `json:"-"`

	Order int `json:"-"`
	// Predicates and Filters are in their short form, without values that may be
	// secret. Predicates is nil for a route that has a Path instead.
	Predicates, Filters []string `json:"-"`
	// Policy is what the route changes in its calls, or nil. It must not be changed.
	Policy *client.Policy `json:"-"`
	// Notes describe the parts of the route that have no effect.
	Notes []string `json:"-"`
}

// A route is a Route with every default applied. It is immutable.
type route struct {
	RouteInfo
	name string // identifies the route across updates

	// A request must match one of patterns, which the table indexes, and all predicates.
	patterns       []*ant.Pattern
	predicates     []Predicate
	pathPredicates int // how many of them are Path
	// The route's filters, each list in the order in which it runs.
	paths               []func(x *Exchange, path string) string
	requests, responses []Filter
	cache               *cachePolicy
	fallback            *template // the path of a CircuitBreaker's fallback

	noOp    bool     // the target is an empty response
	service string   // empty for a route with a URL
	url     *url.URL // scheme and host
	base    string   // the URL's raw path, with no final slash
	key     string   // the folded service or ID, for Fallbacks and MaxConcurrent

	// declared holds, for an automatic route, the declared routes to the same service.
	declared []*route

	// ownSegments counts the segments of the route's own prefix, stripped or not.
	ownSegments int
	// forwardedPrefix is Prefix, encoded, unless it varies with the request.
	forwardedPrefix string
	prefixVaries    bool
	rewrite         *regexp.Regexp
	replacement     string

	headers          headerRules
	rewriteLocations bool
	maxBodyBytes     int64
	maxStreamBytes   int64 // a lower limit, whose filter checks a stated length itself
	maxConcurrent    int
	limit            RateLimit
}

// compileRoute adds the route's Weight, if any, to the totals in weights.
func (c *config) compileRoute(r Route, weights map[string]*int) (*route, error) {
	rt := &route{
		RouteInfo: RouteInfo{
			ID: r.ID, Order: r.Order,
			Retryable:              orElse(r.Retry, !c.NoRetry && r.Predicates == nil),
			CustomSensitiveHeaders: r.SensitiveHeaders != nil,
			SensitiveHeaders:       slices.Clone(r.SensitiveHeaders),
		},
		headers:          c.headers,
		rewriteLocations: orElse(r.RewriteLocations, c.RewriteLocations),
		maxBodyBytes:     cmp.Or(r.MaxBodyBytes, c.MaxBodyBytes),
		limit:            orElse(r.RateLimit, c.RateLimit),
	}
	b := &builder{config: c, source: r, route: rt, weights: weights}
	match := b.matchPath
	if r.Predicates != nil {
		match = b.matchPredicates
	}
	for _, step := range []func() error{match, b.setTarget, b.setLimits, b.addFilters} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return rt, nil
}

// A builder compiles one route.
type builder struct {
	config  *config
	source  Route
	route   *route
	weights map[string]*int
	// variables are those that the route's predicates capture.
	variables []string
	// own holds the names of the route's own filters, as opposed to the default ones.
	own map[string]bool
	// These say whether the filters so far include PrefixPath and PreserveHostHeader.
	prefixed, preservesHost bool
	// These count the RequestRateLimiter filters so far.
	hasLimiter      bool
	furtherLimiters int
	// secureHeaders are those of the first SecureHeaders filter so far.
	secureHeaders http.Header
	// host is what the filters so far have set Host to, or nil.
	host *template
}

func (b *builder) fail(field string, err error) error {
	return &SettingError{Route: b.source.ID, Field: field, Err: err}
}

func (b *builder) policy() *client.Policy {
	if b.route.Policy == nil {
		b.route.Policy = new(client.Policy)
	}
	return b.route.Policy
}

func (b *builder) matchPath() error {
	c, r, rt := b.config, b.source, b.route
	rt.Path = "/" + strings.TrimPrefix(cmp.Or(r.Path, r.ID+"/**"), "/")
	rt.FullPath, rt.Prefix, rt.PrefixStripped = c.Prefix+rt.Path, c.Prefix, !r.KeepPrefix
	pattern, err := compilePattern(rt.FullPath)
	if err != nil {
		return b.fail("Path", err)
	}
	rt.name, rt.patterns, rt.paths = rt.FullPath, []*ant.Pattern{pattern}, append(rt.paths, stripAndRewrite)
	rt.findPrefix(c.prefixSegments)
	if r.Rewrite != (Rewrite{}) {
		rt.replacement = r.Rewrite.Replacement
		if rt.rewrite, err = compileRewrite(r.Rewrite); err != nil {
			return b.fail("Rewrite", err)
		}
	}
	return nil
}

func (b *builder) setLimits() (err error) {
	c, r, rt := b.config, b.source, b.route
	rt.maxConcurrent = cmp.Or(c.maxConcurrent[rt.key], c.maxConcurrent["*"])
	if r.SensitiveHeaders != nil {
		if rt.headers, err = c.commonHeaders.with(dropBoth, r.SensitiveHeaders...); err != nil {
			return b.fail("SensitiveHeaders", err)
		}
	}
	if err := rt.limit.validate(); err != nil {
		return b.fail("RateLimit", err)
	}
	if min(r.ConnectTimeout, r.ReadTimeout) < 0 || max(r.ConnectTimeout, r.ReadTimeout) > maxTimeout {
		return b.fail("ReadTimeout", errors.New("a timeout must be from zero to 24 hours"))
	}
	if r.ConnectTimeout > 0 || r.ReadTimeout > 0 {
		b.policy().ConnectTimeout, b.policy().ReadTimeout = r.ConnectTimeout, r.ReadTimeout
	}
	return nil
}

// findPrefix computes the route's own prefix: the segments before the first
// that has a *, if one has.
func (rt *route) findPrefix(skip int) {
	segments := rt.patterns[0].Segments()[skip:]
	rt.ownSegments = max(0, slices.IndexFunc(segments, func(s ant.Segment) bool { return strings.Contains(s.Text, "*") }))
	if rt.PrefixStripped && rt.ownSegments > 0 {
		head, rest := cutSegments(rt.Path, rt.ownSegments)
		rt.Prefix, rt.Path = rt.Prefix+head, rest
		rt.prefixVaries = slices.ContainsFunc(segments[:rt.ownSegments], func(s ant.Segment) bool { return s.Kind != ant.Literal })
	}
	rt.forwardedPrefix = (&url.URL{Path: rt.Prefix}).EscapedPath()
}

var groupReference = regexp.MustCompile(`\$(?:\$|\{(\w+)\}|(\w+))`)

func compileRewrite(r Rewrite) (*regexp.Regexp, error) {
	if r.Pattern == "" {
		return nil, errors.New("a replacement needs a pattern")
	}
	re, err := regexp.Compile(r.Pattern)
	if err != nil {
		return nil, err
	}
	// regexp would silently replace an unknown group with nothing.
	for _, m := range groupReference.FindAllStringSubmatch(r.Replacement, -1) {
		name := m[1] + m[2]
		if n, err := strconv.Atoi(name); name != "" && re.SubexpIndex(name) < 0 && (err != nil || n > re.NumSubexp()) {
			return nil, fmt.Errorf("the replacement has %s, but the pattern has no such group", m[0])
		}
	}
	if _, err := url.PathUnescape(r.Replacement); err != nil || strings.ContainsAny(r.Replacement, "?#"+whiteSpace) {
		return nil, fmt.Errorf("the replacement %q is not part of an encoded path", r.Replacement)
	}
	return re, nil
}

// isServiceName keeps whoever can register a service from choosing a name that
// is a pattern, such as **, and so taking other services' requests.
func isServiceName(name string) bool {
	return strings.Trim(name, ".") != "" && !strings.ContainsAny(name, `/\*?{}%;:#@`+whiteSpace)
}

func orElse[T any](p *T, otherwise T) T {
	if p != nil {
		return *p
	}
	return otherwise
}
