package observe

import (
	"context"
	"log/slog"
	"slices"

	"go.opentelemetry.io/otel/trace"
)

// LogHandler adds trace_id, and span_id if there is a span, to the records that are
// logged with the context of a request, as by [slog.Logger.InfoContext]. It also adds
// the request's [Baggage.LogFields]. Applying it twice is harmless.
func LogHandler(next slog.Handler) slog.Handler {
	if _, ok := next.(*logHandler); ok {
		return next
	}
	return &logHandler{Handler: next, ungrouped: next}
}

type logHandler struct {
	slog.Handler
	// The ids belong outside any group, where a search for them looks. ungrouped
	// is the handler before the first group, and steps lead from it to Handler.
	ungrouped slog.Handler
	steps     []func(slog.Handler) slog.Handler
}

func (h *logHandler) Handle(ctx context.Context, r slog.Record) error {
	attrs := loggedBaggage(ctx)
	if id := TraceID(ctx); id != "" {
		ids := []slog.Attr{slog.String("trace_id", id)}
		if span := trace.SpanContextFromContext(ctx); span.HasSpanID() {
			ids = append(ids, slog.String("span_id", span.SpanID().String()))
		}
		attrs = append(ids, attrs...)
	}
	if len(attrs) == 0 {
		return h.Handler.Handle(ctx, r)
	}
	if len(h.steps) == 0 {
		r = r.Clone()
		r.AddAttrs(attrs...)
		return h.Handler.Handle(ctx, r)
	}
	next := h.ungrouped.WithAttrs(slices.Clone(attrs))
	for _, step := range h.steps {
		next = step(next)
	}
	return next.Handle(ctx, r)
}

func (h *logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	if len(h.steps) == 0 {
		next := h.Handler.WithAttrs(attrs)
		return &logHandler{Handler: next, ungrouped: next}
	}
	return h.then(func(next slog.Handler) slog.Handler { return next.WithAttrs(slices.Clone(attrs)) })
}

func (h *logHandler) WithGroup(name string) slog.Handler {
	return h.then(func(next slog.Handler) slog.Handler { return next.WithGroup(name) })
}

func (h *logHandler) then(step func(slog.Handler) slog.Handler) slog.Handler {
	return &logHandler{step(h.Handler), h.ungrouped, append(slices.Clip(h.steps), step)}
}
