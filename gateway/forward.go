package gateway

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"

	"golang.org/x/net/http/httpguts"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/transport/outbound"
)

// prepare sets Outbound.
func (x *Exchange) prepare() {
	r, t := x.Request, x.table
	// The client adds a deadline and a trace id.
	h := make(http.Header, len(r.Header)+len(x.forwarded)+2+2*len(x.route.requests))
	x.route.headers.copyRequest(h, r.Header, x.trusted)
	if !t.NoProxyHeaders {
		x.addForwarded(h)
		for _, name := range t.OmittedProxyHeaders {
			h.Del(name)
		}
	}
	if x.Identity != nil {
		x.Identity.SetHeaders(h)
	}
	if httpguts.HeaderValuesContainsToken(r.Header["Te"], "trailers") {
		h["Te"] = []string{"trailers"}
	}
	if protocol := requestedUpgrade(r); protocol != "" {
		h["Connection"], h["Upgrade"] = []string{"Upgrade"}, []string{protocol}
	}

	x.url = url.URL{RawQuery: r.URL.RawQuery, ForceQuery: r.URL.ForceQuery}
	setRawPath(&x.url, x.mapping.path)
	out := http.Request{Method: r.Method, URL: &x.url, Header: h, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1}
	if t.PreserveHost {
		out.Host = r.Host
	}
	if r.ContentLength != 0 {
		out.Body, out.ContentLength = r.Body, r.ContentLength
	}
	if x.body != nil {
		out.Trailer = x.body.announceTrailer()
		if out.Trailer != nil {
			out.ContentLength = -1 // HTTP/1 has trailers only after chunks
		}
	}
	x.outbound = *out.WithContext(r.Context())
	x.Outbound = &x.outbound
}

// forward calls the backend and sets Response.
func (g *Gateway) forward(x *Exchange) error {
	rt := x.route
	target := client.Route{Service: rt.service, NoRetry: !rt.Retryable, MaxConcurrent: rt.maxConcurrent, Policy: rt.Policy, GRPC: x.grpc}
	if rt.url != nil {
		target.Service, target.URL = rt.ID, rt.url
		target.ConnectTimeout, target.ReadTimeout = x.table.ConnectTimeout, x.table.ReadTimeout
		if rt.Policy != nil {
			target.ConnectTimeout = cmp.Or(rt.Policy.ConnectTimeout, target.ConnectTimeout)
		}
	}
	if x.grpc {
		defer makeReplayable(x.Outbound).commit()
	}
	resp, err := g.client.Forward(x.Outbound, target)
	if err != nil {
		return g.handleFailure(x, err)
	}

	if rt.Policy != nil && slices.Contains(rt.Policy.FailureStatuses, resp.StatusCode) {
		if y := g.findDetour(x, statusError(resp.StatusCode)); y != nil {
			_ = resp.Body.Close()
			return g.takeDetour(x, y)
		}
	}

	x.result.Backend = resp.Request.URL.Host
	if resp.StatusCode == http.StatusSwitchingProtocols {
		if err := checkUpgrade(x.Request, resp); err != nil {
			_ = resp.Body.Close()
			return errBadGateway.Wrap(err)
		}
	}
	rt.headers.trimResponse(resp.Header)
	if x.table.cors != nil || x.table.corsRule(x.Request) != nil {
		dropCORS(resp.Header)
	}
	if location := resp.Header["Location"]; rt.rewriteLocations && len(location) == 1 {
		location[0] = x.relocate(location[0], x.result.Backend)
	}
	x.Response, x.answered = resp, x
	return nil
}

// handleFailure gives a failed call a fallback's response, or returns the error
// with which to answer it. A failure that the client caused gets no fallback.
func (g *Gateway) handleFailure(x *Exchange, cause error) error {
	if err := x.clientFailure(); err != nil {
		return err
	}
	if errors.Is(cause, outbound.ErrNoHTTP2) {
		return errNoGRPC.Wrap(cause)
	}
	if y := g.findDetour(x, cause); y != nil {
		return g.takeDetour(x, y)
	}
	if reply := g.fallback(x, cause); reply != nil {
		x.Respond(*reply)
		x.result.Fallback, x.result.Err = true, cause
		return nil
	}
	if e, ok := errors.AsType[*client.Error](cause); ok {
		switch e.StatusCode() {
		case http.StatusGatewayTimeout:
			return errTimeout.Wrap(cause)
		case http.StatusServiceUnavailable:
			return errUnavailable.Wrap(cause)
		}
	}
	return errBadGateway.Wrap(cause)
}

// clientFailure returns the error with which the client has ended the exchange, if it has.
func (x *Exchange) clientFailure() error {
	// A read that timed out also ends the context, so the body is checked first.
	switch failure, ctx := x.body.failure(), x.Request.Context(); {
	case failure != nil && (!x.grpc || ctx.Err() == nil): // gRPC cancels a call by breaking its body
		return failure
	case clientGone(ctx):
		return errClientGone
	case ctx.Err() != nil:
		return errTimeout.Wrap(context.Cause(ctx))
	}
	return nil
}
