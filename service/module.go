package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/registry"
)

// A Module adds to the services whose [App] lists it. Every function is optional,
// and should return nil while the module's keys are not set.
//
// One Module may serve many services at once, so it keeps no state of its own. A
// service finds others in all of its registries. It has at most one registrar, one
// bus and one tracer provider: it fails to start if two modules give it the same kind.
type Module struct {
	// Name identifies the module in errors.
	Name string

	// ReadKeys validates the module's keys and returns their names. Each name also
	// covers the keys below it. It is called for every configuration, and does no
	// I/O. An error stops the start, or refuses a refresh.
	//
	// The keys are not reported as unread, and a change to one is logged as waiting
	// for the next start. For keys that apply at once, have Start call
	// [configcenter.Bind] and [Service.ClaimKeys].
	ReadKeys func(Env) (keys []string, err error)

	// Source returns a source of configuration. It is called before ReadKeys, with
	// only the local configuration. A [configcenter.ImportedSource] ranks where
	// spring.config.import names it; see [configcenter.Snapshot.Imports]. Any other
	// ranks above the local files, and below earlier modules. The service closes the
	// source if it is an [io.Closer].
	Source func(Env) (configcenter.Source, error)

	// Registry opens a registry driver. A registry that is down is not an error.
	//
	// If the config server is found by discovery, Registry is also called for each
	// fetch, with only the local configuration, and the result is closed after use.
	Registry func(Env) (*Registry, error)

	// Bus returns a transport that has not been opened, to be used in place of NATS.
	// It is not called if spring.cloud.bus.enabled is false.
	Bus func(Env) (bus.Transport, error)

	// Tracing returns the provider of the service's spans. It is not called if
	// tracing is turned off, or the service was given [WithTracerProvider].
	Tracing func(Env) (TracerProvider, error)

	// Start is called last, in the order of the modules, and before the app's Build.
	// It adds middleware with [Service.Use], a server with [Service.AddServer] and
	// health with [Service.AddHealthCheck], and may use any other method.
	Start func(*Service) error
}

// An Env is what a [Module] is told about its service. The module must not modify it.
type Env struct {
	// Config is the configuration to read.
	Config *configcenter.Snapshot
	// Self is the instance as it listens. It is zero where Config holds only the
	// local configuration.
	Self registry.Instance
	// Environ holds the environment, as NAME=value entries.
	Environ []string
	// Logger is the service's logger for this kind of part, such as virga.registry.
	Logger *slog.Logger
}

// A Registry is an open registry driver, and how a service is to use it.
type Registry struct {
	// Watcher finds services. If it is nil, the service has no discovery. A gateway's
	// automatic routes and the dashboard need one that is also a [registry.Lister].
	Watcher registry.Watcher
	// NoDiscovery uses Watcher only to find the config server.
	NoDiscovery bool

	// Registrar registers Instance. If it is nil, the service is not registered.
	Registrar registry.Registrar
	// Instance is usually [Env.Self], which is the default if Service is empty.
	Instance registry.Instance
	// RenewInterval is the heartbeat period. Zero means [registry.DefaultRenewInterval].
	RenewInterval time.Duration
	// IgnoreHealth keeps the registered status from following the health checks.
	IgnoreHealth bool
	// NoDeregister leaves the instance registered at shutdown.
	NoDeregister bool
	// Hosts are the registry's host names. The service refuses to register a
	// loopback address if any of them is on another machine.
	Hosts []string
	// Propagation returns how long callers may keep an instance after it has
	// deregistered, their own caches included. A stopping service waits that long
	// if a caller other than virga's client has called it. Nil or zero means one second.
	Propagation func() time.Duration

	// Close releases the driver. It may be nil.
	Close func()
}

// A TracerProvider makes spans and exports them.
type TracerProvider interface {
	trace.TracerProvider
	// Shutdown exports the remaining spans, and gives up when ctx ends.
	Shutdown(ctx context.Context) error
}

func (s *Service) env(config *configcenter.Snapshot, self registry.Instance, logger string) Env {
	return Env{Config: config, Self: self, Environ: s.opts.environ, Logger: s.NamedLogger(logger)}
}

// readModuleKeys records the modules' keys and errors in r.
func (s *Service) readModuleKeys(r *springkeys.Reader) {
	for _, m := range s.modules {
		if m.ReadKeys == nil {
			continue
		}
		keys, err := m.ReadKeys(s.env(r.Snapshot(), s.self, configLog))
		if _, namesKey := errors.AsType[*configcenter.KeyError](err); err != nil && !namesKey {
			err = fmt.Errorf("module %s: %w", m.Name, err)
		}
		r.Fail(err)
		for _, key := range keys {
			r.Accept(key)
			for p := range r.Snapshot().All(key) {
				r.Accept(p.Key)
			}
		}
	}
}

// openOne calls the function that field selects in each module, and returns the
// only result that is not nil. It passes every such result to opened, also when
// it fails, so that the caller can release them.
func openOne[T comparable](modules []Module, env Env, kind string, field func(Module) func(Env) (T, error), opened func(T)) (T, error) {
	var none, chosen T
	var owner string
	for _, m := range modules {
		open := field(m)
		if open == nil {
			continue
		}
		part, err := open(env)
		if err != nil {
			return none, fmt.Errorf("module %s: %w", m.Name, err)
		}
		if part == none {
			continue
		}
		opened(part)
		if chosen != none {
			return none, fmt.Errorf("both %s and %s are configured as the %s; remove the keys of one", owner, m.Name, kind)
		}
		chosen, owner = part, m.Name
	}
	return chosen, nil
}

func (s *Service) startModules(context.Context) error {
	for _, m := range s.modules {
		if m.Start == nil {
			continue
		}
		if err := m.Start(s); err != nil {
			return fmt.Errorf("module %s: %w", m.Name, err)
		}
	}
	return nil
}
