package service_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virga/virga/internal/testkit"
	"github.com/virga/virga/service"
)

func TestServesTLSAndHTTP2(t *testing.T) {
	certificate, key, caller := testkit.Certificate(t)
	file := filepath.Join(t.TempDir(), "cert.pem")
	if err := os.WriteFile(file, certificate, 0o600); err != nil {
		t.Fatal(err)
	}
	keys := []string{
		"--server.ssl.certificate=file:" + file,
		"--server.ssl.certificate-private-key=" + string(key),
	}
	proto := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Proto) })

	if status, body := testkit.Answer(caller.Get(launch(t, ledger(proto), keys...).URL())); status != 200 || body != "HTTP/2.0" {
		t.Errorf("over TLS: %d %s", status, body)
	}
	mutual := launch(t, ledger(proto), append(keys, "--server.ssl.client-auth=need", "--server.ssl.trust-certificate="+file)...)
	if status, _ := testkit.Answer(caller.Get(mutual.URL())); status != 0 {
		t.Errorf("a caller without a certificate got %d", status)
	}
	caller.CloseIdleConnections()
}

func TestHalfATLSSetUpIsRefused(t *testing.T) {
	for key, want := range map[string]string{
		"--server.ssl.key-store=classpath:keystore.p12": "command line: server.ssl.key-store: Java key stores",
		"--server.ssl.enabled=true":                     "server.ssl.certificate",
		"--server.ssl.certificate=cert.pem":             "server.ssl.certificate-private-key",
	} {
		if err := (service.App{}).Run(t.Context(), isolated(t, t.Output(), key)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", key, err, want)
		}
	}
}
