package client

import (
	"crypto/tls"
	"log/slog"

	"github.com/virga/virga/internal/transport/tlsfiles"
)

// TLS says how connections to secure instances are made. Files hold PEM. When
// they are replaced, requests use the new ones within a second.
type TLS struct {
	// CAFile holds the authorities to trust in place of the system's.
	CAFile string
	// CertFile and KeyFile hold the certificate to present, for mutual TLS.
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
	m.files, err = tlsfiles.Load(tlsfiles.Sources{Certificate: t.CertFile, Key: t.KeyFile, Authorities: t.CAFile}, log)
	return m, err
}
