// Package nacosapi sends requests to Nacos's HTTP Open API, for the registry driver and
// the source of configuration.
package nacosapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/virga/virga/internal/transport/httpurl"
)

const (
	maxAnswer  = 32 << 20
	maxMessage = 300
)

// DefaultGroup is the group of a service or a file that names none.
const DefaultGroup = "DEFAULT_GROUP"

// A Server says how to reach Nacos.
type Server struct {
	// Addrs lists the nodes of one cluster, each as host, host:port or
	// http(s)://host[:port]. A port defaults to 8848, and none means 127.0.0.1.
	Addrs []string
	// ContextPath is the path under which Nacos serves. Empty means /nacos.
	ContextPath string
	// Namespace is the ID of a namespace, not its name. Empty means the public one.
	Namespace string
	// Username and Password are used to log in when Nacos asks for it.
	Username string
	Password string `json:"-"`
	// Timeout limits a request to one node. Zero means 3 s.
	Timeout time.Duration
}

// ParseAddr reads one entry of [Server.Addrs]. Its errors do not quote the entry, which
// may hold a password.
func ParseAddr(addr string) (*url.URL, error) {
	addr = strings.TrimRight(strings.TrimSpace(addr), "/")
	if !strings.Contains(addr, "://") {
		addr = "http://" + addr
	}
	u, err := httpurl.Parse(addr)
	if err != nil || u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("want host, host:port or http(s)://host:port, without credentials")
	}
	u.Host = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "8848"))
	return u, nil
}

// A Client sends requests to the node that answered last, and tries the others if that
// fails. It is safe for concurrent use.
type Client struct {
	server    Server
	nodes     []*url.URL
	transport *http.Transport // used directly, so that no redirect can take credentials elsewhere
	current   atomic.Int32    // index of nodes
	token     atomic.Pointer[string]
	loggingIn chan struct{} // holds a value during a login
}

// Open returns a Client without contacting Nacos. The caller must Close it.
func Open(s Server) (*Client, error) {
	if len(s.Addrs) == 0 {
		s.Addrs = []string{"127.0.0.1"}
	}
	if s.Namespace == "public" { // Nacos 2 stores its files under no ID
		s.Namespace = ""
	}
	s.Timeout = cmp.Or(s.Timeout, 3*time.Second)
	c := &Client{server: s, loggingIn: make(chan struct{}, 1), transport: &http.Transport{
		DialContext: (&net.Dialer{Timeout: s.Timeout}).DialContext, TLSHandshakeTimeout: s.Timeout,
		MaxIdleConnsPerHost: 16, IdleConnTimeout: 15 * time.Second,
	}}
	for i, addr := range s.Addrs {
		u, err := ParseAddr(addr)
		if err != nil {
			return nil, fmt.Errorf("nacos: address %d: %w", i+1, err)
		}
		u.Path = "/" + strings.Trim(cmp.Or(s.ContextPath, u.Path, "nacos"), "/")
		c.nodes = append(c.nodes, u)
	}
	c.current.Store(rand.Int32N(int32(len(c.nodes)))) // to spread clients over the cluster
	return c, nil
}

// Close closes the Client's idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Namespace returns the ID to send, which is empty for the public namespace.
func (c *Client) Namespace() string { return c.server.Namespace }

// A Request is one call of the API.
type Request struct {
	Method string
	// Path follows the context path, as in v1/ns/instance.
	Path string
	// Params are the body of a POST, and otherwise the query.
	Params url.Values
	// Hold is how long Nacos may keep a long poll open.
	Hold time.Duration
}

// A Response is an answer with status 200.
type Response struct {
	Header http.Header
	Body   []byte
}

// A StatusError is an answer with another status.
type StatusError struct {
	Status  int
	Message string
}

func (e *StatusError) Error() string { return fmt.Sprintf("status %d: %s", e.Status, e.Message) }

// HasStatus reports whether err is an answer with the status.
func HasStatus(err error, status int) bool {
	e, ok := errors.AsType[*StatusError](err)
	return ok && e.Status == status
}

