package httpapi

import (
	"context"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/virga/virga/internal/timing/lazyctx"
	"github.com/virga/virga/internal/transport/response"
)

// TimeoutHeader carries the milliseconds that an attempt has left. It is a
// duration rather than a point in time, so that clocks need not agree.
const TimeoutHeader = "X-Request-Timeout-Ms"

// FormatTimeout returns the value of [TimeoutHeader] for the time left.
//
// It rounds up. Rounded down, a server could give up a moment before its
// caller does, and the caller would take the 504 as a reason to retry.
func FormatTimeout(left time.Duration) string {
	ms := max(left, 0).Milliseconds()
	if left%time.Millisecond > 0 {
		ms++
	}
	return strconv.FormatInt(ms, 10)
}

// SetTimeout tells the server that will get h how long it has.
func SetTimeout(h http.Header, left time.Duration) {
	h[TimeoutHeader] = []string{FormatTimeout(left)}
}

// SetDeadline tells the server that will get h about the deadline of ctx. If
// ctx has none, it removes the header.
func SetDeadline(ctx context.Context, h http.Header) {
	if deadline, ok := ctx.Deadline(); ok {
		SetTimeout(h, time.Until(deadline))
	} else {
		delete(h, TimeoutHeader)
	}
}

// Timeout returns the time that the sender of h had left, which is zero if it
// had run out. It reports false if the header is missing, is not a whole
// number, or is too large to be a time.Duration.
func Timeout(h http.Header) (left time.Duration, ok bool) {
	values := h[TimeoutHeader]
	if len(values) == 0 {
		return 0, false
	}
	ms, err := strconv.ParseInt(values[0], 10, 64)
	if err != nil || ms > math.MaxInt64/int64(time.Millisecond) {
		return 0, false
	}
	return time.Duration(max(ms, 0)) * time.Millisecond, true
}

// Deadline is middleware that ends a request's context when the caller stops
// waiting, so that calls made with that context pass on what is left. A
// request that arrives with no time left is refused as [Expired].
//
// What the caller is waiting for is the start of the answer, so the deadline is
// lifted once the handler writes, flushes or hijacks: a download lasts for as
// long as the caller stays. A time limit for the download itself should be
// derived from the context after that point, because context.WithTimeout sets
// no timer while its parent has an earlier deadline. For that reason a request
// for an event stream or an upgrade gets no deadline to begin with.
//
// The header only ever shortens a deadline, so applying Deadline twice is
// harmless. Handlers made by [Handle] apply it themselves.
func Deadline(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch deadline, ok := admit(w, r); {
		case !ok:
		case deadline.IsZero() || asksForStream(r.Header):
			next.ServeHTTP(w, r)
		default:
			ctx := &lazyctx.Liftable{Context: lazyctx.Context{Parent: r.Context()}, Due: deadline}
			defer ctx.End()
			wrapped := response.Wrap(w, r)
			wrapped.LiftOnBegin(ctx)
			next.ServeHTTP(wrapped, r.WithContext(ctx))
		}
	})
}

func asksForStream(h http.Header) bool {
	accept, upgrade := h["Accept"], h["Upgrade"]
	// Java's HTTP client offers h2c on ordinary requests.
	return len(accept) > 0 && strings.HasPrefix(accept[0], "text/event-stream") || len(upgrade) > 0 && upgrade[0] != "h2c"
}

// admit returns the deadline to add to r's context, which is zero if it needs
// none, or refuses r and reports false.
func admit(w http.ResponseWriter, r *http.Request) (deadline time.Time, ok bool) {
	left, ok := Timeout(r.Header)
	if !ok {
		return time.Time{}, true
	}
	if left == 0 {
		refuse(w, r, Expired)
		return time.Time{}, false
	}
	deadline = time.Now().Add(left)
	if current, ok := r.Context().Deadline(); ok && !current.After(deadline) {
		return time.Time{}, true
	}
	return deadline, true
}
