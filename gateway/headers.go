package gateway

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/virga/virga/auth"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/spring/javaregex"
)

// The headers that tell a backend who the gateway has verified. No header that
// starts with X-Verified- is ever taken from a client.
const (
	SubjectHeader = auth.SubjectHeader
	// ScopesHeader holds the scopes separated by spaces.
	ScopesHeader = auth.ScopesHeader
	// RolesHeader holds the roles in the same way.
	RolesHeader = auth.RolesHeader
)

// A drop says when a header is not passed on.
type drop uint8

const (
	dropRequest   drop = 1 << iota
	dropUntrusted      // from a request, unless a trusted proxy sent it
	dropResponse
	dropBoth = dropRequest | dropResponse
)

// headerRules are keyed by foldHeader of the name.
type headerRules map[string]drop

func (c *config) compileHeaders() (err error) {
	rules := headerRules{
		"Connection": dropBoth, "Proxy-Connection": dropBoth, "Keep-Alive": dropBoth, "Te": dropBoth,
		"Trailer": dropBoth, "Transfer-Encoding": dropBoth, "Upgrade": dropBoth, "Http2-Settings": dropBoth,
		"Proxy-Authenticate": dropBoth, "Proxy-Authorization": dropBoth,
		"Server": dropBoth, "X-Application-Context": dropBoth,
		"Content-Length": dropRequest, "Expect": dropRequest,
		// CGI servers turn it into the HTTP_PROXY variable.
		"Proxy":               dropRequest,
		httpapi.TimeoutHeader: dropRequest,
		httpapi.RefusedHeader: dropResponse,
		"X-Request-Trace-Id":  dropResponse, // a gateway behind this one would repeat it
		// Some frameworks serve the path in these in place of the one checked.
		"X-Original-Url": dropUntrusted, "X-Rewrite-Url": dropUntrusted,
		"Forwarded": dropUntrusted, "X-Real-Ip": dropUntrusted,
	}
	rules, err = rules.with(dropRequest, slices.Collect(maps.Values(c.Auth.JWT.ClaimHeaders))...)
	if err != nil {
		return settingError("Auth.JWT.ClaimHeaders", err)
	}
	c.commonHeaders, err = rules.with(dropBoth, c.IgnoredHeaders...)
	if err != nil {
		return settingError("IgnoredHeaders", err)
	}
	sensitive := c.SensitiveHeaders
	if sensitive == nil {
		sensitive = []string{"Cookie", "Set-Cookie", "Authorization"}
	}
	c.headers, err = c.commonHeaders.with(dropBoth, sensitive...)
	if err != nil {
		return settingError("SensitiveHeaders", err)
	}
	if c.TrustedProxyPattern != "" {
		if c.trustedPattern, err = javaregex.Compile(c.TrustedProxyPattern); err != nil {
			return settingError("TrustedProxyPattern", err)
		}
	}
	c.TrustedProxies = slices.Clone(c.TrustedProxies)
	for i, p := range c.TrustedProxies {
		if !p.IsValid() {
			return settingError("TrustedProxies", fmt.Errorf("entry %d is not a network", i))
		}
	}
	return nil
}

// with returns a copy of the rules that also drops the named headers.
func (rules headerRules) with(when drop, names ...string) (headerRules, error) {
	rules = maps.Clone(rules)
	for _, name := range names {
		if !httpguts.ValidHeaderFieldName(name) {
			return nil, fmt.Errorf("%q is not a header name", name)
		}
		rules[foldHeader(name)] |= when
	}
	return rules, nil
}

// foldHeader returns one spelling for all the names that some server would take
// for the same: CGI and similar interfaces read X_User, X.User and x-user as X-User.
func foldHeader(name string) string {
	var folded []byte
	start := true
	for i := range len(name) {
		c := name[i]
		switch lower := c | 0x20; {
		case 'a' <= lower && lower <= 'z' && start:
			c = lower - 0x20
		case 'a' <= lower && lower <= 'z':
			c = lower
		case c < '0' || c > '9':
			c = '-'
		}
		start = c == '-'
		if c != name[i] {
			if folded == nil {
				folded = []byte(name)
			}
			folded[i] = c
		}
	}
	if folded == nil {
		return name
	}
	return string(folded)
}

// passesRequest reports whether a client's header or trailer may go upstream.
func (rules headerRules) passesRequest(name string, trusted bool) bool {
	folded := foldHeader(name)
	when := rules[folded]
	if strings.HasPrefix(folded, "X-Forwarded-") {
		when |= dropUntrusted
	}
	if when&dropRequest != 0 || strings.HasPrefix(folded, "X-Verified-") {
		return false
	}
	// A proxy overwrites the canonical spelling, but passes on any other that a client sent.
	return when&dropUntrusted == 0 || trusted && folded == name
}

// copyRequest copies what may go upstream. The values are shared with src, and
// clipped so that appending to one copies it.
func (rules headerRules) copyRequest(dst, src http.Header, trusted bool) {
	for name, values := range src {
		if rules.passesRequest(name, trusted) {
			dst[name] = slices.Clip(values)
		}
	}
	// The gateway adds its own headers after this, so that a client cannot have
	// those removed. A trusted proxy's X-Forwarded-* headers are kept too.
	for name := range connectionHeaders(src) {
		if !strings.HasPrefix(name, "X-Forwarded-") {
			delete(dst, name)
		}
	}
}

// trimResponse removes what may not go to the client.
func (rules headerRules) trimResponse(h http.Header) {
	for name := range connectionHeaders(h) {
		delete(h, name)
	}
	for name := range h {
		if rules[foldHeader(name)]&dropResponse != 0 {
			delete(h, name)
		}
	}
}

// connectionHeaders yields the headers that h declares to be for one hop only.
func connectionHeaders(h http.Header) func(yield func(string) bool) {
	return func(yield func(string) bool) {
		for _, value := range h["Connection"] {
			if value == "keep-alive" {
				continue
			}
			for name := range strings.SplitSeq(value, ",") {
				if !yield(http.CanonicalHeaderKey(strings.TrimSpace(name))) {
					return
				}
			}
		}
	}
}
