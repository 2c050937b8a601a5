package observe

import (
	"context"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/telemetry/series"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/resilience"
)

// ClientHooks returns the hooks that measure a client's calls, give each call
// and each attempt a span, and send the trace on.
func (o *Observer) ClientHooks() client.Hooks {
	m, hooks := o.metrics, client.Hooks{AttemptStart: o.passTraceOn}
	if m != nil {
		hooks.CallEnd = func(_ context.Context, call client.Call) { m.callEnded(&call) }
		hooks.ServiceGone = m.forgetService
		hooks.Balancer.Ejected = func(inst registry.Instance, _ time.Duration) { m.ejections.Get(inst.Service).Inc() }
	}
	if o.tracer != nil {
		hooks.CallStart, hooks.AttemptStart, hooks.AttemptEnd = o.startCallSpan, o.startAttemptSpan, endAttemptSpan
		hooks.CallEnd = func(ctx context.Context, call client.Call) {
			if m != nil {
				m.callEnded(&call)
			}
			endCallSpan(ctx, &call)
		}
	}
	return hooks
}

// CommandHooks returns the hooks that count the changes of breakers, and note a
// command that did not succeed in its caller's span.
func (o *Observer) CommandHooks() (hooks resilience.Hooks) {
	if m := o.metrics; m != nil {
		hooks.StateChange = func(name, group string, _, to resilience.State) {
			m.transitions.WithLabelValues(series.Label(group), series.Label(name), to.String()).Inc()
		}
	}
	if o.tracer != nil {
		hooks.Done = noteCommand
	}
	return hooks
}

// CacheHooks returns the hooks that count a registry's changes and failures.
func (o *Observer) CacheHooks() (hooks registry.CacheHooks) {
	if m := o.metrics; m != nil {
		hooks.Changed = func(string, []registry.Instance) { m.registryChanges.Inc() }
		hooks.Failed = func(string, error) { m.registryFailures.Inc() }
	}
	return hooks
}

// ConfigHooks returns the hooks that count fetches, changes and refusals. The
// result is assignable to configcenter.Hooks.
func (o *Observer) ConfigHooks() (hooks struct {
	Fetched func(ctx context.Context, took time.Duration, err error)
	Applied func(changed []string, err error)
}) {
	m := o.metrics
	if m == nil {
		return hooks
	}
	hooks.Fetched = func(_ context.Context, _ time.Duration, err error) {
		if err != nil {
			m.configFetches.WithLabelValues("failure").Inc()
		} else {
			m.configFetches.WithLabelValues("success").Inc()
		}
	}
	hooks.Applied = func(changed []string, err error) {
		if err != nil {
			m.configChanges.WithLabelValues("refused").Inc()
		} else if len(changed) > 0 {
			m.configChanges.WithLabelValues("applied").Inc()
		}
	}
	return hooks
}
