package client

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/virga/virga/internal/transport/outbound"
	"github.com/virga/virga/resilience"
)

// RoundTrip implements [http.RoundTripper]. The host of the URL names the
// service, and its port is ignored; https insists on TLS. An error is an [*Error].
//
// The call runs in a command named after the service, until it has the
// response's headers. A status from 500, other than an overloaded instance's
// refusal, counts against the breaker and one from 400 does not count, but
// either is a response, not an error. An open circuit refuses only the routes
// whose latest call failed. After the headers, the request's context governs the
// body, which must be closed. One of a stated length also fails if it stalls for
// the read timeout.
func (c *Client) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL == nil {
		return nil, c.failEarly(req, "", errors.New("the request has no URL"))
	}
	if req.URL.Scheme != "http" && req.URL.Scheme != "https" {
		return nil, c.failEarly(req, req.URL.Hostname(), errors.New("the URL's scheme must be http or https"))
	}
	s, err := c.lookup(req.Context(), req.URL.Hostname())
	if err != nil {
		return nil, c.failEarly(req, req.URL.Hostname(), err)
	}
	return s.raw.roundTrip(req)
}

// roundTrip is RoundTrip in the method's command.
func (m *method) roundTrip(req *http.Request) (*http.Response, error) {
	resp, err := m.stream(req, rawFront, Route{}, nil)
	if err == nil {
		resp.Request = req
	}
	return resp, err
}

// A Route says where and how [Client.Forward] sends a request. The Client keeps
// state for each distinct Service and URL, so they must come from configuration
// or from the registry, not from a request.
type Route struct {
	// Service names the service, its settings and its command.
	Service string
	// URL, if set, gives the scheme and host to use in place of the service's
	// instances. Service then defaults to that host.
	URL *url.URL
	// ConnectTimeout and ReadTimeout, if set, replace the service's for a URL.
	ConnectTimeout, ReadTimeout time.Duration
	// NoRetry limits retries to requests that no instance has started on.
	NoRetry bool
	// MaxConcurrent, if set, bounds the calls that wait for the service's
	// response, unless the command's own settings do. All routes to a service
	// must agree on it.
	MaxConcurrent int
	// Policy, if set, replaces some of the service's settings.
	Policy *Policy
	// GRPC means that the request is a gRPC call. It goes to each instance's gRPC port
	// over HTTP/2, and its body is streamed. Only its context and the Policy's ReadTimeout
	// limit the wait for an answer. A response that has only a gRPC status is given, and
	// treated as, the equivalent HTTP status.
	GRPC bool
}

// Forward sends a request on a proxy's behalf. It takes req over, and may
// modify its Header. An error is an [*Error].
//
// It differs from [Client.RoundTrip] in that the URL gives only the path and
// the query, which are sent as they are; Host is kept if set; no header is
// added but the deadline; the command runs on the calling goroutine; and neither
// a status nor the deadline of req's context counts against the breaker.
//
// A request body of up to 64 KiB and of known length is held in memory, so that it
// can be sent again. The response's Request has the URL that was used, with the
// instance as its host. Its Body may have a method Buffered() int, which is above
// zero if some of the body came with the headers.
func (c *Client) Forward(req *http.Request, route Route) (*http.Response, error) {
	key := serviceKey{name: strings.ToLower(route.Service)}
	if route.URL != nil {
		key.url, key.connect, key.read = route.URL.Scheme+"://"+route.URL.Host, route.ConnectTimeout, route.ReadTimeout
		if key.name == "" {
			key.name = strings.ToLower(route.URL.Host)
		}
	}
	if key.name == "" || req.URL == nil {
		return nil, c.failEarly(req, key.name, errors.New("forwarding needs a route with a service or a URL, and a request with a URL"))
	}
	s, err := c.findOrAdd(key, false)
	if err != nil {
		return nil, c.failEarly(req, key.name, err)
	}
	if req.Header == nil {
		req.Header = http.Header{}
	}
	if _, ok := req.Header["User-Agent"]; !ok {
		req.Header["User-Agent"] = nil
	}
	if route.Policy != nil {
		return route.Policy.forward(s, req, route)
	}
	return s.forward.stream(req, forwardFront, route, nil)
}

