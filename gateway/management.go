package gateway

import (
	"strings"

	"github.com/virga/virga/internal/spring/ant"
)

// isManagement reports whether a reading of the path that a backend would get
// is one of its management endpoints. A backend's own routes should still work,
// so only unambiguous names are recognised below the root.
func isManagement(path string) bool {
	path = strings.ToLower(path)
	first, rest := ant.Next(path, '/')
	second, _ := ant.Next(rest, '/')
	switch trimExtension(first) {
	case "actuator", "jolokia", "env":
		return true
	case "health", "refresh", "hystrix.stream", "heapdump", "configprops":
		if second == "" {
			return true
		}
	case "bus":
		if name := trimExtension(second); name == "refresh" || name == "env" {
			return true
		}
	}
	// Look under any context path, since the gateway cannot know it.
	for {
		var found bool
		_, rest, found = strings.Cut(path, "/actuator/")
		if !found {
			return false
		}
		if name, _ := ant.Next(rest, '/'); isEndpoint(trimExtension(name)) {
			return true
		}
		path = path[len(path)-len(rest)-1:]
	}
}

// trimExtension drops the extension that Spring Boot 1 accepts on any endpoint.
func trimExtension(segment string) string { return strings.TrimSuffix(segment, ".json") }

// isEndpoint reports whether name is an endpoint of virga, Spring Boot or Spring Cloud.
func isEndpoint(name string) bool {
	switch strings.ReplaceAll(name, "-", "") {
	case "archaius", "auditevents", "beans", "bindings", "busenv", "busrefresh", "busshutdown", "caches",
		"channels", "conditions", "configprops", "consul", "env", "features", "filters", "flyway",
		"gateway", "health", "heapdump", "httpexchanges", "httptrace", "hystrix.stream", "info",
		"integrationgraph", "jolokia", "liquibase", "logfile", "loggers", "mappings", "metrics", "pause",
		"prometheus", "quartz", "refresh", "restart", "resume", "routes", "sbom", "scheduledtasks",
		"serviceregistry", "sessions", "shutdown", "startup", "threaddump", "virga":
		return true
	}
	return false
}
