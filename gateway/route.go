package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/virga/virga/internal/spring/ant"
	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/internal/transport/httpurl"
)

// RouteInfo describes a current route. Its JSON is that of Zuul's
// /actuator/routes/details.
type RouteInfo struct {
	ID string `json:"id"`
	// FullPath is the pattern that requests are matched against.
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
}

// A route is a Route with every default applied. It is immutable.
type route struct {
	RouteInfo
	pattern *ant.Pattern

	service string   // empty for a route with a URL
	url     *url.URL // scheme and host
	base    string   // the URL's raw path, with no final slash
	key     string   // the folded service or ID, for Fallbacks and MaxConcurrent

	// declared holds, for an automatic route, the table's indexes of the declared
	// routes to the same service.
	declared []int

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
	maxConcurrent    int
	limit            RateLimit
}

func (c *config) compileRoute(r Route) (*route, error) {
	fail := func(field string, err error) (*route, error) {
		return nil, &SettingError{Route: r.ID, Field: field, Err: err}
	}
	path := "/" + strings.TrimPrefix(cmp.Or(r.Path, r.ID+"/**"), "/")
	rt := &route{
		RouteInfo: RouteInfo{
			ID: r.ID, FullPath: c.Prefix + path, Path: path, Prefix: c.Prefix,
			Retryable:              orElse(r.Retry, !c.NoRetry),
			CustomSensitiveHeaders: r.SensitiveHeaders != nil,
			SensitiveHeaders:       slices.Clone(r.SensitiveHeaders),
			PrefixStripped:         !r.KeepPrefix,
		},
		headers:          c.headers,
		rewriteLocations: orElse(r.RewriteLocations, c.RewriteLocations),
		maxBodyBytes:     cmp.Or(r.MaxBodyBytes, c.MaxBodyBytes),
		limit:            orElse(r.RateLimit, c.RateLimit),
		replacement:      r.Rewrite.Replacement,
	}
	var err error
	rt.pattern, err = compilePattern(rt.FullPath)
	if err != nil {
		return fail("Path", err)
	}
	rt.findPrefix(c.prefixSegments)
	if r.URL != "" {
		rt.url, err = parseURL(r.URL)
		if err != nil {
			return fail("URL", err)
		}
		rt.base = strings.TrimRight(rawPath(rt.url), "/")
		if _, ok := readPath(nil, rt.base+"/"); !ok || rt.url.RawQuery != "" || rt.url.Fragment != "" {
			return fail("URL", errors.New("it must have no query, fragment or dot segment"))
		}
		rt.Location, rt.key = r.URL, names.Fold(r.ID)
		if strings.HasPrefix(r.URL, forwardScheme) {
			rt.Local, rt.headers = true, c.commonHeaders // cookies and credentials do not leave the gateway
		}
	} else {
		rt.service = cmp.Or(r.Service, r.ID)
		if !isServiceName(rt.service) {
			return fail("Service", errors.New("a service's name has only letters, digits, dots, dashes and underscores"))
		}
		rt.Location, rt.key = rt.service, names.Fold(rt.service)
	}
	rt.maxConcurrent = cmp.Or(c.maxConcurrent[rt.key], c.maxConcurrent["*"])
	if r.Rewrite != (Rewrite{}) {
		rt.rewrite, err = compileRewrite(r.Rewrite)
		if err != nil {
			return fail("Rewrite", err)
		}
	}
	if r.SensitiveHeaders != nil {
		rt.headers, err = c.commonHeaders.with(dropBoth, r.SensitiveHeaders...)
		if err != nil {
			return fail("SensitiveHeaders", err)
		}
	}
	if err := rt.limit.validate(); err != nil {
		return fail("RateLimit", err)
	}
	return rt, nil
}

// findPrefix computes the route's own prefix: the segments before the first
// that has a *, if one has.
func (rt *route) findPrefix(skip int) {
	segments := rt.pattern.Segments()[skip:]
	rt.ownSegments = max(0, slices.IndexFunc(segments, func(s ant.Segment) bool { return strings.Contains(s.Text, "*") }))
	if rt.PrefixStripped && rt.ownSegments > 0 {
		head, rest := cutSegments(rt.Path, rt.ownSegments)
		rt.Prefix, rt.Path = rt.Prefix+head, rest
		rt.prefixVaries = slices.ContainsFunc(segments[:rt.ownSegments], func(s ant.Segment) bool { return s.Kind != ant.Literal })
	}
	rt.forwardedPrefix = (&url.URL{Path: rt.Prefix}).EscapedPath()
}

// parseURL keeps the URL out of its errors, since it may hold a password.
func parseURL(text string) (*url.URL, error) {
	if !strings.HasPrefix(text, forwardScheme) {
		return httpurl.Parse(text)
	}
	u, err := url.Parse(text)
	if err != nil || u.Opaque != "" || u.Host != "" || u.User != nil {
		return nil, errors.New("want a path after forward:, such as forward:/login")
	}
	return u, nil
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

// A mapping is how one request's path becomes the backend's. All are raw.
type mapping struct {
	public  string // the head of the client's path that was stripped
	backend string // what replaced it
	path    string // the whole path that the backend gets
}

func (c *config) mapPath(rt *route, raw string) mapping {
	prefix, rest := cutSegments(raw, c.prefixSegments)
	if rt.PrefixStripped {
		_, rest = cutSegments(rest, rt.ownSegments)
	}
	m := mapping{public: raw[:len(raw)-len(rest)], backend: rt.base}
	if c.KeepPrefix {
		m.backend += prefix
	}
	if rt.rewrite != nil {
		rest = rt.rewrite.ReplaceAllString(cmp.Or(rest, "/"), rt.replacement)
		if rest != "" && rest[0] != '/' {
			rest = "/" + rest
		}
	}
	m.path = cmp.Or(m.backend+rest, "/")
	if m.path == rt.base && strings.HasSuffix(rt.Location, "/") { // a request for the URL itself
		m.path += "/"
	}
	return m
}

// check validates the path that the backend would get, which a rewrite may have made
// unsafe. It also looks for management paths just below a kept prefix or a URL's path,
// which is where a backend with a context path has them.
func (m mapping) check(rt *route) (management, ok bool) {
	var space [2]string
	readings, ok := readPath(space[:0], m.path)
	if !ok {
		return false, false
	}
	root := strings.Count(m.backend, "/")
	if !rt.PrefixStripped {
		root += rt.ownSegments
	}
	for _, path := range readings {
		if _, below := cutSegments(path, root); isManagement(path) || root > 0 && isManagement(below) || rt.Local && isDebug(path) {
			return true, true
		}
	}
	return false, true
}
