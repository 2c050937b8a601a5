package service

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/virga/virga/internal/timing"
)

// The default times of a graceful shutdown.
const (
	// A service lingers until no call has arrived for a quiet period, which is
	// longer if callers find it through a registry.
	registeredQuiet, directQuiet = time.Second, 250 * time.Millisecond
	// minLinger is the least for a service that other machines call. It covers the
	// time that Kubernetes takes to remove an endpoint from every node.
	minLinger = 5 * time.Second
	// maxLinger is the most, except to wait for foreign callers outside a pod.
	// directLinger is the most if no caller has to be told.
	maxLinger, directLinger = 15 * time.Second, time.Second
	// foreignMemory is how long after its last call a foreign caller is assumed to
	// call again.
	foreignMemory = 5 * time.Minute
	// callTimeout is how long a call may take by default. Added to maxLinger, it
	// fits in Kubernetes' 30 s.
	callTimeout = 14 * time.Second
	// drainTimeout is Spring's, and follows a linger that the user has set.
	drainTimeout = 30 * time.Second
)

// A shutdown holds what decides how long a stopping service lingers.
type shutdown struct {
	began time.Time
	// linger is the user's setting, or nil.
	linger *time.Duration
	// propagation is how long callers may keep the instance after it has
	// deregistered. It is zero if they do not find it through a registry.
	propagation time.Duration
	// remote means that other machines may be calling.
	remote, inPod bool
	// attended means Ctrl-C on a loopback listener: a developer is waiting.
	attended bool
}

// newShutdown deregisters the service. ctx is the one that has ended Run.
func (s *Service) newShutdown(ctx context.Context, deregister func() time.Duration) shutdown {
	sd := shutdown{began: time.Now(), linger: s.settings.Get().management.Linger}
	if propagation := deregister(); s.app.Role == "" {
		sd.propagation = propagation
	}
	sd.inPod = slices.ContainsFunc(s.opts.environ, func(entry string) bool { return strings.HasPrefix(entry, "KUBERNETES_SERVICE_HOST=") })
	// In a pod, callers can reach even a loopback listener, through a sidecar.
	reachable := sd.inPod || !tcpAddr(s.listener).IP.IsLoopback()
	sd.remote, sd.attended = reachable && !interrupted(ctx), !reachable && interrupted(ctx)
	return sd
}

// interrupted reports whether Ctrl-C ended ctx. The cause that
// signal.NotifyContext gives names the signal only in its text.
func interrupted(ctx context.Context) bool {
	cause := context.Cause(ctx)
	return cause != nil && strings.HasPrefix(cause.Error(), os.Interrupt.String()+" signal")
}

// wait lingers until callers have gone elsewhere, or ctx ends. It returns the
// default deadline for the requests that are then in flight.
func (sd shutdown) wait(ctx context.Context, t *traffic, log *slog.Logger) time.Time {
	if sd.linger != nil {
		timing.Sleep(ctx, *sd.linger)
		return time.Now().Add(drainTimeout)
	}
	deregistered, limit := time.Now(), sd.began.Add(maxLinger)
	var least time.Duration
	quiet := directQuiet
	switch {
	case sd.remote:
		least, quiet = minLinger, registeredQuiet
	case sd.propagation > 0:
		quiet = registeredQuiet
	default:
		limit = deregistered.Add(directLinger)
	}
	timing.Sleep(ctx, least)
	t.awaitQuiet(ctx, quiet, limit)

	// A foreign caller may not retry, and silence is no evidence that its caches
	// have expired. If the service is new, its first call may still be to come.
	left := sd.propagation - time.Since(deregistered)
	isNew := sd.remote && sd.began.Sub(t.start) < sd.propagation
	if !sd.attended && sd.propagation > quiet && left > 0 && (isNew || t.lastForeign.since(t.start) < foreignMemory) {
		if sd.inPod && left > time.Until(limit) {
			left = time.Until(limit)
			log.Warn("callers that do not use virga may fail after this pod has stopped; set virga.shutdown.linger, and raise terminationGracePeriodSeconds above it",
				"linger", sd.propagation)
		} else {
			log.Info("serving until the caches of callers that do not use virga have expired; a second signal stops at once", "left", left.Round(time.Second))
		}
		timing.Sleep(ctx, left)
	}
	return time.Now().Add(max(callTimeout, callTimeout+maxLinger-time.Since(sd.began)))
}
