package client

import (
	"crypto/tls"
	"log/slog"

	"github.com/virga/virga/internal/transport/tlsfiles"
)

// TLS says how connections to secure instances are made. When its files are
// replaced, requests use the new ones within a second.
type TLS struct {
	// CAFile holds, as PEM, the authorities to trust in place of the system's.
	CAFile string
	// CertFile and KeyFile hold, as PEM, the certificate to present for mutual TLS.
	CertFile, KeyFile string
	// KeyPassword decrypts KeyFile, if that is an encrypted PKCS #8 key.
	KeyPassword string `json:"-"`
	// KeyStore takes the place of CertFile and KeyFile, and TrustStore of CAFile.
	KeyStore, TrustStore Store
	// ServerName is the name to expect in an instance's certificate. The
	// default is the instance's host.
	ServerName string
	// InsecureSkipVerify accepts any certificate.
	InsecureSkipVerify bool
	// Config, if set, is what the other fields are applied to.
	Config *tls.Config `json:"-"`
}

// A Store is a PKCS12 file, as keytool and openssl write it.
type Store struct {
	File     string
	Password string `json:"-"`
	// Alias chooses the key, if there are several.
	Alias string
}

// tlsMaterial is a TLS whose files have been read.
type tlsMaterial struct {
	source TLS
	files  *tlsfiles.Files // nil if source names none
	config *tls.Config
}

func (t TLS) load(log *slog.Logger) (m *tlsMaterial, err error) {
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
	m.files, err = tlsfiles.Load(tlsfiles.Sources{
		Certificate: t.CertFile, Key: t.KeyFile, KeyPassword: t.KeyPassword, Authorities: t.CAFile,
		KeyStore: tlsfiles.Store(t.KeyStore), TrustStore: tlsfiles.Store(t.TrustStore),
	}, log)
	return m, err
}
