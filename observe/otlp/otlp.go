// Package otlp exports spans to an OpenTelemetry collector.
//
// A service lists [Module] in its App, and any other program calls [New]. The
// exporters link gRPC, even the one for HTTP, so a service has them only if it asks.
package otlp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/virga/virga/internal/telemetry/errtext"
	"github.com/virga/virga/internal/telemetry/otlpconfig"
)

// The protocols of OTLP.
const (
	HTTP     = otlpconfig.HTTP
	HTTPJSON = otlpconfig.HTTPJSON
	GRPC     = otlpconfig.GRPC
)

// Settings say where spans go:
//
//   - Endpoint is the collector's URL, for HTTP with its whole path.
//   - Protocol is HTTP if empty.
//   - Headers are sent with each export, such as a vendor's API key.
//   - Probability, unless nil, is the share of new traces that are kept.
//   - Service and Instance name the source of the spans.
//
// The method WithEnviron applies the OTEL_* variables that say whether and where
// to export, and Validate checks the result. OpenTelemetry reads the others itself.
type Settings = otlpconfig.Settings

// Options are a provider's optional collaborators.
type Options struct {
	// Logger logs when exporting fails and when it recovers. Nil is silent.
	Logger *slog.Logger
}

// A Provider makes spans and exports them.
type Provider struct {
	*sdk.TracerProvider
	abort context.CancelFunc
}

// Shutdown sends the spans that are left, and gives up on them when ctx ends.
// Either way it leaves no goroutine running.
func (p *Provider) Shutdown(ctx context.Context) error {
	// The SDK would return with ctx, and keep exporting in the background.
	defer p.abort()
	defer context.AfterFunc(ctx, p.abort)()
	return cmp.Or(p.TracerProvider.Shutdown(context.WithoutCancel(ctx)), ctx.Err())
}

// New returns a provider that exports in the background, and does not make it
// the global one. It contacts nothing yet. While the collector is away or slow,
// spans are dropped and no request waits.
//
// The caller must call [Provider.Shutdown].
func New(ctx context.Context, s Settings, opts Options) (*Provider, error) {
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
	life, abort := context.WithCancel(context.Background())
	logged := &loggedExporter{SpanExporter: exporter, life: life, log: log}
	options := []sdk.TracerProviderOption{sdk.WithResource(source), sdk.WithBatcher(logged)}
	if s.Probability != nil {
		options = append(options, sdk.WithSampler(sdk.ParentBased(sdk.TraceIDRatioBased(*s.Probability))))
	}
	return &Provider{sdk.NewTracerProvider(options...), abort}, nil
}

func newExporter(ctx context.Context, s Settings) (sdk.SpanExporter, error) {
	if s.Protocol == GRPC {
		options := []otlptracegrpc.Option{otlptracegrpc.WithEndpointURL(s.Endpoint)}
		if len(s.Headers) > 0 {
			options = append(options, otlptracegrpc.WithHeaders(s.Headers))
		}
		return otlptracegrpc.New(ctx, options...)
	}
	encoding := otlptracehttp.EncodingProtobuf
	if s.Protocol == HTTPJSON {
		encoding = otlptracehttp.EncodingJSON
	}
	options := []otlptracehttp.Option{otlptracehttp.WithEndpointURL(s.Endpoint), otlptracehttp.WithEncoding(encoding)}
	if len(s.Headers) > 0 {
		options = append(options, otlptracehttp.WithHeaders(s.Headers))
	}
	return otlptracehttp.New(ctx, options...)
}

// A loggedExporter logs an outage once. The SDK would hand every failure to a
// global handler, which prints to standard error.
type loggedExporter struct {
	sdk.SpanExporter
	life    context.Context
	log     *slog.Logger
	failing atomic.Bool
}

func (e *loggedExporter) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.life, cancel)()
	err := e.SpanExporter.ExportSpans(ctx, spans)
	switch was := e.failing.Swap(err != nil); {
	case e.life.Err() != nil: // Shutdown reports it
	case err != nil && !was:
		e.log.Warn("cannot export spans, which are being dropped", "error", errtext.Text(err.Error()))
	case err == nil && was:
		e.log.Info("exporting spans again")
	}
	return nil
}
