package service

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/virga/virga/access"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/telemetry"
	"github.com/virga/virga/internal/transport/netaddr"
	"github.com/virga/virga/internal/transport/tlsfiles"
	"github.com/virga/virga/registry"
)

// listen binds the service's ports, and tells the configuration the address and
// port that it got.
func (s *Service) listen(ctx context.Context) error {
	r := springkeys.NewReader(s.config.Snapshot())
	c, policy := springkeys.Server(r), springkeys.Access(r)
	if s.app.Edge && springkeys.HasWebFluxRoutes(r.Snapshot()) {
		c.ContextPath = ""
	}
	if err := r.Err(); err != nil {
		return err
	}
	s.server = c
	if err := s.checkExposure(policy); err != nil {
		return err
	}
	var err error
	if s.tls, err = s.loadTLS(c.TLS); err != nil {
		return fmt.Errorf("server.ssl: %w", err)
	}
	s.managementTLS = s.tls
	if c.ManagementTLS != nil {
		if s.managementTLS, err = s.loadTLS(*c.ManagementTLS); err != nil {
			return fmt.Errorf("management.server.ssl: %w", err)
		}
	}
	if s.listener, err = s.bind(ctx, c.Address, c.Port, springkeys.KeyPort); err != nil {
		return err
	}
	if c.ManagementPort != nil {
		if s.managementListener, err = s.bind(ctx, c.ManagementAddress, *c.ManagementPort, springkeys.KeyManagementPort); err != nil {
			return err
		}
	}

	s.self = registry.Instance{Service: c.Name, Port: tcpAddr(s.listener).Port, Secure: s.tls != nil, Metadata: s.metadata(r)}
	s.self.Host, s.hostReason = advertisedHost(tcpAddr(s.listener).IP, c.Advertise)
	s.self.ID = s.self.Addr()
	port := strconv.Itoa(s.self.Port)
	learned := map[string]string{springkeys.KeyLocalPort: port}
	if c.Port == 0 {
		learned[springkeys.KeyPort] = port
	}
	for key, value := range map[string]string{
		springkeys.KeyPort: port, springkeys.KeyIPAddress: s.self.Host, springkeys.KeyHostname: hostname(s.self.Host),
	} {
		if _, set := r.Lookup(key); !set {
			learned[key] = value
		}
	}
	return s.config.Override(learned)
}

// checkExposure refuses to leave a server of the platform open to the network
// by accident.
func (s *Service) checkExposure(policy access.Policy) error {
	if s.app.Role == "" || s.app.Edge || !policy.LocalOnly() || access.IsLoopback(s.server.Address) {
		return nil
	}
	return fmt.Errorf("refusing to listen on %s without credentials: set %s, or %s=true on a network you trust",
		s.server.Address, springkeys.KeyPassword, springkeys.KeyAnonymous)
}

// metadata returns what a registry is told beside the service's address.
func (s *Service) metadata(r *springkeys.Reader) map[string]string {
	metadata := map[string]string{}
	if s.app.Role != "" {
		metadata[RoleKey] = s.app.Role
	}
	if s.server.ContextPath != "" {
		metadata[telemetry.ContextPathKey] = s.server.ContextPath
	}
	if path := s.server.APIDocs.Path; path != telemetry.APIDocsPath {
		metadata[telemetry.APIDocsPathKey] = path
	}
	if s.part() == springkeys.PartConfig {
		// Clients that find the server by discovery add this to its address.
		if path := s.server.ContextPath + springkeys.ConfigServerPrefix(r); path != "" {
			metadata["configPath"] = path
		}
	}
	paths := s.server.Paths
	base := paths.Base
	if s.managementListener != nil && s.server.ManagementAddress == s.server.Address {
		base = paths.Context + base
		metadata["management.port"] = strconv.Itoa(tcpAddr(s.managementListener).Port)
		switch { // as Spring Boot Admin reads it
		case s.tls != nil && s.managementTLS == nil:
			metadata["management.scheme"] = "http"
		case s.tls == nil && s.managementTLS != nil:
			metadata["management.scheme"] = "https"
		}
	}
	// Spring Boot Admin, the dashboard and the gateway read these.
	if base != springkeys.DefaultBasePath {
		metadata["management.context-path"] = cmp.Or(base, "/")
	}
	if health := strings.TrimPrefix(paths.Of("health"), paths.Base+"/"); health != "health" {
		metadata["health.path"] = health
	}
	return metadata
}

func (s *Service) bind(ctx context.Context, address string, port int, portKey string) (net.Listener, error) {
	addr := net.JoinHostPort(address, strconv.Itoa(port))
	ln, err := new(net.ListenConfig).Listen(ctx, "tcp", addr)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("%s is in use; choose another port with --%s=PORT (0 takes a free one)", addr, portKey)
	case err != nil:
		return nil, fmt.Errorf("%s and %s: %w", springkeys.KeyAddress, portKey, err)
	}
	s.OnClose(func() { _ = ln.Close() })
	return ln, nil
}

func tcpAddr(ln net.Listener) *net.TCPAddr { return ln.Addr().(*net.TCPAddr) }

// advertisedHost returns the address at which others should call a service that
// listens on ip, and why. A machine with no network gets loopback, which is an
// error only if it is then to be registered with a remote registry.
func advertisedHost(ip net.IP, prefer netaddr.Preferences) (host, reason string) {
	if !ip.IsUnspecified() && prefer.Explicit == "" {
		return ip.String(), "the service listens there"
	}
	candidates, listErr := netaddr.Candidates()
	host, reason, err := netaddr.Choose(candidates, prefer)
	if err != nil {
		return "127.0.0.1", errors.Join(listErr, err).Error()
	}
	return host, reason
}

// hostname returns a name for the advertised address. The machine's own name
// does not reach a service that listens on loopback.
func hostname(advertised string) string {
	if name, err := os.Hostname(); err == nil && !access.IsLoopback(advertised) {
		return name
	}
	return "localhost"
}

// loadTLS returns nil for plain HTTP.
func (s *Service) loadTLS(c springkeys.ServerTLS) (*tls.Config, error) {
	files, err := tlsfiles.Load(c.Sources, s.log)
	if files == nil {
		return nil, err
	}
	config := c.Config()
	config.NextProtos = []string{"h2", "http/1.1"}
	if s.server.HTTP2 != nil && !*s.server.HTTP2 {
		config.NextProtos = config.NextProtos[1:]
	}
	return files.Server(config), nil
}
