package rig

import (
	"crypto/tls"
	"crypto/x509"
	"testing"

	"github.com/virga/virga/internal/test/testkit"
)

// A Certificate is for loopback, and is its own authority. Servers and clients both use it.
type Certificate struct {
	File, KeyFile string
	// Config presents it and trusts it.
	Config *tls.Config
}

// NewCertificate makes one with a P-256 key.
func NewCertificate(b *testing.B) Certificate {
	b.Helper()
	certificate, key := testkit.SelfSigned("bench", "127.0.0.1")
	c, err := LoadCertificate(File(b, "cert.pem", string(certificate)), File(b, "key.pem", string(key)))
	if err != nil {
		b.Fatal(err)
	}
	return c
}

// LoadCertificate reads the files of a Certificate.
func LoadCertificate(file, keyFile string) (Certificate, error) {
	pair, err := tls.LoadX509KeyPair(file, keyFile)
	if err != nil {
		return Certificate{}, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(pair.Leaf)
	return Certificate{file, keyFile, &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots}}, nil
}

// ServerKeys make virga or Spring Boot serve with c.
func (c Certificate) ServerKeys() []string {
	return []string{"--server.ssl.certificate=" + c.File, "--server.ssl.certificate-private-key=" + c.KeyFile}
}

// unverified is for the load generator, which only calls the processes of its own benchmark.
func unverified() *tls.Config { return &tls.Config{InsecureSkipVerify: true} } //nolint:gosec // see above
