package gateway

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/virga/virga/internal/spring/names"
)

// builtinFilters are Spring Cloud Gateway's. A function may also change the route that is being built.
var builtinFilters = map[string]func(*arguments) RouteFilter{
	"StripPrefix": stripPrefix,
	"PrefixPath":  prefixPath,
	"SetPath":     setPath,
	"RewritePath": rewritePath,

	"AddRequestParameter":     addRequestParameter,
	"RemoveRequestParameter":  removeRequestParameter,
	"RewriteRequestParameter": rewriteRequestParameter,

	"AddRequestHeader":              addRequestHeader,
	"AddRequestHeadersIfNotPresent": addRequestHeadersIfNotPresent,
	"SetRequestHeader":              setRequestHeader,
	"MapRequestHeader":              mapRequestHeader,
	"RemoveRequestHeader":           removeRequestHeader,
	"SetRequestHostHeader":          setRequestHostHeader,
	"PreserveHostHeader":            preserveHostHeader,
	"PreserveHost":                  preserveHostHeader,
	"TokenRelay":                    tokenRelay,

	"AddResponseHeader":                addResponseHeader,
	"SetResponseHeader":                setResponseHeader,
	"RemoveResponseHeader":             removeResponseHeader,
	"RewriteResponseHeader":            rewriteResponseHeader,
	"RewriteLocationResponseHeader":    rewriteLocationResponseHeader,
	"DedupeResponseHeader":             dedupeResponseHeader,
	"SecureHeaders":                    secureHeaders,
	"SetStatus":                        setStatus,
	"RedirectTo":                       redirectTo,
	"RemoveJsonAttributesResponseBody": removeJSONAttributes,

	"RequestSize":        requestSize,
	"RequestHeaderSize":  requestHeaderSize,
	"RequestRateLimiter": requestRateLimiter,
	"LocalResponseCache": localResponseCache,
	"Retry":              retry,
	"CircuitBreaker":     circuitBreaker,
	"FallbackHeaders":    fallbackHeaders,

	"SaveSession":      needless("the gateway keeps no sessions"),
	"CacheRequestBody": needless("it serves only filters written in Java"),
	"AdaptCachedBody":  needless("it serves only filters written in Java"),
}

// privateFilters are the built-in filters whose arguments are often credentials.
const privateFilters = "AddRequestHeader AddRequestHeadersIfNotPresent SetRequestHeader AddRequestParameter RewriteRequestParameter"

func needless(why string) func(*arguments) RouteFilter {
	return func(a *arguments) RouteFilter {
		a.args = nil
		a.note("it has no effect, since " + why)
		return RouteFilter{}
	}
}

func isOneOf(name, list string) bool {
	return slices.ContainsFunc(strings.Fields(list), func(item string) bool { return names.Fold(item) == names.Fold(name) })
}

// addFilters takes the default filters and the route's own in turn.
func (b *builder) addFilters() error {
	own, defaults := b.source.Filters, b.config.DefaultFilters
	if b.source.Predicates == nil {
		defaults = nil
	}
	b.own = make(map[string]bool, len(own))
	for _, d := range own {
		b.own[names.Fold(d.Name)] = true
	}
	for i := range max(len(own), len(defaults)) {
		if i < len(defaults) {
			if err := b.addFilter(defaults[i], true); err != nil {
				return b.fail(fmt.Sprintf("DefaultFilters[%d]", i), err)
			}
		}
		if i < len(own) {
			if err := b.addFilter(own[i], false); err != nil {
				return b.fail(fmt.Sprintf("Filters[%d]", i), err)
			}
		}
	}
	slices.Reverse(b.route.responses)
	return nil
}

func (b *builder) addFilter(d Definition, inherited bool) error {
	f, builtin, err := b.filter(d, inherited)
	if err != nil {
		return d.wrap(err)
	}
	rt := b.route
	rt.Filters = append(rt.Filters, d.describe(builtin && !isOneOf(d.Name, privateFilters)))
	if f.Path != nil {
		rt.paths = append(rt.paths, f.Path)
	}
	if f.Request != nil {
		rt.requests = append(rt.requests, f.Request)
	}
	if f.Response != nil {
		rt.responses = append(rt.responses, f.Response)
	}
	return nil
}

func (b *builder) filter(d Definition, inherited bool) (f RouteFilter, builtin bool, err error) {
	g := b.config.gateway
	if g != nil {
		if build, ok := lookup(g.extensions.Filters, d.Name); ok {
			f, err = build(d.Args)
			return f, false, err
		}
	}
	if build, ok := lookup(builtinFilters, d.Name); ok {
		f, err = buildWith(b, d, inherited, build)
		return f, true, err
	}
	if g != nil {
		err = errors.New("there is no such filter; write it in Go, and add it to gateway.Options.Extensions in a program made with zuul.App")
	}
	return f, false, err
}
