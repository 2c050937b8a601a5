package springkeys

import (
	"crypto/tls"
	"strings"
	"testing"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/transport/tlsfiles"
)

const (
	stores  = "../../transport/tlsfiles/testdata/"
	bundles = `
spring.ssl.bundle.jks.stores.keystore.location=classpath:` + stores + `two-keys.p12
spring.ssl.bundle.jks.stores.keystore.password=changeit
spring.ssl.bundle.jks.stores.key.alias=client
spring.ssl.bundle.jks.stores.truststore.location=file:` + stores + `trust.p12
spring.ssl.bundle.jks.stores.truststore.password=changeit
spring.ssl.bundle.jks.stores.options.enabled-protocols=TLSv1.3
spring.ssl.bundle.pem.trust.truststore.certificate=` + stores + `root.pem
`
)

func TestClientBundles(t *testing.T) {
	s := readCalls(t, "a.properties", bundles+`
spring.http.client.ssl.bundle=trust
virga.client.tls.cert-file=`+stores+`client.pem
virga.client.tls.key-file=`+stores+`client.key
spring.http.serviceclient.stock.ssl.bundle=stores
users.ribbon.KeyStore=unused.jks
`)
	want := client.TLS{CAFile: stores + "root.pem", CertFile: stores + "client.pem", KeyFile: stores + "client.key"}
	if got := *s.For("users").TLS; got != want {
		t.Errorf("users: %+v", got)
	}
	got := *s.For("stock").TLS
	want = client.TLS{
		KeyStore:   client.Store{File: stores + "two-keys.p12", Password: "changeit", Alias: "client"},
		TrustStore: client.Store{File: stores + "trust.p12", Password: "changeit"}, Config: got.Config,
	}
	if got != want || got.Config.MinVersion != tls.VersionTLS13 {
		t.Errorf("stock: %+v", got)
	}

	s = readCalls(t, "a.properties", "ribbon.TrustStorePassword=changeit", "USER_CENTER_RIBBON_TRUSTSTORE="+stores+"trust.p12")
	if got := s.For("user-center").TLS.TrustStore; got != want.TrustStore || *s.For("other").TLS != (client.TLS{}) {
		t.Errorf("Ribbon's store: %+v", got)
	}
}

func TestServerStoresAndBundles(t *testing.T) {
	r := callReader(t, "a.properties", bundles+`
server.ssl.key-store=classpath:/server.p12
server.ssl.key-password=secret
server.ssl.key-store-type=PKCS12
server.ssl.trust-store=unused.jks
management.server.port=9001
management.server.ssl.bundle=stores
management.server.ssl.client-auth=need
`)
	c := Server(r)
	if want := (tlsfiles.Sources{KeyStore: tlsfiles.Store{File: "server.p12", Password: "secret"}}); r.Err() != nil || c.TLS.Sources != want {
		t.Fatalf("got %+v, %v", c.TLS, r.Err())
	}
	if m := c.ManagementTLS; m.Sources.KeyStore.Alias != "client" || !m.Sources.HasAuthorities() || m.MinVersion != tls.VersionTLS13 {
		t.Errorf("management: %+v", m)
	}
}

func TestHalfASetUpOfStoresIsAnError(t *testing.T) {
	for lines, want := range map[string]string{
		"server.ssl.bundle=absent":                           `server.ssl.bundle: no bundle "absent"`,
		"server.ssl.bundle=trust":                            "needs a keystore",
		"server.ssl.trust-store=x":                           "set server.ssl.certificate",
		"server.ssl.key-store-type=PKCS11":                   "only PKCS12",
		"server.ssl.key-store=x server.ssl.client-auth=need": "server.ssl.trust-store",
		"management.server.ssl.key-store=x":                  "no port of its own",
		"management.server.ssl.client-auth=need":             "management.server.ssl.certificate",
		"spring.http.clients.ssl.bundle=absent":              `no bundle "absent"`,
		"stock.ribbon.KeyStore=" + stores + "old.jks":        "stock.ribbon.KeyStore: TLS key store",
		"ribbon.IsClientAuthRequired=true":                   "no certificate to present",

		"server.ssl.bundle=stores spring.ssl.bundle.pem.stores.keystore.certificate=x": "both",
		"virga.client.tls.bundle=key spring.ssl.bundle.pem.key.keystore.private-key=x": "needs both",
	} {
		r := callReader(t, "a.properties", bundles+strings.ReplaceAll(lines, " ", "\n"))
		Service(r, false)
		if r.Err() == nil || !strings.Contains(r.Err().Error(), want) {
			t.Errorf("%s: got %v, want %q", lines, r.Err(), want)
		}
	}
}
