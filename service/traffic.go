package service

import (
	"context"
	"math"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/timing"
)

// traffic records enough about requests to pick a safe moment to stop.
type traffic struct {
	start time.Time
	// last is when the latest call arrived, and lastForeign the latest from a
	// foreign caller, which is any but virga's client.
	last, lastForeign instant
	leaving           atomic.Bool
	fresh             sync.Map // of the net.Conn that have sent no request yet
}

// An instant is a point on the monotonic clock, as its distance from a start.
type instant struct{ offset atomic.Int64 }

func (i *instant) set(offset time.Duration) { i.offset.Store(int64(max(offset, 1))) }

// since returns the time since i, which is the longest Duration if it is not set.
func (i *instant) since(start time.Time) time.Duration {
	if offset := i.offset.Load(); offset != 0 {
		return time.Since(start) - time.Duration(offset)
	}
	return math.MaxInt64
}

// arrive notes a request. Once the service is leaving, each answer closes its
// connection: were the server to close one that lies idle, the caller might be
// writing a POST to it, and could not know whether to send that again.
func (t *traffic) arrive(w http.ResponseWriter, r *http.Request) {
	switch now := time.Since(t.start); {
	case r.Header[httpapi.TimeoutHeader] != nil:
		t.last.set(now)
	case !isProbe(r):
		t.last.set(now)
		t.lastForeign.set(now)
	}
	if t.leaving.Load() {
		w.Header().Set("Connection", "close")
	}
}

// isProbe reports whether r is a health probe or a scrape. Those under /actuator
// never get here, but a service may have paths of its own.
func isProbe(r *http.Request) bool {
	agent := r.UserAgent()
	return r.URL.Path == "/health" || r.URL.Path == "/hystrix.stream" ||
		slices.ContainsFunc([]string{"kube-probe/", "Consul Health Check", "Prometheus/", "ELB-HealthChecker/", "GoogleHC/"},
			func(prefix string) bool { return strings.HasPrefix(agent, prefix) })
}

// connState is for [http.Server.ConnState].
func (t *traffic) connState(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		t.fresh.Store(conn, nil)
	case http.StateIdle:
	default:
		t.fresh.Delete(conn)
	}
}

// awaitQuiet returns once no call has arrived for quiet, at limit, or when ctx ends.
func (t *traffic) awaitQuiet(ctx context.Context, quiet time.Duration, limit time.Time) {
	for {
		wait := min(quiet-t.last.since(t.start), time.Until(limit))
		if wait <= 0 || !timing.Sleep(ctx, wait) {
			return
		}
	}
}

// settle gives connections just accepted a moment to send their request, which
// [http.Server.Shutdown] would drop. It then closes the silent ones, for which
// Shutdown would wait five seconds.
func (t *traffic) settle() {
	const moment, step = 250 * time.Millisecond, 5 * time.Millisecond
	waiting := func() bool {
		for range t.fresh.Range {
			return true
		}
		return false
	}
	for end := time.Now().Add(moment); waiting() && time.Now().Before(end); {
		time.Sleep(step)
	}
	for conn := range t.fresh.Range {
		_ = conn.(net.Conn).Close()
	}
}
