// Package access decides who may use a management endpoint or one of virga's
// own servers.
//
// If credentials are set, a request must carry them. Otherwise it must come from this
// machine, and neither through a proxy nor from a web page of another site, so
// that a fresh install is usable with curl and closed to everyone else.
package access

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// ErrCredentials is what Check returns when a request lacks the policy's user
// name and password.
var ErrCredentials = errors.New("a user name and password are required")

// A Policy says who is admitted. The zero Policy admits local callers only.
type Policy struct {
	// Username and Password, if Password is set, are required of every request
	// as HTTP basic authentication. An empty Username means "user".
	Username, Password string
	// Anonymous admits callers from anywhere when no Password is set.
	Anonymous bool
	// Hosts are further names by which local callers may address this machine,
	// beside localhost and the loopback addresses.
	Hosts []string
}

// LocalOnly reports whether the policy admits nobody from another machine.
func (p Policy) LocalOnly() bool { return p.Password == "" && !p.Anonymous }

// String describes the policy without its password.
func (p Policy) String() string {
	switch {
	case p.Password != "":
		return "basic authentication"
	case p.Anonymous:
		return "anonymous"
	default:
		return "local only"
	}
}

// LogValue keeps the password out of logs.
func (p Policy) LogValue() slog.Value { return slog.StringValue(p.String()) }

// Protect answers 401 or 403, with the reason, to requests that Check refuses,
// and passes the rest to next.
func (p Policy) Protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch err := p.Check(r); {
		case err == nil:
			next.ServeHTTP(w, r)
		case errors.Is(err, ErrCredentials):
			w.Header().Set("WWW-Authenticate", `Basic realm="virga", charset="UTF-8"`)
			http.Error(w, err.Error(), http.StatusUnauthorized)
		default:
			http.Error(w, err.Error(), http.StatusForbidden)
		}
	})
}

// Check returns nil if the request is admitted, and otherwise a reason that is
// safe to show its sender.
func (p Policy) Check(r *http.Request) error {
	// Under every policy: a browser adds remembered credentials by itself, and
	// reaches networks that the page's author cannot.
	if crossSite(r) {
		return errors.New("requests from pages of another site are refused")
	}
	switch {
	case p.Password != "":
		return p.checkCredentials(r)
	case p.Anonymous:
		return nil
	}
	if reason := p.notLocal(r); reason != "" {
		return fmt.Errorf("no credentials are configured, so only local requests are answered, and %s", reason)
	}
	return nil
}

func (p Policy) checkCredentials(r *http.Request) error {
	user, password, given := r.BasicAuth()
	if !given {
		return ErrCredentials
	}
	// Hashed, so that the comparison does not reveal the length either.
	got := sha256.Sum256([]byte(user + ":" + password))
	want := sha256.Sum256([]byte(cmp.Or(p.Username, "user") + ":" + p.Password))
	if subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
		return fmt.Errorf("%w, and those given are wrong", ErrCredentials)
	}
	return nil
}

// notLocal says why a request cannot be taken as local, or returns "".
func (p Policy) notLocal(r *http.Request) string {
	if !IsLoopback(hostOf(r.RemoteAddr)) {
		return "this one came from another machine"
	}
	for name := range r.Header {
		if name == "Forwarded" || name == "Via" || name == "X-Real-Ip" || strings.HasPrefix(name, "X-Forwarded-") {
			return "this one came through a proxy"
		}
	}
	// In DNS rebinding, another site's name resolves to a loopback address.
	host := hostOf(r.Host)
	if !IsLoopback(host) && !slices.ContainsFunc(p.Hosts, func(h string) bool { return strings.EqualFold(h, host) }) {
		return "this one was addressed to another host name"
	}
	return ""
}

// crossSite reports whether a browser sent r on behalf of another origin's
// page. Following a link is allowed: it changes nothing, and the linking page
// cannot read the answer.
func crossSite(r *http.Request) bool {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return false
	case "": // not a browser, an old one, or plain HTTP to another machine
		origin := r.Header.Get("Origin")
		if origin == "" {
			return false
		}
		u, err := url.Parse(origin)
		return err != nil || !strings.EqualFold(u.Host, r.Host)
	default:
		return r.Method != http.MethodGet || r.Header.Get("Sec-Fetch-Dest") != "document"
	}
}

// IsLoopback reports whether host, a name or an IP address without a port, can
// only mean this machine. It makes no DNS query.
func IsLoopback(host string) bool {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.Unmap().IsLoopback()
	}
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	return host == "localhost" || strings.HasSuffix(host, ".localhost")
}

func hostOf(hostport string) string {
	if host, _, err := net.SplitHostPort(hostport); err == nil {
		return host
	}
	return strings.Trim(hostport, "[]")
}
