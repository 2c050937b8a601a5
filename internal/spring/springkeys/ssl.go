package springkeys

import (
	"cmp"
	"crypto/tls"
	"errors"
	"slices"
	"strings"

	"github.com/virga/virga/client"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/internal/transport/tlsfiles"
)

const (
	pemBundles     = "spring.ssl.bundle.pem"
	jksBundles     = "spring.ssl.bundle.jks"
	serviceClients = "spring.http.serviceclient"
)

// location takes what Spring does: the content itself, or a file's name.
func location(p configcenter.Property) (string, error) {
	text, err := p.Text()
	text = strings.TrimPrefix(strings.TrimPrefix(text, "file://"), "file:")
	if resource, ok := strings.CutPrefix(text, "classpath:"); ok {
		text = strings.TrimPrefix(resource, "/")
	}
	return text, err
}

// store reads the keys of a PKCS12 store. Its file says what format it has, so the
// type matters only where there is no such file.
func store(r *Reader, file, kind string, passwords ...string) tlsfiles.Store {
	if p, ok := r.Lookup(kind); ok && !isOneOf(p.Value, "pkcs12 jks jceks") {
		r.Fail(p.Errorf("only PKCS12 files are read"))
	}
	s := tlsfiles.Store{File: Or(r, "", location, file), Password: Or(r, "", Text, passwords...)}
	if s.File == "" {
		return tlsfiles.Store{}
	}
	return s
}

// A bundle is one of spring.ssl.bundle.pem or spring.ssl.bundle.jks.
type bundle struct {
	tlsfiles.Sources
	options string // the prefix of the keys for its protocols and ciphers
}

// readBundle reads the bundle that p names.
func readBundle(r *Reader, p configcenter.Property) (b bundle) {
	name, err := p.Text()
	if err != nil {
		r.Fail(err)
		return b
	}
	pem, jks := pemBundles+"."+name+".", jksBundles+"."+name+"."
	fromPEM := tlsfiles.Sources{
		Certificate: Or(r, "", location, pem+"keystore.certificate"),
		Key:         Or(r, "", location, pem+"keystore.private-key"),
		KeyPassword: Or(r, "", Text, pem+"keystore.private-key-password"),
		Authorities: Or(r, "", location, pem+"truststore.certificate"),
	}
	fromJKS := tlsfiles.Sources{
		KeyStore:   store(r, jks+"keystore.location", jks+"keystore.type", jks+"keystore.password", jks+"key.password"),
		TrustStore: store(r, jks+"truststore.location", jks+"truststore.type", jks+"truststore.password"),
	}
	if alias := Or(r, "", Text, jks+"key.alias"); fromJKS.KeyStore.File != "" {
		fromJKS.KeyStore.Alias = alias
	}
	r.Accept(pem+"reload-on-update", jks+"reload-on-update") // files are always reloaded
	switch none := (tlsfiles.Sources{}); {
	case fromPEM == none && fromJKS == none:
		r.Fail(p.Errorf("no bundle %q has a keystore or a truststore under %s or %s", p.Masked(), pemBundles, jksBundles))
	case fromPEM == none:
		b = bundle{fromJKS, jks + "options."}
	case fromJKS == none:
		b = bundle{fromPEM, pem + "options."}
	default:
		r.Fail(p.Errorf("both %s and %s have a bundle %q", pemBundles, jksBundles, p.Masked()))
	}
	return b
}

// loadedTLS remembers what the services of one configuration share, since a key
// store takes milliseconds to open.
type loadedTLS struct {
	tried   map[client.TLS]bool
	options map[string]*tls.Config // by the prefix of a bundle's options
}

func newLoadedTLS() *loadedTLS {
	return &loadedTLS{tried: map[client.TLS]bool{}, options: map[string]*tls.Config{}}
}

