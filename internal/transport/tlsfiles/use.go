package tlsfiles

import (
	"cmp"
	"crypto/tls"
	"net/http"
	"sync/atomic"
)

// Server returns a configuration under which each handshake uses base with the
// current certificate, and verifies clients against the current authorities.
// Later changes to the result, such as those that net/http makes to NextProtos,
// have no effect on a handshake.
func (f *Files) Server(base *tls.Config) *tls.Config {
	return &tls.Config{
		ClientAuth: base.ClientAuth, // NATS reads it to tell clients what it requires
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			m, config := f.Current(), base.Clone()
			config.Certificates, config.ClientCAs = []tls.Certificate{*m.Certificate}, m.Authorities
			return config, nil
		},
	}
}

// Client returns a copy of base, which may be nil, that presents the certificate
// and trusts the authorities.
func (m *Material) Client(base *tls.Config) *tls.Config {
	config := cmp.Or(base.Clone(), &tls.Config{})
	config.RootCAs = cmp.Or(m.Authorities, config.RootCAs)
	if m.Certificate != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return m.Certificate, nil }
	}
	return config
}

// A Transport is an [http.Transport], or something that stands for one.
type Transport interface {
	http.RoundTripper
	CloseIdleConnections()
}

// Transport returns a transport like template that uses the current files, or
// template itself if f is nil.
//
// crypto/tls has no callback for a client's authorities, so a change of the files
// starts a new connection pool. Requests in flight finish on the old one.
func (f *Files) Transport(template *http.Transport) Transport {
	if f == nil {
		return template
	}
	t := &transport{files: f, template: template}
	t.pool.Store(t.newPool(f.Current()))
	return t
}

type transport struct {
	files    *Files
	template *http.Transport
	pool     atomic.Pointer[pool]
}

type pool struct {
	*http.Transport
	material *Material
}

func (t *transport) newPool(m *Material) *pool {
	p := &pool{t.template.Clone(), m}
	p.TLSClientConfig = m.Client(p.TLSClientConfig)
	return p
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	old := t.pool.Load()
	if m := t.files.Current(); m != old.material {
		t.pool.CompareAndSwap(old, t.newPool(m))
		old.CloseIdleConnections()
	}
	return t.pool.Load().RoundTrip(r)
}

func (t *transport) CloseIdleConnections() { t.pool.Load().CloseIdleConnections() }
