package gateway

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/transport/grpcwire"
	"github.com/virga/virga/internal/transport/response"
)

// The gateway's own answers. Their codes are part of its interface.
var (
	errBadPath       = httpapi.NewError(http.StatusBadRequest, "bad_path", "the path has a dot segment or a forbidden character, or is too ambiguous")
	errBadBody       = httpapi.NewError(http.StatusBadRequest, "bad_body", "the request's body could not be read")
	errBadTimeout    = httpapi.NewError(http.StatusBadRequest, "bad_timeout", "grpc-timeout is malformed")
	errCORS          = httpapi.NewError(http.StatusForbidden, "cors", "this request is not allowed from another site")
	errBadVariable   = httpapi.NewError(http.StatusBadRequest, "bad_path", "a part of the path or host cannot be put in a header")
	errNoRoute       = httpapi.NewError(http.StatusNotFound, "no_route", "no route serves this path")
	errNoGRPC        = httpapi.NewError(http.StatusNotFound, "no_grpc", "the backend does not serve gRPC")
	errManagement    = httpapi.NewError(http.StatusNotFound, "management_path", "a backend's management paths are forwarded only if listed as exposed paths")
	errBadMethod     = httpapi.NewError(http.StatusMethodNotAllowed, "bad_method", "CONNECT and TRACE are not supported")
	errSlowBody      = httpapi.NewError(http.StatusRequestTimeout, "slow_body", "the request's body came too slowly")
	errLargeBody     = httpapi.NewError(http.StatusRequestEntityTooLarge, "large_body", "the request's body is too large")
	errLargeHeader   = httpapi.NewError(http.StatusRequestHeaderFieldsTooLarge, "large_header", "a header of the request is too large")
	errLongPath      = httpapi.NewError(http.StatusRequestURITooLong, "long_path", "the path is too long")
	errRateLimited   = httpapi.NewError(http.StatusTooManyRequests, "rate_limited", "too many requests")
	errClientGone    = httpapi.NewError(499, "client_left", "the client closed the request")
	errBadGateway    = httpapi.NewError(http.StatusBadGateway, "bad_upstream", "the backend gave no valid response")
	errUnavailable   = httpapi.NewError(http.StatusServiceUnavailable, "unavailable", "the service is unavailable")
	errRoutesUnknown = httpapi.NewError(http.StatusServiceUnavailable, "unavailable", "the registry has not listed all its services yet")
	errStopping      = httpapi.NewError(http.StatusServiceUnavailable, "unavailable", "the gateway is stopping")
	errTimeout       = httpapi.NewError(http.StatusGatewayTimeout, "timeout", "the backend did not answer in time")
)

// ServeHTTP forwards a request. If a response breaks off after it has begun,
// ServeHTTP panics with http.ErrAbortHandler, so that the client does not mistake
// a partial response for a complete one.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &Exchange{Request: r, w: response.Wrap(w, r), table: g.table.Load()}
	defer g.finish(x, time.Now())
	x.w.Limit(r, x.table.ClientTimeout, func(r *http.Request) { g.handle(x, r) })
}

func (g *Gateway) handle(x *Exchange, r *http.Request) {
	x.Request, x.grpc = r, grpcwire.IsCall(r)
	x.findClient()
	if r.ContentLength != 0 && r.Body != nil {
		x.body = &requestBody{x: x, source: r}
		defer x.body.finish()
		r = r.WithContext(r.Context()) // a copy, so that filters too read within the limits
		r.Body, x.Request = x.body, r
	}
	defer x.recoverPanic()
	if x.applyCORS() {
		return
	}
	switch left, ok := httpapi.Timeout(r.Header); {
	case x.grpc:
		g.serveGRPC(x)
	case !ok:
		g.serve(x)
	case left == 0:
		x.fail(errTimeout)
	default:
		// As the context's deadline, the client's can only shorten a call, and
		// its expiry does not count as a failure of the backend.
		httpapi.Deadline(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			x.Request = r
			g.serve(x)
		})).ServeHTTP(x.w, r)
	}
}

func (g *Gateway) serve(x *Exchange) {
	err := x.runUntilAnswered(g.filters.BeforeRouting)
	if err == nil && x.Response == nil {
		err = g.admit(x)
		if err == nil {
			x.prepare()
			err = g.dispatch(x, g.filters.AfterRouting)
		}
	}
	err = g.answer(x, err)
	if err != nil {
		x.fail(err)
	}
}

