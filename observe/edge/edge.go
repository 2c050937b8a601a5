// Package edge observes a gateway. It is apart from package observe so that a
// service links no gateway.
package edge

import (
	"errors"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/virga/virga/gateway"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/telemetry/series"
	"github.com/virga/virga/observe"
)

// Hooks returns the hooks that count what a gateway refused, failed to forward
// or answered with a fallback, and note that in the request's span. They also time each
// route's requests as Spring Cloud Gateway does, and delete the series of a route
// that is gone.
//
// It fails if o has a gateway already.
func Hooks(o *observe.Observer) (gateway.Hooks, error) {
	vec := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "virga_gateway_failures_total",
		Help: "Requests that got no backend's whole answer, by what they got instead.",
	}, []string{"uri", "reason"})
	buckets := o.Buckets(observe.GatewayRequests)
	timers := newRouteTimers(buckets)
	if err := errors.Join(o.Registerer().Register(vec), o.Registerer().Register(timers)); err != nil {
		return gateway.Hooks{}, fmt.Errorf("observe: %w", err)
	}
	type key struct{ uri, reason string }
	failures := series.New(
		func(k key) prometheus.Counter {
			return vec.WithLabelValues(series.Label(k.uri), series.Label(k.reason))
		},
		func(key) key { return key{series.Other, series.Other} },
	)
	routeGone := func(route gateway.RouteInfo) {
		o.ForgetRoute(route.FullPath)
		timers.forget(route.ID)
		failures.DeleteFunc(func(k key) bool { return k.uri == route.FullPath })
		vec.DeletePartialMatch(prometheus.Labels{"uri": series.Label(route.FullPath)})
	}
	return gateway.Hooks{RouteGone: routeGone, Done: func(x *gateway.Exchange, result gateway.Result) {
		if x.Route != nil && buckets != nil {
			timers.observe(x, result)
		}
		if result.Err == nil {
			return
		}
		k := key{series.Unknown, reasonOf(result)}
		if x.Route != nil {
			k.uri = x.Route.FullPath
		}
		failures.Get(k).Inc()
		if span := trace.SpanFromContext(x.Request.Context()); span.IsRecording() {
			span.SetAttributes(attribute.String("virga.gateway.failure", series.Label(k.reason)))
		}
	}}, nil
}

func reasonOf(result gateway.Result) string {
	if result.Fallback {
		return "fallback"
	}
	if refusal, ok := errors.AsType[*httpapi.Error](result.Err); ok && refusal.Code != "" {
		return refusal.Code
	}
	return "error"
}
