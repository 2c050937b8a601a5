package client_test

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/test/testkit"
)

// writePEM saves a file as a Windows editor would.
func writePEM(t *testing.T, path string, data []byte) {
	t.Helper()
	text := "\ufeff" + strings.ReplaceAll(string(data), "\n", "\r\n")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func issue(t *testing.T, files *client.TLS, name string) {
	t.Helper()
	certificate, key := testkit.SelfSigned(name, "127.0.0.1")
	writePEM(t, files.CertFile, certificate)
	writePEM(t, files.KeyFile, key)
}

func TestMutualTLS(t *testing.T) {
	t.Parallel()
	for _, proto := range []string{"HTTP/1.1", "HTTP/2.0"} {
		t.Run(proto, func(t *testing.T) {
			t.Parallel()
			srv := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/break" {
					testkit.HangUp(w, r)
				}
				fmt.Fprint(w, r.Proto, " ", r.TLS.PeerCertificates[0].Subject.CommonName)
			}))
			srv.EnableHTTP2, srv.TLS = proto == "HTTP/2.0", &tls.Config{ClientAuth: tls.RequireAnyClientCert}
			srv.Config.ErrorLog = log.New(io.Discard, "", 0)
			srv.StartTLS()
			defer srv.Close()
			servers, dir := []string{srv.Listener.Addr().String()}, t.TempDir()
			files := &client.TLS{CAFile: filepath.Join(dir, "ca"), CertFile: filepath.Join(dir, "cert"), KeyFile: filepath.Join(dir, "key")}
			writePEM(t, files.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: srv.Certificate().Raw}))
			issue(t, files, "old")

			c := newCaller(t, client.Service{Servers: servers, Secure: new(true), TLS: files}, client.Options{})
			c.get().want(t, 200, proto+" old")
			finish(c.RoundTrip(c.request(t.Context(), "POST", "/break", strings.NewReader("x"))))
			c.wantOutcomes("broken")
			c.get() // leaves a connection that has the old certificate
			issue(t, files, "renewed")
			testkit.Eventually(t, "the renewed certificate", func() bool { return c.get().body == proto+" renewed" })

			c = newCaller(t, client.Service{Servers: servers, TLS: files}, client.Options{})
			req := c.request(t.Context(), "GET", "/", nil)
			req.URL.Scheme = "https"
			finish(c.RoundTrip(req)).want(t, 200, proto+" renewed")

			for want, settings := range map[string]*client.TLS{
				"x509":          {},
				"other.invalid": {CAFile: files.CAFile, ServerName: "other.invalid"},
				"":              {CAFile: files.CAFile}, // no client certificate
			} {
				got := newCaller(t, client.Service{Servers: []string{srv.URL}, TLS: settings}, client.Options{}).get()
				if got.err == nil || !strings.Contains(got.err.Error(), want) {
					t.Errorf("error = %v, want %q", got.err, want)
				}
			}
		})
	}
}
