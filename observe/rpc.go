package observe

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/virga/virga/internal/telemetry/series"
)

// ServeRPC is [Observer.Handler] for a gRPC call, which it counts as a POST. method is
// such as "/shop.Stock/Get", and must not come from the request. header may be nil if it names
// no trace. work returns the HTTP equivalent of the call's status, and must not panic.
func (o *Observer) ServeRPC(ctx context.Context, method string, header http.Header, work func(context.Context) (status int)) {
	ctx, _ = o.joinTrace(ctx, header)
	var span trace.Span
	if o.tracer != nil {
		name := strings.TrimPrefix(method, "/")
		ctx, span = o.tracer.Start(ctx, name, trace.WithSpanKind(trace.SpanKindServer),
			trace.WithAttributes(semconv.RPCSystemNameGRPC, semconv.RPCMethod(name)))
		defer span.End()
	}
	if o.metrics != nil {
		o.metrics.arrived.Add(1)
	}
	start := time.Since(started)
	status := work(ctx)
	if o.metrics != nil {
		o.metrics.requestEnded(requestKey{method, series.MethodIndex(http.MethodPost), uint32(status)}, time.Since(started)-start)
	}
	if span != nil && status >= http.StatusInternalServerError {
		fail(span, strconv.Itoa(status), "")
	}
}
