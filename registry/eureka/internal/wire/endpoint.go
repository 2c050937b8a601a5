package wire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// MaxAnswer bounds an answer, once unzipped: some 250,000 usual instances.
const MaxAnswer = 256 << 20

// An Endpoint is one server's base URL. Printing it never shows credentials.
type Endpoint struct {
	base string // ends with a slash
	user *url.Userinfo
}

// ParseEndpoints reads service URLs. Its errors give a URL's position, and
// nothing of its text, any part of which may be a password.
func ParseEndpoints(urls []string) ([]Endpoint, error) {
	endpoints := make([]Endpoint, len(urls))
	for i, raw := range urls {
		var e Endpoint
		scheme, rest, _ := strings.Cut(strings.TrimSpace(raw), "://")
		// Cut by hand, because people write passwords with # and / unescaped.
		if at := strings.LastIndexByte(rest, '@'); at >= 0 {
			name, password, _ := strings.Cut(rest[:at], ":")
			e.user, rest = url.UserPassword(unescape(name), unescape(password)), rest[at+1:]
		}
		u, err := url.Parse(scheme + "://" + rest)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.ContainsAny(rest, "?#") {
			return nil, fmt.Errorf("URL %d of %d is not of the form http[s]://[user:password@]host[:port]/path", i+1, len(urls))
		}
		e.base = strings.TrimRight(u.String(), "/") + "/"
		endpoints[i] = e
	}
	return endpoints, nil
}

func unescape(s string) string {
	if plain, err := url.PathUnescape(s); err == nil {
		return plain
	}
	return s
}

func (e Endpoint) String() string { return e.base }

// Path returns the path of the instance, below a base URL.
func (k Key) Path() string { return "apps/" + url.PathEscape(k.App) + "/" + url.PathEscape(k.ID) }

// NewTransport returns a transport for calls to registries. As in Java, the
// environment's proxy variables do not apply.
func NewTransport(connect time.Duration) *http.Transport {
	return &http.Transport{
		DialContext:         (&net.Dialer{Timeout: connect}).DialContext,
		TLSHandshakeTimeout: connect,
		IdleConnTimeout:     50 * time.Second, // under Tomcat's and most balancers' minute
	}
}

// A Request is one call, in JSON.
type Request struct {
	Method, Path string
	Header       http.Header
	Body         []byte
	// ReadTimeout is how long the server may be silent, before or within its answer.
	ReadTimeout time.Duration
}

// An Answer is a whole response.
type Answer struct {
	Status int
	Header http.Header
	Body   []byte
}

// Err describes an answer that the caller did not expect.
func (a Answer) Err() error {
	status := fmt.Sprintf("answered %d %s", a.Status, http.StatusText(a.Status))
	if reason := bytes.TrimSpace(a.Body); len(reason) > 0 && !strings.Contains(a.Header.Get("Content-Type"), "html") {
		return fmt.Errorf("%s: %.300q", status, reason)
	}
	return errors.New(status)
}

// Call makes one request and reads its answer. It follows no redirect.
func (e Endpoint) Call(ctx context.Context, transport http.RoundTripper, r Request) (Answer, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(r.ReadTimeout, func() { cancel(fmt.Errorf("silent for %v", r.ReadTimeout.Round(time.Millisecond))) })
	defer watchdog.Stop()

	req, err := http.NewRequestWithContext(ctx, r.Method, e.base+r.Path, bytes.NewReader(r.Body))
	if err != nil {
		return Answer{}, err
	}
	maps.Copy(req.Header, r.Header)
	req.Header.Set("Accept", JSON.ContentType())
	// Every call can be repeated. Saying so, with a header that is not sent, has
	// net/http try again when a pooled connection turns out to be closed.
	req.Header["Idempotency-Key"] = nil
	if r.Body != nil {
		req.Header.Set("Content-Type", JSON.ContentType())
	}
	if password, ok := e.user.Password(); ok {
		req.SetBasicAuth(e.user.Username(), password)
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return Answer{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(progress{resp.Body, watchdog, r.ReadTimeout}, MaxAnswer+1))
	if len(body) > MaxAnswer {
		err = fmt.Errorf("the answer is %w: the limit is %d bytes", ErrTooLarge, MaxAnswer)
	}
	return Answer{resp.StatusCode, resp.Header, body}, err
}

// progress resets a watchdog with every read.
type progress struct {
	io.Reader
	watchdog *time.Timer
	timeout  time.Duration
}

func (p progress) Read(b []byte) (int, error) {
	p.watchdog.Reset(p.timeout)
	return p.Reader.Read(b)
}
