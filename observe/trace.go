package observe

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/telemetry/errtext"
	"github.com/virga/virga/internal/telemetry/series"
	"github.com/virga/virga/internal/timing/lazyctx"
	"github.com/virga/virga/resilience"
)

// maxPath bounds the path in a span, which waits in memory to be exported.
const maxPath = 1024

// The attributes for which OpenTelemetry has no convention.
const (
	calleeKey   = attribute.Key("virga.callee")
	commandKey  = attribute.Key("virga.command")
	outcomeKey  = attribute.Key("virga.outcome")
	breakerKey  = attribute.Key("virga.breaker")
	fallbackKey = attribute.Key("virga.fallback")
	deadlineKey = attribute.Key("virga.deadline_ms")
	attemptsKey = attribute.Key("virga.attempts")
	hedgeKey    = attribute.Key("virga.hedge")
	causeKey    = attribute.Key("virga.cause")
)

// spanMethod returns a method as a span's name and as its attribute.
func spanMethod(method string) (string, attribute.KeyValue) {
	if known := series.Methods[series.MethodIndex(method)]; known != series.Other {
		return known, semconv.HTTPRequestMethodKey.String(known)
	}
	return "HTTP", semconv.HTTPRequestMethodOther
}

func (o *Observer) startServerSpan(r *http.Request) *http.Request {
	name, method := spanMethod(r.Method)
	ctx, span := o.tracer.Start(r.Context(), name, trace.WithSpanKind(trace.SpanKindServer), trace.WithAttributes(method))
	if span.IsRecording() {
		scheme := "http"
		if r.TLS != nil {
			scheme = "https"
		}
		// Session ids travel in a path's parameters.
		path, _, _ := strings.Cut(r.URL.EscapedPath(), ";")
		span.SetAttributes(semconv.URLScheme(scheme), semconv.URLPath(strings.Clone(path[:min(len(path), maxPath)])))
	}
	return r.WithContext(lazyctx.SeeThrough(ctx, r.Context()))
}

func endServerSpan(r *http.Request, pattern string, status int, returned bool) {
	span := trace.SpanFromContext(r.Context())
	defer span.End()
	if !span.IsRecording() {
		return
	}
	if pattern != "" {
		name, _ := spanMethod(r.Method)
		pattern = series.Label(pathOf(pattern))
		span.SetName(name + " " + pattern)
		span.SetAttributes(semconv.HTTPRoute(pattern))
	}
	span.SetAttributes(semconv.HTTPResponseStatusCode(status))
	switch {
	case status >= http.StatusInternalServerError && returned:
		fail(span, strconv.Itoa(status), "")
	case !returned:
		fail(span, "aborted", "the handler panicked or broke off its answer")
	}
}

func fail(span trace.Span, kind, why string) {
	span.SetAttributes(semconv.ErrorTypeKey.String(kind))
	span.SetStatus(codes.Error, why)
}

// methodKey takes a call's method to the spans of its attempts.
type methodKey struct{}

// isDropped reports whether this process has decided not to record the trace of ctx. Its
// calls then need no spans.
func isDropped(ctx context.Context) bool {
	span := trace.SpanFromContext(ctx)
	c := span.SpanContext()
	return c.IsValid() && !c.IsRemote() && !c.IsSampled() && !span.IsRecording()
}

func (o *Observer) startCallSpan(parent context.Context, call client.Call) context.Context {
	if isDropped(parent) {
		return parent
	}
	ctx, _ := o.tracer.Start(parent, series.Label(cmp.Or(call.Command, "call")), trace.WithTimestamp(call.Start))
	return lazyctx.SeeThrough(context.WithValue(ctx, methodKey{}, call.Method), parent)
}

func endCallSpan(ctx context.Context, call *client.Call) {
	span := trace.SpanFromContext(ctx)
	defer span.End()
	if !span.IsRecording() {
		return
	}
	outcome := classifyCall(call)
	span.SetAttributes(
		calleeKey.String(calleeLabel(call.Service)), outcomeKey.String(callOutcomes[outcome]), attemptsKey.Int(len(call.Attempts)),
		breakerKey.String(call.Breaker.String()), fallbackKey.Bool(call.Fallback),
	)
	if !call.Deadline.IsZero() {
		span.SetAttributes(deadlineKey.Int64(call.Deadline.Sub(call.Start).Milliseconds()))
	}
	switch {
	case outcome == serverError && call.Err == nil:
		fail(span, callOutcomes[outcome], errtext.Status(call.Status))
	case outcome >= serverError:
		fail(span, callOutcomes[outcome], errtext.Of(call.Err))
	}
}

func (o *Observer) startAttemptSpan(parent context.Context, a client.Attempt, header http.Header) context.Context {
	if isDropped(parent) {
		o.injectTrace(parent, header)
		return parent
	}
	method, _ := parent.Value(methodKey{}).(string)
	name, methodAttr := spanMethod(method)
	ctx, span := o.tracer.Start(parent, name, trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(a.Start), trace.WithAttributes(methodAttr))
	if span.IsRecording() {
		host, port, _ := net.SplitHostPort(a.Instance)
		number, _ := strconv.Atoi(port)
		span.SetAttributes(calleeKey.String(calleeLabel(a.Service)), semconv.ServerAddress(host), semconv.ServerPort(number))
		if a.Number > 1 {
			span.SetAttributes(semconv.HTTPRequestResendCount(a.Number-1), hedgeKey.Bool(a.Hedge))
		}
	}
	o.injectTrace(ctx, header)
	return lazyctx.SeeThrough(ctx, parent)
}

func endAttemptSpan(ctx context.Context, a client.Attempt) {
	span := trace.SpanFromContext(ctx)
	defer span.End()
	if !span.IsRecording() {
		return
	}
	outcome := attemptOutcomes[classifyAttempt(&a)]
	span.SetAttributes(outcomeKey.String(outcome))
	if a.Status != 0 {
		span.SetAttributes(semconv.HTTPResponseStatusCode(a.Status))
	}
	switch {
	case a.Outcome == client.Canceled:
	case a.Status >= http.StatusBadRequest:
		fail(span, strconv.Itoa(a.Status), "")
	case a.Outcome != client.Answered || a.Err != nil:
		fail(span, outcome, errtext.Of(a.Err))
	}
}

// noteCommand adds an event to the span of a command's caller, unless all went well.
func noteCommand(ctx context.Context, e resilience.Event) {
	if e.Cause == nil || e.Outcome == resilience.Invalid || e.Outcome == resilience.Canceled {
		return
	}
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		span.AddEvent("command failed", trace.WithAttributes(
			commandKey.String(series.Label(e.Name)), outcomeKey.String(e.Outcome.String()), causeKey.String(errtext.Of(e.Cause)),
			breakerKey.String(e.State.String()), fallbackKey.Bool(e.Fallback == resilience.FallbackSuccess || e.Fallback == resilience.FallbackFailure),
		))
	}
}
