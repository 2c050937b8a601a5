package configcenter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
)

// maxAnswer is the size in bytes of the largest answer from a config server.
const maxAnswer = 64 << 20

// A statusError is an answer other than 200 from a config server.
type statusError struct {
	code    int
	message string
}

func (e *statusError) Error() string {
	text := fmt.Sprintf("answered %d %s", e.code, http.StatusText(e.code))
	if e.code == http.StatusUnauthorized {
		return text + "; check spring.cloud.config.username and .password"
	}
	return strings.TrimSuffix(text+": "+e.message, ": ")
}

// StatusCode lets the kit tell a server that fails from one that cannot be reached.
func (e *statusError) StatusCode() int { return e.code }

// A serverClient is the Source for a Spring Cloud Config server.
type serverClient struct {
	*serverSettings
	transport http.RoundTripper
	discover  func(ctx context.Context, service string) ([]string, error)
}

type connectTimeoutKey struct{}

// newTransport returns a transport that takes the time allowed for connecting
// from each request, since a refresh may change it.
func newTransport() *http.Transport {
	return &http.Transport{
		Proxy:             http.ProxyFromEnvironment,
		ForceAttemptHTTP2: true,
		IdleConnTimeout:   30 * time.Second,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			timeout, _ := ctx.Value(connectTimeoutKey{}).(time.Duration)
			return (&net.Dialer{Timeout: timeout}).DialContext(ctx, network, address)
		},
	}
}

// Fetch asks each server in turn, and takes the first answer.
func (c serverClient) Fetch(ctx context.Context, req Request) (Content, error) {
	servers, err := c.servers(ctx)
	if err != nil {
		return Content{}, fmt.Errorf("find config server %q: %w", c.service, err)
	}
	var failures []error
	for _, server := range servers {
		for _, label := range c.labels {
			var content Content
			if content, err = c.get(ctx, server, c.profilesFor(req.Profiles), label); err == nil {
				return content, nil
			}
			// The next label is tried only if this one does not exist. One that is
			// broken must not silently put the service on another branch.
			if status, ok := errors.AsType[*statusError](err); !ok || status.code != http.StatusNotFound {
				break
			}
		}
		failures = append(failures, fmt.Errorf("config server %s://%s%s: %w", server.Scheme, server.Host, server.Path, err))
	}
	return Content{}, errors.Join(failures...)
}

// Ping returns nil if the config servers in use can be reached before ctx ends. It
// fetches nothing, and leaves out servers that are found by discovery.
func (c *Config) Ping(ctx context.Context) error {
	c.mu.Lock()
	all := c.noted.final()
	c.mu.Unlock()
	var errs []error
	for _, f := range all {
		if f.server && f.held && f.settings.service == "" {
			errs = append(errs, serverClient{serverSettings: f.settings, transport: c.opts.Transport}.ping(ctx))
		}
	}
	return errors.Join(errs...)
}

// ping takes an answer of any status, from any one of the server's addresses.
func (c serverClient) ping(ctx context.Context) error {
	errs := make([]error, len(c.urls))
	var pings sync.WaitGroup
	for i, server := range c.urls {
		pings.Go(func() {
			root := &url.URL{Scheme: server.Scheme, Host: server.Host, Path: strings.TrimRight(server.Path, "/") + "/"}
			resp, err := c.transport.RoundTrip((&http.Request{Method: http.MethodHead, URL: root, Header: http.Header{}}).WithContext(ctx))
			if err != nil {
				errs[i] = fmt.Errorf("config server %s: %w", root, err)
				return
			}
			resp.Body.Close()
		})
	}
	pings.Wait()
	if slices.Contains(errs, nil) {
		return nil
	}
	return errors.Join(errs...)
}

func (c serverClient) servers(ctx context.Context) ([]*url.URL, error) {
	if c.service == "" {
		return c.urls, nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.connectTimeout)
	defer cancel()
	found, err := c.discover(ctx, c.service)
	var urls []*url.URL
	for _, text := range found {
		if u, ok := parseServerURL(text); ok {
			urls = append(urls, u)
		}
	}
	if err == nil && len(urls) == 0 {
		err = errors.New("it has no instance")
	}
	return urls, err
}

func pathSegment(text string) string {
	escaped := url.PathEscape(strings.ReplaceAll(text, "/", "(_)"))
	return "/" + strings.NewReplacer("%2C", ",", "%28", "(", "%29", ")").Replace(escaped)
}

func (c serverClient) get(ctx context.Context, server *url.URL, profiles, label string) (Content, error) {
	ctx, cancel := context.WithTimeoutCause(context.WithValue(ctx, connectTimeoutKey{}, c.connectTimeout),
		c.readTimeout, fmt.Errorf("no answer within %v", c.readTimeout))
	defer cancel()
	target := server.Scheme + "://" + server.Host + strings.TrimRight(server.EscapedPath(), "/") + pathSegment(c.name) + pathSegment(profiles)
	if label != "" {
		target += pathSegment(label)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return Content{}, err
	}
	req.Header = c.header.Clone()
	req.Header.Set("Accept", "application/vnd.spring-cloud.config-server.v2+json, application/json")
	inURL, _ := server.User.Password()
	if password := cmp.Or(c.password, inURL); password != "" {
		req.SetBasicAuth(cmp.Or(c.username, server.User.Username(), "user"), password)
	}
	resp, err := (&http.Client{Transport: c.transport, CheckRedirect: sameHost}).Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return Content{}, failure.Err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer+1))
	switch {
	case resp.StatusCode != http.StatusOK:
		return Content{}, &statusError{resp.StatusCode, errorMessage(body)}
	case err != nil:
		return Content{}, err
	case len(body) > maxAnswer:
		return Content{}, fmt.Errorf("the answer is larger than the limit of %d MiB", maxAnswer>>20)
	}
	return readAnswer(body)
}

// sameHost keeps tokens and custom headers from following a redirect elsewhere.
func sameHost(req *http.Request, via []*http.Request) error {
	first := via[0].URL
	if len(via) >= 5 || req.URL.Hostname() != first.Hostname() || first.Scheme == "https" && req.URL.Scheme != "https" {
		return http.ErrUseLastResponse
	}
	return nil
}
