package call

import (
	"context"
	"time"

	"github.com/virga/virga/lb"
)

// A Protocol makes the attempts of one call.
type Protocol interface {
	// Prepare returns an attempt that is ready to send, and that ctx governs. Calls
	// of Prepare never overlap, but one may overlap the Send of an earlier attempt.
	Prepare(ctx context.Context, try Try) Attempt
	// Probe reports whether the instance of pick answers within [ProbeTimeout]. It
	// must not run any of the instance's handlers. It may outlive the call.
	Probe(pick lb.Pick) bool
}

// An Attempt sends a request to one instance.
type Attempt interface {
	// Send makes the attempt, and reports its outcome to its pick. It is called once.
	Send() Result
	// Reclaim takes the request back for a retry, and reports whether it could. It
	// is the last step before Discard, so if it succeeds it may break the response.
	Reclaim() bool
	// Discard frees a response that the caller will not see.
	Discard()
}

// A Result is a protocol's classification of an attempt.
type Result struct {
	// Start is when the attempt began.
	Start time.Time
	// Latency is how long a good answer took, and is zero for any other result.
	Latency time.Duration
	// Answered means that there is a response for the caller, of any status.
	Answered bool
	// Retryable means that the attempt failed, and that another could succeed. The
	// remaining fields matter only if it is set.
	Retryable bool

	// Sent means that the instance may have started work on the request.
	Sent bool
	// Unreachable means that no connection could be made.
	Unreachable bool
	// Overloaded means that the instance is shedding load. It is not tried again.
	Overloaded bool
	// RetryAfter is how long the instance asked the caller to wait. With
	// RateLimited, that applies to the service's other instances too.
	RetryAfter  time.Duration
	RateLimited bool
}

// A Try is the instance that an attempt is given. The attempt must release it.
type Try struct {
	Pick lb.Pick
	// Hedge means that the attempt runs beside the first.
	Hedge bool

	racer *racer // nil unless the attempt may be hedged, or is a hedge
}

// Release is called when the attempt has failed or its response has ended. The
// attempt then no longer counts as load on the instance.
func (t *Try) Release() {
	t.Pick.Release()
	if t.racer != nil {
		t.racer.Cancel(context.Canceled)
	}
}

// Overtaken reports whether the attempt was canceled because another answered first.
func (t *Try) Overtaken() bool { return t.racer != nil && t.racer.overtaken.Load() }

// A Route names what a call asks for, so that one failing operation is told apart
// from the service's others. Identifiers in Path are ignored.
type Route struct{ Method, Path string }
