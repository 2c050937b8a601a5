package serverkeys

import (
	"math"
	"strings"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/props"
	keys "github.com/virga/virga/internal/spring/springkeys"
)

// The keys that a fleet on one machine gives its members beyond their wiring.
const (
	KeyName          = "spring.application.name"
	KeyInstanceID    = "eureka.instance.instance-id"
	KeyRegister      = "eureka.client.register-with-eureka"
	KeyRenewInterval = "eureka.instance.lease-renewal-interval-in-seconds"
	KeyLinger        = "virga.shutdown.linger"
	KeyRefillTime    = "eureka.server.wait-time-in-ms-when-sync-empty"
	KeyLogLevel      = "logging.level.root"
	KeyLogFormat     = "logging.structured.format.console"
	// KeyFolder is the first folder that the config server serves, and
	// KeyOverridingFolder one that wins over it.
	KeyFolder           = configServerKeys + "native.search-locations[0]"
	KeyOverridingFolder = configServerKeys + "native.search-locations[1]"
)

// Loopback is where such a fleet listens.
const Loopback = "127.0.0.1"

const (
	devPrefix         = "virga.dev."
	oldManagementPort = "management.port"
)

// Wiring holds the URLs of the servers of a fleet on one machine. An empty one
// means that there is no such server.
type Wiring struct{ Registry, Config, Bus string }

// RegistryURL returns the registry's service URL.
func (w Wiring) RegistryURL() string { return w.Registry + "/eureka/" }

// Keys returns what puts a service on a free loopback port and ties it to these
// servers and no others, when they outrank files that were written for another
// place. An empty value undoes a file's.
func (w Wiring) Keys() map[string]string {
	set := map[string]string{
		keys.KeyAddress: Loopback, keys.KeyPort: "0", keys.KeyAdvertise: Loopback,
		keys.KeyManagementPort: "", oldManagementPort: "", "management.server.address": Loopback,

		"spring.cloud.consul.enabled": "false",
		"eureka.client.enabled":       "false",
		"spring.cloud.config.enabled": "false",
		"spring.cloud.bus.enabled":    "false",

		keys.KeyKubernetes: "false", keys.NacosDiscoveryKeys + "enabled": "false", keys.NacosConfigKeys + "enabled": "false",
	}
	blank := func(prefix string, names ...string) {
		for _, name := range names {
			set[prefix+name] = ""
		}
	}
	blank("", keys.GRPCListenerKeys()...)
	if w.Registry != "" {
		set["eureka.client.enabled"] = "true"
		set["eureka.client.service-url.defaultZone"] = w.RegistryURL()
		set["eureka.client.region"] = "virga-local" // has no zones with registries of their own
		blank("eureka.client.", "register-with-eureka", "fetch-registry", "should-unregister-on-shutdown", "tls.enabled")
		blank("eureka.instance.", "hostname", "ip-address", "non-secure-port", "secure-port", "secure-port-enabled", "instance-id")
		blank("spring.", "cloud.discovery.enabled", "application.instance_id")
	}
	if w.Config != "" {
		set["spring.cloud.config.enabled"] = "true"
		set["spring.cloud.config.discovery.enabled"] = "false"
		set["spring.config.import"] = "configserver:" + w.Config + "?replace=true"
		blank("virga.config.", "last-good-file")
		blank("spring.cloud.config.", "tls.enabled", "username", "password")
	}
	if w.Bus != "" {
		set["spring.cloud.bus.enabled"] = "true"
		set["virga.bus.url"] = w.Bus
		blank("virga.bus.", "username", "password", "token", "credentials-file", "tls.ca-file", "tls.cert-file", "tls.key-file")
		blank("spring.cloud.bus.", "destination", "id")
	}
	return set
}

// PortKeys returns the keys that name a service's ports.
func PortKeys() []string { return []string{keys.KeyPort, keys.KeyManagementPort, oldManagementPort} }

// NamedPorts reads those keys. A port that none names is zero.
func NamedPorts(snapshot *configcenter.Snapshot) (own, management int, err error) {
	r, port := keys.NewReader(snapshot), keys.Int(0, math.MaxUint16)
	own, management = keys.Or(r, 0, port, keys.KeyPort), keys.Or(r, 0, keys.Int(-1, math.MaxUint16), keys.KeyManagementPort, oldManagementPort)
	return own, max(management, 0), r.Err()
}

// DevPortKey returns the key that moves one of the servers of "virga dev".
func DevPortKey(server string) string { return devPrefix + server + ".port" }

// DevPort reads that key.
func DevPort(r *keys.Reader, server string, usual int) int {
	return keys.Or(r, usual, keys.Int(0, math.MaxUint16), DevPortKey(server))
}

// ForDev reports whether key is for "virga dev" itself.
func ForDev(key string) bool { return strings.HasPrefix(props.Canonical(key), devPrefix) }

// ForConfigServer reports whether key is for the config server alone.
func ForConfigServer(key string) bool {
	key = props.Canonical(key)
	return strings.HasPrefix(key, configServerKeys) || strings.HasPrefix(key, "encrypt.")
}
