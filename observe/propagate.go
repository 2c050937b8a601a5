package observe

import (
	"context"
	"net/http"

	"go.opentelemetry.io/contrib/propagators/b3"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/virga/virga/client"
)

const (
	traceparent, tracestate = "Traceparent", "Tracestate"
	b3Single, b3TraceID     = "B3", "X-B3-Traceid"
)

// b3Key marks the context of a request that came with B3 headers. The services that
// it calls may read no others.
type b3Key struct{}

func hasB3(header http.Header) bool { return len(header[b3TraceID]) > 0 || len(header[b3Single]) > 0 }

func b3Propagator() propagation.TextMapPropagator {
	return b3.New(b3.WithInjectEncoding(b3.B3MultipleHeader))
}

// joinTrace returns r with the trace that it names, if any, in its context.
func joinTrace(r *http.Request) *http.Request {
	ctx := r.Context()
	switch {
	case hasB3(r.Header):
		ctx = b3Propagator().Extract(context.WithValue(ctx, b3Key{}, true), propagation.HeaderCarrier(r.Header))
	case len(r.Header[traceparent]) == 0:
		return r
	}
	return r.WithContext(propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(r.Header)))
}

// passTraceOn keeps a trace whole across a service that makes no spans.
func passTraceOn(ctx context.Context, _ client.Attempt, header http.Header) context.Context {
	if trace.SpanContextFromContext(ctx).IsValid() && len(header[traceparent]) == 0 && !hasB3(header) {
		injectTrace(ctx, header)
	}
	return ctx
}

// injectTrace makes the span of ctx the parent in header, in place of any that a
// forwarded request has.
func injectTrace(ctx context.Context, header http.Header) {
	delete(header, tracestate)
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(header))
	if ctx.Value(b3Key{}) != nil {
		delete(header, b3Single)
		delete(header, "X-B3-Parentspanid")
		b3Propagator().Inject(ctx, propagation.HeaderCarrier(header))
	}
}
