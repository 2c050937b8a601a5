package gateway

import (
	"slices"
	"strconv"
	"strings"

	"github.com/virga/virga/internal/spring/ant"
	"github.com/virga/virga/registry"
)

// isManagement reports whether a reading of the path that a backend would get
// is one of its management endpoints. A backend's own routes should still work,
// so only unambiguous names are recognised below the root. bases are further
// places for /actuator, from [basePathsOf].
func isManagement(path string, bases ...string) bool {
	path = strings.ToLower(path)
	for _, base := range bases {
		rest, ok := strings.CutPrefix(path, base+"/")
		if name, _ := ant.Next(rest, '/'); ok && isEndpoint(trimExtension(name)) && (base != "" || !isCommonWord(name)) {
			return true
		}
	}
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

// basePathsOf returns where instances say that they serve management on their main
// port, in the metadata that Spring Boot Admin reads.
func basePathsOf(instances []registry.Instance) (bases []string) {
	for _, inst := range instances {
		base, port := inst.Metadata["management.context-path"], inst.Metadata["management.port"]
		if base != "" && (port == "" || port == strconv.Itoa(inst.Port)) {
			bases = append(bases, strings.TrimSuffix("/"+strings.Trim(strings.ToLower(base), "/"), "/"))
		}
	}
	slices.Sort(bases)
	return slices.Compact(bases)
}

// basePaths returns those of the route's service. While the gateway is starting, a
// request that may be for management waits for them.
func (g *Gateway) basePaths(x *Exchange) []string {
	d := g.discovery
	if d == nil || x.route.service == "" {
		return nil
	}
	if d.starting.Err() == nil && mayNameEndpoint(x.mapping.path) {
		select {
		case <-d.starting.Done():
		case <-x.Request.Context().Done():
		}
	}
	found, _ := d.basePaths.Load(x.route.key)
	bases, _ := found.([]string)
	return bases
}

// mayNameEndpoint reports whether some reading of a raw path could have an endpoint's name.
func mayNameEndpoint(raw string) bool {
	return strings.ContainsAny(raw, `%;\`) ||
		slices.ContainsFunc(strings.Split(strings.ToLower(raw), "/"), func(name string) bool { return isEndpoint(trimExtension(name)) })
}

// isCommonWord reports whether an endpoint's name is as likely to be that of a
// service's own route.
func isCommonWord(name string) bool {
	switch name {
	case "beans", "bindings", "channels", "conditions", "features", "filters", "gateway", "info", "mappings", "resume", "routes", "sessions":
		return true
	}
	return false
}

// trimExtension drops the extension that Spring Boot 1 accepts on any endpoint.
func trimExtension(segment string) string { return strings.TrimSuffix(segment, ".json") }

// isEndpoint reports whether name is an endpoint of virga, Spring Boot or Spring Cloud.
func isEndpoint(name string) bool {
	switch strings.ReplaceAll(name, "-", "") {
	case "archaius", "auditevents", "beans", "bindings", "busenv", "busrefresh", "busshutdown", "caches",
		"channels", "circuitbreakers", "conditions", "configprops", "consul", "env", "features", "filters", "flyway",
		"gateway", "health", "heapdump", "httpexchanges", "httptrace", "hystrix.stream", "info",
		"integrationgraph", "jolokia", "liquibase", "logfile", "loggers", "mappings", "metrics", "pause",
		"prometheus", "quartz", "refresh", "restart", "resume", "routes", "sbom", "scheduledtasks",
		"serviceregistry", "sessions", "shutdown", "startup", "threaddump", "virga":
		return true
	}
	return false
}
