package springkeys

import (
	"crypto/tls"
	"math"
	"net/netip"
	"path"
	"strings"
	"time"

	"github.com/virga/virga/internal/netaddr"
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
	Advertise         netaddr.Preferences

	TLS ServerTLS
	// HTTP2 is nil for the default: over TLS only.
	HTTP2          *bool
	MaxHeaderBytes int64
	HeaderTimeout  time.Duration
	ClientTimeout  time.Duration
	IdleTimeout    time.Duration
}

// ServerTLS holds PEM text or the names of PEM files. With no Certificate the
// service speaks plain HTTP.
type ServerTLS struct {
	Certificate, Key, ClientCA string
	ClientAuth                 tls.ClientAuthType
}

// Server reads the keys that are fixed once a service listens.
func Server(r *Reader) ServerConfig {
	port := Int(0, math.MaxUint16)
	c := ServerConfig{
		Name:           Or(r, "application", Text, "spring.application.name"),
		Address:        strings.Trim(Or(r, "127.0.0.1", Text, KeyAddress), "[]"),
		Port:           Or(r, 8080, port, KeyPort),
		ManagementPort: Opt(r, port, KeyManagementPort, "management.port"),
		Advertise:      advertise(r),
		TLS:            serverTLS(r),
		HTTP2:          Opt(r, Bool, "server.http2.enabled"),
		MaxHeaderBytes: Or(r, 64<<10, Size, "server.max-http-request-header-size", "server.max-http-header-size"),
		HeaderTimeout:  Or(r, 20*time.Second, Duration(time.Millisecond, time.Millisecond), "virga.server.header-timeout"),
		ClientTimeout:  Or(r, time.Minute, Duration(time.Millisecond, time.Millisecond), "virga.server.client-timeout"),
		IdleTimeout:    Or(r, 2*time.Minute, Duration(time.Millisecond, time.Millisecond), "virga.server.idle-timeout"),
	}
	c.ManagementAddress = strings.Trim(Or(r, c.Address, Text, "management.server.address", "management.address"), "[]")
	if c.ManagementPort != nil && *c.ManagementPort == c.Port && c.Port != 0 {
		c.ManagementPort = nil
	}
	contextPath := Or(r, "", Text, "server.servlet.context-path", "server.context-path")
	c.ContextPath = strings.TrimSuffix(path.Clean("/"+contextPath), "/")
	return c
}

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

func serverTLS(r *Reader) ServerTLS {
	const prefix = "server.ssl."
	enabled := Opt(r, Bool, prefix+"enabled")
	if enabled != nil && !*enabled {
		return ServerTLS{}
	}
	c := ServerTLS{
		Certificate: Or(r, "", Text, prefix+"certificate"),
		Key:         Or(r, "", Text, prefix+"certificate-private-key"),
		ClientCA:    Or(r, "", Text, prefix+"trust-certificate"),
		ClientAuth: Or(r, tls.NoClientCert, OneOf(map[string]tls.ClientAuthType{
			"none": tls.NoClientCert, "want": tls.VerifyClientCertIfGiven, "need": tls.RequireAndVerifyClientCert,
		}), prefix+"client-auth"),
	}
	// Half a TLS set-up must never end in a service that speaks plain HTTP.
	const usePEM = "set " + prefix + "certificate and " + prefix + "certificate-private-key to PEM files"
	store, hasStore := r.Lookup(prefix+"key-store", prefix+"bundle")
	switch {
	case c.Certificate == "" && hasStore:
		r.Fail(store.Errorf("Java key stores and bundles are not read; " + usePEM))
	case (c.Certificate == "" || c.Key == "") && (enabled != nil || c != ServerTLS{}):
		r.Failf("server.ssl", usePEM)
	case c.ClientAuth != tls.NoClientCert && c.ClientCA == "":
		r.Failf(prefix+"client-auth", "needs %strust-certificate", prefix)
	}
	return c
}
