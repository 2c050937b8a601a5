package observe

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"net/http"

	"go.opentelemetry.io/otel/trace"

	"github.com/virga/virga/internal/timing/lazyctx"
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
	if id := spanlessID(ctx); id != nil {
		return id[0]
	}
	return ""
}

// An idContext holds the id of a trace that has no span. Every request has one, so it
// holds the id as a header's value, which then costs no further allocation.
type idContext struct {
	lazyctx.Values
	id [1]string
}

type idKey struct{}

func (c *idContext) Value(key any) any {
	if key == (idKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// spanlessID returns the value of [TraceIDHeader] for ctx, or nil.
func spanlessID(ctx context.Context) []string {
	if c, ok := ctx.Value(idKey{}).(*idContext); ok {
		return c.id[:]
	}
	return nil
}

// withTraceID gives ctx a trace id, unless it has one or a tracer will make one.
func (o *Observer) withTraceID(ctx context.Context, header http.Header) (_ context.Context, added bool) {
	if trace.SpanContextFromContext(ctx).HasTraceID() {
		return ctx, false
	}
	if given := header[TraceIDHeader]; len(given) > 0 {
		switch id, err := trace.TraceIDFromHex(given[0]); {
		case err != nil: // it is replaced
		case o.tracer != nil: // which takes an id without a span for that of a new trace
			return trace.ContextWithSpanContext(ctx, trace.SpanContext{}.WithTraceID(id)), true
		default:
			return &idContext{lazyctx.Values{Context: ctx}, [1]string{given[0]}}, true
		}
	}
	if o.tracer != nil || o.noTraceIDs {
		return ctx, false
	}
	return &idContext{lazyctx.Values{Context: ctx}, [1]string{newTraceID().String()}}, true
}

func newTraceID() (id trace.TraceID) {
	binary.BigEndian.PutUint64(id[:8], rand.Uint64())
	binary.BigEndian.PutUint64(id[8:], rand.Uint64())
	return id
}
