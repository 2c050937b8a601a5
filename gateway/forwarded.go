package gateway

import (
	"cmp"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

func (c *config) trusts(addr netip.Addr) bool {
	return contains(c.TrustedProxies, addr) || c.trustedPattern != nil && addr.IsValid() && c.trustedPattern.MatchString(addr.String())
}

func contains(networks []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(networks, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// parseAddr accepts an address with or without a port.
func parseAddr(text string) netip.Addr {
	if withPort, err := netip.ParseAddrPort(text); err == nil {
		return withPort.Addr().Unmap().WithZone("")
	}
	addr, _ := netip.ParseAddr(text)
	return addr.Unmap().WithZone("")
}

// findClient sets the address of the client. X-Forwarded-For is read from the right
// for as long as trusted proxies wrote it; the client may have forged the rest.
func (x *Exchange) findClient() {
	x.peer = parseAddr(x.Request.RemoteAddr)
	x.Client = x.peer
	x.trusted = x.table.trusts(x.peer)
	if !x.trusted {
		return
	}
	hops := strings.Split(strings.Join(x.Request.Header["X-Forwarded-For"], ","), ",")
	for _, hop := range slices.Backward(hops) {
		addr := parseAddr(strings.TrimSpace(hop))
		if !addr.IsValid() {
			return
		}
		x.Client = addr
		if !x.table.trusts(addr) {
			return
		}
	}
}

// mountOf returns what came before the raw path when the client sent r, as
// under a context path or http.StripPrefix.
func mountOf(r *http.Request, raw string) string {
	sent, _, _ := strings.Cut(r.RequestURI, "?")
	if mount, ok := strings.CutSuffix(sent, raw); ok && strings.HasPrefix(mount, "/") {
		return mount
	}
	return ""
}

func schemeOf(r *http.Request) string {
	if r.TLS != nil {
		return "https"
	}
	return "http"
}

func defaultPort(scheme string) string {
	if scheme == "https" {
		return "443"
	}
	return "80"
}

// addForwarded adds this hop to the X-Forwarded-* headers of h, which has any
// only if a trusted proxy sent them.
func (x *Exchange) addForwarded(h http.Header) {
	scheme := schemeOf(x.Request)
	host := x.Request.Host
	port := cmp.Or((&url.URL{Host: host}).Port(), defaultPort(scheme))
	if port == defaultPort(scheme) {
		host = strings.TrimSuffix(host, ":"+port)
	}
	prefix := x.route.forwardedPrefix
	if x.route.prefixVaries && x.mapping.public != "" {
		prefix = withoutParams(x.mapping.public)
		for strings.HasPrefix(prefix, "//") {
			prefix = prefix[1:]
		}
	}
	prefix = x.mount + prefix
	peer, _, _ := strings.Cut(x.Request.RemoteAddr, ":")
	if !x.peer.Is4() || strings.HasPrefix(peer, "[") {
		peer = "unknown"
		if x.peer.IsValid() {
			peer = x.peer.String()
		}
	}

	if x.trusted {
		appended := func(name, separator, value string) string {
			return strings.Join(append(h[name], value), separator)
		}
		if h["X-Forwarded-Port"] == nil && h["X-Forwarded-Proto"] != nil {
			for proto := range strings.SplitSeq(strings.Join(h["X-Forwarded-Proto"], ","), ",") {
				h.Add("X-Forwarded-Port", defaultPort(strings.TrimSpace(proto)))
			}
		}
		peer = appended("X-Forwarded-For", ", ", peer)
		host = appended("X-Forwarded-Host", ",", host)
		scheme = appended("X-Forwarded-Proto", ",", scheme)
		port = appended("X-Forwarded-Port", ",", port)
		prefix = strings.TrimSuffix(h.Get("X-Forwarded-Prefix"), "/") + prefix
	}
	v := &x.forwarded
	*v = [...]string{peer, host, scheme, port, prefix}
	h["X-Forwarded-For"] = v[0:1:1]
	h["X-Forwarded-Host"] = v[1:2:2]
	h["X-Forwarded-Proto"] = v[2:3:3]
	h["X-Forwarded-Port"] = v[3:4:4]
	if prefix != "" {
		h["X-Forwarded-Prefix"] = v[4:5:5]
	}
}

// relocate rewrites the Location of a redirect to go through the gateway, if it
// points to the backend at the given host and port, and the route covers it.
// Otherwise it returns location unchanged.
func (x *Exchange) relocate(location, backend string) string {
	u, err := url.Parse(location)
	if err != nil || u.Opaque != "" {
		return location
	}
	origin, path := "", location
	if u.Host != "" {
		if !strings.EqualFold(u.Host, backend) && !strings.EqualFold(u.Host+":"+defaultPort(u.Scheme), backend) {
			return location
		}
		_, authority, _ := strings.Cut(location, "//")
		path = "/"
		if i := strings.IndexAny(authority, "/?#"); i >= 0 {
			path += strings.TrimPrefix(authority[i:], "/")
		}
		origin = x.trustedHeader("X-Forwarded-Proto", schemeOf(x.Request)) + "://" + x.trustedHeader("X-Forwarded-Host", x.Request.Host)
	}
	rest, ok := strings.CutPrefix(path, x.mapping.backend)
	if !ok || !strings.HasPrefix(path, "/") || rest != "" && !strings.ContainsAny(rest[:1], "/?#") {
		return location
	}
	path = strings.TrimSuffix(x.trustedHeader("X-Forwarded-Prefix", ""), "/") + x.mount + withoutParams(x.mapping.public) + rest
	// A client that asked for //shop must not be sent to the host "shop".
	return origin + "/" + strings.TrimLeft(path, `/\`)
}

// trustedHeader returns what the first proxy put in a header, if it is trusted.
func (x *Exchange) trustedHeader(name, otherwise string) string {
	if !x.trusted {
		return otherwise
	}
	first, _, _ := strings.Cut(x.Request.Header.Get(name), ",")
	return cmp.Or(strings.TrimSpace(first), otherwise)
}
