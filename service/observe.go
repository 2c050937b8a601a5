package service

import (
	"context"
	"fmt"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/telemetry"
	"github.com/virga/virga/observe"
	"github.com/virga/virga/observe/otlp"
	"github.com/virga/virga/resilience"
)

// flushTimeout bounds the wait for the last spans to be exported.
const flushTimeout = 2 * time.Second

// Observer returns what measures and traces the service. It takes metrics and
// spans of your own.
func (s *Service) Observer() *observe.Observer { return s.observer }

func (s *Service) openObserver(ctx context.Context) (err error) {
	c := springkeys.Observe(springkeys.NewReader(s.config.Snapshot()))
	opts := observe.Options{TracerProvider: s.opts.tracerProvider, Logger: s.log}
	tracing := c.Tracing.WithEnviron(s.opts.environ)
	switch {
	case c.NoTracing:
		opts.TracerProvider = nil
	case opts.TracerProvider == nil && tracing.Endpoint != "":
		tracing.Service, tracing.Instance = s.Name(), s.self.Addr()
		provider, err := otlp.New(ctx, tracing, otlp.Options{Logger: s.log})
		if err != nil {
			return fmt.Errorf("tracing (OTEL_EXPORTER_OTLP_*): %w", err)
		}
		s.OnClose(func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(s.life), flushTimeout)
			defer cancel()
			if provider.Shutdown(ctx) != nil {
				s.log.Warn("the last spans were not exported in time", "limit", flushTimeout)
			}
		})
		opts.TracerProvider = provider
		s.log.Info("tracing", "endpoint", tracing.Endpoint)
	}
	if s.observer, err = observe.New(c.Metrics, opts); err != nil {
		return err
	}
	telemetry.RecorderOf(&s.recorded).TraceID = observe.TraceID
	if !c.Metrics.NoMetrics {
		s.configHooks.Store(new(s.observer.ConfigHooks()))
		s.manage("prometheus", s.observer.MetricsHandler(), "GET /actuator/prometheus")
	}
	return nil
}

func (s *Service) watchParts(context.Context) error {
	return s.observer.Watch(observe.Sources{Client: s.client, Commands: s.commands, Config: s.config, Bus: s.bus, Shedder: s.shedder})
}

// laterConfigHooks stand in for the observer's, which can be made only once the
// configuration has loaded.
func (s *Service) laterConfigHooks() configcenter.Hooks {
	return configcenter.Hooks{
		Fetched: func(ctx context.Context, took time.Duration, err error) {
			if hooks := s.configHooks.Load(); hooks != nil {
				hooks.Fetched(ctx, took, err)
			}
		},
		Applied: func(changed []string, err error) {
			if hooks := s.configHooks.Load(); hooks != nil {
				hooks.Applied(changed, err)
			}
		},
	}
}

func (s *Service) clientHooks() client.Hooks {
	hooks := s.observer.ClientHooks()
	hooks.CallEnd = both(telemetry.RecorderOf(&s.recorded).CallEnd, hooks.CallEnd)
	return hooks
}

func (s *Service) commandHooks() resilience.Hooks {
	hooks := s.observer.CommandHooks()
	hooks.Done = both(telemetry.RecorderOf(&s.recorded).CommandDone, hooks.Done)
	return hooks
}

// both joins two hooks, of which the second may be nil.
func both[T any](first, second func(context.Context, T)) func(context.Context, T) {
	if second == nil {
		return first
	}
	return func(ctx context.Context, event T) {
		first(ctx, event)
		second(ctx, event)
	}
}
