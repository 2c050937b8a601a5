// Package consulapi opens Consul's client and makes its queries safe to loop
// on, for the registry driver and the configuration source alike.
package consulapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/virga/virga/internal/transport/tlsfiles"
)

// ErrReset means that Consul's index went back, as it does when Consul has lost
// its data or been restored from a snapshot.
var ErrReset = errors.New("its index went back, so it was reset")

// An Agent says how to reach Consul. What is left empty is taken from Consul's
// own environment variables, such as CONSUL_HTTP_ADDR and CONSUL_HTTP_TOKEN.
type Agent struct {
	// Address is host:port or an http or https URL, whose path is kept as a
	// prefix. The default is localhost:8500.
	Address string
	// Token is the ACL token.
	Token string
	// CAFile holds, in PEM, the authorities to trust in place of the system's.
	CAFile string
	// CertFile and KeyFile hold a client certificate, in PEM.
	CertFile, KeyFile string
	// ServerName is the name to expect in the agent's certificate, if that is
	// not the host in Address.
	ServerName string
	// Timeout bounds a request, not counting the time it is meant to block. Zero
	// means 10 s, which outlasts the election of a leader.
	Timeout time.Duration
	// WaitTime is how long a query blocks when nothing changes, up to Consul's
	// limit of 10 minutes. Zero means 30 s.
	WaitTime time.Duration
}

// Validate reports the first setting that cannot work. It reads no file.
func (a Agent) Validate() error {
	secured := a.CAFile != "" || a.CertFile != "" || a.ServerName != ""
	switch {
	case a.Timeout < 0:
		return fmt.Errorf("consul: timeout %v is negative", a.Timeout)
	case a.WaitTime < 0 || a.WaitTime > 10*time.Minute:
		return fmt.Errorf("consul: wait time %v is not between 0 and 10m", a.WaitTime)
	case (a.CertFile == "") != (a.KeyFile == ""):
		return errors.New("consul: a client certificate needs both its file and its key's")
	case strings.Contains(a.Address, "@"):
		return errors.New("consul: the address must not hold credentials; use a token")
	case a.Address == "":
		return nil
	}
	address := a.Address
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	switch u, err := url.Parse(address); {
	case err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https"):
		return fmt.Errorf("consul: address %q is neither host:port nor an http or https URL", a.Address)
	case secured && u.Scheme != "https":
		return fmt.Errorf("consul: TLS is configured, but address %q is not https", a.Address)
	}
	return nil
}

// A Client is Consul's client with bounds on its requests.
type Client struct {
	*api.Client
	// WaitTime is how long a blocking query lasts at most.
	WaitTime  time.Duration
	timeout   time.Duration
	address   string
	transport tlsfiles.Transport
}

// Open returns a client that keeps up to idle connections. It makes no request.
// log, which may be nil, is told when the TLS files change.
func Open(a Agent, idle int, log *slog.Logger) (*Client, error) {
	if err := a.Validate(); err != nil {
		return nil, err
	}
	config := &api.Config{
		Address:   strings.TrimSuffix(a.Address, "/"),
		Token:     a.Token,
		TLSConfig: api.TLSConfig{CAFile: a.CAFile, CertFile: a.CertFile, KeyFile: a.KeyFile, Address: a.ServerName},
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
			TLSHandshakeTimeout: 10 * time.Second,
			MaxIdleConnsPerHost: idle,
			IdleConnTimeout:     time.Minute,
		},
	}
	client, err := api.NewClient(config)
	if err != nil {
		return nil, fmt.Errorf("consul: %w", err)
	}
	named := config.TLSConfig // NewClient has added what the environment names
	files, err := tlsfiles.Load(tlsfiles.Sources{Certificate: named.CertFile, Key: named.KeyFile, Authorities: named.CAFile}, log)
	if err != nil {
		return nil, fmt.Errorf("consul: %w", err)
	}
	transport := files.Transport(config.HttpClient.Transport.(*http.Transport)) // not ours for a Unix socket
	config.HttpClient.Transport = limitedTransport{transport}
	// Consul redirects a path with dot segments to the clean one, which would let
	// a name reach another endpoint, and a redirect elsewhere would get the token.
	config.HttpClient.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{
		Client:    client,
		WaitTime:  cmp.Or(a.WaitTime, 30*time.Second),
		timeout:   cmp.Or(a.Timeout, 10*time.Second),
		address:   config.Address,
		transport: transport,
	}, nil
}

// maxAnswer is the size in bytes of the largest answer that is read.
const maxAnswer = 128 << 20

// A limitedTransport cuts off answers, which Consul's client reads into memory.
type limitedTransport struct{ http.RoundTripper }

func (t limitedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.RoundTripper.RoundTrip(req)
	if err == nil {
		resp.Body = http.MaxBytesReader(nil, resp.Body, maxAnswer)
	}
	return resp, err
}

// Close closes the connections that are not in use.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Do makes one request under the timeout, which Consul's client does not have.
// what names the request in an error.
func (c *Client) Do(ctx context.Context, what string, request func(*api.QueryOptions) error) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	return c.Wrap(what, request(new(api.QueryOptions).WithContext(ctx)))
}

// Query makes one query, which blocks until the index passes since unless that
// is zero. The index it returns is never zero.
func (c *Client) Query(ctx context.Context, what string, since uint64, query func(*api.QueryOptions) (*api.QueryMeta, error)) (uint64, error) {
	limit, options := c.timeout, &api.QueryOptions{WaitIndex: since}
	if since != 0 {
		options.WaitTime = c.WaitTime
		limit += c.WaitTime + c.WaitTime/16 // Consul adds up to that much at random
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	meta, err := query(options.WithContext(ctx))
	if err != nil {
		return 0, c.Wrap(what, err)
	}
	index := max(meta.LastIndex, 1)
	if index < since {
		return 0, c.Wrap(what, ErrReset)
	}
	return index, nil
}

// Wrap names the agent and the request in err, which may be nil.
func (c *Client) Wrap(what string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.As(err, new(*http.MaxBytesError)):
		return fmt.Errorf("consul at %s: %s: the answer is larger than the limit of %d MiB", c.address, what, maxAnswer>>20)
	case Status(err) == http.StatusForbidden:
		return fmt.Errorf("consul at %s: %s: the ACL token does not allow it: %w", c.address, what, err)
	default:
		return fmt.Errorf("consul at %s: %s: %w", c.address, what, err)
	}
}

// Status returns the HTTP status that Consul refused with, or zero if err is
// not a refusal.
func Status(err error) int {
	refusal, _ := errors.AsType[api.StatusError](err)
	return refusal.Code
}
