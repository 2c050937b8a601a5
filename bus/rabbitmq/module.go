package rabbitmq

import (
	"cmp"
	"net"
	"strings"

	"github.com/virga/virga/bus/internal/broker"
	"github.com/virga/virga/configcenter"
	keys "github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/service"
)

const (
	plainPort  = 5672
	securePort = 5671
)

// Module puts a service's bus on RabbitMQ. It is idle until spring.rabbitmq.* names
// a broker, and while virga.bus.url names a NATS server.
func Module() service.Module { return broker.Module("rabbitmq", readSettings, New) }

// readSettings reads spring.rabbitmq.* as Spring Boot does.
func readSettings(r *keys.Reader, b keys.Broker) Settings {
	key := func(name string) []string { return b.Keys("spring.rabbitmq." + name) }
	lookup := func(name string) configcenter.Property {
		p, _ := r.Lookup(key(name)...)
		return p
	}
	addresses, _ := keys.List(r, parseAddress, key("addresses")...)
	host, port := lookup("host"), keys.Or(r, 0, keys.Int(1, 65535), key("port")...)
	var first address // its user and virtual host outrank their own keys
	if len(addresses) > 0 {
		first = addresses[0]
	}
	s := Settings{
		Username:    cmp.Or(first.username, keys.Or(r, "", keys.Text, key("username")...)),
		Password:    cmp.Or(first.password, keys.Or(r, "", keys.Text, key("password")...)),
		VirtualHost: cmp.Or(first.virtualHost, keys.Or(r, "", keys.Text, key("virtual-host")...)),
	}

	stores := broker.Stores{
		Bundle: lookup("ssl.bundle"), TrustStore: lookup("ssl.trust-store"), KeyStore: lookup("ssl.key-store"),
		Protocols: lookup("ssl.algorithm"),
	}
	secure := keys.Or(r, false, keys.Bool, key("ssl.enabled")...) || stores.Bundle.Key != "" || broker.OwnTLS(r) != TLS{}
	for _, a := range addresses {
		secure = secure || a.scheme == "amqps"
	}
	defaultPort := plainPort
	if secure {
		s.TLS, defaultPort = broker.ReadTLS(r, stores), securePort
	}

	for _, a := range addresses {
		if secure && a.scheme == "amqp" {
			r.Fail(a.source.Errorf("amqp:// would not use TLS, which another key or address asks for; write amqps://"))
		}
		hostPort, _ := broker.HostPort(a.hostPort, defaultPort) // parseAddress has checked it
		s.Addresses = append(s.Addresses, hostPort)
	}
	if len(addresses) == 0 {
		hostPort, err := hostAddress(host, cmp.Or(port, defaultPort))
		r.Fail(err)
		s.Addresses = []string{hostPort}
	}
	return s
}

func hostAddress(host configcenter.Property, port int) (string, error) {
	name, err := host.Text()
	if err != nil {
		return "", err
	}
	name = cmp.Or(strings.TrimSpace(name), "localhost")
	if strings.Contains(name, ":") && net.ParseIP(name) != nil {
		name = "[" + name + "]"
	}
	hostPort, err := broker.HostPort(name, port)
	if err != nil {
		return "", host.Errorf("this is not one host; list several in spring.rabbitmq.addresses")
	}
	return hostPort, nil
}

// An address is an item of spring.rabbitmq.addresses:
// [amqp[s]://][username[:password]@]host[:port][/virtual host].
// It is not a URL, since Spring decodes no escapes in it.
type address struct {
	scheme, username, password, hostPort, virtualHost string

	source configcenter.Property
}

func parseAddress(p configcenter.Property) (address, error) {
	a := address{source: p}
	text, err := p.Text()
	if err != nil {
		return a, err
	}
	text = strings.TrimSpace(text)
	if scheme, rest, _ := strings.Cut(text, "://"); rest != "" && (scheme == "amqp" || scheme == "amqps") {
		a.scheme, text = scheme, rest
	}
	if at := strings.LastIndexByte(text, '@'); at >= 0 {
		a.username, a.password, _ = strings.Cut(text[:at], ":")
		text = text[at+1:]
	}
	hostPort, virtualHost, hasPath := strings.Cut(text, "/")
	if hasPath {
		a.virtualHost = cmp.Or(virtualHost, "/")
	}
	a.hostPort = hostPort
	if _, err := broker.HostPort(hostPort, plainPort); err != nil || strings.HasPrefix(a.password, "//") {
		return a, p.Errorf("an address is not of the form host:port or amqp[s]://user:password@host:port/virtual-host")
	}
	return a, nil
}
