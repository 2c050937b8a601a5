package gateway

import (
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/virga/virga/internal/spring/ant"
	"github.com/virga/virga/internal/transport/response"
)

// An Exchange is one request on its way through the gateway, as filters,
// fallbacks and hooks see it. It belongs to the request's goroutine.
type Exchange struct {
	// Request is what the client sent. A filter may replace it before routing.
	Request *http.Request
	// Client is the peer's address, or the one that trusted proxies report.
	Client netip.Addr
	// Route is nil until one is chosen. It must not be changed.
	Route *RouteInfo
	// Identity is nil unless the client's credentials were verified.
	Identity *Identity
	// Outbound is what will be forwarded, once the request has been admitted.
	// Filters may change its headers, query and body, but not its path.
	Outbound *http.Request
	// Response is the answer to be sent, once there is one. Filters may change
	// it, but its Header and Body must not be nil. The gateway closes the
	// backend's body, and any put in its place.
	Response *http.Response

	w       *response.Writer
	table   *table
	route   *route
	mapping mapping
	mount   string // what a handler in front has stripped from the path
	peer    netip.Addr
	trusted bool
	grpc    bool         // the request is a gRPC call
	body    *requestBody // nil if the request has none
	result  Result

	variables []ant.Variable // captured by the route's predicates
	draw      uint64         // a random number for Weight, or zero
	// answered is the exchange whose route's target gave the Response: this one, or
	// that of a fallback. It is nil if a filter did.
	answered *Exchange
	detour   *detour      // nil unless the route has a fallback, or is one
	caching  *cachingBody // nil unless the response may go into a cache

	// Storage for what every request needs, which saves allocations.
	outbound  http.Request
	url       url.URL
	forwarded [5]string
}

// Header returns headers to send with whatever answer the request gets, errors
// included. A backend's values for the same name are added to them.
func (x *Exchange) Header() http.Header { return x.w.Header() }

// Variable returns what the route's Path or Host predicate has captured as
// {name}, decoded, or "".
func (x *Exchange) Variable(name string) string { return x.variable(name).Value }

func (x *Exchange) variable(name string) ant.Variable {
	for _, v := range slices.Backward(x.variables) {
		if v.Name == name {
			return v
		}
	}
	return ant.Variable{}
}

// Respond sets Response. Before the request has been forwarded, that answers it
// with no call to a backend.
func (x *Exchange) Respond(r Reply) { x.Response = r.response() }

// A Filter is a step that the user adds to each request. An error ends the request, and is
// answered as by httpapi.WriteError: an *httpapi.Error with its status and
// message, and any other with a bare 500.
type Filter func(*Exchange) error

// Filters run in order at three points of every request.
type Filters struct {
	// BeforeRouting sees every request except CORS preflights, before any check.
	BeforeRouting []Filter
	// AfterRouting sees those that have a route and have passed authentication,
	// the rate limit and the route's own filters, just before they are forwarded.
	AfterRouting []Filter
	// BeforeResponse sees a backend's, a fallback's or a filter's Response. It
	// does not see errors, or what the local handler writes.
	BeforeResponse []Filter
}

// runUntilAnswered runs filters until one fails or responds.
func (x *Exchange) runUntilAnswered(filters []Filter) error {
	for _, filter := range filters {
		if err := filter(x); err != nil || x.Response != nil {
			return err
		}
	}
	return nil
}

// run runs filters until one fails.
func (x *Exchange) run(filters []Filter) error {
	for _, filter := range filters {
		if err := filter(x); err != nil {
			return err
		}
	}
	return nil
}

// A Result is how a request ended.
type Result struct {
	// Status is what the client was sent, or 499 if it disconnected first. For a gRPC
	// call it is the HTTP equivalent of the gRPC status.
	Status int
	// Bytes counts the body sent to the client, except that of an error.
	Bytes    int64
	Duration time.Duration
	// Backend is the host and port that answered, if one did.
	Backend string
	// Fallback means that a fallback answered, because of Err.
	Fallback bool
	// Err is why the request was refused, failed or was cut short.
	Err error
}

// finish reports a request that has ended.
func (g *Gateway) finish(x *Exchange, start time.Time) {
	x.result.Duration = time.Since(start)
	if x.result.Status == 0 { // a filter has panicked
		x.result.Status = http.StatusInternalServerError
	}
	if g.hooks.Done != nil {
		g.hooks.Done(x, x.result)
	}
	switch current := g.table.Load(); {
	case x.route == nil:
	case current == x.table || current.paths[x.route.FullPath]:
		response.SetRoute(x.w, x.route.FullPath)
	case g.hooks.RouteGone != nil:
		g.hooks.RouteGone(x.route.RouteInfo)
	}
	switch {
	case x.table.AccessLog:
		g.log(x, slog.LevelInfo, "request")
	case x.result.Err != nil && x.result.Status >= http.StatusInternalServerError:
		// These lines are rate limited, so that an outage does not flood the log.
		var due bool
		g.failures.Do(func() { due = true })
		if due {
			g.log(x, slog.LevelWarn, "request failed")
		}
	}
}

// log leaves out the query, the path's parameters and every header, which may
// contain tokens and session ids.
func (g *Gateway) log(x *Exchange, level slog.Level, message string) {
	r, result := x.Request, x.result
	path := withoutParams(rawPath(r.URL))
	attrs := append(make([]slog.Attr, 0, 12),
		slog.String("client", x.Client.String()),
		slog.String("method", r.Method),
		slog.String("path", path[:min(len(path), 1024)]),
		slog.Int("status", result.Status),
		slog.Int64("bytes", result.Bytes),
		slog.Duration("duration", result.Duration),
	)
	if x.Route != nil {
		attrs = append(attrs, slog.String("route", x.Route.ID))
	}
	if result.Backend != "" {
		attrs = append(attrs, slog.String("backend", result.Backend))
	}
	if x.Identity != nil {
		attrs = append(attrs, slog.String("subject", x.Identity.Subject))
	}
	if result.Fallback {
		attrs = append(attrs, slog.Bool("fallback", true))
	}
	if result.Err != nil {
		attrs = append(attrs, slog.String("error", result.Err.Error()))
	}
	g.logger.LogAttrs(r.Context(), level, message, attrs...)
}
