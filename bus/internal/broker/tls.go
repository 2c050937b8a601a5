package broker

import (
	"crypto/tls"
	"errors"

	"github.com/virga/virga/internal/transport/tlsfiles"
)

// TLS says how to secure a connection. The broker's certificate and host name are
// always verified.
type TLS struct {
	// CAFile holds the authorities to trust in place of the system's, and CertFile
	// and KeyFile a client certificate. Each is the name of a PEM file, or PEM text.
	CAFile, CertFile, KeyFile string
	// MinVersion is that of [tls.Config].
	MinVersion uint16
}

// Config reads the files of t as they are now. It returns nil if t is nil.
func Config(t *TLS) (*tls.Config, error) {
	if t == nil {
		return nil, nil
	}
	config := &tls.Config{MinVersion: max(t.MinVersion, tls.VersionTLS12)}
	files, err := tlsfiles.Load(tlsfiles.Sources{Certificate: t.CertFile, Key: t.KeyFile, Authorities: t.CAFile}, nil)
	if err != nil {
		return nil, Permanent(err)
	}
	if files == nil {
		return config, nil
	}
	material := files.Current()
	config.RootCAs = material.Authorities
	if material.Certificate != nil {
		config.Certificates = []tls.Certificate{*material.Certificate}
	}
	return config, nil
}

func isUntrusted(err error) bool { return errors.As(err, new(*tls.CertificateVerificationError)) }
