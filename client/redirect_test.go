package client_test

import (
	"cmp"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/test/testkit"
)

// redirecting redirects as its query says, and otherwise describes the request.
func redirecting(w http.ResponseWriter, r *http.Request) {
	if to := r.URL.Query().Get("to"); to != "" {
		status, _ := strconv.Atoi(r.URL.Query().Get("status"))
		w.Header().Set("Location", to)
		w.WriteHeader(cmp.Or(status, http.StatusFound))
		return
	}
	body, _ := io.ReadAll(r.Body)
	fmt.Fprint(w, r.Method, " key=", r.Header.Get("X-Api-Key"), " body=", string(body))
	if r.TLS != nil {
		fmt.Fprint(w, " certificates=", len(r.TLS.PeerCertificates))
	}
}

// redirectedCall returns the answer, or the status of the error.
func redirectedCall(ctx context.Context, c *client.Client, verb string, status int, to string) (string, error) {
	text, err := client.NewMethod[struct{}, string](typedAPI(c, "quotes"), "Call", verb+" /", func(r *client.Request, _ struct{}) {
		r.Query("to", to)
		r.Query("status", strconv.Itoa(status))
		r.Header("X-Api-Key", "secret")
		if verb != http.MethodGet {
			r.Text("order")
		}
	}).Call(ctx, struct{}{})
	if answer, ok := errors.AsType[*httpapi.Error](err); ok {
		return strconv.Itoa(answer.Status), nil
	}
	return text, err
}

func TestRedirects(t *testing.T) {
	other := serve(t, redirecting).URL
	const same, bare = "GET key=secret body=", "GET key= body="
	for _, tc := range []struct {
		follow   client.Redirects
		verb     string
		status   int
		to, want string
	}{
		{0, "GET", 301, "/new", same},
		{0, "GET", 308, "SELF/new", same},
		{0, "GET", 302, other, "302"},
		{0, "GET", 304, "/new", "304"},
		{0, "GET", 303, "/new", same},
		{0, "POST", 303, "/new", "303"},
		{client.NoRedirects, "GET", 302, "/new", "302"},
		{client.RedirectsToAnyHost, "POST", 302, "/login", "302"},
		{client.RedirectsToAnyHost, "PUT", 307, "/new", "307"},
		{client.RedirectsToAnyHost, "GET", 307, other, bare},
		{client.RedirectsToAnyHost, "GET", 302, other + "?to=SELF", bare},
		{client.RedirectsToAnyHost, "GET", 302, "ftp://127.0.0.1/", "302"},
		{client.RedirectsToAnyHost, "GET", 302, "http://[", "302"},
	} {
		c, self := typedService(t, client.Service{Redirects: tc.follow}, redirecting)
		if got, err := redirectedCall(t.Context(), c, tc.verb, tc.status, strings.ReplaceAll(tc.to, "SELF", self)); got != tc.want || err != nil {
			t.Errorf("%+v: got %q, %v", tc, got, err)
		}
	}
}

func TestRedirectsAreBoundedInNumberAndTime(t *testing.T) {
	var hits atomic.Int64
	c, _ := typedService(t, client.Service{}, func(w http.ResponseWriter, r *http.Request) {
		hits.Add(1)
		http.Redirect(w, r, "/again", http.StatusFound)
	})
	if got, err := redirectedCall(t.Context(), c, "GET", 0, ""); got != "302" || hits.Load() != 11 {
		t.Errorf("a loop: %q, %v after %d requests", got, err, hits.Load())
	}

	c, _ = typedService(t, client.Service{Redirects: client.RedirectsToAnyHost}, redirecting)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	start := time.Now()
	if _, err := redirectedCall(ctx, c, "GET", 0, serve(t, testkit.Hang).URL); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) > testkit.MaxWait/2 {
		t.Errorf("a host that hangs: %v after %v", err, time.Since(start))
	}
}

