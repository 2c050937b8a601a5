// Package issuer reads the documents that an authorization server publishes.
package issuer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	// Timeout limits one exchange with an issuer, discovery included.
	Timeout = 5 * time.Second

	maxDocumentBytes = 1 << 20
)

// Metadata says where an issuer's endpoints are.
type Metadata struct {
	Issuer   string `json:"issuer"`
	KeysURL  string `json:"jwks_uri"`
	TokenURL string `json:"token_endpoint"`
}

// Discover fetches an issuer's metadata. Like Spring Security, it tries OpenID
// Connect's address and then the two of RFC 8414, and goes on only after a 4xx.
func Discover(ctx context.Context, issuer string) (m Metadata, err error) {
	u, err := url.Parse(issuer)
	if err != nil {
		return m, err
	}
	root, path := u.Scheme+"://"+u.Host, strings.TrimSuffix(u.EscapedPath(), "/")
	addresses := []string{root + path + "/.well-known/openid-configuration"}
	if path != "" {
		addresses = append(addresses, root+"/.well-known/openid-configuration"+path)
	}
	addresses = append(addresses, root+"/.well-known/oauth-authorization-server"+path)

	var misses []error
	for _, address := range addresses {
		err := Get(ctx, address, &m)
		if refusal, ok := errors.AsType[*statusError](err); ok && refusal.status/100 == 4 {
			misses = append(misses, err)
			continue
		}
		if err == nil && m.Issuer != issuer {
			err = fmt.Errorf("%s calls itself %q", issuer, m.Issuer)
		}
		return m, err
	}
	return m, errors.Join(misses...)
}

// Get decodes the JSON document at address.
func Get(ctx context.Context, address string, into any) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	req.Close = true // fetches are minutes apart
	return Do(http.DefaultClient, req, into)
}

// Do sends req and decodes the JSON of a 200 response, with numbers as json.Number.
// Its errors quote neither the URL's query nor the response's body.
func Do(c *http.Client, req *http.Request, into any) error {
	where := req.URL.Host + req.URL.Path
	req.Header.Set("Accept", "application/json, */*")
	resp, err := c.Do(req)
	if err != nil {
		return fmt.Errorf("%s: %w", where, errors.Unwrap(err))
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return &statusError{where, resp.StatusCode}
	}
	decoder := json.NewDecoder(io.LimitReader(resp.Body, maxDocumentBytes))
	decoder.UseNumber()
	if err := decoder.Decode(into); err != nil {
		return fmt.Errorf("%s: %w", where, err)
	}
	return nil
}

type statusError struct {
	where  string
	status int
}

func (e *statusError) Error() string {
	return fmt.Sprintf("%s answered %d %s", e.where, e.status, http.StatusText(e.status))
}

// NewClient returns a client for requests that carry secrets. It follows no
// redirect, which would send them elsewhere.
func NewClient() *http.Client {
	const maxConnections = 64
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy:           http.ProxyFromEnvironment,
			MaxConnsPerHost: maxConnections, MaxIdleConnsPerHost: maxConnections, IdleConnTimeout: 15 * time.Second,
		},
	}
}
