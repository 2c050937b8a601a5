// Package service wires the kit into one running service: configuration,
// logging, a listener, discovery, a client, the refresh bus, the management
// endpoints, and a shutdown that loses no call.
//
// Most programs pass an [App] to [Main]. [New] and [Service.Run] are
// the same steps for a program with a main of its own. Nothing here is global,
// so many services fit in one process. A [Module] adds a registry driver, a
// configuration source, a bus transport, middleware or a further server.
package service

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/virga/virga/access"
	"github.com/virga/virga/bus"
	"github.com/virga/virga/client"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/telemetry"
	"github.com/virga/virga/observe"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/resilience"
	"github.com/virga/virga/shed"
)

// A Service is one instance of a service. Its methods are safe for concurrent
// use.
type Service struct {
	app      App
	modules  []Module // the built-in ones, then the app's
	provided provided
	opts     options
	logs     *logSwitch
	rootLog  *slog.Logger
	log      *slog.Logger // for the service's own records

	life, serving    context.Context // end with Close, and when the drain begins
	end, stopServing context.CancelFunc
	onDrain, onClose cleanups
	connections      cleanups // each closes the connections of one server
	extensions       extensions

	config   *configcenter.Config
	settings *configcenter.Live[*settings]
	claimed  nameSet

	server             springkeys.ServerConfig
	tls, managementTLS *tls.Config
	listener           net.Listener
	managementListener net.Listener // nil if management shares listener
	management         *http.ServeMux
	endpoints          endpointTable
	traffic            traffic
	shedder            *shed.Shedder
	cors               corsHandler // nil unless the service's handler is one

	self         registry.Instance // as it listens, before a registry's keys
	hostReason   string
	registry     Registry // the one that registers, or else the first; zero if there is none
	discovery    *registry.Cache
	registration atomic.Pointer[registry.Registration]

	commands  *resilience.Set
	client    *client.Client
	bus       *bus.Bus
	onRefresh atomic.Pointer[func(bus.Event)]

	checks       *checks
	chosenStatus atomic.Uint32 // the registry.Status to have while healthy
	recheck      chan struct{}
	stopping     atomic.Bool
	closed       atomic.Bool

	recorded
	prober      *telemetry.Prober
	observer    *observe.Observer
	baggage     observe.Baggage
	configHooks atomic.Pointer[configcenter.Hooks]
}

// New loads the configuration, binds the port and connects to whatever the
// configuration names. A registry or bus that is down is no error. name is the
// default for spring.application.name, and ctx bounds only the start.
//
// The caller must Run the service or Close it.
func New(ctx context.Context, name string, opts ...Option) (*Service, error) {
	return App{Name: name}.New(ctx, opts...)
}

// New is the package's [New] with the app's defaults, modules and role. It does
// not call Build.
func (a App) New(ctx context.Context, opts ...Option) (*Service, error) {
	s := &Service{
		app: a, modules: withBuiltIn(a.Modules), opts: newOptions(opts),
		management: http.NewServeMux(),
		traffic:    traffic{start: time.Now()},
		recheck:    make(chan struct{}, 1),
	}
	s.logs = newLogSwitch(s.opts.logOutput)
	s.rootLog, s.log = s.NamedLogger(""), s.NamedLogger("virga.service")
	s.life, s.end = context.WithCancel(context.WithoutCancel(ctx))
	s.serving, s.stopServing = context.WithCancel(s.life)
	s.checks = newChecks(s.NamedLogger("virga.health"))
	s.shedder = shed.New(shed.Options{Logger: s.NamedLogger("virga.shed"), BeforeRefusal: s.beforeRefusal})
	s.Provide(host{s})

	for _, step := range []func(context.Context) error{
		s.loadConfig, s.listen, s.deriveSettings, s.openObserver, s.openRegistry, s.openClient, s.openBus, s.watchParts,
		s.openProber, s.mountManagement, s.startModules,
	} {
		if err := step(ctx); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

// Name returns spring.application.name.
func (s *Service) Name() string { return s.server.Name }

// Addr returns the host:port on which the service listens.
func (s *Service) Addr() string { return s.listener.Addr().String() }

// URL returns the base URL at which others reach the service.
func (s *Service) URL() string { return s.self.URL() + s.server.ContextPath }

// Config returns the live configuration, for [configcenter.Bind].
func (s *Service) Config() *configcenter.Config { return s.config }

// Client returns the client that calls other services by name.
func (s *Service) Client() *client.Client { return s.client }

// Commands returns the set that the hystrix.* and resilience4j.* keys configure,
// in which to define commands of your own.
func (s *Service) Commands() *resilience.Set { return s.commands }

// Discovery returns the view of the registry, or nil if there is none.
func (s *Service) Discovery() *registry.Cache { return s.discovery }

// Bus returns the bus, or nil if none is configured.
func (s *Service) Bus() *bus.Bus { return s.bus }

// Access returns the current policy made of spring.security.user.* and
// virga.security.*.
func (s *Service) Access() access.Policy { return s.settings.Get().access }

// OnDrain calls fn when the service has stopped taking requests, before it
// waits for those in flight. It is the time to end streams and long polls.
func (s *Service) OnDrain(fn func()) { s.onDrain.add(fn) }

// OnClose calls fn when the last request has ended, while the client and the
// rest still work. Functions run in the reverse of the order added.
func (s *Service) OnClose(fn func()) { s.onClose.add(fn) }

// Close releases everything that the service holds. Run calls it, so it is
// needed only for a service that is not run. Closing again does nothing.
//
// A service that is still running ends as if it had crashed: its connections are
// cut, it stays in the registry, and the OnClose functions do not wait for its
// handlers to return.
func (s *Service) Close() {
	s.closed.Store(true)
	s.connections.run() // first, or a cancelled handler would get to answer
	s.end()
	s.onDrain.run()
	s.onClose.run()
}
