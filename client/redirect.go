package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/transport/outbound"
)

// Redirects says where a typed call follows a redirect to.
//
// Only a GET or a HEAD without a body follows one, so a write is never sent twice,
// and a login page is never taken for its answer. No call goes from https to http.
// A redirect that is not followed is an error with its status.
type Redirects uint8

const (
	// RedirectsToInstance follows those that stay on the instance that answered.
	RedirectsToInstance Redirects = iota + 1
	// RedirectsToAnyHost also follows the others. Another scheme, host or port gets
	// no client certificate, and no header of the call but Accept, Accept-Encoding,
	// Accept-Language, User-Agent and the timeout.
	RedirectsToAnyHost
	// NoRedirects follows none.
	NoRedirects
)

const maxRedirects = 10

// follow follows redirects from the answer to a, within the deadline of ctx, and
// returns the last answer. Its requests are not retried.
func (r *run) follow(ctx context.Context, a *attempt) (*attempt, error) {
	origin, addr, left := a.req.URL, a.exchange.Addr, false
	for range maxRedirects {
		req := redirected(a.req, a.response)
		if req == nil {
			break
		}
		left = left || !sameOrigin(req.URL, origin)
		if left && r.config.Redirects != RedirectsToAnyHost {
			break
		}
		if left {
			req.Host, req.Header, addr = "", publicHeaders(req.Header), ""
		}
		next, err := r.sendRedirected(ctx, req, addr, left)
		if err != nil {
			return nil, fmt.Errorf("following a %d redirect: %w", a.Status, err)
		}
		a = next
		r.loopEnded(a)
	}
	return a, nil
}

// redirected returns the request that resp asks for, or nil if there is none or it
// must not be sent.
func redirected(req *http.Request, resp *http.Response) *http.Request {
	if req.Method != http.MethodGet && req.Method != http.MethodHead || outbound.HasBody(req) {
		return nil
	}
	switch resp.StatusCode {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
	default:
		return nil
	}
	location := resp.Header.Get("Location")
	u, err := req.URL.Parse(location)
	if err != nil || location == "" || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != req.URL.Scheme {
		return nil
	}
	u.User, u.Fragment = nil, ""
	return &http.Request{Method: req.Method, URL: u, Host: req.Host, Header: req.Header.Clone()}
}

func sameOrigin(a, b *url.URL) bool {
	port := func(u *url.URL) string {
		if u.Scheme == "https" {
			return cmp.Or(u.Port(), "443")
		}
		return cmp.Or(u.Port(), "80")
	}
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b)
}

// publicHeaders returns those that another host may see. Any other could be a
// credential, such as an API key.
func publicHeaders(h http.Header) http.Header {
	public := http.Header{}
	for _, name := range []string{"Accept", "Accept-Encoding", "Accept-Language", "User-Agent"} {
		if values, ok := h[name]; ok {
			public[name] = values
		}
	}
	return public
}

func (r *run) sendRedirected(ctx context.Context, req *http.Request, addr string, elsewhere bool) (*attempt, error) {
	c, now := r.config, time.Now()
	if timeout := r.timeoutToSend(ctx, now); timeout > 0 {
		httpapi.SetTimeout(req.Header, timeout)
	}
	transport := c.transport
	if elsewhere {
		transport = outbound.New(outbound.Settings{
			ConnectTimeout: c.ConnectTimeout, IdleTimeout: c.IdleTimeout, TLS: c.tls.anonymous(),
		})
		defer transport.CloseIdle()
	}
	a := &attempt{run: r, req: req, exchange: new(outbound.Exchange)}
	*a.exchange = outbound.Exchange{Request: req, Addr: addr, Start: now, ConnectTimeout: c.ConnectTimeout, ReadTimeout: c.ReadTimeout, Brief: true}
	resp, _, err := transport.RoundTrip(ctx, a.exchange)
	if err == nil {
		defer resp.Body.Close()
		a.response, a.Status = resp, resp.StatusCode
		a.content, err = readAll(resp, c.MaxResponseBytes)
	}
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	a.exchange.Done = false // a transport may still hold the call's first request
	return a, nil
}

// anonymous returns a configuration that trusts what m does, but presents no
// certificate and verifies each host under its own name.
func (m *tlsMaterial) anonymous() *tls.Config {
	config := m.config.Clone()
	config.Certificates, config.GetClientCertificate, config.ClientSessionCache, config.ServerName = nil, nil, nil, ""
	if m.files != nil {
		config.RootCAs = cmp.Or(m.files.Current().Authorities, config.RootCAs)
	}
	return config
}
