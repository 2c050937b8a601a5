package bus_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/bus/server"
	"github.com/virga/virga/internal/testkit"
)

// selfSigned writes a file that serves as certificate, key and authority.
func selfSigned(t *testing.T) string {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true,
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	file := filepath.Join(t.TempDir(), "bus.pem")
	must(t, os.WriteFile(file, append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	return file
}

func TestCredentialsAndTLS(t *testing.T) {
	t.Parallel()
	pem := selfSigned(t)
	s := server.Settings{
		Username: "bus", Password: "s3cret", ClusterPort: -1,
		CertFile: pem, KeyFile: pem, CAFile: pem, VerifyClients: true,
	}
	first := serve(t, s)
	s.Peers = []string{first.ClusterAddr()}
	serve(t, s)
	testkit.Eventually(t, "the nodes to meet over TLS", func() bool { return first.Stats().Peers == 1 })

	for want, change := range map[string]func(*bus.Settings){
		"":              func(*bus.Settings) {},
		"authorization": func(s *bus.Settings) { s.Password = "s3cret-typo" },
		"authority":     func(s *bus.Settings) { s.CAFile = selfSigned(t) },
		"no such file":  func(s *bus.Settings) { s.CAFile += ".absent" },
		"not connected": func(s *bus.Settings) { s.CertFile, s.KeyFile = "", "" },
	} {
		s := bus.Settings{URLs: []string{first.URL()}, Username: "bus", Password: "s3cret", CAFile: pem, CertFile: pem, KeyFile: pem}
		change(&s)
		b, err := bus.Connect(s, bus.Options{})
		if err == nil {
			if want != "" && want != "not connected" {
				t.Errorf("Connect succeeded, want %q", want)
			}
			err = b.Refresh(t.Context(), "")
			b.Close()
		}
		if (err == nil) != (want == "") ||
			err != nil && (!strings.Contains(strings.ToLower(err.Error()), want) || strings.Contains(err.Error(), "s3cret")) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestInvalidSettings(t *testing.T) {
	urls := []string{"127.0.0.1:4222"}
	for want, s := range map[string]bus.Settings{
		"no server":   {},
		"server URL":  {URLs: []string{"amqp://user:s3cret@127.0.0.1"}},
		"of the form": {URLs: append(urls, "nats://user:s3cret%@127.0.0.1")},
		"wildcard":    {URLs: urls, Subject: "bus.>"},
		"user name":   {URLs: urls, Password: "s3cret"},
		"certificate": {URLs: urls, CertFile: "a.pem"},
	} {
		if err := s.Validate(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRefusedCredentialsAreOneErrorAndNoNoise(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	logger := slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))
	url := serve(t, server.Settings{Username: "bus", Password: "s3cret"}).URL()
	_, err := bus.Connect(bus.Settings{URLs: []string{url}, Username: "bus", Password: "typo"}, bus.Options{Logger: logger})
	if err == nil || !strings.Contains(err.Error(), "credentials are missing or wrong") || log.Len() > 0 {
		t.Errorf("got %v, and logged %q", err, &log)
	}
}
