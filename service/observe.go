package service

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/virga/virga/client"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/telemetry"
	"github.com/virga/virga/observe"
	"github.com/virga/virga/resilience"
)

// flushTimeout bounds the wait for the last spans to be exported.
const flushTimeout = 2 * time.Second

// Observer returns what measures and traces the service. It takes metrics and
// spans of your own.
func (s *Service) Observer() *observe.Observer { return s.observer }

// checkTracing refuses a collector's address that no module would export to.
func (s *Service) checkTracing(r *springkeys.Reader, c springkeys.ObserveConfig) {
	exports := slices.ContainsFunc(s.modules, func(m Module) bool { return m.Tracing != nil })
	if exports || c.NoTracing || s.opts.tracerProvider != nil || c.Tracing.WithEnviron(s.opts.environ).Endpoint == "" {
		return
	}
	r.Fail(errNotLinked(r, "observe/otlp", "otel.exporter.otlp.traces.endpoint", "otel.exporter.otlp.endpoint",
		springkeys.KeyOTLPEndpoint, springkeys.KeyNewOTLPEndpoint, "otel.traces.exporter"))
}

// openTracing returns the provider of spans, or nil if there is none.
func (s *Service) openTracing() (trace.TracerProvider, error) {
	if s.opts.tracerProvider != nil {
		return s.opts.tracerProvider, nil
	}
	field := func(m Module) func(Env) (TracerProvider, error) { return m.Tracing }
	return openOne(s.modules, s.env(s.config.Snapshot(), s.self, observeLog), "exporter of spans", field, func(provider TracerProvider) {
		s.OnClose(func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(s.life), flushTimeout)
			defer cancel()
			if err := provider.Shutdown(ctx); err != nil {
				s.log.Warn("the last spans were not exported in time", "limit", flushTimeout)
			}
		})
	})
}

func (s *Service) openObserver(context.Context) (err error) {
	c := springkeys.Observe(springkeys.NewReader(s.config.Snapshot()))
	s.baggage = springkeys.Baggage(springkeys.NewReader(s.config.Snapshot()))
	if s.app.Edge {
		s.baggage = springkeys.EdgeBaggage(s.config.Snapshot())
	}
	opts := observe.Options{Logger: s.NamedLogger(observeLog)}
	c.Observer.NoTraceIDs = c.NoTracing
	if !c.NoTracing {
		if opts.TracerProvider, err = s.openTracing(); err != nil {
			return err
		}
	}
	if s.observer, err = observe.New(c.Observer, opts); err != nil {
		return err
	}
	telemetry.RecorderOf(&s.recorded).TraceID = observe.TraceID
	if !c.Observer.NoMetrics {
		s.configHooks.Store(new(configcenter.Hooks(s.observer.ConfigHooks())))
		s.manage("prometheus", s.observer.MetricsHandler(), "GET /actuator/prometheus")
	}
	return nil
}

func (s *Service) watchParts(context.Context) error {
	sources := observe.Sources{
		Client: s.client, Commands: s.commands, Shedder: s.shedder,
		Config: func() observe.ConfigStatus { return observe.ConfigStatus(s.config.Status()) },
	}
	if s.bus != nil {
		sources.Bus = func() (observe.BusStats, error) { return observe.BusStats(s.bus.Stats()), s.bus.Err() }
	}
	return s.observer.Watch(sources)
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
			telemetry.RecorderOf(&s.recorded).ConfigChanged(changed)
			if hooks := s.configHooks.Load(); hooks != nil {
				hooks.Applied(changed, err)
			}
		},
	}
}

func (s *Service) clientHooks() client.Hooks {
	hooks := s.baggage.ClientHooks(s.observer.ClientHooks())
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
