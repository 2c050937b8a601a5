//go:build linux

package main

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
	"os"
	"path/filepath"
	"time"
)

// The files of a fleet that uses TLS, in its folder. The certificate is
// self-signed, so it is also the one authority that the fleet trusts.
const certFile, keyFile = "cert.pem", "key.pem"

// makeCertificate writes a certificate for host, and returns what trusts it.
func makeCertificate(dir string) (*tls.Config, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "campaign"}, IPAddresses: []net.IP{net.ParseIP(host())},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, err
	}
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(cert)
	return &tls.Config{RootCAs: roots}, errors.Join(
		os.WriteFile(filepath.Join(dir, certFile), cert, 0o600),
		os.WriteFile(filepath.Join(dir, keyFile), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
}

// scheme returns that of the fleet's HTTP servers.
func (o options) scheme() string {
	if o.plain {
		return "http"
	}
	return "https"
}

// url returns the member's own URL, past every link.
func (m *member) url() string { return m.fleet.scheme() + "://" + m.addr }

// tlsKeys make a member that is virga serve TLS.
func (m *member) tlsKeys() []string {
	switch {
	case m.fleet.plain:
		return nil
	case m.part == bus:
		const prefix = "--virga.bus.server.tls."
		return []string{prefix + "cert-file=" + certFile, prefix + "key-file=" + keyFile, prefix + "ca-file=" + certFile}
	}
	return []string{"--server.ssl.certificate=" + certFile, "--server.ssl.certificate-private-key=" + keyFile}
}
