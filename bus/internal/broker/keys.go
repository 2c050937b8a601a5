package broker

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/configcenter"
	keys "github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/service"
)

// Module returns the module for the broker that [keys.BusBrokers] calls name.
func Module[S any](name string, read func(*keys.Reader, keys.Broker) S, open func(S) bus.Transport) service.Module {
	settings := func(r *keys.Reader) (s S, selected bool) {
		brokers := keys.BusBrokers(r)
		i := slices.IndexFunc(brokers, func(b keys.Broker) bool { return b.Module == name })
		if i < 0 {
			return s, false
		}
		return read(r, brokers[i]), true
	}
	return service.Module{
		Name: name,
		ReadKeys: func(env service.Env) ([]string, error) {
			r := keys.NewRecorder(env.Config)
			if _, selected := settings(r); !selected {
				return nil, nil
			}
			return append(r.Asked(), r.Keys()...), r.Err()
		},
		Bus: func(env service.Env) (bus.Transport, error) {
			r := keys.NewReader(env.Config)
			s, selected := settings(r)
			if !selected || r.Err() != nil {
				return nil, r.Err()
			}
			return open(s), nil
		},
	}
}

// HostPort completes an address that may lack a port. Its error quotes nothing,
// since a mistyped address may hold a password.
func HostPort(address string, defaultPort int) (string, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port, err = net.SplitHostPort(address + ":" + strconv.Itoa(defaultPort))
	}
	if n, _ := strconv.ParseUint(port, 10, 32); err != nil || n < 1 || n > 65535 || host == "" || strings.ContainsAny(host, "/@,? ") {
		return "", errors.New("an address is not of the form host or host:port")
	}
	return net.JoinHostPort(host, port), nil
}

// Stores are the keys with which Spring secures a connection. A property that is
// not set has no Key.
type Stores struct {
	// PEM holds what the broker's own keys give in PEM form.
	PEM TLS
	// Bundle names an SSL bundle, and the next two name Java key stores.
	Bundle, TrustStore, KeyStore configcenter.Property
	// Protocols lists the versions of TLS to allow.
	Protocols configcenter.Property
}

// OwnTLS reads the keys under virga.bus.tls.
func OwnTLS(r *keys.Reader) TLS {
	return TLS{
		CAFile:   keys.Or(r, "", keys.Text, "virga.bus.tls.ca-file"),
		CertFile: keys.Or(r, "", keys.Text, "virga.bus.tls.cert-file"),
		KeyFile:  keys.Or(r, "", keys.Text, "virga.bus.tls.key-file"),
	}
}

// ReadTLS returns the settings that s and virga's own keys give, of which the latter
// win. It refuses a Java key store for which they give no replacement.
func ReadTLS(r *keys.Reader, s Stores) *TLS {
	if s.Bundle.Key != "" {
		s.readBundle(r)
	}
	t := OwnTLS(r)
	t.CAFile = cmp.Or(t.CAFile, s.PEM.CAFile)
	if t.CertFile == "" && t.KeyFile == "" {
		t.CertFile, t.KeyFile = s.PEM.CertFile, s.PEM.KeyFile
	}
	if s.TrustStore.Key != "" && t.CAFile == "" {
		r.Fail(Unenforced(s.TrustStore, "Java key stores are not read. Instead, set virga.bus.tls.ca-file to a PEM file"))
	}
	if s.KeyStore.Key != "" && t.CertFile == "" {
		r.Fail(Unenforced(s.KeyStore, "Java key stores are not read. Instead, set virga.bus.tls.cert-file and key-file to PEM files"))
	}
	if (t.CertFile == "") != (t.KeyFile == "") {
		r.Failf("virga.bus.tls", "a client certificate needs both the certificate and its private key")
	}
	protocols, err := s.Protocols.Text()
	r.Fail(err)
	if strings.TrimSpace(protocols) == "TLSv1.3" {
		t.MinVersion = tls.VersionTLS13
	}
	return &t
}

// readBundle replaces the stores with those of the bundle, as Spring does.
func (s *Stores) readBundle(r *keys.Reader) {
	name, err := s.Bundle.Text()
	r.Fail(err)
	pem, jks := "spring.ssl.bundle.pem."+name, "spring.ssl.bundle.jks."+name
	s.PEM = TLS{
		CAFile:   keys.Or(r, "", PEM, pem+".truststore.certificate"),
		CertFile: keys.Or(r, "", PEM, pem+".keystore.certificate"),
		KeyFile:  keys.Or(r, "", PEM, pem+".keystore.private-key"),
	}
	s.TrustStore, _ = r.Lookup(jks + ".truststore.location")
	s.KeyStore, _ = r.Lookup(jks + ".keystore.location")
	if err == nil && len(r.Names(pem))+len(r.Names(jks)) == 0 {
		r.Fail(s.Bundle.Errorf("there is no such bundle under spring.ssl.bundle"))
	}
	for _, bundle := range []string{pem, jks} {
		for p := range r.Snapshot().All(bundle + ".options") {
			r.Fail(Unenforced(p, "the bus uses Go's protocols and cipher suites. Remove it for this application"))
		}
	}
}

// PEM reads PEM text, or the location of a file as Spring writes it.
func PEM(p configcenter.Property) (string, error) {
	text, err := p.Text()
	return strings.TrimPrefix(strings.TrimPrefix(text, "file:"), "classpath:"), err
}

// Unenforced returns the error for a protective key that the bus cannot act on.
func Unenforced(p configcenter.Property, why string) error {
	return p.Errorf("%w: %s", keys.ErrUnenforced, why)
}
