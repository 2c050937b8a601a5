package springkeys

import (
	"strings"

	"github.com/virga/virga/internal/telemetry/otlpconfig"
	"github.com/virga/virga/observe"
)

// The keys that name an OTLP collector, in their old and new spellings.
const (
	KeyOTLPEndpoint    = "management.otlp.tracing.endpoint"
	KeyNewOTLPEndpoint = "management.opentelemetry.tracing.export.otlp.endpoint"
)

// ObserveConfig holds what is measured, and where spans go.
type ObserveConfig struct {
	Metrics observe.Settings
	// NoTracing turns tracing off, whatever the environment says.
	NoTracing bool
	Tracing   otlpconfig.Settings
}

// Observe reads the keys of metrics and tracing.
func Observe(r *Reader) ObserveConfig {
	const tags = "management.metrics.tags"
	c := ObserveConfig{
		Metrics: observe.Settings{
			NoMetrics: !Or(r, true, Bool, "management.prometheus.metrics.export.enabled", "management.metrics.export.prometheus.enabled"),
		},
		NoTracing: !Or(r, true, Bool, "management.tracing.enabled", "spring.sleuth.enabled"),
		Tracing: otlpconfig.Settings{
			Endpoint: Or(r, "", From(func(url string) (string, error) {
				return url, otlpconfig.Settings{Endpoint: url}.Validate()
			}), KeyOTLPEndpoint, KeyNewOTLPEndpoint),
			Protocol:    Or(r, "", OneOf(map[string]string{"http": otlpconfig.HTTP, "grpc": otlpconfig.GRPC}), "management.otlp.tracing.transport"),
			Probability: Opt(r, Float(0, 1), "management.tracing.sampling.probability", "spring.sleuth.sampler.probability"),
		},
	}
	for name, value := range r.Map(tags) {
		// As Micrometer spells a tag for Prometheus.
		label := strings.NewReplacer(".", "_", "-", "_").Replace(name)
		if err := (observe.Settings{Labels: map[string]string{label: value}}).Validate(); err != nil {
			r.Failf(tags+"."+name, "%v", err)
		}
		if c.Metrics.Labels == nil {
			c.Metrics.Labels = map[string]string{}
		}
		c.Metrics.Labels[label] = value
	}
	return c
}
