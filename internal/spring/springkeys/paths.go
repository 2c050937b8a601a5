package springkeys

import (
	"errors"
	"path"
	"strings"

	"github.com/virga/virga/internal/spring/names"
)

// DefaultBasePath is where management is served unless a key moves it.
const DefaultBasePath = "/actuator"

// ManagementPaths say where management is served. Each path is empty for the
// root, or starts and does not end with a slash.
type ManagementPaths struct {
	// Context precedes every path on a management port, and is empty without one.
	Context string
	// Base precedes the path of each endpoint.
	Base string
	// ServerGroups and ManagementGroups map the additional paths of health groups,
	// on the main port and on a management port, to the groups' names.
	ServerGroups, ManagementGroups map[string]string

	mapped map[string]string // by the endpoint's folded name
}

// Of returns the path of an endpoint, without Context.
func (p ManagementPaths) Of(endpoint string) string {
	if mapped, ok := p.mapped[names.Fold(endpoint)]; ok {
		return p.Base + mapped
	}
	return p.Base + "/" + endpoint
}

// managementPaths reads the paths of a service that has a management port, or not.
func managementPaths(r *Reader, ownPort bool) ManagementPaths {
	const web = "management.endpoints.web."
	p := ManagementPaths{Base: DefaultBasePath, mapped: map[string]string{}}
	// An empty value is the root here, as it is in Spring.
	if base, ok := r.snapshot.Lookup(web + "base-path"); ok && !isSet(base) {
		p.Base = ""
	}
	Set(r, &p.Base, From(endpointPath), web+"base-path", "management.context-path")
	if context := Or(r, "", From(endpointPath), "management.server.base-path", "management.server.servlet.context-path"); ownPort {
		p.Context = context
	}
	endpointAt := map[string]string{}
	for name, mapped := range r.MapOf(web+"path-mapping", From(endpointPath)) {
		if other, taken := endpointAt[mapped]; taken {
			r.Failf(web+"path-mapping."+max(name, other), "%s has the same path", min(name, other))
		} else if mapped == "" {
			r.Failf(web+"path-mapping."+name, "an endpoint needs a path below the base path, such as /%s", name)
		}
		p.mapped[names.Fold(name)], endpointAt[mapped] = mapped, name
	}
	p.ServerGroups, p.ManagementGroups = additionalPaths(r)
	return p
}

// registeredPath returns an endpoint's path for a registry to call, on the main port or
// the management port. It is empty where the drivers' default is right.
func registeredPath(r *Reader, endpoint string, ownPort bool) string {
	p := managementPaths(NewReader(r.snapshot), ownPort) // Server reports the errors
	if at := p.Context + p.Of(endpoint); at != DefaultBasePath+"/"+endpoint {
		return at
	}
	return ""
}

// inContext puts the context path of the main port or the management port before a path, as
// Spring does. It leaves a path that is empty or already has it.
func inContext(r *Reader, page string, ownPort bool) string {
	if page == "" || strings.Contains(page, "://") {
		return page
	}
	other := NewReader(r.snapshot) // Server reports the errors
	context := managementPaths(other, ownPort).Context
	if !ownPort {
		context = Server(other).ContextPath
	}
	if page = "/" + strings.TrimPrefix(page, "/"); strings.HasPrefix(page+"/", context+"/") {
		return page
	}
	return context + page
}

// endpointPath accepts only what reads the same when it is escaped for a URL.
func endpointPath(text string) (string, error) {
	text = strings.TrimSuffix(path.Clean("/"+strings.TrimSpace(text)), "/")
	if text != "" && !plainPath.MatchString(text) {
		return "", errors.New("want a path of ASCII letters, digits and the characters / . _ ~ -, in which no segment starts with a dot")
	}
	return text, nil
}

func additionalPaths(r *Reader) (server, management map[string]string) {
	server, management = map[string]string{}, map[string]string{}
	probes := map[string]string{}
	if Or(r, false, Bool, healthKeys+"probes.add-additional-paths") {
		probes = map[string]string{Liveness: "/livez", Readiness: "/readyz"}
	}
	for _, group := range r.Names(healthKeys+"group", "additional-path") {
		key := healthKeys + "group." + group + ".additional-path"
		text, ok := Get(r, Text, key)
		if !ok {
			continue
		}
		port, rest, _ := strings.Cut(text, ":")
		paths := map[string]map[string]string{"server": server, "management": management}[strings.ToLower(strings.TrimSpace(port))]
		switch at, err := endpointPath(rest); {
		case paths == nil || at == "" || err != nil:
			r.Failf(key, "want server: or management: and then a path, as in server:/healthz")
		case paths[at] != "":
			r.Failf(key, "the group %s has the same path", paths[at])
		default:
			paths[at] = group
			delete(probes, group)
		}
	}
	for group, at := range probes {
		if server[at] == "" {
			server[at] = group
		}
	}
	return server, management
}
