//go:build unix

package outbound

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/internal/test/testkit"
)

func TestHTTP2IsUsedOnlyWhereNothingElseIsSpoken(t *testing.T) {
	for _, c := range []struct {
		name        string
		alpn        []string
		strict      bool // the server sends an alert unless it is offered h2
		want        string
		connections int64 // for two calls, each after the idle connections were closed
	}{
		{name: "both", alpn: []string{"h2", "http/1.1"}, want: "HTTP/1.1", connections: 2},
		{name: "no ALPN", want: "HTTP/1.1", connections: 3},
		{name: "only HTTP/2", alpn: []string{"h2"}, want: "HTTP/2.0", connections: 4},
		{name: "only HTTP/2, strictly", alpn: []string{"h2"}, strict: true, want: "HTTP/2.0", connections: 4},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t, "direct over TLS")
			r.server.NextProtos = c.alpn
			r.server.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
				r.accepted.Add(1)
				if c.strict && !slices.Contains(hello.SupportedProtos, "h2") {
					return nil, net.ErrClosed
				}
				return r.server, nil
			}
			server := &http.Server{ErrorLog: log.New(io.Discard, "", 0), Protocols: new(http.Protocols)}
			server.Protocols.SetHTTP1(c.want == "HTTP/1.1")
			server.Protocols.SetHTTP2(true)
			server.Handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				body, _ := io.ReadAll(req.Body)
				fmt.Fprint(w, req.Proto, string(body))
			})
			ln := testkit.Listen(t)
			r.addr = ln.Addr().String()
			go func() { _ = server.Serve(tls.NewListener(ln, r.server)) }()
			defer server.Close()

			for range 2 {
				if got := r.succeed(r.exchange("POST", " body")).body; got != c.want+" body" {
					t.Errorf("got %q, want %s", got, c.want)
				}
				r.CloseIdle()
			}
			if got := r.accepted.Load(); got > c.connections {
				t.Errorf("%d connections, want at most %d", got, c.connections)
			}
		})
	}
}

func TestAConnectionServesOnlyTheNameThatItVerified(t *testing.T) {
	for _, name := range []string{"std over TLS", "direct over TLS"} {
		r := newRig(t, name)
		r.client.ServerName = ""
		r.configure(Settings{IdleTimeout: time.Hour})
		r.listen(mirror)
		at := func(scheme, host string) *Exchange {
			x := r.exchange("POST", "x")
			x.Addr, x.Request.URL.Scheme, x.Request.URL.Host = r.addr, scheme, host
			return x
		}
		r.succeed(at("https", "example.com:443"))
		e := r.do(at("https", "other.invalid:443"))
		if r.wantFailure(e, nil, false); !strings.Contains(e.err.Error(), "other.invalid") {
			t.Errorf("%s: error %v", name, e.err)
		}
		r.wantFailure(r.do(at("http", "example.com:443")), nil, true)
		r.wantCount("requests", &r.requests, 1)
	}
}

func TestTheConnectTimeoutCoversTheHandshake(t *testing.T) {
	for _, name := range []string{"std over TLS", "direct over TLS"} {
		r := newRig(t, name)
		r.addr = testkit.Listen(t).Addr().String() // the kernel accepts, and nothing answers
		x := r.exchange("POST", "x")
		x.ConnectTimeout = 50 * time.Millisecond
		r.wantFailure(r.do(x), ErrConnectTimeout, false)
	}
}
