package client

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
)

// TLS says how connections to secure instances are made. Files hold PEM.
type TLS struct {
	// CAFile holds the authorities to trust in place of the system's. It is
	// read again by [Client.Update].
	CAFile string
	// CertFile and KeyFile hold the certificate to present, for mutual TLS.
	// They are read at each handshake, so that a renewed one is picked up.
	CertFile, KeyFile string
	// ServerName is the name to expect in an instance's certificate. The
	// default is the instance's host.
	ServerName string
	// InsecureSkipVerify accepts any certificate.
	InsecureSkipVerify bool
	// Config, if set, is what the other fields are applied to.
	Config *tls.Config `json:"-"`
}

// tlsMaterial is a TLS whose files have been read.
type tlsMaterial struct {
	source TLS
	roots  []byte
	config *tls.Config
}

func (m *tlsMaterial) equal(o *tlsMaterial) bool {
	return m.source == o.source && bytes.Equal(m.roots, o.roots)
}

func (t TLS) load() (m *tlsMaterial, err error) {
	m = &tlsMaterial{source: t, config: &tls.Config{}}
	if t.Config != nil {
		m.config = t.Config.Clone()
	}
	if t.ServerName != "" {
		m.config.ServerName = t.ServerName
	}
	if t.InsecureSkipVerify {
		m.config.InsecureSkipVerify = true
	}
	if t.CAFile != "" {
		if m.roots, err = os.ReadFile(t.CAFile); err != nil {
			return nil, fmt.Errorf("TLS authorities: %w", err)
		}
		m.config.RootCAs = x509.NewCertPool()
		if !m.config.RootCAs.AppendCertsFromPEM(withoutBOM(m.roots)) {
			return nil, fmt.Errorf("TLS authorities: %s holds no PEM certificate", t.CAFile)
		}
	}
	if t.CertFile == "" && t.KeyFile == "" {
		return m, nil
	}
	if t.CertFile == "" || t.KeyFile == "" {
		return nil, errors.New("a TLS client certificate needs both a certificate file and a key file")
	}
	first, err := t.readCertificate()
	if err != nil {
		return nil, fmt.Errorf("TLS client certificate %s with key %s: %w", t.CertFile, t.KeyFile, err)
	}
	var current atomic.Pointer[tls.Certificate]
	current.Store(first)
	m.config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		// Halfway through a renewal the two files do not match.
		if cert, err := t.readCertificate(); err == nil {
			current.Store(cert)
		}
		return current.Load(), nil
	}
	return m, nil
}

func (t TLS) readCertificate() (*tls.Certificate, error) {
	certPEM, err := os.ReadFile(t.CertFile)
	if err != nil {
		return nil, err
	}
	keyPEM, err := os.ReadFile(t.KeyFile)
	if err != nil {
		return nil, err
	}
	cert, err := tls.X509KeyPair(withoutBOM(certPEM), withoutBOM(keyPEM))
	return &cert, err
}

func withoutBOM(pem []byte) []byte { return bytes.TrimPrefix(pem, []byte("\ufeff")) }
