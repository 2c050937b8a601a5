package gateway

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/virga/virga/client"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/resilience"
)

// A detour is the way of a failed request to its CircuitBreaker's fallbackUri.
type detour struct {
	// header and query are as the filter saw them. Later filters may have added
	// what is meant only for the route's own backend.
	header http.Header
	query  string
	// cause is set on the fallback's exchange, which can take no further detour.
	cause error
}

// markDetour records the request for a fallback. changes says whether other filters follow.
func (x *Exchange) markDetour(changes bool) {
	x.detour = &detour{header: x.Outbound.Header, query: x.Outbound.URL.RawQuery}
	if changes {
		x.detour.header = maps.Clone(x.detour.header)
	}
}

// A statusError is a status that a CircuitBreaker counts as a failure.
type statusError int

func (e statusError) Error() string {
	return fmt.Sprintf("%d %s", int(e), strings.ToUpper(strings.ReplaceAll(http.StatusText(int(e)), " ", "_")))
}

// findDetour returns an exchange for the fallback of a failed call. It returns nil if
// there is no fallback, nothing serves its path, or the request's body is lost.
func (g *Gateway) findDetour(x *Exchange, cause error) *Exchange {
	if x.detour == nil || x.detour.cause != nil || x.grpc {
		return nil
	}
	raw := x.route.fallback.expand(x)
	readings, ok := readPath(nil, raw)
	if !ok {
		return nil
	}
	y := &Exchange{
		Request: x.Request.WithContext(x.Request.Context()), Client: x.Client, Identity: x.Identity,
		w: x.w, table: x.table, mount: x.mount, peer: x.peer, trusted: x.trusted, body: x.body, detour: &detour{cause: cause},
	}
	y.Request.URL = &url.URL{Path: unescape(raw), RawPath: raw, RawQuery: x.detour.query}
	if y.route = g.detourRoute(y, x.route, readings[0]); y.route == nil {
		return nil
	}
	y.Route = &y.route.RouteInfo
	y.mapPath(raw)
	if management, ok := y.mapping.check(y.route, g.basePaths(y)); management || !ok {
		return nil
	}

	y.url, y.outbound, y.Outbound = url.URL{RawQuery: x.detour.query}, *x.Outbound, &y.outbound
	setRawPath(&y.url, y.mapping.path)
	out := y.Outbound
	out.URL, out.Host, out.Header = &y.url, "", maps.Clone(x.detour.header)
	delete(out.Header, httpapi.TimeoutHeader)
	delete(out.Header, "X-Forwarded-Prefix")
	for name := range out.Header {
		if when := y.route.headers[foldHeader(name)]; when&^x.table.commonHeaders[foldHeader(name)]&dropRequest != 0 {
			delete(out.Header, name) // it is sensitive on the fallback's route
		}
	}
	switch {
	case out.GetBody != nil:
		var err error
		if out.Body, err = out.GetBody(); err != nil {
			return nil
		}
	case !x.body.unread():
		return nil
	}
	return y
}

// detourRoute returns the first route, other than the failed one, that takes y. The
// local handler comes after the routes, but before one that takes every path.
func (g *Gateway) detourRoute(y *Exchange, failed *route, path string) *route {
	t := y.table
	for i := t.index.first(path, 0); i != noMatch; i = t.index.first(path, i+1) {
		if rt := t.entries[i]; rt != failed && (g.local == nil || rt.FullPath != "/**") && rt.accepts(y) {
			return rt
		}
	}
	if g.local == nil {
		return nil
	}
	return &route{RouteInfo: RouteInfo{ID: failed.ID, Local: true}}
}

// takeDetour answers x with the result of y.
func (g *Gateway) takeDetour(x, y *Exchange) error {
	err := g.dispatch(y, g.filters.AfterRouting)
	x.Response, x.answered, x.result = y.Response, y.answered, y.result
	x.result.Fallback, x.result.Err = true, y.detour.cause
	return err
}

// fallbackHeaders tells a fallback's backend why it is called.
func fallbackHeaders(a *arguments) RouteFilter {
	kinds := []string{
		a.header(named, "executionExceptionTypeHeaderName", "Execution-Exception-Type"),
		a.header(named, "rootCauseExceptionTypeHeaderName", "Root-Cause-Exception-Type"),
	}
	messages := []string{
		a.header(named, "executionExceptionMessageHeaderName", "Execution-Exception-Message"),
		a.header(named, "rootCauseExceptionMessageHeaderName", "Root-Cause-Exception-Message"),
	}
	return RouteFilter{Request: func(x *Exchange) error {
		if x.detour == nil || x.detour.cause == nil {
			return nil
		}
		message := strings.Map(func(c rune) rune { return min(max(c, ' '), '~') }, x.detour.cause.Error())
		for i := range kinds {
			x.Outbound.Header.Set(kinds[i], exceptionClass(x.detour.cause))
			x.Outbound.Header.Set(messages[i], message[:min(len(message), 1024)])
		}
		return nil
	}}
}

// exceptionClass returns the class that Spring reports for a cause, since a fallback may test it.
func exceptionClass(cause error) string {
	_, status := errors.AsType[statusError](cause)
	switch {
	case status:
		return "org.springframework.cloud.gateway.filter.factory.SpringCloudCircuitBreakerFilterFactory$CircuitBreakerStatusCodeException"
	case errors.Is(cause, resilience.ErrOpen):
		return "io.github.resilience4j.circuitbreaker.CallNotPermittedException"
	case errors.Is(cause, client.ErrTimeout):
		return "java.util.concurrent.TimeoutException"
	case errors.Is(cause, client.ErrNoInstance):
		return "org.springframework.cloud.gateway.support.NotFoundException"
	}
	return "java.io.IOException"
}
