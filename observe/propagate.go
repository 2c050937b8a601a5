package observe

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"go.opentelemetry.io/contrib/propagators/b3"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/timing/lazyctx"
	"github.com/virga/virga/internal/transport/response"
)

// Formats are a set of the ways in which headers carry a trace.
type Formats uint8

// The formats, which may be joined with |.
const (
	W3C     Formats = 1 << iota // traceparent and tracestate
	B3                          // the single header b3
	B3Multi                     // X-B3-TraceId and the others
)

const (
	traceparent, tracestate = "Traceparent", "Tracestate"
	b3Single, b3TraceID     = "B3", "X-B3-Traceid"
	b3Sampled               = "X-B3-Sampled"
)

// b3Key marks the context of a request that came with B3 headers. The services that
// it calls may read no others.
type b3Key struct{}

func hasB3(header http.Header) bool {
	return len(header[b3TraceID]) > 0 || len(header[b3Single]) > 0 || len(header[b3Sampled]) > 0
}

// withB3Sampling allows for the two states of B3 that a span context lacks: ids that leave the
// decision to the receiver, and a refusal without ids.
func withB3Sampling(ctx context.Context, header http.Header) context.Context {
	decision := cmp.Or(header.Get(b3Sampled), header.Get("X-B3-Flags"))
	if parts := strings.SplitN(header.Get(b3Single), "-", 4); len(parts) > 2 {
		decision = parts[2]
	} else if len(parts) == 1 {
		decision = cmp.Or(parts[0], decision)
	}
	switch parent := trace.SpanContextFromContext(ctx); {
	case parent.IsValid() && decision == "": // the tracer takes an id without a span for that of a new trace
		return trace.ContextWithSpanContext(ctx, trace.SpanContext{}.WithTraceID(parent.TraceID()))
	case !parent.IsValid() && (decision == "0" || decision == "false"):
		id := newTraceID()
		return trace.ContextWithRemoteSpanContext(ctx, trace.SpanContext{}.WithTraceID(id).WithSpanID(trace.SpanID(id[8:])))
	}
	return ctx
}

// joinTrace returns ctx with the trace that header names, or else a new trace id.
func (o *Observer) joinTrace(ctx context.Context, header http.Header) (_ context.Context, changed bool) {
	inB3, inW3C := o.consume&(B3|B3Multi) != 0 && hasB3(header), o.consume&W3C != 0 && len(header[traceparent]) > 0
	parent := ctx
	if inB3 {
		ctx = b3.New().Extract(context.WithValue(ctx, b3Key{}, true), propagation.HeaderCarrier(header))
		if o.tracer != nil {
			ctx = withB3Sampling(ctx, header)
		}
	}
	if inW3C {
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(header))
	}
	if inB3 || inW3C {
		ctx = lazyctx.SeeThrough(ctx, parent)
	}
	ctx, added := o.withTraceID(ctx, header)
	return ctx, added || inB3 || inW3C
}

// inTrace is joinTrace for a request.
func (o *Observer) inTrace(w http.ResponseWriter, r *http.Request) *http.Request {
	ctx, changed := o.joinTrace(r.Context(), r.Header)
	if !changed {
		return r
	}
	if _, inService := w.(*response.Writer); inService { // where no other handler has r yet
		*r = *r.WithContext(ctx)
		return r
	}
	return r.WithContext(ctx)
}

// passTraceOn keeps a trace whole across a service that makes no spans. Headers that
// a request already has are left alone, unless the formats have been chosen.
func (o *Observer) passTraceOn(ctx context.Context, _ client.Attempt, header http.Header) context.Context {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		if id := spanlessID(ctx); id != nil {
			header[TraceIDHeader] = id
		}
	} else if o.produce != 0 || len(header[traceparent]) == 0 && !hasB3(header) {
		o.injectTrace(ctx, header)
	}
	return ctx
}

// injectTrace makes the span of ctx the parent in header, in place of any that a
// forwarded request has.
func (o *Observer) injectTrace(ctx context.Context, header http.Header) {
	formats, carrier := o.produce, propagation.HeaderCarrier(header)
	if formats == 0 {
		formats = W3C
		if ctx.Value(b3Key{}) != nil {
			formats |= B3Multi
		}
	}
	delete(header, traceparent)
	delete(header, tracestate)
	if hasB3(header) {
		for _, name := range [...]string{b3Single, b3TraceID, "X-B3-Spanid", "X-B3-Parentspanid", b3Sampled, "X-B3-Flags"} {
			delete(header, name)
		}
	}
	if formats&W3C != 0 {
		propagation.TraceContext{}.Inject(ctx, carrier)
	}
	if formats&B3 != 0 {
		b3.New(b3.WithInjectEncoding(b3.B3SingleHeader)).Inject(ctx, carrier)
	}
	if formats&B3Multi != 0 {
		b3.New(b3.WithInjectEncoding(b3.B3MultipleHeader)).Inject(ctx, carrier)
	}
}