// dispatch passes Outbound through the route's filters and the given ones, and then
// to the route's target, unless a filter fails or answers the request.
func (g *Gateway) dispatch(x *Exchange, filters []Filter) error {
	rt := x.route
	for _, filters := range [...][]Filter{rt.requests, filters} {
		if err := x.runUntilAnswered(filters); err != nil || x.Response != nil {
			return err
		}
	}
	switch {
	case rt.Local:
		return g.serveLocal(x)
	case rt.noOp:
		x.Respond(Reply{})
		x.answered = x
		return nil
	case rt.cache != nil && isCacheable(x):
		return rt.cache.serve(g, x)
	}
	return g.forward(x)
}

// admit chooses the route, and returns an error if the request must be refused.
func (g *Gateway) admit(x *Exchange) error {
	r := x.Request
	// The answer to TRACE would show the client the headers that the gateway adds.
	if r.Method == http.MethodConnect || r.Method == http.MethodTrace {
		return errBadMethod
	}
	raw := rawPath(r.URL)
	if len(raw) > maxPathBytes {
		return errLongPath
	}
	var space [2]string
	readings, ok := readPath(space[:0], raw)
	if !ok {
		return errBadPath
	}
	i := x.table.match(x, readings[0])
	if i >= x.table.firstAutomatic && g.discovery != nil {
		i, ok = g.findAutomatic(x, readings)
		if !ok {
			return errRoutesUnknown
		}
	}
	t := x.table
	if i == noMatch || t.ignored.matchesAny(readings) {
		return errNoRoute
	}
	x.route, x.Route, x.mount = t.entries[i], &t.entries[i].RouteInfo, mountOf(r, raw)
	x.mapPath(raw)
	switch management, ok := x.mapping.check(x.route, g.basePaths(x)); {
	case !ok:
		return errBadPath
	case management && !t.exposed.matchesAll(readings):
		return errManagement
	}
	if t.auth != nil {
		if err := g.authenticate(x, readings); err != nil {
			return err
		}
	}
	if limit := x.route.limit; limit.PerClient > 0 || limit.Total > 0 {
		if wait := g.limiter.take(x.bucket(clientBucket), x.bucket(totalBucket)); wait > 0 {
			return x.rateLimited(wait)
		}
	}
	if limit := x.route.maxBodyBytes; limit > 0 && r.ContentLength > limit {
		return errLargeBody
	}
	return nil
}

// rateLimited sets Retry-After, and returns the error to answer with.
func (x *Exchange) rateLimited(wait time.Duration) error {
	x.w.Header().Set("Retry-After", strconv.FormatInt(int64((wait+time.Second-1)/time.Second), 10))
	return errRateLimited
}

// answer passes the exchange's Response through the last filters and sends it,
// unless err or a filter fails the request. It returns an error only if nothing
// has been sent.
func (g *Gateway) answer(x *Exchange, err error) error {
	first := x.Response
	if first == nil {
		return err
	}
	body, length := first.Body, first.ContentLength
	defer body.Close()
	if y := x.answered; y != nil && err == nil {
		err = y.run(y.route.responses)
		x.Response = y.Response
	}
	if err == nil {
		err = x.run(g.filters.BeforeResponse)
	}
	resp := x.Response
	if y := x.answered; y != nil && y.caching != nil && err == nil {
		y.caching.approve(y, *resp)
	}
	if resp.Body != body {
		defer resp.Body.Close()
		// A filter that changes the body may forget to update its length.
		if resp == first && resp.ContentLength == length {
			resp.ContentLength = -1
		}
		resp.Header.Del("Content-Length")
		if resp.ContentLength >= 0 {
			resp.Header.Set("Content-Length", strconv.FormatInt(resp.ContentLength, 10))
		}
	}
	switch {
	case err != nil:
		return err
	case resp.StatusCode == http.StatusSwitchingProtocols:
		return x.tunnel(g.closing)
	case x.grpc:
		return x.sendGRPC(g.closing)
	}
	// An event stream has no end to wait for, and its client will reconnect.
	if x.result.Backend != "" && strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream") {
		defer context.AfterFunc(g.closing, func() { _ = body.Close() })()
	}
	x.send()
	return nil
}

// fail answers with an error.
func (x *Exchange) fail(err error) {
	if x.grpc {
		x.failGRPC(err)
		return
	}
	x.beginResponse()
	// The failure is reported with the rest of the result.
	ctx := httpapi.WithErrorHook(x.Request.Context(), func(_ *http.Request, status int, _ error) {
		x.result.Status, x.result.Err, x.result.Fallback = status, err, false
	})
	httpapi.WriteError(x.w, x.Request.WithContext(ctx), err)
}

// clientGone reports whether ctx, a request's, was ended by the client.
func clientGone(ctx context.Context) bool {
	return ctx.Err() == context.Canceled
}
