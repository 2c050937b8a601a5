package springkeys

import (
	"crypto/tls"
	"slices"
	"strings"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/transport/tlsfiles"
)

const sslKeys = "server.ssl."

// ServerTLS says how a service speaks TLS. With no certificate it speaks plain
// HTTP. The other fields are those of [tls.Config].
type ServerTLS struct {
	Sources                tlsfiles.Sources
	ClientAuth             tls.ClientAuthType
	MinVersion, MaxVersion uint16
	CipherSuites           []uint16
}

// Config returns all of c but its Sources, which must be loaded.
func (c ServerTLS) Config() *tls.Config {
	return &tls.Config{ClientAuth: c.ClientAuth, MinVersion: c.MinVersion, MaxVersion: c.MaxVersion, CipherSuites: c.CipherSuites}
}

const (
	managementSSL    = "management.server.ssl."
	oldManagementSSL = "management.ssl."
)

// serverTLS reads the keys under prefix, such as server.ssl. For the certificate,
// and again for the authorities, PEM files beat a bundle, which beats a store.
func serverTLS(r *Reader, prefix string) ServerTLS {
	enabled := Opt(r, Bool, prefix+"enabled")
	if enabled != nil && !*enabled {
		return ServerTLS{}
	}
	c := ServerTLS{
		Sources: tlsfiles.Sources{
			Certificate: Or(r, "", location, prefix+"certificate"),
			Key:         Or(r, "", location, prefix+"certificate-private-key"),
			Authorities: Or(r, "", location, prefix+"trust-certificate"),
		},
		ClientAuth: Or(r, tls.NoClientCert, OneOf(map[string]tls.ClientAuthType{
			"none": tls.NoClientCert, "want": tls.VerifyClientCertIfGiven, "need": tls.RequireAndVerifyClientCert,
		}), prefix+"client-auth"),
	}
	s, verifies := &c.Sources, c.ClientAuth != tls.NoClientCert
	keyStore := store(r, prefix+"key-store", prefix+"key-store-type", prefix+"key-store-password", prefix+"key-password")
	keyStore.Alias = Or(r, "", Text, prefix+"key-alias")
	trustStore := store(r, prefix+"trust-store", prefix+"trust-store-type", prefix+"trust-store-password")
	b := bundle{Sources: tlsfiles.Sources{KeyStore: keyStore, TrustStore: trustStore}}
	named, hasBundle := r.Lookup(prefix + "bundle")
	if hasBundle {
		b = readBundle(r, named)
	}
	if s.Certificate == "" && s.Key == "" && (b.HasIdentity() || b.Key != "") {
		s.Certificate, s.Key, s.KeyPassword, s.KeyStore = b.Certificate, b.Key, b.KeyPassword, b.KeyStore
	}
	if verifies && !s.HasAuthorities() {
		s.Authorities, s.TrustStore = b.Authorities, b.TrustStore
	}
	narrowed := c.narrow(r, b.options, prefix)

	// Half a TLS set-up must never end in a service that speaks plain HTTP.
	wanted := enabled != nil || *s != tlsfiles.Sources{} || verifies || narrowed || trustStore.File != ""
	complete := s.KeyStore.File != "" || s.Certificate != "" && s.Key != ""
	switch {
	case !complete && b.options != "":
		r.Fail(named.Errorf("a server's bundle needs a keystore with a certificate and its private key"))
	case !complete && wanted:
		r.Failf(strings.TrimSuffix(prefix, "."), "set %[1]scertificate and %[1]scertificate-private-key to PEM files, or set %[1]skey-store or %[1]sbundle", prefix)
	case verifies && b.options != "" && !s.HasAuthorities():
		r.Failf(prefix+"client-auth", "needs a truststore in the bundle")
	case verifies && !s.HasAuthorities():
		r.Failf(prefix+"client-auth", "needs %[1]strust-certificate or %[1]strust-store", prefix)
	}
	return c
}

// managementTLS returns nil if the management port has the service's own settings.
func managementTLS(r *Reader, ownPort bool) *ServerTLS {
	for _, prefix := range []string{managementSSL, oldManagementSSL} {
		c := serverTLS(r, prefix)
		off := !Or(r, true, Bool, prefix+"enabled")
		switch {
		case ownPort && (off || c.Sources.HasIdentity()):
			return &c
		case c.Sources.HasIdentity():
			r.Failf(strings.TrimSuffix(prefix, "."), "management has no port of its own; set %s, or use server.ssl", KeyManagementPort)
		}
	}
	return nil
}

// narrow reads the protocols and ciphers to allow, each under the first of the
// prefixes that lists any, and reports whether one does. Leaving out those that
// virga does not offer only allows less.
func (c *ServerTLS) narrow(r *Reader, prefixes ...string) bool {
	list := func(name string) (key string, items []string) {
		for _, prefix := range prefixes {
			if prefix == "" {
				continue
			}
			if listed, _ := List(r, Text, prefix+name); len(items) == 0 {
				key, items = prefix+name, listed
			}
		}
		return key, items
	}
	protocolsKey, protocols := list("enabled-protocols")
	ciphersKey, ciphers := list("ciphers")
	allows := func(list []string, name string) bool {
		return len(list) == 0 || slices.ContainsFunc(list, func(item string) bool { return strings.EqualFold(item, name) })
	}
	var all13, allowed13 []string
	for _, suite := range tls.CipherSuites() {
		switch {
		case slices.Contains(suite.SupportedVersions, tls.VersionTLS13):
			all13 = append(all13, suite.Name)
			if allows(ciphers, suite.Name) {
				allowed13 = append(allowed13, suite.Name)
			}
		case len(ciphers) > 0 && allows(ciphers, suite.Name) && !strings.Contains(suite.Name, "_CBC_"): // HTTP/2 forbids CBC
			c.CipherSuites = append(c.CipherSuites, suite.ID)
		}
	}
	use12 := allows(protocols, "TLSv1.2") && (len(ciphers) == 0 || len(c.CipherSuites) > 0)
	use13 := allows(protocols, "TLSv1.3") && len(allowed13) > 0
	switch {
	case !allows(protocols, "TLSv1.2") && !allows(protocols, "TLSv1.3"):
		r.Fail(firstItem(r, protocolsKey).Errorf("list TLSv1.2, TLSv1.3 or both"))
	case !use12 && !use13:
		r.Fail(firstItem(r, ciphersKey).Errorf("none of these is offered under the enabled protocols; " +
			"list GCM or ChaCha20 suites by their IANA names, such as TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"))
	case use13 && len(allowed13) < len(all13):
		r.Fail(firstItem(r, ciphersKey).Errorf("Go cannot turn off some of the TLS 1.3 suites; list all of %s, or none to turn TLS 1.3 off", strings.Join(all13, ", ")))
	case !use12:
		c.MinVersion = tls.VersionTLS13
	case !use13:
		c.MaxVersion = tls.VersionTLS12
	}
	return len(protocols)+len(ciphers) > 0
}

// firstItem returns the first item of a list that has one.
func firstItem(r *Reader, key string) configcenter.Property {
	items, _ := r.snapshot.List(key)
	return items[0]
}
