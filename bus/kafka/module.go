package kafka

import (
	"cmp"
	"slices"
	"strings"

	"github.com/virga/virga/bus/internal/broker"
	"github.com/virga/virga/configcenter"
	keys "github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/service"
)

const (
	bootKeys   = "spring.kafka."
	streamKeys = "spring.cloud.stream.kafka."
	binderKeys = streamKeys + "binder."

	defaultPort = 9092
)

// Module puts a service's bus on Kafka. It is idle until spring.kafka.* or the Kafka
// binder's keys name a broker, and while virga.bus.url names a NATS server.
func Module() service.Module { return broker.Module("kafka", readSettings, New) }

// A reader reads the settings of Kafka's Java client, which Spring takes from
// several places.
type reader struct {
	*keys.Reader
	broker keys.Broker
}

func readSettings(kr *keys.Reader, b keys.Broker) Settings {
	r := reader{kr, b}
	s := Settings{
		Brokers:       r.brokers(),
		NoCreateTopic: !keys.Or(kr, true, keys.Bool, b.Keys(binderKeys+"auto-create-topics")...),
	}
	type protocol struct{ sasl, tls bool }
	var uses protocol
	if p := r.property("security.protocol", "security.protocol"); p.Key != "" {
		var err error
		uses, err = keys.OneOf(map[string]protocol{
			"PLAINTEXT": {}, "SSL": {tls: true}, "SASL_PLAINTEXT": {sasl: true}, "SASL_SSL": {sasl: true, tls: true},
		})(p)
		r.Fail(err)
	}
	if own := broker.OwnTLS(kr); uses.tls || own != (TLS{}) {
		s.TLS = r.tls()
	}
	if uses.sasl {
		r.login(&s)
	}
	return s
}

// keysOf returns the keys for a setting of the consumer or the producer, the
// highest first. bootName is Spring Boot's own name for it, if it has one.
func (r reader) keysOf(role, name, bootName string) []string {
	binding := "springCloudBusInput"
	if role == "producer" {
		binding = "springCloudBusOutput"
	}
	all := []string{
		streamKeys + "bindings." + binding + "." + role + ".configuration." + name,
		streamKeys + "default." + role + ".configuration." + name,
		binderKeys + role + "-properties." + name,
		binderKeys + "configuration." + name,
	}
	for _, prefix := range []string{bootKeys + role + ".", bootKeys} {
		all = append(all, prefix+"properties."+name)
		if bootName != "" {
			all = append(all, prefix+bootName)
		}
	}
	return r.broker.Keys(all...)
}

// property returns a setting, with no Key if it is not set. The bus has one client,
// so it takes what is set for either role, and refuses two different values.
func (r reader) property(name, bootName string) configcenter.Property {
	consumer, forConsumer := r.Lookup(r.keysOf("consumer", name, bootName)...)
	producer, forProducer := r.Lookup(r.keysOf("producer", name, bootName)...)
	if !forConsumer {
		return producer
	}
	if forProducer && consumer.Value != producer.Value {
		r.Fail(consumer.Errorf("it differs from %s, but the bus reads and writes with one client; set %sconfiguration.%s for both",
			producer.Key, binderKeys, name))
	}
	return consumer
}

func (r reader) text(p configcenter.Property) string {
	text, err := p.Text()
	r.Fail(err)
	return strings.TrimSpace(text)
}

func (r reader) brokers() []string {
	port := keys.Or(r.Reader, defaultPort, keys.Int(1, 65535), r.broker.Keys(binderKeys+"default-broker-port")...)
	parse := keys.From(func(text string) (string, error) {
		if _, rest, found := strings.Cut(text, "://"); found { // Kafka ignores a listener's name
			text = rest
		}
		return broker.HostPort(strings.TrimSpace(text), port)
	})
	var chosen []string
	for _, key := range slices.Concat(r.broker.Keys(binderKeys+"brokers"),
		r.keysOf("consumer", "bootstrap.servers", "bootstrap-servers"), r.keysOf("producer", "bootstrap.servers", "bootstrap-servers")) {
		if chosen == nil {
			chosen, _ = keys.List(r.Reader, parse, key)
		}
		r.Accept(key)
	}
	if chosen == nil {
		local, _ := broker.HostPort("localhost", port) // both parts are valid
		return []string{local}
	}
	return chosen
}

func (r reader) tls() *TLS {
	pem := func(p configcenter.Property) string {
		text, err := broker.PEM(p)
		r.Fail(err)
		return text
	}
	stores := broker.Stores{
		PEM: TLS{
			CAFile:   pem(r.property("ssl.truststore.certificates", "ssl.trust-store-certificates")),
			CertFile: pem(r.property("ssl.keystore.certificate.chain", "ssl.key-store-certificate-chain")),
			KeyFile:  pem(r.property("ssl.keystore.key", "ssl.key-store-key")),
		},
		TrustStore: r.property("ssl.truststore.location", "ssl.trust-store-location"),
		KeyStore:   r.property("ssl.keystore.location", "ssl.key-store-location"),
		Protocols:  r.property("ssl.enabled.protocols", ""),
	}
	stores.Bundle, _ = r.Lookup(r.broker.Keys(bootKeys+"consumer.ssl.bundle", bootKeys+"producer.ssl.bundle", bootKeys+"ssl.bundle")...)
	if r.text(r.property("ssl.truststore.type", "ssl.trust-store-type")) == "PEM" {
		stores.PEM.CAFile = cmp.Or(stores.PEM.CAFile, pem(stores.TrustStore))
	}
	if r.text(r.property("ssl.keystore.type", "ssl.key-store-type")) == "PEM" && stores.KeyStore.Key != "" {
		stores.PEM.CertFile, stores.PEM.KeyFile = pem(stores.KeyStore), pem(stores.KeyStore)
	}
	if p := r.property("ssl.cipher.suites", ""); p.Key != "" {
		r.Fail(broker.Unenforced(p, "the bus uses Go's cipher suites. Remove it for this application"))
	}
	return broker.ReadTLS(r.Reader, stores)
}

// login reads the SASL mechanism, and the user from a JAAS entry or Spring's keys for one.
func (r reader) login(s *Settings) {
	const supported = Plain + ", " + ScramSHA256 + " or " + ScramSHA512
	mechanism, entry := r.property("sasl.mechanism", ""), r.property("sasl.jaas.config", "")
	option := func(name string) string {
		return keys.Or(r.Reader, "", keys.Text, r.broker.Keys(binderKeys+"jaas.options."+name, bootKeys+"jaas.options."+name)...)
	}
	s.Mechanism, s.Username, s.Password = r.text(mechanism), option("username"), option("password")
	r.Accept(r.broker.Keys(binderKeys+"jaas.login-module", binderKeys+"jaas.control-flag")...) // the mechanism decides
	if entry.Key != "" {
		options := jaasOptions(r.text(entry))
		s.Username, s.Password = options["username"], options["password"]
	}
	_, unsupported := s.sasl()
	switch {
	case mechanism.Err != nil || entry.Err != nil: // already recorded
	case mechanism.Key == "":
		r.Failf(bootKeys+"properties.sasl.mechanism", "Kafka's default is GSSAPI, which the bus does not support; set it to "+supported)
	case unsupported != nil:
		r.Fail(broker.Unenforced(mechanism, "the bus supports only "+supported))
	case s.Username != "" && s.Password != "":
	case entry.Key != "":
		r.Fail(entry.Errorf(`it needs username="..." and password="..."`))
	default:
		r.Failf(bootKeys+"properties.sasl.jaas.config", "SASL needs this key, with a username and a password")
	}
}