// tls reads the certificate to present and the authorities to trust. For each,
// PEM files beat a bundle, which beats Ribbon's stores, but a service's own bundle
// beats the global PEM files.
func (k callKeys) tls() *client.TLS {
	r := k.Reader
	var ownBundle []string
	if k.name != "" {
		ownBundle = []string{k.ours("tls.bundle")[0], serviceClients + "." + k.name + ".ssl.bundle"}
	}
	bundleKeys := slices.Concat(ownBundle, []string{"virga.client.tls.bundle"}, k.gateway("httpclient.ssl.ssl-bundle", "http-client.ssl-bundle"),
		[]string{"spring.http.clients.ssl.bundle", "spring.http.client.ssl.bundle", "spring.http.reactiveclient.ssl.bundle"})
	var b bundle
	if p, ok := r.Lookup(bundleKeys...); ok {
		b = readBundle(r, p)
	}
	_, hasOwnBundle := r.Lookup(ownBundle...)
	files := func(key string, bundleHasIt bool) []string {
		if hasOwnBundle && bundleHasIt {
			return k.ours(key)[:1]
		}
		return k.ours(key)
	}
	ribbonStore := func(key string) client.Store {
		return client.Store{File: Or(r, "", location, k.ribbon(key)...), Password: Or(r, "", Text, k.ribbon(key+"Password")...)}
	}
	keyStore, trustStore := ribbonStore("KeyStore"), ribbonStore("TrustStore")

	certKeys, keyKeys := files("tls.cert-file", b.HasIdentity()), files("tls.key-file", b.HasIdentity())
	t := k.firstTLS(
		tlsPart{client.TLS{CertFile: Or(r, "", Text, certKeys...), KeyFile: Or(r, "", Text, keyKeys...)}, slices.Concat(certKeys, keyKeys)},
		tlsPart{client.TLS{CertFile: b.Certificate, KeyFile: b.Key, KeyPassword: b.KeyPassword, KeyStore: client.Store(b.KeyStore)}, bundleKeys},
		tlsPart{client.TLS{KeyStore: keyStore}, k.ribbon("KeyStore")},
		k.gatewayIdentity(),
	)
	caKeys := files("tls.ca-file", b.HasAuthorities())
	trust := k.firstTLS(
		tlsPart{client.TLS{CAFile: Or(r, "", Text, caKeys...)}, caKeys},
		tlsPart{client.TLS{CAFile: b.Authorities, TrustStore: client.Store(b.TrustStore)}, bundleKeys},
		tlsPart{client.TLS{TrustStore: trustStore}, k.ribbon("TrustStore")},
		k.gatewayAuthorities(),
	)
	t.CAFile, t.TrustStore, t.Config = trust.CAFile, trust.TrustStore, k.bundleOptions(b)
	t.ServerName = Or(r, "", Text, k.ours("tls.server-name")...)
	t.InsecureSkipVerify = Or(r, false, Bool,
		slices.Concat(k.ours("tls.insecure-skip-verify"), k.feignWide("httpclient.disable-ssl-validation"), k.gateway("httpclient.ssl.use-insecure-trust-manager"))...)
	if required := k.ribbon("IsClientAuthRequired"); Or(r, false, Bool, required...) && cmp.Or(t.CertFile, t.KeyStore.File) == "" {
		failFirst(r, required, "there is no certificate to present; set ribbon.KeyStore or virga.client.tls.bundle")
	}
	return &t
}

// A tlsPart is a certificate or authorities, and the keys that would name it.
type tlsPart struct {
	client.TLS
	keys []string
}

// firstTLS returns the first of the parts that is set. Its files are tried here,
// where the key that names them is known.
func (k callKeys) firstTLS(parts ...tlsPart) client.TLS {
	for _, part := range parts {
		p, named := k.Lookup(part.keys...)
		if !named || part.TLS == (client.TLS{}) {
			continue
		}
		if !k.loaded.tried[part.TLS] {
			k.loaded.tried[part.TLS] = true
			if err := (client.Settings{Default: client.Service{TLS: &part.TLS}}).Validate(); err != nil {
				k.Fail(p.Errorf("%w", errors.Unwrap(err)))
			}
		}
		return part.TLS
	}
	return client.TLS{}
}

// bundleOptions returns nil unless the bundle limits the protocols or the ciphers.
func (k callKeys) bundleOptions(b bundle) *tls.Config {
	key := names.Fold(b.options)
	config, ok := k.loaded.options[key]
	if !ok && b.options != "" {
		if c := new(ServerTLS); c.narrow(k.Reader, b.options) {
			config = c.Config()
		}
		k.loaded.options[key] = config
	}
	return config
}
