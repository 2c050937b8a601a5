package rig

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/internal/test/mockissuer"
)

// A Caller makes one request, and checks the answer.
type Caller = func(context.Context) error

// Request returns a request with a JSON body, if any, and with header, which is names and values in turn.
func Request(b *testing.B, method, url, body string, header ...string) *http.Request {
	b.Helper()
	req, err := http.NewRequestWithContext(b.Context(), method, url, strings.NewReader(body))
	if err != nil {
		b.Fatal(err)
	}
	if req.Header.Set("Accept", "application/json"); body != "" {
		req.Header.Set("Content-Type", "application/json")
	}
	for pair := range slices.Chunk(header, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	return req
}

// Tokens returns n bearer tokens of different users, signed with RS256, and the size of Keycloak's.
func Tokens(issuer *mockissuer.Issuer, n int) []string {
	tokens := make([]string, n)
	for i := range tokens {
		tokens[i] = "Bearer " + issuer.JWT(mockissuer.Claims{
			"sub": fmt.Sprint("user", i), "scope": "openid profile email read", "aud": "shop", "name": strings.Repeat("n", 300),
			"realm_access": mockissuer.Claims{"roles": []string{"customer", "offline_access", "uma_authorization"}},
		})
	}
	return tokens
}

// CheckedBy returns the key that makes virga or Spring Boot require the issuer's tokens.
func CheckedBy(issuer *mockissuer.Issuer) string {
	return "--spring.security.oauth2.resourceserver.jwt.jwk-set-uri=" + issuer.KeysURL
}

// WithTokens returns a copy of req, which has no body, for each token. With none, it returns req.
func WithTokens(req *http.Request, tokens []string) (reqs []*http.Request) {
	for _, token := range tokens {
		own := req.Clone(req.Context())
		own.Header.Set("Authorization", token)
		reqs = append(reqs, own)
	}
	if reqs == nil {
		reqs = append(reqs, req)
	}
	return reqs
}

// Connections returns n callers that each have a connection of their own, send the next of
// reqs, and want a 200 with the given body. They cost less than any client, so as to leave
// the machine to the server. A compressed body must only be shorter.
func Connections(b *testing.B, n int, want string, reqs ...*http.Request) (callers []Caller) {
	b.Helper()
	var wires [][]byte
	for _, req := range reqs {
		var wire bytes.Buffer
		if err := req.Write(&wire); err != nil {
			b.Fatal(err)
		}
		wires = append(wires, wire.Bytes())
	}
	req, sent := reqs[0], new(atomic.Int64)
	for range n {
		conn, err := new(net.Dialer).DialContext(b.Context(), "tcp", req.URL.Host)
		if err != nil {
			b.Fatal(err)
		}
		if req.URL.Scheme == "https" {
			conn = tls.Client(conn, unverified())
		}
		b.Cleanup(func() { _ = conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(30 * time.Minute))
		reader, body := bufio.NewReader(conn), new(bytes.Buffer)
		callers = append(callers, func(context.Context) error {
			if _, err := conn.Write(wires[sent.Add(1)%int64(len(wires))]); err != nil {
				return err
			}
			resp, err := http.ReadResponse(reader, req)
			if err != nil {
				return err
			}
			return check(resp, body, want)
		})
	}
	return callers
}

// Streams is [Connections] for callers that share HTTP/2 connections, eight on each.
func Streams(b *testing.B, n int, want string, reqs ...*http.Request) (callers []Caller) {
	for range n / 8 {
		t := &http.Transport{Protocols: new(http.Protocols)}
		t.Protocols.SetHTTP2(true)
		callers = append(callers, through(b, t, 8, want, reqs[0])...)
	}
	return callers
}

// Handshakes is [Connections] for callers that connect anew for each request, with a full TLS handshake.
func Handshakes(b *testing.B, n int, want string, reqs ...*http.Request) []Caller {
	return through(b, &http.Transport{DisableKeepAlives: true}, n, want, reqs[0])
}

func through(b *testing.B, t *http.Transport, n int, want string, req *http.Request) []Caller {
	t.TLSClientConfig, t.DisableCompression = unverified(), true
	b.Cleanup(t.CloseIdleConnections)
	return slices.Repeat([]Caller{func(context.Context) error {
		resp, err := t.RoundTrip(req)
		if err != nil {
			return err
		}
		return check(resp, new(bytes.Buffer), want)
	}}, n)
}

func check(resp *http.Response, body *bytes.Buffer, want string) error {
	defer resp.Body.Close()
	body.Reset()
	_, err := io.Copy(body, resp.Body)
	right := string(bytes.TrimSpace(body.Bytes())) == want
	if coding := resp.Request.Header.Get("Accept-Encoding"); coding != "" {
		right = resp.Header.Get("Content-Encoding") == coding && body.Len() < len(want)
	}
	if err == nil && (resp.StatusCode != http.StatusOK || !right) {
		err = fmt.Errorf("got %s %.200q", resp.Status, body)
	}
	return err
}
