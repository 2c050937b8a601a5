package client

import (
	"context"
	"fmt"
	"net/http"
	"strings"
)

// A TokenSource returns the bearer token for a call, or the zero Token for none. It
// runs once for each call, inside the command, and must return when ctx ends. An
// error fails the call, and does not count against the service's breaker.
type TokenSource func(ctx context.Context, to Destination) (Token, error)

// A Destination says where a call is going.
type Destination struct {
	// Service is the name of the service, in lower case.
	Service string
	// Typed is false for a call through [Client.RoundTrip].
	Typed bool
	// FixedURL means that the service has a URL, or a gRPC channel's address, in place of instances.
	FixedURL bool
}

// A Token is a bearer token for one call.
type Token struct {
	Value string
	// Rejected, unless nil, is called if the service answers 401.
	Rejected func()
}

// SetTokenSource has later calls ask source for a token, unless they have an
// Authorization header already. Nil means no source. Package auth/oauth2client sets
// one from the configuration.
//
// The source is not asked about a forwarded request, nor about a typed client that
// [WithURL] has pointed away from its service.
func (c *Client) SetTokenSource(source TokenSource) {
	if source == nil {
		c.tokens.Store(nil)
		return
	}
	c.tokens.Store(&source)
}

// authorize puts the call's token, if it has one, in header.
func (r *run) authorize(ctx context.Context, header http.Header) (Token, error) {
	source := r.client.tokens.Load()
	if source == nil || r.front == forwardFront || len(header["Authorization"]) > 0 || redirectedFromElsewhere(r.request) {
		return Token{}, nil
	}
	// A typed client that was given only a URL is named after its host.
	if fixed := r.service.fixed; fixed != nil && fixed.base != nil && !strings.EqualFold(fixed.base.Host, r.Service) {
		return Token{}, nil
	}
	fixedURL := r.config.base != nil || r.service.fixed != nil
	token, err := (*source)(ctx, Destination{Service: r.Service, Typed: r.method != &r.service.raw, FixedURL: fixedURL})
	if err != nil {
		return Token{}, fmt.Errorf("getting a token: %w", err)
	}
	if token.Value != "" {
		header["Authorization"] = []string{"Bearer " + token.Value}
	}
	return token, nil
}

// redirectedFromElsewhere reports whether an [http.Client] has made req at the word of
// another host, which must not choose what is done with the token. req may be nil.
func redirectedFromElsewhere(req *http.Request) bool {
	for from := req; from != nil && from.Response != nil; from = from.Response.Request {
		if before := from.Response.Request; before == nil || !strings.EqualFold(before.URL.Host, from.URL.Host) {
			return true
		}
	}
	return false
}
