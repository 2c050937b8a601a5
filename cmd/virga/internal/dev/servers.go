package dev

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"time"

	swaggerui "github.com/swaggest/swgui/v5/static"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/platform"
	"github.com/virga/virga/internal/platform/dashboard"
	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/spring/springkeys/serverkeys"
	"github.com/virga/virga/registry/eureka"
	"github.com/virga/virga/service"
)

const (
	registryName, busName, configName, gatewayName, dashboardName = "registry", "bus", "config", "gateway", "dashboard"

	serverStopTimeout = 2 * time.Second
)

// A Server is one of the platform's servers.
type Server struct {
	Name string
	// Port is its usual port.
	Port int
	app  service.App // none for the bus
}

// Servers returns the servers in start order. Each one uses the registry and the
// bus if those start before it.
func Servers() []Server {
	return []Server{
		serverOf(registryName, servers.Registry()),
		{Name: busName, Port: serverkeys.BusPort},
		serverOf(configName, withIndex(servers.Config(), configIndex)),
		serverOf(gatewayName, withIndex(servers.Gateway(), gatewayIndex)),
		serverOf(dashboardName, servers.Dashboard(swaggerui.FS)),
	}
}

func serverOf(name string, app service.App) Server {
	port, _ := strconv.Atoi(app.Defaults[springkeys.KeyPort]) // an app with no default port takes a free one
	return Server{name, port, app}
}

func (f *fleet) stopServers() {
	for _, stop := range slices.Backward(f.stops) {
		stop()
	}
}

// startServers starts every server. It prints their addresses only after all
// have started, so that a failure is the only line printed.
func (f *fleet) startServers(ctx context.Context, keys []string) error {
	all, err := configureServers(ctx, keys)
	if err != nil {
		return err
	}
	urls := make([]string, len(all))
	for i, s := range all {
		urls[i], err = f.startServer(ctx, s, keys)
		if err == nil {
			continue
		}
		if addr := net.JoinHostPort(serverkeys.Loopback, strconv.Itoa(s.Port)); s.Port != 0 && platform.InUse(addr) {
			return fmt.Errorf("%s is in use; choose another port with --%s-port=PORT (0 takes a free one)", addr, s.Name)
		}
		return fmt.Errorf("%s: %w", s.Name, err)
	}

	if f.registry, err = eureka.New(eureka.Settings{URLs: []string{f.wiring.RegistryURL()}}, eureka.Options{}); err != nil {
		return err
	}
	f.stops = append(f.stops, f.registry.Close)
	if f.bus, err = bus.Connect(bus.Settings{URLs: []string{f.wiring.Bus}, ID: bus.NewID("virga-dev", 0)}, bus.Options{}); err != nil {
		return err
	}
	f.stops = append(f.stops, f.bus.Close)

	for i, s := range all {
		switch {
		case s.Name != configName:
			f.log.infof(s.Name, "ready at %s", urls[i])
		case f.repo == "":
			f.log.infof(s.Name, "ready at %s, with nothing to serve since there is no ./%s", urls[i], DefaultConfigRepo)
		default:
			f.log.infof(s.Name, "ready at %s, serving %s", urls[i], shortPath(f.repo))
		}
	}
	return nil
}

// configureServers returns the servers on the ports that keys and variables give.
func configureServers(ctx context.Context, keys []string) ([]Server, error) {
	flags, environ := selectKeys(keys, serverkeys.ForDev)
	snapshot, err := configcenter.Read(ctx, configcenter.Options{Args: flags, Environ: environ, Offline: true})
	if err != nil {
		return nil, err
	}
	r, all := springkeys.NewReader(snapshot), Servers()
	for i, s := range all {
		all[i].Port = serverkeys.DevPort(r, s.Name, s.Port)
	}
	for _, p := range r.Unread() {
		r.Fail(p.Errorf("virga dev has no such key"))
	}
	return all, r.Err()
}

// startServer starts a server and returns its URL. The gateway gets the same
// user keys and environment variables as the services. The config server and the
// dashboard get only the ones that are meant for them, which for the dashboard
// include the services' password.
func (f *fleet) startServer(ctx context.Context, s Server, userKeys []string) (string, error) {
	wiring := f.wiring
	if s.Name != gatewayName {
		wiring.Config = ""
	}
	keys := wiring.Keys()
	maps.Copy(keys, map[string]string{
		springkeys.KeyPort: strconv.Itoa(s.Port), serverkeys.KeyLogFormat: "", serverkeys.KeyLinger: "0",
	})
	var flags, environ []string
	switch s.Name {
	case gatewayName:
		flags, environ = f.keys, f.environ
	case busName:
		return f.startBus(s)
	case dashboardName:
		keys[serverkeys.KeyRegister], keys[serverkeys.KeyLogLevel] = "false", "warn"
		s.app = servers.LocalDashboard(dashboard.Options{SwaggerUI: swaggerui.FS, Failures: f.failures.list})
		flags, environ = selectKeys(userKeys, serverkeys.OfDashboard)
	case configName:
		keys[serverkeys.KeyFolder] = cmp.Or(f.repo, f.temp)
		flags, environ = selectKeys(userKeys, serverkeys.ForConfigServer)
		keys[serverkeys.KeyLogLevel] = "error" // its clients log the same warnings
	default: // the registry, which has no earlier instances to wait for
		keys[serverkeys.KeyLogLevel], keys[serverkeys.KeyRefillTime] = "warn", "0"
	}

	m, err := platform.Start(ctx, s.app, append(platform.Flags(keys), flags...), f.log.serverWriter(s.Name), service.WithEnviron(environ...))
	if err != nil {
		return "", err
	}
	f.stops = append(f.stops, func() {
		ctx, cancel := context.WithTimeout(context.Background(), serverStopTimeout)
		defer cancel()
		_ = m.Stop(ctx) // its clients have already stopped
	})
	switch s.Name {
	case registryName:
		f.wiring.Registry = m.URL()
	case configName:
		f.wiring.Config = m.URL()
	case gatewayName:
		f.gateway = m
	}
	return m.URL(), nil
}

func (f *fleet) startBus(s Server) (string, error) {
	server, err := platform.StartBus(s.Port, f.log.serverWriter(s.Name))
	if err != nil {
		return "", err
	}
	f.stops = append(f.stops, server.Close)
	f.wiring.Bus = server.URL()
	return server.URL(), nil
}
