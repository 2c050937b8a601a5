package gateway

import (
	"cmp"
	"strings"

	"github.com/virga/virga/client"
)

// maxRetries is the most that the client makes.
const maxRetries = 100

var statusSeries = map[string]int{"REDIRECTION": 300, "CLIENT_ERROR": 400, "SERVER_ERROR": 500}

// retry configures the client's retry loop, so it runs no other filter again.
func retry(a *arguments) RouteFilter {
	p := &client.RetryPolicy{
		Retries:    a.number(0, "retries", 3, 1),
		Statuses:   a.statuses(1, "statuses"),
		Methods:    upperAll(a.list(2, "methods", "GET")),
		Backoff:    min(a.duration(3, "backoff.firstBackoff", 0), maxTimeout),
		MaxBackoff: min(a.duration(4, "backoff.maxBackoff", 0), maxTimeout),
	}
	if p.Retries > maxRetries {
		a.failf("there may be at most %d retries", maxRetries)
	}
	if p.Backoff > 0 && p.MaxBackoff == 0 {
		p.MaxBackoff = min(p.Backoff<<min(p.Retries, 10), maxTimeout)
	}
	if a.number(5, "backoff.factor", 2, 1) != 2 {
		a.note("the backoff always doubles")
	}
	// The backoff doubles either way, and always has jitter.
	a.flag(6, "backoff.basedOnPreviousValue", true)
	a.raw(7, "jitter.randomFactor")
	a.flag(named, "cacheBody", false)
	for _, name := range a.list(named, "series", "SERVER_ERROR") {
		first, ok := lookup(statusSeries, name)
		if !ok {
			a.failf("the series %q is not REDIRECTION, CLIENT_ERROR or SERVER_ERROR", name)
		}
		for i := range 100 {
			p.Statuses = append(p.Statuses, first+i)
		}
	}
	for _, class := range a.list(named, "exceptions", "java.lang.Exception") {
		switch name := class[strings.LastIndexByte(class, '.')+1:]; {
		case isOneOf(name, "Throwable Exception"):
			p.Timeouts, p.Broken = true, true
		case strings.Contains(name, "Connect") || name == "NotFoundException": // an unsent request is always retried
		case strings.HasSuffix(name, "TimeoutException"):
			p.Timeouts = true
		case isOneOf(name, "IOException SocketException PrematureCloseException ResourceAccessException"):
			p.Broken = true
		default:
			a.note("the exception " + class + " does not occur")
		}
	}
	if !a.overridden() {
		a.policy().Retry, a.route.Retryable = p, orElse(a.source.Retry, true)
	}
	return RouteFilter{}
}

// circuitBreaker names the command that the call runs in. A route has one command,
// so its own filter replaces a default one, and keeps that one's fallback unless it has its own.
func circuitBreaker(a *arguments) RouteFilter {
	name, statuses := a.text(0, "name id", ""), a.statuses(named, "statusCodes")
	uri := a.text(named, "fallbackUri", "")
	if path := a.text(named, "fallbackPath", ""); path != "" {
		uri = forwardScheme + path
	}
	p, rt := a.policy(), a.route
	p.FailureStatuses = append(p.FailureStatuses, statuses...)
	if !a.overridden() {
		p.Command = cmp.Or(name, rt.ID)
	}
	if uri == "" {
		return RouteFilter{}
	}
	if strings.HasPrefix(uri, "/") {
		uri = forwardScheme + uri
	}
	path, err := a.forwardPath(uri)
	a.check(err)
	if a.overridden() && rt.fallback != nil {
		return RouteFilter{}
	}
	rt.fallback = path
	position, g := len(rt.requests), a.config.gateway
	return RouteFilter{Request: func(x *Exchange) error {
		if rt.fallback == path && (x.detour == nil || x.detour.cause == nil) {
			x.markDetour(position < len(rt.requests)-1 || len(g.filters.AfterRouting) > 0)
		}
		return nil
	}}
}
