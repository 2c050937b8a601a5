package otlp

import (
	"context"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdk "go.opentelemetry.io/otel/sdk/trace"
)

func newExporter(ctx context.Context, s Settings) (sdk.SpanExporter, error) {
	if s.Protocol == GRPC {
		return otlptracegrpc.New(ctx, otlptracegrpc.WithEndpointURL(s.Endpoint))
	}
	encoding := otlptracehttp.EncodingProtobuf
	if s.Protocol == HTTPJSON {
		encoding = otlptracehttp.EncodingJSON
	}
	return otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(s.Endpoint), otlptracehttp.WithEncoding(encoding))
}
