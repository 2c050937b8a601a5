package observe_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/slogtest"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/virga/virga/observe"
)

const (
	traceID = "0af7651916cd43dd8448eb211c80319c"
	parent  = "00-" + traceID + "-b7ad6b7169203331-01"
)

func traced(t *testing.T) (*observe.Observer, *tracetest.SpanRecorder) {
	spans := tracetest.NewSpanRecorder()
	return newObserver(t, observe.Settings{}, observe.Options{TracerProvider: sdk.NewTracerProvider(sdk.WithSpanProcessor(spans))}), spans
}

func attr(span sdk.ReadOnlySpan, key attribute.Key) string {
	set := attribute.NewSet(span.Attributes()...)
	value, _ := set.Value(key)
	return fmt.Sprint(value.AsInterface())
}

func TestARequestItsCallAndEachAttemptHaveASpan(t *testing.T) {
	o, spans := traced(t)
	heard := make(chan string, 2)
	get := getUser(newClient(t, o, backend(t, func(w http.ResponseWriter, r *http.Request) {
		heard <- r.Header.Get("Traceparent") + " " + r.Header.Get("Tracestate")
		answering(503)(w, r)
	})))
	get.Fallback = func(context.Context, struct{}, error) (string, error) { return "guest", nil }
	mux := http.NewServeMux()
	mux.HandleFunc("GET /orders/{id}", func(_ http.ResponseWriter, r *http.Request) { _, _ = get.Call(r.Context(), struct{}{}) })
	serve(o.Handler(mux), "GET", "/orders/7;session=private?token=private", "Traceparent", parent, "Tracestate", "vendor=1")

	ended := spans.Ended()
	if len(ended) != 4 {
		t.Fatalf("%d spans", len(ended))
	}
	call, server := ended[2], ended[3]
	if server.Name() != "GET /orders/{id}" || server.SpanKind() != trace.SpanKindServer || server.Parent().SpanID().String() != "b7ad6b7169203331" ||
		server.Status().Code == codes.Error || attr(server, "url.path") != "/orders/7" {
		t.Errorf("the server's span: %s %v", server.Name(), server.Attributes())
	}
	if call.Name() != "Users#Get" || !call.Parent().Equal(server.SpanContext()) || attr(call, "virga.fallback") != "true" ||
		call.Status().Description != "the service answered 503 Service Unavailable" || len(call.Events()) != 1 {
		t.Errorf("the call's span: %s %v %v", call.Name(), call.Attributes(), call.Status())
	}
	for i, attempt := range ended[:2] {
		if want, got := "00-"+traceID+"-"+attempt.SpanContext().SpanID().String()+"-01 vendor=1", <-heard; got != want {
			t.Errorf("attempt %d sent %q, want %q", i, got, want)
		}
		if attempt.Name() != "GET" || attempt.SpanKind() != trace.SpanKindClient || !attempt.Parent().Equal(call.SpanContext()) ||
			attempt.Status().Code != codes.Error || (attr(attempt, "http.request.resend_count") == "1") != (i == 1) {
			t.Errorf("attempt %d: %s %v", i, attempt.Name(), attempt.Attributes())
		}
	}
	for _, span := range ended {
		if all := fmt.Sprint(span.Attributes(), span.Events(), span.Status()); strings.Contains(all, "private") {
			t.Errorf("%s quotes a query or a body: %s", span.Name(), all)
		}
	}
	if _, global := otel.GetTracerProvider().(*sdk.TracerProvider); global || len(otel.GetTextMapPropagator().Fields()) > 0 {
		t.Error("OpenTelemetry's globals were set")
	}
}

func TestATraceThatIsNotSampledTravelsOnWithoutSpans(t *testing.T) {
	o, spans := traced(t)
	heard := make(chan string, 1)
	get := getUser(newClient(t, o, backend(t, func(_ http.ResponseWriter, r *http.Request) { heard <- r.Header.Get("Traceparent") })))
	h := o.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = get.Call(r.Context(), struct{}{}) }))
	serve(h, "GET", "/", "Traceparent", strings.TrimSuffix(parent, "1")+"0")
	if got := <-heard; !strings.HasPrefix(got, "00-"+traceID) || !strings.HasSuffix(got, "-00") || len(spans.Started()) > 0 {
		t.Errorf("the provider heard %q, and there are %d spans", got, len(spans.Started()))
	}
}

func TestWithTracingOffATraceTravelsOnAndShowsInTheLog(t *testing.T) {
	for _, s := range []observe.Settings{{}, {NoMetrics: true}} {
		o := newObserver(t, s, observe.Options{})
		heard := make(chan string, 1)
		get := getUser(newClient(t, o, backend(t, func(_ http.ResponseWriter, r *http.Request) { heard <- r.Header.Get("Traceparent") })))
		var out bytes.Buffer
		log := slog.New(observe.LogHandler(slog.NewTextHandler(&out, nil)))
		h := o.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			log.InfoContext(r.Context(), "serving")
			_, _ = get.Call(r.Context(), struct{}{})
		}))
		for sent, want := range map[string]string{parent: parent, "": "", "00-nonsense-01": "", "00-" + strings.Repeat("0", 32) + "-b7ad6b7169203331-01": ""} {
			out.Reset()
			serve(h, "GET", "/", "Traceparent", sent)
			if got := <-heard; got != want || strings.Contains(out.String(), "trace_id="+traceID) != (want != "") {
				t.Errorf("after %q the provider heard %q, and the log has %s", sent, got, &out)
			}
		}
	}
}

func TestTheTraceIDStaysOutsideGroups(t *testing.T) {
	o, _ := traced(t)
	ctx, span := o.TracerProvider().Tracer("").Start(t.Context(), "work")
	defer span.End()
	var out bytes.Buffer
	log := slog.New(observe.LogHandler(observe.LogHandler(slog.NewTextHandler(&out, nil))))
	log.With("a", 1).WithGroup("g").With("b", 2).InfoContext(ctx, "hello", "c", 3)
	want := fmt.Sprintf("msg=hello a=1 trace_id=%s span_id=%s g.b=2 g.c=3\n", observe.TraceID(ctx), span.SpanContext().SpanID())
	if !strings.HasSuffix(out.String(), want) {
		t.Errorf("got %s want %s", &out, want)
	}
}

func TestLogHandlerKeepsTheRulesOfSlog(t *testing.T) {
	var out bytes.Buffer
	slogtest.Run(t, func(*testing.T) slog.Handler {
		out.Reset()
		return observe.LogHandler(slog.NewJSONHandler(&out, nil))
	}, func(t *testing.T) (record map[string]any) {
		if err := json.Unmarshal(out.Bytes(), &record); err != nil {
			t.Fatal(err)
		}
		return record
	})
}
