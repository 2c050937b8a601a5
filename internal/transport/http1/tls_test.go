package http1

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/virga/virga/internal/test/testkit"
)

func TestTheHandshakeChoosesWhoServes(t *testing.T) {
	l := secureLink(t)
	_, addr := l.start(t, serving(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Proto, " ", r.TLS.NegotiatedProtocol, " ", isOwn(w))
	}))
	for _, c := range []struct {
		offer        []string
		pragma, want string
	}{
		{want: "HTTP/1.1  true"},
		{offer: []string{"http/1.1"}, want: "HTTP/1.1 http/1.1 true"},
		{offer: []string{"http/1.1"}, pragma: "x", want: "HTTP/1.1 http/1.1 false"},
		{offer: []string{"h2", "http/1.1"}, want: "HTTP/2.0 h2 false"},
	} {
		transport := &http.Transport{TLSClientConfig: l.client.Clone(), ForceAttemptHTTP2: len(c.offer) == 2}
		transport.TLSClientConfig.NextProtos = c.offer
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+addr, nil)
		if c.pragma != "" {
			req.Header.Set("Pragma", c.pragma)
		}
		if _, got := testkit.Answer(transport.RoundTrip(req)); got != c.want { //nolint:bodyclose // Answer does
			t.Errorf("offering %q gives %q, want %q", c.offer, got, c.want)
		}
		transport.CloseIdleConnections()
	}
}

func TestAFailedHandshakeIsReportedAsNetHTTPDoes(t *testing.T) {
	lines, w := io.Pipe()
	defer lines.Close()
	std := serving(echo)
	std.ErrorLog, std.ReadHeaderTimeout = log.New(w, "", 0), 200*time.Millisecond
	_, addr := secureLink(t).start(t, std)
	for sent, want := range map[string]string{get: "an HTTP request to an HTTPS server", "": "i/o timeout"} {
		c := link{}.dial(t, addr)
		c.send(sent)
		line := make([]byte, 1000)
		if n, _ := lines.Read(line); !strings.Contains(string(line[:n]), want) {
			t.Errorf("logged %q, want %q", line[:n], want)
		}
		if answer, _ := io.ReadAll(c); sent != "" && !strings.HasPrefix(string(answer), "HTTP/1.0 400") {
			t.Errorf("answered %q", answer)
		}
	}
}

func TestEveryConnectionThatIsReportedAsNewEnds(t *testing.T) {
	eachLink(t, func(t *testing.T, l link) {
		var open sync.Map
		std := serving(echo)
		std.ConnState = func(conn net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				open.Store(conn, nil)
			case http.StateClosed, http.StateHijacked:
				open.Delete(conn)
			default:
			}
		}
		_, addr := l.start(t, std)
		for request, want := range map[string]string{get: "own ", "GET / HTTP/1.1\r\nHost: a\r\nPragma: x\r\n\r\n": "net/http "} {
			c := l.dial(t, addr)
			c.send(request)
			c.expect(want)
			_ = c.Close()
		}
		testkit.Eventually(t, "the ends", func() bool {
			for range open.Range {
				return false
			}
			return true
		})
	})
}

func TestHandlersSeeTheClientsCertificate(t *testing.T) {
	l := secureLink(t)
	l.server.ClientAuth, l.client.Certificates = tls.RequireAnyClientCert, l.server.Certificates
	_, addr := l.start(t, serving(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, isOwn(w), len(r.TLS.PeerCertificates)) }))
	c := l.dial(t, addr)
	c.send(get)
	c.expect("true 1")

	l.client = l.client.Clone()
	l.client.Certificates = nil
	c = l.dial(t, addr)
	_, _ = io.WriteString(c, get)
	if answer, err := io.ReadAll(c); err == nil || len(answer) > 0 {
		t.Errorf("a client without a certificate got %q, %v", answer, err)
	}
}
