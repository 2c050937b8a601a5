package serverkeys

import (
	"slices"
	"strings"

	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/internal/spring/springkeys"
)

const dashboardKeys = "virga.dashboard."

// DashboardDefaults keep the dashboard out of the registry that it reads, which
// may well be on another machine while it listens on loopback.
func DashboardDefaults() map[string]string {
	return map[string]string{
		springkeys.KeyPort:                       "7979",
		"eureka.client.register-with-eureka":     "false",
		"spring.cloud.consul.discovery.register": "false",

		springkeys.NacosDiscoveryKeys + "register-enabled": "false",
	}
}

// OfDashboard reports whether key is one of the dashboard's own, or sets the login that
// it shares with the services.
func OfDashboard(key string) bool {
	return hasPrefix(key, dashboardKeys, "spring.security.user.", "security.user.")
}

// ForDashboard reports whether key, given to a command that runs a dashboard
// among other things, is about that alone: its listener, access or settings.
func ForDashboard(key string) bool {
	return hasPrefix(key, "server.", "management.server.", "management.port", "management.address",
		"security.", "spring.security.", "virga.security.", "virga.advertise.", dashboardKeys)
}

func hasPrefix(key string, prefixes ...string) bool {
	key = props.Canonical(key)
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}
