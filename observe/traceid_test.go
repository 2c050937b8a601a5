package observe_test

import (
	"log/slog"
	"net/http"
	"strings"
	"testing"

	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/virga/virga/observe"
)

func TestARequestGetsATraceIDThatIsLoggedAndPassedOn(t *testing.T) {
	o := newObserver(t, observe.Settings{}, observe.Options{})
	heard := make(chan http.Header, 1)
	get := getUser(newClient(t, o, backend(t, func(_ http.ResponseWriter, r *http.Request) { heard <- r.Header })))
	var log strings.Builder
	h := o.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		slog.New(observe.LogHandler(slog.NewTextHandler(&log, nil))).InfoContext(r.Context(), "served")
		_, _ = get.Call(r.Context(), struct{}{})
	}))
	seen := map[string]bool{}
	for _, sent := range []string{"", "", "<b>", strings.Repeat("0", 32), traceID} {
		serve(h, "GET", "/", observe.TraceIDHeader, sent)
		header := <-heard
		id := header.Get(observe.TraceIDHeader)
		if len(id) != 32 || seen[id] || (id == sent) != (sent == traceID) || header.Get("Traceparent") != "" {
			t.Errorf("after %q the provider heard %v", sent, header)
		}
		if seen[id] = true; !strings.HasSuffix(log.String(), "trace_id="+id+"\n") {
			t.Errorf("the log has %s", &log)
		}
	}
}

func TestAServiceWithACollectorKeepsTheIDAndSamplesAsItChooses(t *testing.T) {
	for want, sampler := range map[bool]sdk.Sampler{true: sdk.AlwaysSample(), false: sdk.NeverSample()} {
		o := newObserver(t, observe.Settings{}, observe.Options{TracerProvider: sdk.NewTracerProvider(sdk.WithSampler(sdk.ParentBased(sampler)))})
		var span trace.SpanContext
		serve(o.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			span = trace.SpanContextFromContext(r.Context())
		})), "GET", "/", observe.TraceIDHeader, traceID)
		if span.TraceID().String() != traceID || span.IsSampled() != want {
			t.Errorf("got the trace %s, sampled: %t", span.TraceID(), span.IsSampled())
		}
	}
}
