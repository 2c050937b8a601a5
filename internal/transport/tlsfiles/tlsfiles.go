// Package tlsfiles loads certificates and authorities from PEM files, and loads
// them again when the files are replaced.
//
// It runs no goroutine. The files are read when they are needed, at most once a
// second, and compared by content, so it does not matter how they were replaced.
package tlsfiles

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// CheckInterval is the shortest time between two readings of the files.
const CheckInterval = time.Second

// Sources each hold the name of a PEM file, PEM text, or nothing.
type Sources struct{ Certificate, Key, Authorities string }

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
	seen     Sources // the text last read, usable or not
}

// Load reads the sources. It returns nil if all are empty. A nil log is silent.
func Load(sources Sources, log *slog.Logger) (*Files, error) {
	if sources == (Sources{}) {
		return nil, nil
	}
	if (sources.Certificate == "") != (sources.Key == "") {
		return nil, errors.New("a TLS certificate needs both a certificate file and a key file")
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
	f.log.Info("loaded the changed TLS files", "certificate", name(f.sources.Certificate), "authorities", name(f.sources.Authorities))
}

// read returns the text of each source, which is empty if it cannot be read.
func (s Sources) read() (text Sources, err error) {
	read := func(source string) string {
		if source != "" && !isText(source) {
			data, readErr := os.ReadFile(source)
			source, err = string(data), cmp.Or(err, readErr)
		}
		return strings.TrimPrefix(source, "\ufeff") // as Windows editors save it
	}
	text = Sources{read(s.Certificate), read(s.Key), read(s.Authorities)}
	if err != nil {
		return text, fmt.Errorf("TLS files: %w", err)
	}
	return text, nil
}

var errTruncated = errors.New("the last PEM block is incomplete")

func (s Sources) parse(text Sources) (*Material, error) {
	var m Material
	if s.Certificate != "" {
		pair, err := tls.X509KeyPair([]byte(text.Certificate), []byte(text.Key))
		if truncated(text.Certificate) {
			err = errTruncated
		}
		if err != nil {
			return nil, fmt.Errorf("TLS certificate %s with key %s: %w", name(s.Certificate), name(s.Key), err)
		}
		m.Certificate = &pair
	}
	if s.Authorities != "" {
		if truncated(text.Authorities) {
			return nil, fmt.Errorf("TLS authorities: %s: %w", name(s.Authorities), errTruncated)
		}
		m.Authorities = x509.NewCertPool()
		if !m.Authorities.AppendCertsFromPEM([]byte(text.Authorities)) {
			return nil, fmt.Errorf("TLS authorities: %s holds no PEM certificate", name(s.Authorities))
		}
	}
	return &m, nil
}

const pemBegin = "-----BEGIN"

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
	return source
}
