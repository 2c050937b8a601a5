package service

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/virga/virga/access"
	"github.com/virga/virga/client"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/check"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/resilience"
)

// settings are what the kit takes from the configuration while it runs.
type settings struct {
	access           access.Policy
	management       springkeys.ManagementConfig
	commands         resilience.Config
	client           client.Settings
	shed             bool
	anonymousMetrics bool
}

func (s *Service) loadConfig(ctx context.Context) error {
	config, err := configcenter.Load(ctx, configcenter.Options{
		Name: s.app.Name, Defaults: s.app.Defaults,
		Args: s.opts.args, Environ: s.opts.environ, Dir: s.opts.dir,
		Sources: s.configSources, Discover: s.findConfigServer, Logger: s.NamedLogger(configLog), Hooks: s.laterConfigHooks(),
	})
	if err != nil {
		return err
	}
	s.config = config
	s.OnClose(config.Close)
	return nil
}

func (s *Service) configSources(local *configcenter.Snapshot) ([]configcenter.Source, error) {
	// Logging is configured as early as possible. Its errors are reported later.
	s.logs.set(springkeys.Logging(springkeys.NewReader(local)))
	required, optional := s.missingModules(local)
	if len(required) > 0 {
		return nil, required[0]
	}
	for _, err := range optional {
		s.NamedLogger(configLog).Warn("going on without an optional import", "error", err)
	}

	sources := springkeys.EmptySources(local)
	for _, m := range s.modules {
		if m.Source == nil {
			continue
		}
		source, err := m.Source(s.env(local, registry.Instance{}, configLog))
		if err != nil {
			return nil, fmt.Errorf("module %s: %w", m.Name, err)
		}
		if closer, ok := source.(io.Closer); ok {
			s.OnClose(func() { _ = closer.Close() })
		}
		if source != nil {
			sources = append(sources, source)
		}
	}
	for _, f := range check.Imports(local, sources) {
		if f.Idle { // any other stops the start
			f.Log(s.NamedLogger(configLog))
		}
	}
	return sources, nil
}

// deriveSettings has every configuration, the first included, checked whole
// before any of it is used.
func (s *Service) deriveSettings(context.Context) (err error) {
	s.settings, err = configcenter.Derive(s.config, func(snapshot *configcenter.Snapshot) (*settings, error) {
		r := springkeys.NewReader(snapshot)
		s.readFixed(r)
		live := s.readLive(r)
		r.Fail(s.checkExposure(live.access))
		if err := r.Err(); err != nil {
			return live, err
		}
		return live, errors.Join(live.commands.Validate(), live.client.Validate())
	})
	if err != nil {
		return err
	}
	s.settings.Follow(func(live *settings) { s.logs.set(live.management.Logging) })
	return nil
}

// readFixed reads the keys that take effect only at start. They are still checked
// at every refresh, so that a bad value is found before the next restart.
func (s *Service) readFixed(r *springkeys.Reader) {
	springkeys.Server(r)
	s.checkTracing(r, springkeys.Observe(r))
	springkeys.Baggage(r)
	springkeys.Bus(r, s.self.Service, s.self.Port)
	if required, _ := s.missingModules(r.Snapshot()); len(required) > 0 {
		r.Fail(required[0])
	}
	s.readModuleKeys(r)
}

func (s *Service) readLive(r *springkeys.Reader) *settings {
	readClient := springkeys.Client
	if s.app.Edge {
		readClient = springkeys.GatewayClient
	}
	return &settings{
		access:           springkeys.Access(r),
		management:       springkeys.Management(r),
		commands:         springkeys.Commands(r),
		client:           readClient(r, s.opts.rules),
		shed:             springkeys.Shedding(r),
		anonymousMetrics: springkeys.AnonymousMetrics(r),
	}
}

func (s *Service) openClient(context.Context) (err error) {
	first := s.settings.Get()
	s.commands, err = resilience.NewSet(first.commands, resilience.Options{
		Logger: s.NamedLogger("virga.resilience"), CircuitPrefix: s.opts.circuitPrefix, Hooks: s.commandHooks(),
	})
	if err != nil {
		return err
	}
	s.OnClose(s.commands.Close)
	s.client, err = client.New(first.client, client.Options{Discovery: s.discovery, Commands: s.commands, Logger: s.NamedLogger("virga.client"), Hooks: s.clientHooks()})
	if err != nil {
		return err
	}
	s.OnClose(s.client.Close)
	s.settings.Follow(func(live *settings) {
		if err := errors.Join(s.commands.Update(live.commands), s.client.Update(live.client)); err != nil {
			s.log.Error("cannot apply the new configuration", "error", err)
		}
	})
	return nil
}