// Do sends a request to each node in turn, until one answers without a server error.
func (c *Client) Do(ctx context.Context, r Request) (resp Response, err error) {
	first := int(c.current.Load())
	for i := range c.nodes {
		index := (first + i) % len(c.nodes)
		resp, err = c.authorized(ctx, c.nodes[index], r)
		refusal, answered := errors.AsType[*StatusError](err)
		if err != nil {
			err = fmt.Errorf("nacos at %s: %w", c.nodes[index].Host, err)
		}
		if err == nil || answered && refusal.Status < http.StatusInternalServerError {
			c.current.Store(int32(index))
			break
		}
		if ctx.Err() != nil {
			break
		}
	}
	return resp, err
}

// JSON is Do for an answer that is decoded into result.
func (c *Client) JSON(ctx context.Context, r Request, result any) error {
	resp, err := c.Do(ctx, r)
	if err == nil && json.Unmarshal(resp.Body, result) != nil {
		return fmt.Errorf("nacos: the answer to %s is not what Nacos sends", r.Path)
	}
	return err
}

// authorized sends a request to one node, and logs in if the node refuses it. That also
// replaces a token that has expired.
func (c *Client) authorized(ctx context.Context, node *url.URL, r Request) (Response, error) {
	token := c.token.Load()
	resp, err := c.send(ctx, node, r, token)
	if !HasStatus(err, http.StatusForbidden) && !HasStatus(err, http.StatusUnauthorized) {
		return resp, err
	}
	if c.server.Username == "" {
		return resp, fmt.Errorf("no username and password are set: %w", err)
	}
	if err := c.login(ctx, node, token); err != nil {
		return resp, fmt.Errorf("log in as %s: %w", c.server.Username, err)
	}
	resp, err = c.send(ctx, node, r, c.token.Load())
	if HasStatus(err, http.StatusForbidden) {
		err = fmt.Errorf("the user %s lacks a permission in the namespace %s: %w", c.server.Username, cmp.Or(c.server.Namespace, "public"), err)
	}
	return resp, err
}

// login replaces the token that was refused, unless another call has done so.
func (c *Client) login(ctx context.Context, node *url.URL, refused *string) error {
	select {
	case c.loggingIn <- struct{}{}:
		defer func() { <-c.loggingIn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.token.Load() != refused {
		return nil
	}
	resp, err := c.send(ctx, node, Request{
		Method: http.MethodPost, Path: "v1/auth/login", Params: url.Values{"username": {c.server.Username}, "password": {c.server.Password}},
	}, nil)
	if err != nil {
		return err
	}
	var answer struct{ AccessToken string }
	if json.Unmarshal(resp.Body, &answer) != nil || answer.AccessToken == "" {
		return errors.New("the answer has no token")
	}
	c.token.Store(&answer.AccessToken)
	return nil
}

func (c *Client) send(ctx context.Context, node *url.URL, r Request, token *string) (Response, error) {
	ctx, cancel := context.WithTimeout(ctx, c.server.Timeout+r.Hold)
	defer cancel()
	u, form := node.JoinPath(r.Path), ""
	if r.Method == http.MethodPost {
		form = r.Params.Encode()
	} else {
		u.RawQuery = r.Params.Encode()
	}
	req, err := http.NewRequestWithContext(ctx, r.Method, u.String(), strings.NewReader(form))
	if err != nil {
		return Response{}, err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded; charset=UTF-8")
	req.Header["Idempotency-Key"] = nil // not sent, but lets net/http replace a stale connection
	if token != nil {
		req.Header.Set("Authorization", "Bearer "+*token)
	}
	if r.Hold > 0 {
		req.Header.Set("Long-Pulling-Timeout", fmt.Sprint(r.Hold.Milliseconds()))
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return Response{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(http.MaxBytesReader(nil, resp.Body, maxAnswer))
	if err != nil {
		return Response{}, err
	}
	if resp.StatusCode != http.StatusOK {
		return Response{}, &StatusError{resp.StatusCode, message(body)}
	}
	return Response{resp.Header, body}, nil
}

// message returns the reason in the body of an error, which is text or Spring Boot's JSON.
func message(body []byte) string {
	var page struct{ Message string }
	_ = json.Unmarshal(body, &page) // text leaves it empty
	text := strings.Join(strings.Fields(cmp.Or(page.Message, string(body))), " ")
	return strings.ToValidUTF8(text[:min(len(text), maxMessage)], "")
}
