package observe

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"net/http"

	"go.opentelemetry.io/otel/trace"
)

// TraceIDHeader carries the id of a trace that has no span, as when no service has
// a collector. A gateway also returns every request's trace id in it.
//
// traceparent cannot carry such an id, since it must say whether the trace is
// sampled, and services that export spans would obey that in place of their own
// sampling rate.
const TraceIDHeader = "X-Request-Trace-Id"

// TraceID returns the id of the trace that ctx is part of, or "". Every request
// that [Observer.Handler] serves has one, unless [Settings] turn that off.
func TraceID(ctx context.Context) string {
	if span := trace.SpanContextFromContext(ctx); span.HasTraceID() {
		return span.TraceID().String()
	}
	return ""
}

// withTraceID gives ctx a trace id, unless it has one or a tracer will make one.
// A tracer takes an id without a span for that of a new trace.
func (o *Observer) withTraceID(ctx context.Context, header http.Header) (_ context.Context, added bool) {
	if trace.SpanContextFromContext(ctx).HasTraceID() {
		return ctx, false
	}
	var id trace.TraceID
	if given := header[TraceIDHeader]; len(given) > 0 {
		id, _ = trace.TraceIDFromHex(given[0]) // a malformed one is replaced
	}
	if !id.IsValid() {
		if o.tracer != nil || o.noTraceIDs {
			return ctx, false
		}
		binary.BigEndian.PutUint64(id[:8], rand.Uint64())
		binary.BigEndian.PutUint64(id[8:], rand.Uint64())
	}
	return trace.ContextWithSpanContext(ctx, trace.SpanContext{}.WithTraceID(id)), true
}
