package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"testing"
	"time"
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
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		b.Fatal(err)
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "bench"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	der, signErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(signErr, keyErr); err != nil {
		b.Fatal(err)
	}
	save := func(kind string, der []byte) string {
		return File(b, "pem", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	c, err := LoadCertificate(save("CERTIFICATE", der), save("PRIVATE KEY", keyDER))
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
