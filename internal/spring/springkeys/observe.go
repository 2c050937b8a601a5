package springkeys

import (
	"errors"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/virga/virga/internal/telemetry/otlpconfig"
	"github.com/virga/virga/observe"
)

// The prefixes of the OTLP exporter's keys, in Spring Boot 3 and 4.
const otlpKeys, newOTLPKeys = "management.otlp.tracing.", "management.opentelemetry.tracing.export.otlp."

// The keys that name an OTLP collector, in their old and new spellings.
const (
	KeyOTLPEndpoint    = otlpKeys + "endpoint"
	KeyNewOTLPEndpoint = newOTLPKeys + "endpoint"
)

// ObserveConfig holds what is measured, and where spans go.
type ObserveConfig struct {
	Observer observe.Settings
	// NoTracing turns tracing off, whatever the environment says.
	NoTracing bool
	Tracing   otlpconfig.Settings
}

// Observe reads the keys of metrics and tracing.
func Observe(r *Reader) ObserveConfig {
	const propagation = "management.tracing.propagation."
	c := ObserveConfig{
		Observer: observe.Settings{
			NoMetrics:     !Or(r, true, Bool, "management.prometheus.metrics.export.enabled", "management.metrics.export.prometheus.enabled"),
			Labels:        commonTags(r),
			Distributions: map[string]observe.Distribution{},
			Consume:       formats(r, propagation+"type", propagation+"consume"),
			Produce:       formats(r, propagation+"type", propagation+"produce"),
		},
		NoTracing: !Or(r, true, Bool, "management.tracing.enabled", "management.tracing.export.enabled", "spring.sleuth.enabled"),
		Tracing: otlpconfig.Settings{
			Endpoint: Or(r, "", From(func(url string) (string, error) {
				return url, otlpconfig.Settings{Endpoint: url}.Validate()
			}), KeyOTLPEndpoint, KeyNewOTLPEndpoint),
			Protocol:    Or(r, "", OneOf(map[string]string{"http": otlpconfig.HTTP, "grpc": otlpconfig.GRPC}), otlpKeys+"transport", newOTLPKeys+"transport"),
			Probability: Opt(r, Float(0, 1), "management.tracing.sampling.probability", "spring.sleuth.sampler.probability"),
			Headers:     otlpHeaders(r),
		},
	}
	for _, meter := range []string{observe.ServerRequests, observe.ClientRequests, observe.GatewayRequests} {
		c.Observer.Distributions[meter] = distribution(r, meter)
	}
	// What Sleuth calls B3 has several headers.
	sleuth, _ := List(r, OneOf(map[string]observe.Formats{"W3C": observe.W3C, "B3": observe.B3Multi}), "spring.sleuth.propagation.type")
	if c.Observer.Produce == 0 {
		c.Observer.Produce = union(sleuth)
	}
	return c
}

func formats(r *Reader, keys ...string) observe.Formats {
	list, _ := List(r, OneOf(map[string]observe.Formats{"W3C": observe.W3C, "B3": observe.B3, "B3_MULTI": observe.B3Multi}), keys...)
	return union(list)
}

func union(list []observe.Formats) (all observe.Formats) {
	for _, format := range list {
		all |= format
	}
	return all
}

func commonTags(r *Reader) map[string]string {
	labels := map[string]string{}
	for _, prefix := range []string{"management.metrics.tags", "management.observations.key-values"} {
		for name, value := range r.Map(prefix) {
			// As Micrometer spells a tag for Prometheus.
			label := strings.NewReplacer(".", "_", "-", "_").Replace(name)
			if err := (observe.Settings{Labels: map[string]string{label: value}}).Validate(); err != nil {
				r.Failf(prefix+"."+name, "%v", err)
			}
			labels[label] = value
		}
	}
	return labels
}

func distribution(r *Reader, meter string) (d observe.Distribution) {
	// keys returns those that are set for the meter or a prefix of it, the longest first.
	keys := func(setting string, orAll bool) (found []string) {
		prefix := "management.metrics.distribution." + setting + "."
		r.ask(prefix + "*")
		var candidates []string
		for name := meter; name != ""; name = name[:max(strings.LastIndexByte(name, '.'), 0)] {
			candidates = append(candidates, name)
		}
		if orAll {
			candidates = append(candidates, "all")
		}
		for _, name := range candidates {
			if _, ok := r.snapshot.List(prefix + name); ok {
				found = append(found, prefix+name)
			}
		}
		return found
	}
	millis := Duration(time.Millisecond, time.Nanosecond)
	d.Objectives, _ = List(r, millis, append(keys("slo", false), keys("sla", false)...)...)
	Set(r, &d.Percentiles, Bool, keys("percentiles-histogram", true)...)
	Set(r, &d.Min, millis, keys("minimum-expected-value", false)...)
	Set(r, &d.Max, millis, keys("maximum-expected-value", false)...)
	return d
}

// otlpHeaders reports a bad header without its value, which is usually a secret.
func otlpHeaders(r *Reader) map[string]string {
	value := From(func(text string) (string, error) {
		if text = strings.TrimSpace(text); !httpguts.ValidHeaderFieldValue(text) {
			return "", errors.New("the value of a header cannot hold control characters")
		}
		return text, nil
	})
	headers := map[string]string{}
	for _, prefix := range []string{newOTLPKeys + "headers", otlpKeys + "headers"} {
		for name, text := range r.MapOf(prefix, value) {
			if _, err := token(name); err != nil {
				r.Failf(prefix+"."+name, "%v", err)
			}
			headers[strings.ToLower(name)] = text
		}
	}
	return headers
}
