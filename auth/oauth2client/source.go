package oauth2client

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/virga/virga/auth/internal/issuer"
	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/spring/springkeys/tokenkeys"
)

const (
	// renewalMargin is how long before its expiry a token is replaced, unless that is
	// over half of its life.
	renewalMargin = time.Minute
	// transitMargin keeps a token from expiring on its way.
	transitMargin = 5 * time.Second
	// defaultLife is for a token whose issuer states none.
	defaultLife = time.Minute
	// retryInterval is the least time from a failed request for a token to the next.
	retryInterval = time.Second
	// minRejectedAge keeps a service that refuses every token from flooding the issuer.
	minRejectedAge = 10 * time.Second
)

// A source keeps the token of one registration. Calls share one request for it.
type source struct {
	tokenkeys.Registration
	fetcher *fetcher

	mu              sync.Mutex
	current         client.Token
	renewAt, expiry time.Time
	err             error         // of the last request
	fetched         chan struct{} // closed when the request in flight ends; nil if there is none
}

// token waits for the issuer only if there is no token that is still valid.
func (s *source) token(ctx context.Context) (client.Token, error) {
	token, wait, err := s.get()
	if wait == nil {
		return token, err
	}
	select {
	case <-ctx.Done():
		return client.Token{}, ctx.Err()
	case <-wait:
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current, s.err
}

// get starts a request if one is due. It returns a result, or else a channel to wait on.
func (s *source) get() (_ client.Token, wait <-chan struct{}, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if s.fetched == nil && !now.Before(s.renewAt) {
		if !s.fetcher.start(s.renew) {
			return client.Token{}, nil, client.ErrClosed
		}
		s.fetched = make(chan struct{})
	}
	if now.Before(s.expiry) {
		return s.current, nil, nil
	}
	return client.Token{}, s.fetched, s.err
}

func (s *source) renew(ctx context.Context) {
	token, err := s.request(ctx)
	if err != nil {
		// The cause is not wrapped: the issuer's timeout is not the call's.
		err = fmt.Errorf("registration %s: %s", s.Name, err.Error())
	}
	if s.record(token, err) && s.fetcher.life.Err() == nil {
		s.fetcher.log.Warn("cannot get a token", "error", err)
	}
}

// record ends a request, and reports whether it is the first of a series to fail.
func (s *source) record(token *oauth2.Token, err error) (firstFailure bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.fetched)
	now := time.Now()
	firstFailure = err != nil && s.err == nil
	s.fetched, s.err = nil, err
	if err != nil {
		s.renewAt = now.Add(retryInterval)
		return firstFailure
	}
	life := defaultLife
	if !token.Expiry.IsZero() {
		life = token.Expiry.Sub(now)
	}
	s.expiry, s.renewAt = now.Add(life-min(transitMargin, life/4)), now.Add(life-min(renewalMargin, life/2))
	s.current = client.Token{Value: token.AccessToken, Rejected: func() { s.reject(token.AccessToken, now) }}
	return false
}

// reject has the next call start a renewal, since the issuer may have changed its keys.
func (s *source) reject(value string, issued time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// One service's 401 does not show that others refuse the token, so it stays in use
	// until there is a new one.
	if s.current.Value == value && s.err == nil && time.Since(issued) >= minRejectedAge {
		s.renewAt = time.Time{}
	}
}

func (s *source) request(ctx context.Context) (*oauth2.Token, error) {
	config := clientcredentials.Config{
		ClientID: s.ClientID, ClientSecret: s.ClientSecret, TokenURL: s.TokenURL,
		Scopes: strings.Fields(s.Scopes), AuthStyle: oauth2.AuthStyleInHeader,
	}
	if s.SecretInBody {
		config.AuthStyle = oauth2.AuthStyleInParams
	}
	if config.TokenURL == "" {
		metadata, err := issuer.Discover(ctx, s.Issuer)
		if err != nil {
			return nil, err
		}
		if config.TokenURL = metadata.TokenURL; config.TokenURL == "" {
			return nil, fmt.Errorf("%s has no token endpoint", s.Issuer)
		}
	}
	token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, s.fetcher.http))
	return token, withoutSecrets(err)
}

// errorCodes are those of RFC 6749. Any other text from the issuer may quote the request.
var errorCodes = []string{"invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "unsupported_grant_type", "invalid_scope"}

// withoutSecrets removes the issuer's response and the URL from an error.
func withoutSecrets(err error) error {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		if slices.Contains(errorCodes, refusal.ErrorCode) {
			return fmt.Errorf("the issuer answered %d %s", refusal.Response.StatusCode, refusal.ErrorCode)
		}
		return fmt.Errorf("the issuer answered %d", refusal.Response.StatusCode)
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}