// failEarly fails a request for which there is no service.
func (c *Client) failEarly(req *http.Request, host string, cause error) error {
	outbound.CloseBody(req)
	if cause == context.DeadlineExceeded { //nolint:errorlint // the caller's own deadline
		cause = ErrTimeout
	}
	var path string
	if req.URL != nil {
		path = pathOf(req.URL)
	}
	call := &call{}
	ctx := call.startRecord(req.Context(), c, req.Method, path)
	failure := call.newError(cause)
	failure.Service = host
	call.report(ctx, failure)
	return failure
}

func pathOf(u *url.URL) string {
	if u.Opaque != "" {
		return u.Opaque
	}
	return u.Path
}

// A streamedCall is a call whose response body outlives its command.
type streamedCall struct {
	call call
	// claimed is set by whoever takes on the closing of the request's body: the
	// work if it starts, or else the caller.
	claimed atomic.Bool
}

// errNeutralStatus tells the breaker never to count a response.
var errNeutralStatus = resilience.BadRequest(errors.New("the service rejected the request"))

// errListedStatus tells it to count one of a policy's FailureStatuses.
var errListedStatus = resilience.Tolerate(errors.New("the service answered with a status that counts as a failure"))

// stream runs the command of a request until it has the response's headers. own,
// unless nil, replaces the service's config.
func (m *method) stream(req *http.Request, f front, route Route, own *config) (*http.Response, error) {
	sc := &streamedCall{}
	c, r := &sc.call, &sc.call.run
	var unreadable error
	// The body is read before the call begins, so that a slow sender uses up neither the
	// timeout nor a concurrency slot.
	if f == forwardFront {
		unreadable = bufferSmallBody(req)
	} else {
		req = cloneRequest(req)
	}
	if !route.GRPC {
		bufferQuickBody(req.Context(), req)
	}
	ctx, err := c.begin(req.Context(), m, req.Method, pathOf(req.URL), route.MaxConcurrent)
	if err = cmp.Or(unreadable, err); err != nil {
		outbound.CloseBody(req)
		return nil, c.end(ctx, err)
	}
	c.config = cmp.Or(own, c.config)
	if f == rawFront {
		c.config.addHeaders(req.Header)
	}
	r.unsentOnly, r.grpc = route.NoRetry, route.GRPC
	r.setRequest(req, f)

	command := commandFor(c, !outbound.HasBody(req)).Route(c.Method, c.Path)
	a, release, err := command.Hold(ctx, sc.work, nil, (*attempt).Discard)
	if sc.claimed.CompareAndSwap(false, true) {
		outbound.CloseBody(req)
	}
	a.keep(release)
	if a == nil {
		return nil, c.end(ctx, err)
	}
	return a.response, c.end(ctx, nil)
}

// cloneRequest returns a copy of req whose fields, URL and Header may be modified.
func cloneRequest(req *http.Request) *http.Request {
	own := shallowCopy(req)
	own.Header = make(http.Header, len(req.Header)+1)
	maps.Copy(own.Header, req.Header)
	return own
}

// shallowCopy returns a copy of req whose fields and URL may be modified.
func shallowCopy(req *http.Request) *http.Request {
	own := &struct {
		req http.Request
		url url.URL
	}{*req, *req.URL}
	own.req.URL = &own.url
	return &own.req
}

func (sc *streamedCall) work(ctx context.Context) (*attempt, error) {
	if !sc.claimed.CompareAndSwap(false, true) {
		return nil, context.Canceled
	}
	c := &sc.call
	forwarded := c.run.front == forwardFront
	a, err := c.run.execute(ctx)
	switch {
	case err != nil && callersFault(err):
		return nil, resilience.BadRequest(err)
	case forwarded && errors.Is(err, context.DeadlineExceeded) && c.callerGone():
		// A proxy's client is not trusted, and its deadline must not open the circuit.
		return nil, resilience.BadRequest(ErrTimeout)
	case err != nil:
		return nil, err
	case a.missedClientDeadline(), overloaded(a.response):
		return a, errNeutralStatus
	case !forwarded:
		return a, a.failure()
	case c.config.policy != nil && slices.Contains(c.config.policy.FailureStatuses, a.Status):
		return a, errListedStatus
	case a.Status >= http.StatusBadRequest && a.Status < http.StatusInternalServerError:
		return a, errNeutralStatus
	}
	return a, nil
}
