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

func serverTLS(r *Reader) ServerTLS {
	enabled := Opt(r, Bool, sslKeys+"enabled")
	if enabled != nil && !*enabled {
		return ServerTLS{}
	}
	pem := tlsfiles.Sources{
		Certificate: Or(r, "", pemSource, sslKeys+"certificate"),
		Key:         Or(r, "", pemSource, sslKeys+"certificate-private-key"),
		Authorities: Or(r, "", pemSource, sslKeys+"trust-certificate"),
	}
	c := ServerTLS{
		Sources: pem,
		ClientAuth: Or(r, tls.NoClientCert, OneOf(map[string]tls.ClientAuthType{
			"none": tls.NoClientCert, "want": tls.VerifyClientCertIfGiven, "need": tls.RequireAndVerifyClientCert,
		}), sslKeys+"client-auth"),
	}
	narrowed := c.narrow(r)
	// Half a TLS set-up must never end in a service that speaks plain HTTP.
	const usePEM = "set " + sslKeys + "certificate and " + sslKeys + "certificate-private-key to PEM files"
	wanted := enabled != nil || pem != tlsfiles.Sources{} || c.ClientAuth != tls.NoClientCert || narrowed
	store, hasStore := r.Lookup(sslKeys+"key-store", sslKeys+"bundle", sslKeys+"trust-store")
	switch {
	case pem.Certificate == "" && hasStore:
		r.Fail(store.Errorf("Java key stores and bundles are not read; " + usePEM))
	case (pem.Certificate == "" || pem.Key == "") && wanted:
		r.Failf("server.ssl", usePEM)
	case c.ClientAuth != tls.NoClientCert && pem.Authorities == "":
		r.Failf(sslKeys+"client-auth", "needs %strust-certificate", sslKeys)
	}
	return c
}

// pemSource takes what Spring does: the text itself, or a file's name.
func pemSource(p configcenter.Property) (string, error) {
	text, err := p.Text()
	return strings.TrimPrefix(strings.TrimPrefix(text, "file:"), "classpath:"), err
}

// narrow reads the protocols and ciphers to allow, and reports whether any are
// listed. Leaving out those that virga does not offer only allows less.
func (c *ServerTLS) narrow(r *Reader) bool {
	const protocolsKey, ciphersKey = sslKeys + "enabled-protocols", sslKeys + "ciphers"
	protocols, _ := List(r, Text, protocolsKey)
	ciphers, _ := List(r, Text, ciphersKey)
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
