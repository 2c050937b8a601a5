// Package observe gives a service Prometheus metrics and OpenTelemetry traces.
//
// An [Observer] wraps a handler, fills the hooks of the kit's other packages,
// and reads their statistics when it is scraped. Package service does that
// wiring for you. Nothing here is global: the registry is the Observer's own,
// and spans go only to the provider that it is given.
//
// Package observe/otlp makes a provider that exports, and observe/edge has the
// hooks of a gateway.
package observe

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
)

// maxScrapes is how many scrapes are served at once.
const maxScrapes = 8

// Settings say what an Observer measures. The zero value measures everything.
type Settings struct {
	// NoMetrics turns the kit's metrics off.
	NoMetrics bool
	// Labels are added to every metric, your own included.
	Labels map[string]string
	// Distributions choose the buckets of timers, by names such as [ServerRequests].
	Distributions map[string]Distribution

	// NoTraceIDs leaves a request that arrives outside any trace without a trace id,
	// unless there is a TracerProvider.
	NoTraceIDs bool
	// Consume are the formats in which a trace is read from a request. Zero means all.
	Consume Formats
	// Produce are those in which it is sent on. Zero means W3C, and also B3Multi for a
	// trace that arrived in B3.
	Produce Formats
}

// ownLabels are the names that the kit's metrics use, or Prometheus itself.
var ownLabels = []string{
	"callee", "client_name", "command", "config_version", "error", "exception", "group", "httpMethod", "httpStatusCode", "le", "method",
	"outcome", "peer", "pool", "quantile", "reason", "result", "routeId", "routeUri", "state", "status", "uri",
}

// Validate reports a label that cannot be added to every metric.
func (s Settings) Validate() error {
	var errs []error
	for name, value := range s.Labels {
		if slices.Contains(ownLabels, name) {
			errs = append(errs, fmt.Errorf("the label %q is one that the kit's metrics have already", name))
		} else if err := prometheus.NewDesc("any", "", nil, prometheus.Labels{name: value}).Err(); err != nil {
			errs = append(errs, fmt.Errorf("the label %q: %w", name, err))
		}
	}
	return errors.Join(errs...)
}

// Options are an Observer's optional collaborators.
type Options struct {
	// TracerProvider takes the spans. With nil there are none, but each request still
	// has a trace id, which travels on with its calls.
	TracerProvider trace.TracerProvider
	// Logger logs collectors that fail. Nil is silent.
	Logger *slog.Logger
}

// An Observer measures one service. It is safe for concurrent use, and has no
// goroutines.
type Observer struct {
	registry   *prometheus.Registry
	registerer prometheus.Registerer
	log        *slog.Logger
	metrics    *metrics // nil if they are off
	provider   trace.TracerProvider
	tracer     trace.Tracer // nil if tracing is off

	distributions    map[string]Distribution
	consume, produce Formats
	noTraceIDs       bool
}

// New returns an Observer, or the error of s.Validate.
func New(s Settings, opts Options) (*Observer, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	o := &Observer{registry: prometheus.NewRegistry(), log: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)), provider: opts.TracerProvider, noTraceIDs: s.NoTraceIDs}
	o.distributions, o.consume, o.produce = maps.Clone(s.Distributions), cmp.Or(s.Consume, W3C|B3|B3Multi), s.Produce
	o.registerer = prometheus.WrapRegistererWith(s.Labels, o.registry)
	if o.provider != nil {
		o.tracer = o.provider.Tracer("github.com/virga/virga/observe")
	}
	if s.NoMetrics {
		return o, nil
	}
	// go_info has a label "version" of its own, so the runtime's metrics do not get the
	// user's.
	runtime := o.registerer
	if _, taken := s.Labels["version"]; taken {
		labels := maps.Clone(s.Labels)
		delete(labels, "version")
		runtime = prometheus.WrapRegistererWith(labels, o.registry)
	}
	runtime.MustRegister(collectors.NewGoCollector())
	o.registerer.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	o.metrics = newMetrics(o.registerer, o.distributions)
	return o, nil
}

// Registerer returns the place for metrics of your own.
func (o *Observer) Registerer() prometheus.Registerer { return o.registerer }

// Gatherer returns every metric, for pushing or for joining with others.
func (o *Observer) Gatherer() prometheus.Gatherer { return o.registry }

// TracerProvider returns the source of spans of your own, and of other
// libraries'. If tracing is off, its spans do nothing.
func (o *Observer) TracerProvider() trace.TracerProvider {
	if o.provider == nil {
		return noop.NewTracerProvider()
	}
	return o.provider
}

// MetricsHandler serves the metrics to Prometheus. A collector that fails is
// logged and left out. The handler checks no credentials.
func (o *Observer) MetricsHandler() http.Handler {
	return promhttp.HandlerFor(o.registry, promhttp.HandlerOpts{
		ErrorLog:            slog.NewLogLogger(o.log.Handler(), slog.LevelWarn),
		ErrorHandling:       promhttp.ContinueOnError,
		MaxRequestsInFlight: maxScrapes,
	})
}
