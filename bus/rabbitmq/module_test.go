package rabbitmq

import (
	"crypto/tls"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/configcenter"
	keys "github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func read(t *testing.T, yaml string, environ ...string) (Settings, error) {
	t.Helper()
	s, err := configcenter.Parse("a.yml", yaml, environ...)
	if err != nil {
		t.Fatal(err)
	}
	return keys.Read(s, func(r *keys.Reader) Settings { return readSettings(r, keys.BusBrokers(r)[0]) })
}

func TestKeys(t *testing.T) {
	at := func(addresses ...string) []string { return addresses }
	for yaml, want := range map[string]Settings{
		"spring.rabbitmq.host: mq":      {Addresses: at("mq:5672")},
		"spring.rabbitmq.host: '::1'":   {Addresses: at("[::1]:5672")},
		"spring.rabbitmq.username: ann": {Addresses: at("localhost:5672"), Username: "ann"},
		"spring.rabbitmq: {host: mq, port: 1, username: ann, password: 'p@:/', virtualHost: a/b}": {
			Addresses: at("mq:1"), Username: "ann", Password: "p@:/", VirtualHost: "a/b",
		},
		"spring.rabbitmq: {addresses: 'amqp://bob:p%40@a/%2F, b:2,[::1]', host: mq, port: 1, username: ann, virtual-host: v}": {
			Addresses: at("a:5672", "b:2", "[::1]:5672"), Username: "bob", Password: "p%40", VirtualHost: "%2F",
		},
		"spring.rabbitmq: {addresses: [a/], virtual-host: v}":    {Addresses: at("a:5672"), VirtualHost: "/"},
		"spring.rabbitmq.addresses: amqps://a,b":                 {Addresses: at("a:5671", "b:5671"), TLS: &TLS{}},
		"spring.rabbitmq: {host: mq, ssl.trust-store: ca.jks}":   {Addresses: at("mq:5672")},
		"spring.rabbitmq.host: mq\nvirga.bus.tls.ca-file: c.pem": {Addresses: at("mq:5671"), TLS: &TLS{CAFile: "c.pem"}},
		"spring.rabbitmq: {host: mq, ssl: {enabled: true, algorithm: TLSv1.3, trust-store: ca.jks}}\nvirga.bus.tls.ca-file: c.pem": {
			Addresses: at("mq:5671"), TLS: &TLS{CAFile: "c.pem", MinVersion: tls.VersionTLS13},
		},
		"spring.rabbitmq: {host: mq, ssl.bundle: b}\nspring.ssl.bundle.pem.b: {truststore.certificate: 'classpath:ca', keystore: {certificate: c, private-key: 'file:k'}}": {
			Addresses: at("mq:5671"), TLS: &TLS{CAFile: "ca", CertFile: "c", KeyFile: "k"},
		},
		"spring.rabbitmq: {host: orders, username: ann}\nspring.cloud.stream:\n  bindings.springCloudBusInput.binder: ops\n" +
			"  binders.ops: {type: rabbit, environment.spring.rabbitmq: {host: ops, ssl.enabled: true}}": {
			Addresses: at("ops:5671"), Username: "ann", TLS: &TLS{},
		},
	} {
		if got, err := read(t, yaml); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\ngot  %+v %+v, %v\nwant %+v %+v", yaml, got, got.TLS, err, want, want.TLS)
		}
	}
	got, err := read(t, "", "SPRING_RABBITMQ_HOST=mq", "SPRING_RABBITMQ_VIRTUAL_HOST=v", "SPRING_RABBITMQ_SSL_ENABLED=true")
	if err != nil || !reflect.DeepEqual(got, Settings{Addresses: at("mq:5671"), VirtualHost: "v", TLS: &TLS{}}) {
		t.Errorf("from variables: %+v, %v", got, err)
	}
}

func TestBadKeysAreNamedWithoutTheirSecrets(t *testing.T) {
	for yaml, want := range map[string]string{
		"spring.rabbitmq.host: a,b":                                                             "a.yml:1: spring.rabbitmq.host",
		"spring.rabbitmq.host: ${MQ}":                                                           "${MQ}",
		"spring.rabbitmq.addresses: ann:s3cret@a:port":                                          "spring.rabbitmq.addresses",
		"spring.rabbitmq.addresses: ann:s3cret":                                                 "spring.rabbitmq.addresses",
		"spring.rabbitmq.addresses: AMQPS://ann:s3cret@a":                                       "spring.rabbitmq.addresses",
		"spring.rabbitmq.addresses: tls://a":                                                    "spring.rabbitmq.addresses",
		"spring.rabbitmq: {addresses: 'amqp://ann:s3cret@a', ssl.enabled: true}":                "write amqps://",
		"spring.rabbitmq: {host: a, ssl: {enabled: maybe}}":                                     "ssl.enabled",
		"spring.rabbitmq: {host: a, ssl: {enabled: true, trust-store: ca.jks}}":                 "virga.bus.tls.ca-file",
		"spring.rabbitmq: {host: a, ssl: {enabled: true, key-store: me.p12}}":                   "virga.bus.tls.cert-file",
		"spring.rabbitmq: {host: a, ssl.bundle: b}":                                             "no such bundle",
		"spring: {rabbitmq: {host: a, ssl.bundle: b}, ssl.bundle.jks.b.truststore.location: x}": "Java key stores",
		"spring: {rabbitmq: {host: a, ssl.bundle: b}, ssl.bundle.pem.b.options.ciphers: x}":     "cipher suites",
	} {
		if _, err := read(t, yaml); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: got %v, want %q", yaml, err, want)
		}
	}
}

func FuzzAddress(f *testing.F) {
	for _, seed := range []string{"a", "amqps://u:p@[::1]:1/v", "u:p@@/", "://"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		a, err := parseAddress(configcenter.Property{Key: "k", Value: text})
		if err == nil && (a.hostPort == "" || strings.ContainsAny(a.hostPort, "@/")) {
			t.Errorf("%q gives the host %q", text, a.hostPort)
		}
	})
}

func TestABrokerThatIsDownIsNoErrorButAMissingFileIs(t *testing.T) {
	s := Settings{Addresses: []string{testkit.FreeAddr(t)}, Password: "s3cret"}
	b, err := bus.Connect(bus.Settings{}, bus.Options{Transport: New(s)})
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	if err := b.Err(); !errors.Is(err, bus.ErrDisconnected) || !strings.Contains(err.Error(), s.Addresses[0]) || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("Err = %v", err)
	}
	s.TLS = &TLS{CAFile: "missing.pem"}
	if _, err := bus.Connect(bus.Settings{}, bus.Options{Transport: New(s)}); err == nil || !strings.Contains(err.Error(), "missing.pem") {
		t.Errorf("Connect = %v", err)
	}
}
