package springkeys

import (
	"cmp"
	"crypto/tls"
	"errors"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/internal/transport/tlsfiles"
	"github.com/virga/virga/registry/static"
)

const (
	grpcServer = "spring.grpc.server."
	grpcClient = "spring.grpc.client."

	// KeyGRPCPort gives gRPC a port of its own.
	KeyGRPCPort = grpcServer + "port"
)

// GRPCListenerKeys returns the keys that give gRPC a listener of its own. Set to nothing, they
// leave it on the service's port, or on a free one if it has TLS of its own.
func GRPCListenerKeys() []string {
	return []string{KeyGRPCPort, grpcServer + "host", grpcServer + "address", grpcServer + "servlet.enabled"}
}

// GRPCConfig holds the keys of Spring gRPC 1.0, and their spellings in Spring Boot 4.1.
type GRPCConfig struct {
	Server GRPCServer

	channels       map[string]GRPCChannel // by folded name
	defaultChannel GRPCChannel
}

// GRPCServer says where and how gRPC is served. A zero size or duration is gRPC's default.
type GRPCServer struct {
	Enabled, Health, Reflection bool
	// Port is nil where gRPC shares the service's listener.
	Port    *int
	Address string
	// TLS, unless nil, replaces the service's on Port.
	TLS *ServerTLS

	MaxMessageBytes, MaxMetadataBytes int
	KeepAliveTime, KeepAliveTimeout   time.Duration
	MaxIdle, MaxAge, MaxAgeGrace      time.Duration
	PermitTime                        time.Duration
	PermitWithoutCalls                bool
}

// A GRPCChannel holds what applies only to the gRPC calls to a service.
type GRPCChannel struct {
	// Service is the name to discover, if it is not the channel's.
	Service string
	// Servers, if set, lists the instances, with commas between.
	Servers string
	Secure  bool
	// TLS, unless nil, replaces the client's. Its Sources are a bundle's.
	TLS             *tls.Config
	Sources         tlsfiles.Sources
	MaxMessageBytes int
}

// Channel returns the settings of the channel with the given name.
func (c GRPCConfig) Channel(name string) GRPCChannel {
	if channel, ok := c.channels[names.Fold(name)]; ok {
		return channel
	}
	return c.defaultChannel
}

// GRPC reads the keys of package rpc.
func GRPC(r *Reader) GRPCConfig {
	const shared = grpcClient + "default-channel."
	c := GRPCConfig{Server: readGRPCServer(r), channels: map[string]GRPCChannel{}, defaultChannel: grpcChannel(r, shared)}
	for _, name := range slices.Concat(r.Names(grpcClient+"channel"), r.Names(grpcClient+"channels")) {
		boot, old := grpcClient+"channel."+name+".", grpcClient+"channels."+name+"."
		channel := grpcChannel(r, boot, old, shared)
		target := Or(r, GRPCChannel{}, From(parseGRPCTarget), boot+"target", old+"address")
		channel.Service, channel.Servers = target.Service, target.Servers
		c.channels[names.Fold(name)] = channel
	}
	c.refuseUnenforced(r)
	return c
}

// refuseUnenforced is [RefuseUnenforced] for the keys that matter only to a service with
// package rpc: those of Spring's in-process server, and the TLS keys of grpc-spring.
func (c GRPCConfig) refuseUnenforced(r *Reader) {
	s := situation{Snapshot: r.snapshot}
	refuse := func(key, off, risk, fix string) {
		if p, _ := s.Lookup(key); isSet(p) && !(protection{off: off}).isOff(p) {
			r.refused[identity(p)] = true
			r.Fail(p.Errorf("%w: %s. Instead, %s", ErrUnenforced, risk, fix))
		}
	}
	if c.Server.Enabled && !s.isFalse(grpcServer+"inprocess.exclusive") {
		refuse(grpcServer+"inprocess.name", "", "gRPC would be served to the network", "set "+grpcServer+"enabled=false")
	}
	if c.Server.Enabled && (c.Server.TLS == nil || !c.Server.TLS.Sources.HasIdentity()) {
		refuse("grpc.server.security.enabled", "false", "its certificates would not be used", "set "+grpcServer+"ssl.bundle")
	}
	for _, name := range s.Names("grpc.client", "negotiation-type") {
		if !c.Channel(name).Secure {
			refuse("grpc.client."+name+".negotiation-type", "plaintext plaintext_upgrade", "calls could be made without TLS",
				"set "+grpcClient+"channels.NAME.negotiation-type or default-channel.negotiation-type")
		}
	}
}

func grpcSize(r *Reader, keys ...string) int {
	return int(min(Or(r, 0, Size, keys...), math.MaxInt32))
}