func TestARedirectKeepsTLSAndLeavesTheClientCertificateBehind(t *testing.T) {
	secure := func() string {
		server := httptest.NewUnstartedServer(http.HandlerFunc(redirecting))
		server.TLS = &tls.Config{ClientAuth: tls.RequestClientCert}
		server.StartTLS()
		t.Cleanup(server.Close)
		return server.URL
	}
	identity := client.Store{File: "../internal/transport/tlsfiles/testdata/client.p12", Password: "changeit"}
	c, err := client.New(client.Settings{Services: map[string]client.Service{"quotes": {
		URL: secure(), Redirects: client.RedirectsToAnyHost, TLS: &client.TLS{KeyStore: identity, InsecureSkipVerify: true},
	}}}, client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	for to, want := range map[string]string{
		"/new":                    "GET key=secret body= certificates=2",
		secure():                  "GET key= body= certificates=0",
		serve(t, redirecting).URL: "302",
	} {
		if got, err := redirectedCall(t.Context(), c, "GET", 0, to); got != want || err != nil {
			t.Errorf("to %s: got %q, %v", to, got, err)
		}
	}
}

func TestCompression(t *testing.T) {
	var attempts atomic.Int64
	c, _ := typedService(t, client.Service{
		Compression: &client.Compression{Responses: true, Requests: true, MinBytes: 4, MediaTypes: []string{"text/plain"}},
	}, func(w http.ResponseWriter, r *http.Request) {
		if attempts.Add(1)%2 == 1 { // so that each body is sent twice
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		var body io.Reader = r.Body
		if unzipped := new(gzip.Reader); r.Header.Get("Content-Encoding") == "gzip" && unzipped.Reset(r.Body) == nil {
			body = unzipped
		}
		text, _ := io.ReadAll(body)
		fmt.Fprintf(w, "%s [%s] [%s]", text, r.Header.Get("Content-Encoding"), r.Header.Get("Accept-Encoding"))
	})
	for want, encode := range map[string]func(*client.Request, struct{}){
		"four [] [gzip, deflate]":      func(r *client.Request, _ struct{}) { r.Text("four") },
		"large [gzip] [gzip, deflate]": func(r *client.Request, _ struct{}) { r.Text("large") },
		"bytes [] [gzip, deflate]":     func(r *client.Request, _ struct{}) { r.Bytes([]byte("bytes")) },
		"coded [br] [identity]": func(r *client.Request, _ struct{}) {
			r.Text("coded")
			r.Header("Content-Encoding", "br")
			r.Header("Accept-Encoding", "identity")
		},
	} {
		got, err := client.NewMethod[struct{}, string](typedAPI(c, "quotes"), "Put", "PUT /", encode).Call(client.Idempotent(t.Context()), struct{}{})
		if got != want || err != nil {
			t.Errorf("got %q, %v, want %q", got, err, want)
		}
	}
}

func TestABodyThatAnInterceptorHasReadIsNotCompressed(t *testing.T) {
	c, _ := typedService(t, client.Service{Compression: &client.Compression{Requests: true}}, func(http.ResponseWriter, *http.Request) {
		t.Error("the request was sent")
	})
	api := client.NewAPI(c, "Quotes", "quotes", client.WithInterceptors(func(r *http.Request) error {
		_, err := io.ReadAll(r.Body)
		return err
	}))
	_, err := client.NewMethod[string, struct{}](api, "Put", "PUT /", (*client.Request).Text).Call(t.Context(), "text")
	if !errors.Is(err, client.ErrRequestBody) {
		t.Errorf("got %v", err)
	}
}

func TestADefaultHeaderMayBeHost(t *testing.T) {
	c, _ := typedService(t, client.Service{Header: http.Header{"Host": {"api.internal"}}}, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Host) })
	if got, err := client.NewMethod[int, string](typedAPI(c, "quotes"), "Get", "GET /", nil).Call(t.Context(), 0); got != "api.internal" {
		t.Errorf("got %q, %v", got, err)
	}
}
