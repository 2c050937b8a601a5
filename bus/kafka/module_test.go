package kafka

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

const (
	boot   = "spring.kafka:\n  bootstrap-servers: a\n  "
	binder = "spring.cloud.stream.kafka.binder:\n  brokers: a\n  "
	entry  = `'org.apache.kafka.common.security.plain.PlainLoginModule required username="ann" password="s3cret";'`
)

func TestKeys(t *testing.T) {
	a := []string{"a:9092"}
	for yaml, want := range map[string]Settings{
		"spring.kafka.bootstrap-servers: 'a:1, SSL://b:2'":                                         {Brokers: []string{"a:1", "b:2"}},
		"spring.cloud.stream.default-binder: kafka":                                                {Brokers: []string{"localhost:9092"}},
		boot + "consumer.bootstrap-servers: [b]":                                                   {Brokers: []string{"b:9092"}},
		boot + "producer.bootstrap-servers: [b]":                                                   {Brokers: a},
		binder + "defaultBrokerPort: 1\nspring.kafka.bootstrap-servers: b":                         {Brokers: []string{"a:1"}},
		binder + "auto-create-topics: false":                                                       {Brokers: a, NoCreateTopic: true},
		boot + "ssl.trust-store-location: ca.jks":                                                  {Brokers: a},
		boot + "\nspring.cloud.stream.kafka.default.consumer.configuration.security.protocol: SSL": {Brokers: a, TLS: &TLS{}},
		boot + "producer.security.protocol: SSL":                                                   {Brokers: a, TLS: &TLS{}},
		boot + "properties: {security.protocol: SSL, '[ssl.enabled.protocols]': TLSv1.3}":          {Brokers: a, TLS: &TLS{MinVersion: tls.VersionTLS13}},
		boot + "security.protocol: ssl\n  ssl: {trust-store-certificates: ca, key-store-certificate-chain: c, key-store-key: k}": {
			Brokers: a, TLS: &TLS{CAFile: "ca", CertFile: "c", KeyFile: "k"},
		},
		boot + "security.protocol: SSL\n  ssl.trust-store-location: ca.jks\nvirga.bus.tls.ca-file: ca": {Brokers: a, TLS: &TLS{CAFile: "ca"}},
		binder + "configuration: {security.protocol: SASL_SSL, sasl.mechanism: PLAIN, sasl.jaas.config: " + entry + "}": {
			Brokers: a, TLS: &TLS{}, Mechanism: Plain, Username: "ann", Password: "s3cret",
		},
		boot + "properties: {security.protocol: SASL_PLAINTEXT, sasl.mechanism: SCRAM-SHA-512}\n  jaas.options: {username: ann, password: p}": {
			Brokers: a, Mechanism: ScramSHA512, Username: "ann", Password: "p",
		},
	} {
		if got, err := read(t, yaml); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\ngot  %+v %+v, %v\nwant %+v %+v", yaml, got, got.TLS, err, want, want.TLS)
		}
	}
	got, err := read(t, "", "SPRING_KAFKA_BOOTSTRAP_SERVERS=a", "SPRING_KAFKA_SECURITY_PROTOCOL=SASL_SSL",
		"SPRING_KAFKA_PROPERTIES_SASL_MECHANISM=PLAIN", "SPRING_KAFKA_PROPERTIES_SASL_JAAS_CONFIG="+strings.Trim(entry, "'"))
	if err != nil || !reflect.DeepEqual(got, Settings{Brokers: a, TLS: &TLS{}, Mechanism: Plain, Username: "ann", Password: "s3cret"}) {
		t.Errorf("from variables: %+v, %v", got, err)
	}
}

func TestBadKeysAreNamedWithoutTheirSecrets(t *testing.T) {
	const sasl, ssl = boot + "security.protocol: SASL_SSL\n  ", boot + "security.protocol: SSL\n  "
	for yaml, want := range map[string]string{
		"spring.kafka.bootstrap-servers: ann:s3cret@a":                                           "a.yml:1: spring.kafka.bootstrap-servers",
		boot + "security.protocol: TLS":                                                          "SASL_SSL",
		ssl + "consumer.security.protocol: PLAINTEXT":                                            "differs from spring.kafka.security.protocol",
		ssl + "ssl.trust-store-location: ca.jks":                                                 "virga.bus.tls.ca-file",
		ssl + "properties.ssl.keystore.location: me.p12":                                         "virga.bus.tls.cert-file",
		ssl + "ssl.key-store-certificate-chain: c":                                               "private key",
		ssl + "properties.ssl.cipher.suites: x":                                                  "cipher suites",
		sasl + "properties.sasl.jaas.config: " + entry:                                           "GSSAPI",
		sasl + "properties.sasl.mechanism: OAUTHBEARER":                                          "supports only",
		sasl + "properties.sasl.mechanism: PLAIN":                                                "sasl.jaas.config",
		sasl + "properties.sasl: {mechanism: PLAIN, jaas.config: 'M required password=s3cret;'}": "username=",
	} {
		if _, err := read(t, yaml); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: got %v, want %q", yaml, err, want)
		}
	}
}

func FuzzJAASPassword(f *testing.F) {
	for _, seed := range []string{"", "s3cret", `a"b\c';`, ` username="eve" `, `\n`, "早安\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, password string) {
		for _, quote := range []string{`"`, `'`} {
			escaped := strings.NewReplacer(`\`, `\\`, quote, `\`+quote).Replace(password)
			got := jaasOptions("a.b.Module required\n username = ann password=" + quote + escaped + quote + ";")
			if len(got) != 2 || got["username"] != "ann" || got["password"] != password {
				t.Errorf("%q gives %q", password, got)
			}
		}
	})
}

func TestABrokerThatIsDownIsNoErrorButAnUnknownMechanismIs(t *testing.T) {
	s := Settings{Brokers: []string{testkit.FreeAddr(t)}}
	b, err := bus.Connect(bus.Settings{}, bus.Options{Transport: New(s)})
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	if err := b.Err(); !errors.Is(err, bus.ErrDisconnected) || !strings.Contains(err.Error(), "refused") {
		t.Errorf("Err = %v", err)
	}
	s.Mechanism = "GSSAPI"
	if _, err := bus.Connect(bus.Settings{}, bus.Options{Transport: New(s)}); err == nil {
		t.Error("Connect succeeded")
	}
}
