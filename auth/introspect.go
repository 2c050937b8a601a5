package auth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/sync/singleflight"

	"github.com/virga/virga/auth/internal/issuer"
	"github.com/virga/virga/internal/transport/httpurl"
)

var errInactive = errors.New("the token is not active")

// An introspector asks the issuer about tokens, as RFC 7662 describes.
type introspector struct {
	Introspection
	client  *http.Client
	pending singleflight.Group // by token
}

// newIntrospector returns nil if s names no endpoint.
func newIntrospector(s Introspection) (*introspector, error) {
	if s.URL == "" {
		if s.ClientID+s.ClientSecret != "" {
			return nil, settingError("Introspection", errors.New("there are credentials for introspection, but no address"))
		}
		return nil, nil
	}
	if _, err := httpurl.Parse(s.URL); err != nil {
		return nil, settingError("Introspection.URL", err)
	}
	if s.ClientID == "" {
		return nil, settingError("Introspection.URL", errors.New("introspection needs a client id"))
	}
	return &introspector{Introspection: s, client: issuer.NewClient()}, nil
}

// check returns the claims of an active token. Concurrent checks of one token
// share a request, which none of them can cancel.
func (in *introspector) check(ctx context.Context, token string) (map[string]any, error) {
	answer := in.pending.DoChan(token, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), issuer.Timeout)
		defer cancel()
		return in.ask(ctx, token)
	})
	select {
	case <-ctx.Done():
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, ctx.Err())
	case result := <-answer:
		if result.Err != nil {
			return nil, fmt.Errorf("%w: %w", ErrUnavailable, result.Err)
		}
		claims := result.Val.(map[string]any)
		if active := claims["active"]; active != true && active != "true" {
			return nil, errInactive
		}
		return claims, nil
	}
}

func (in *introspector) ask(ctx context.Context, token string) (claims map[string]any, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, in.URL, strings.NewReader(url.Values{"token": {token}}.Encode()))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	req.Header["Idempotency-Key"] = nil // not sent, but lets the transport replace a connection that has closed
	req.SetBasicAuth(url.QueryEscape(in.ClientID), url.QueryEscape(in.ClientSecret))
	err = issuer.Do(in.client, req, &claims)
	return claims, err
}