func readGRPCServer(r *Reader) GRPCServer {
	const p = grpcServer
	seconds := func(old, boot string) time.Duration {
		return Or(r, 0, Duration(time.Second, time.Millisecond), p+"keepalive."+boot, p+"keep-alive."+old)
	}
	c := GRPCServer{
		Enabled:          Or(r, true, Bool, p+"enabled"),
		Health:           Or(r, true, Bool, p+"health.enabled"),
		Reflection:       Or(r, true, Bool, p+"reflection.enabled"),
		Port:             Opt(r, Int(0, math.MaxUint16), KeyGRPCPort),
		MaxMessageBytes:  grpcSize(r, p+"inbound.message.max-size", p+"max-inbound-message-size"),
		MaxMetadataBytes: grpcSize(r, p+"inbound.metadata.max-size", p+"max-inbound-metadata-size"),
		KeepAliveTime:    seconds("time", "time"), KeepAliveTimeout: seconds("timeout", "timeout"),
		MaxIdle: seconds("max-idle", "connection.max-idle-time"),
		MaxAge:  seconds("max-age", "connection.max-age"), MaxAgeGrace: seconds("max-age-grace", "connection.grace-period"),
		PermitTime:         seconds("permit-time", "permit.time"),
		PermitWithoutCalls: Or(r, false, Bool, p+"keepalive.permit.without-calls", p+"keep-alive.permit-without-calls"),
	}
	address := Or(r, grpcAddress{}, From(parseGRPCAddress), p+"address")
	c.Address, c.Port = cmp.Or(address.host, strings.Trim(Or(r, "", Text, p+"host"), "[]")), cmp.Or(address.port, c.Port)
	c.TLS = grpcServerTLS(r)

	// These have no meaning on a shared listener, and must not be ignored.
	needsPort := !Or(r, true, Bool, p+"servlet.enabled") || c.Address != "" || c.TLS != nil
	server := Server(NewReader(r.snapshot))
	_, emptied := r.snapshot.Lookup(KeyGRPCPort)
	switch {
	case c.Port == nil && needsPort && emptied:
		c.Port = new(0)
	case c.Port == nil && needsPort:
		c.Port = new(9090) // Spring's
	case c.Port != nil && !needsPort && *c.Port == server.Port && server.Port != 0:
		c.Port = nil
	}
	if c.Address = cmp.Or(c.Address, server.Address); c.Address == "*" {
		c.Address = "0.0.0.0"
	}
	return c
}

// grpcServerTLS returns nil if no key says whether to use TLS.
func grpcServerTLS(r *Reader) *ServerTLS {
	const p = grpcServer + "ssl."
	enabled := Opt(r, Bool, p+"enabled")
	if enabled != nil && !*enabled {
		return &ServerTLS{}
	}
	c := &ServerTLS{ClientAuth: Or(r, tls.NoClientCert, OneOf(map[string]tls.ClientAuthType{
		"none": tls.NoClientCert, "optional": tls.VerifyClientCertIfGiven, "require": tls.RequireAndVerifyClientCert,
	}), p+"client-auth")}
	verifies := c.ClientAuth != tls.NoClientCert
	named, hasBundle := r.Lookup(p + "bundle")
	if !hasBundle {
		if enabled != nil || verifies {
			r.Failf(grpcServer+"ssl", "set %sbundle, or remove these keys to use server.ssl", p)
		}
		return nil
	}
	b := readBundle(r, named)
	c.Sources = b.Sources
	c.narrow(r, b.options)
	switch {
	case b.options == "": // readBundle has said why
	case b.KeyStore.File == "" && (b.Certificate == "" || b.Key == ""):
		r.Fail(named.Errorf("a server's bundle needs a keystore with a certificate and its private key"))
	case verifies && !b.HasAuthorities():
		r.Failf(p+"client-auth", "needs a truststore in the bundle")
	}
	return c
}

// grpcChannel reads each key under the first of the prefixes that has it.
func grpcChannel(r *Reader, prefixes ...string) GRPCChannel {
	keys := func(suffixes ...string) (keys []string) {
		for _, prefix := range prefixes {
			for _, suffix := range suffixes {
				keys = append(keys, prefix+suffix)
			}
		}
		return keys
	}
	named, hasBundle := r.Lookup(keys("ssl.bundle")...)
	useSSL := Or(r, hasBundle, Bool, keys("ssl.enabled")...)
	negotiated := Or(r, false, OneOf(map[string]bool{"plaintext": false, "tls": true}), keys("negotiation-type")...)
	c := GRPCChannel{Secure: useSSL || negotiated, MaxMessageBytes: grpcSize(r, keys("inbound.message.max-size", "max-inbound-message-size")...)}
	if hasBundle && useSSL {
		b, allowed := readBundle(r, named), new(ServerTLS)
		allowed.narrow(r, b.options)
		c.Sources, c.TLS = b.Sources, allowed.Config()
	}
	return c
}

// parseGRPCTarget returns a channel with either Service or Servers.
func parseGRPCTarget(text string) (c GRPCChannel, err error) {
	if name, ok := strings.CutPrefix(text, "discovery:"); ok {
		return GRPCChannel{Service: strings.TrimLeft(name, "/")}, nil
	}
	c.Servers = strings.TrimPrefix(strings.TrimPrefix(text, "static://"), "dns:///")
	instances, err := static.Parse("", c.Servers)
	if err != nil || len(instances) == 0 || strings.Contains(c.Servers, "/") {
		return c, errors.New("want static://host:port[,host:port], dns:///host:port, host:port or discovery:///service")
	}
	return c, nil
}

type grpcAddress struct {
	host string
	port *int
}

// parseGRPCAddress reads a host, with or without a port.
func parseGRPCAddress(text string) (grpcAddress, error) {
	text = strings.TrimPrefix(text, "static://")
	host, port, splitErr := net.SplitHostPort(text)
	if splitErr != nil {
		host, port = strings.Trim(text, "[]"), ""
	}
	if port == "" {
		return grpcAddress{host: host}, nil
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil {
		return grpcAddress{}, errors.New("want host or host:port")
	}
	return grpcAddress{host, new(int(number))}, nil
}
