package springkeys

import (
	"math"
	"net/netip"
	"path"
	"strings"
	"time"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/javaregex"
	"github.com/virga/virga/internal/transport/compress"
	"github.com/virga/virga/internal/transport/netaddr"
)

// The keys whose values a service learns only once it listens.
const (
	KeyPort      = "server.port"
	KeyLocalPort = "local.server.port"
	KeyIPAddress = "spring.cloud.client.ip-address"
	KeyHostname  = "spring.cloud.client.hostname"
)

// The keys that errors about listening point to.
const (
	KeyAddress        = "server.address"
	KeyManagementPort = "management.server.port"
	KeyPassword       = "spring.security.user.password"
	KeyAnonymous      = "virga.security.anonymous"
	KeyAdvertise      = "virga.advertise.address"
)

// ServerConfig says where and how a service listens.
type ServerConfig struct {
	Name    string
	Address string
	Port    int
	// ContextPath is empty, or starts and does not end with a slash.
	ContextPath string
	// ManagementPort is nil where management shares the service's listener.
	ManagementPort    *int
	ManagementAddress string
	Paths             ManagementPaths
	Advertise         netaddr.Preferences

	TLS ServerTLS
	// ManagementTLS, unless nil, replaces TLS on the management port.
	ManagementTLS *ServerTLS
	// HTTP2 is nil for the default: over TLS only.
	HTTP2          *bool
	MaxHeaderBytes int64
	MaxBodyBytes   BodyLimits
	HeaderTimeout  time.Duration
	ClientTimeout  time.Duration
	IdleTimeout    time.Duration
	// Compression is nil if responses are not compressed.
	Compression *compress.Rules
	// FastPath serves HTTP/1.1 with virga's own loop instead of net/http.
	FastPath bool
	// ProblemDetails sends errors as RFC 9457 says.
	ProblemDetails bool
	APIDocs        APIDocs
}

// BodyLimits bound the size of request bodies, in bytes. Zero is no limit.
type BodyLimits struct{ Any, Form, Multipart int64 }

// Server reads the keys that are fixed once a service listens.
func Server(r *Reader) ServerConfig {
	c := ServerConfig{
		Name:           Or(r, "application", Text, "spring.application.name"),
		Address:        strings.Trim(Or(r, "127.0.0.1", Text, KeyAddress), "[]"),
		Port:           Or(r, 8080, Int(0, math.MaxUint16), KeyPort),
		ManagementPort: managementPort(r),
		Advertise:      advertise(r),
		TLS:            serverTLS(r, sslKeys),
		HTTP2:          Opt(r, Bool, "server.http2.enabled"),
		MaxHeaderBytes: Or(r, 64<<10, Size, "server.max-http-request-header-size", "server.max-http-header-size"),
		MaxBodyBytes:   bodyLimits(r),
		HeaderTimeout:  Or(r, 20*time.Second, Duration(time.Millisecond, time.Millisecond), "virga.server.header-timeout"),
		ClientTimeout:  Or(r, time.Minute, Duration(time.Millisecond, time.Millisecond), "virga.server.client-timeout"),
		IdleTimeout:    Or(r, 2*time.Minute, Duration(time.Millisecond, time.Millisecond), "virga.server.idle-timeout"),
		Compression:    compression(r),
		FastPath:       fastPath(r),
		ProblemDetails: Or(r, false, Bool, "spring.mvc.problemdetails.enabled", "spring.webflux.problemdetails.enabled"),
		APIDocs:        apiDocs(r),
	}
	c.ManagementAddress = strings.Trim(Or(r, c.Address, Text, "management.server.address", "management.address"), "[]")
	if port := c.ManagementPort; port != nil && (*port < 0 || *port == c.Port && c.Port != 0) {
		c.ManagementPort = nil
	}
	r.AcceptIf(GRPCListenerKeys(), "") // as a local fleet sets them, for every service
	c.ManagementTLS = managementTLS(r, c.ManagementPort != nil)
	c.Paths = managementPaths(r, c.ManagementPort != nil)
	contextPath := Or(r, "", Text, "server.servlet.context-path", "server.context-path")
	c.ContextPath = strings.TrimSuffix(path.Clean("/"+contextPath), "/")
	return c
}

// fastPath reads the key that the server and the client share.
func fastPath(r *Reader) bool { return Or(r, true, Bool, "virga.http.fast-path") }

func advertise(r *Reader) netaddr.Preferences {
	const prefix = "spring.cloud.inetutils."
	p := netaddr.Preferences{
		Explicit:    Or(r, "", Text, KeyAdvertise, KeyIPAddress),
		PrivateOnly: Or(r, false, Bool, prefix+"use-only-site-local-interfaces"),
	}
	r.Accept(KeyHostname)
	if addr, err := netip.ParseAddr(p.Explicit); err == nil && addr.IsUnspecified() {
		r.Failf(KeyAdvertise, "%s is no address that a caller can dial", p.Explicit)
	}
	p.Networks, _ = List(r, From(netaddr.ParseNetwork), prefix+"preferred-networks")
	p.Ignored, _ = List(r, From(netaddr.ParsePattern), prefix+"ignored-interfaces")
	return p
}

// managementPort reads -1 where management is turned off.
func managementPort(r *Reader) *int {
	return Opt(r, Int(-1, math.MaxUint16), KeyManagementPort, "management.port")
}

func bodyLimits(r *Reader) BodyLimits {
	limit := func(keys ...string) int64 { return max(0, Or(r, 0, configcenter.Property.DataSize, keys...)) }
	return BodyLimits{
		Any: limit("server.undertow.max-http-post-size"),
		Form: limit("server.tomcat.max-http-form-post-size", "server.jetty.max-http-form-post-size",
			"server.tomcat.max-http-post-size", "server.jetty.max-http-post-size", "server.max-http-post-size"),
		Multipart: limit("spring.servlet.multipart.max-request-size", "spring.http.multipart.max-request-size"),
	}
}

func compression(r *Reader) *compress.Rules {
	const prefix = "server.compression."
	mediaType := From(func(text string) (string, error) { return strings.ToLower(strings.TrimSpace(text)), nil })
	types, listed := List(r, mediaType, prefix+"mime-types")
	if !listed {
		types = strings.Fields("text/html text/xml text/plain text/css text/javascript application/javascript application/json application/xml")
	}
	more, _ := List(r, mediaType, prefix+"additional-mime-types")
	c := &compress.Rules{
		MinBytes:   Or(r, 2<<10, configcenter.Property.DataSize, prefix+"min-response-size"),
		MediaTypes: append(types, more...),
	}
	c.ExcludedAgents, _ = List(r, From(javaregex.Compile), prefix+"excluded-user-agents")
	if !Or(r, false, Bool, prefix+"enabled") {
		return nil
	}
	return c
}

// ConfigServerPrefix reads the path under which a config server serves: empty,
// or like "/config".
func ConfigServerPrefix(r *Reader) string {
	return strings.TrimSuffix("/"+strings.Trim(Or(r, "", Text, "spring.cloud.config.server.prefix"), "/"), "/")
}
