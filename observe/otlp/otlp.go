// Package otlp exports spans to an OpenTelemetry collector.
//
// The exporters bring gRPC and protobuf into a program. Built with the tag
// nootlp it has neither, and [New] fails.
package otlp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/virga/virga/internal/cause"
)

// Options are a provider's optional collaborators.
type Options struct {
	// Logger hears when exporting fails and when it works again. Nil is silent.
	Logger *slog.Logger
}

// New returns a provider that exports in the background, and does not make it
// the global one. It contacts nothing yet. While the collector is away or slow,
// spans are dropped and no request waits.
//
// The caller must call the provider's Shutdown, which sends what is left.
func New(ctx context.Context, s Settings, opts Options) (*sdk.TracerProvider, error) {
	if s.Endpoint == "" {
		return nil, errors.New("the OTLP endpoint is not set")
	}
	if err := s.Validate(); err != nil {
		return nil, err
	}
	var names []attribute.KeyValue
	if s.Service != "" {
		names = append(names, semconv.ServiceName(s.Service))
	}
	if s.Instance != "" {
		names = append(names, semconv.ServiceInstanceID(s.Instance))
	}
	log := cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	source, err := resource.New(ctx, resource.WithAttributes(names...), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		log.Warn("part of OTEL_RESOURCE_ATTRIBUTES cannot be read, and is left out", "error", err)
	}
	exporter, err := newExporter(ctx, s)
	if err != nil {
		return nil, fmt.Errorf("OTLP: %w", err)
	}
	logged := &loggedExporter{SpanExporter: exporter, log: log}
	options := []sdk.TracerProviderOption{sdk.WithResource(source), sdk.WithBatcher(logged)}
	if s.Probability != nil {
		options = append(options, sdk.WithSampler(sdk.ParentBased(sdk.TraceIDRatioBased(*s.Probability))))
	}
	return sdk.NewTracerProvider(options...), nil
}

// A loggedExporter logs an outage once. The SDK would hand every failure to a
// global handler, which prints to standard error.
type loggedExporter struct {
	sdk.SpanExporter
	log     *slog.Logger
	failing atomic.Bool
}

func (e *loggedExporter) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	err := e.SpanExporter.ExportSpans(ctx, spans)
	switch was := e.failing.Swap(err != nil); {
	case err != nil && !was:
		e.log.Warn("cannot export spans, which are being dropped", "error", cause.Text(err.Error()))
	case err == nil && was:
		e.log.Info("exporting spans again")
	}
	return nil
}
