package service_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virga/virga/service"
)

func TestServesTLSAndHTTP2(t *testing.T) {
	donor := httptest.NewUnstartedServer(nil) // for its loopback certificate
	donor.EnableHTTP2 = true
	donor.StartTLS()
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "cert.pem")
	if err := os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	keys := []string{
		"--server.ssl.certificate=file:" + file,
		"--server.ssl.certificate-private-key=" + string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}
	proto := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Proto) })
	caller := donor.Client()

	if status, body := answer(caller.Get(launch(t, ledger(proto), keys...).URL())); status != 200 || body != "HTTP/2.0" {
		t.Errorf("over TLS: %d %s", status, body)
	}
	mutual := launch(t, ledger(proto), append(keys, "--server.ssl.client-auth=need", "--server.ssl.trust-certificate="+file)...)
	if status, _ := answer(caller.Get(mutual.URL())); status != 0 {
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
