// Package tlsfiles loads certificates and authorities from PEM files and PKCS12
// stores, and loads them again when the files are replaced.
//
// It runs no goroutine. The files are read when they are needed, at most once a
// second, and compared by content, so it does not matter how they were replaced.
package tlsfiles

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/youmark/pkcs8"
)

// CheckInterval is the shortest time between two readings of the files.
const CheckInterval = time.Second

// Sources say where the certificate and the authorities are. Any may be empty.
type Sources struct {
	// Each of these is the name of a PEM file, PEM text, or "base64:" and PEM text.
	Certificate, Key, Authorities string
	// KeyPassword decrypts a Key that is an encrypted PKCS #8 key.
	KeyPassword string `json:"-"`
	// KeyStore takes the place of Certificate and Key, and TrustStore of Authorities.
	KeyStore, TrustStore Store
}

// HasIdentity reports whether the sources name a certificate.
func (s Sources) HasIdentity() bool { return s.Certificate != "" || s.KeyStore.File != "" }

// HasAuthorities reports whether they name authorities.
func (s Sources) HasAuthorities() bool { return s.Authorities != "" || s.TrustStore.File != "" }

// content is what the sources held when they were read.
type content struct{ certificate, key, authorities, keyStore, trustStore string }

// Material is what the sources held at one time. It never changes, and a field
// whose source is empty is nil.
type Material struct {
	Certificate *tls.Certificate
	Authorities *x509.CertPool
}

// Files hold the last usable Material of their sources. They are safe for
// concurrent use.
type Files struct {
	sources Sources
	log     *slog.Logger
	current atomic.Pointer[Material]

	checking sync.Mutex // never waited for; guards the fields below
	checked  time.Time
	seen     content // what was last read, usable or not
}

// Load reads the sources. It returns nil if all are empty. A nil log is silent.
func Load(sources Sources, log *slog.Logger) (*Files, error) {
	if sources == (Sources{}) {
		return nil, nil
	}
	if (sources.Certificate == "") != (sources.Key == "") {
		return nil, errors.New("a TLS certificate needs both a certificate file and a key file")
	}
	if sources.Certificate != "" && sources.KeyStore.File != "" || sources.Authorities != "" && sources.TrustStore.File != "" {
		return nil, errors.New("a TLS store cannot be used together with the PEM files that it replaces")
	}
	text, err := sources.read()
	if err != nil {
		return nil, err
	}
	material, err := sources.parse(text)
	if err != nil {
		return nil, err
	}
	f := &Files{sources: sources, log: cmp.Or(log, slog.New(slog.DiscardHandler)), checked: time.Now(), seen: text}
	f.current.Store(material)
	return f, nil
}

// Current returns the newest usable Material. The pointer changes only when the
// files do.
func (f *Files) Current() *Material {
	if f.checking.TryLock() {
		defer f.checking.Unlock()
		if time.Since(f.checked) >= CheckInterval {
			f.checked = time.Now()
			f.reload()
		}
	}
	return f.current.Load()
}

func (f *Files) reload() {
	text, err := f.sources.read()
	if text == f.seen {
		return
	}
	f.seen = text
	var material *Material
	if err == nil {
		material, err = f.sources.parse(text)
	}
	if err != nil {
		f.log.Warn("the changed TLS files cannot be used; the previous ones stay in use", "error", err)
		return
	}
	f.current.Store(material)
	f.log.Info("loaded the changed TLS files", "certificate", name(cmp.Or(f.sources.Certificate, f.sources.KeyStore.File)),
		"authorities", name(cmp.Or(f.sources.Authorities, f.sources.TrustStore.File)))
}

// read returns the content of each source, which is empty if it cannot be read.
func (s Sources) read() (text content, err error) {
	read := func(source string) string {
		data, readErr := readSource(source)
		err = cmp.Or(err, readErr)
		return strings.TrimPrefix(string(data), "\ufeff") // as Windows editors save it
	}
	text = content{read(s.Certificate), read(s.Key), read(s.Authorities), read(s.KeyStore.File), read(s.TrustStore.File)}
	if err != nil {
		return text, fmt.Errorf("TLS files: %w", err)
	}
	return text, nil
}

func readSource(source string) ([]byte, error) {
	if encoded, ok := strings.CutPrefix(source, base64Prefix); ok {
		return base64.StdEncoding.DecodeString(strings.Join(strings.Fields(encoded), ""))
	}
	if source == "" || isText(source) {
		return []byte(source), nil
	}
	return os.ReadFile(source)
}

var errTruncated = errors.New("the last PEM block is incomplete")

func (s Sources) parse(text content) (m *Material, err error) {
	m = &Material{}
	switch {
	case s.KeyStore.File != "":
		if m.Certificate, err = s.KeyStore.identity([]byte(text.keyStore)); err != nil {
			return nil, fmt.Errorf("TLS key store %s: %w", name(s.KeyStore.File), err)
		}
	case s.Certificate != "":
		if m.Certificate, err = keyPair(text.certificate, text.key, s.KeyPassword); err != nil {
			return nil, fmt.Errorf("TLS certificate %s with key %s: %w", name(s.Certificate), name(s.Key), err)
		}
	}
	switch {
	case s.TrustStore.File != "":
		if m.Authorities, err = s.TrustStore.authorities([]byte(text.trustStore)); err != nil {
			return nil, fmt.Errorf("TLS trust store %s: %w", name(s.TrustStore.File), err)
		}
	case truncated(text.authorities):
		return nil, fmt.Errorf("TLS authorities: %s: %w", name(s.Authorities), errTruncated)
	case s.Authorities != "":
		m.Authorities = x509.NewCertPool()
		if !m.Authorities.AppendCertsFromPEM([]byte(text.authorities)) {
			return nil, fmt.Errorf("TLS authorities: %s holds no PEM certificate", name(s.Authorities))
		}
	}
	return m, nil
}

func keyPair(certificate, key, password string) (*tls.Certificate, error) {
	if truncated(certificate) {
		return nil, errTruncated
	}
	plain, err := decrypted(key, password)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair([]byte(certificate), plain)
	return &pair, err
}

// decrypted returns PEM text that has the key of text, without encryption.
func decrypted(text, password string) ([]byte, error) {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "ENCRYPTED PRIVATE KEY" {
			continue
		}
		if password == "" {
			return nil, errors.New("the key is encrypted, and no password is set")
		}
		key, err := pkcs8.ParsePKCS8PrivateKey(block.Bytes, []byte(password))
		if err != nil {
			return nil, err
		}
		der, err := x509.MarshalPKCS8PrivateKey(key)
		return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
	}
	return []byte(text), nil
}

const (
	pemBegin     = "-----BEGIN"
	base64Prefix = "base64:"
)

func isText(source string) bool { return strings.Contains(source, pemBegin) }

// truncated detects a half-written chain or bundle. The standard library would
// use its complete blocks and ignore the rest.
func truncated(text string) bool {
	return strings.LastIndex(text, pemBegin) > strings.LastIndex(text, "-----END")
}

// name returns what may be logged of a source.
func name(source string) string {
	if isText(source) {
		return "(PEM text)"
	}
	if strings.HasPrefix(source, base64Prefix) {
		return "(base64 text)"
	}
	return source
}
