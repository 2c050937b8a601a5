//go:build linux

package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"path/filepath"

	"github.com/virga/virga/internal/test/testkit"
)

// The files of a fleet that uses TLS, in its folder. The certificate is
// self-signed, so it is also the one authority that the fleet trusts.
const certFile, keyFile = "cert.pem", "key.pem"

// makeCertificate writes a certificate for host, and returns what trusts it.
func makeCertificate(dir string) (*tls.Config, error) {
	cert, key := testkit.SelfSigned("campaign", host())
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(cert)
	return &tls.Config{RootCAs: roots}, errors.Join(
		os.WriteFile(filepath.Join(dir, certFile), cert, 0o600),
		os.WriteFile(filepath.Join(dir, keyFile), key, 0o600))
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
