package httpapi

import (
	"context"
	"math"
	"net/http"
	"strconv"
	"time"
)

// TimeoutHeader carries the milliseconds that an attempt has left. It is a
// span rather than an instant, so that clocks need not agree.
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
// The header only ever shortens a deadline, so applying Deadline twice is
// harmless. Handlers made by [Handle] apply it themselves.
func Deadline(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel, ok := admit(w, r)
		if !ok {
			return
		}
		if cancel != nil {
			defer cancel()
			r = r.WithContext(ctx)
		}
		next.ServeHTTP(w, r)
	})
}

// admit returns the context in which to serve r, or refuses r and reports
// false. cancel is nil if the context is r's own.
func admit(w http.ResponseWriter, r *http.Request) (ctx context.Context, cancel context.CancelFunc, ok bool) {
	ctx = r.Context()
	left, ok := Timeout(r.Header)
	if !ok {
		return ctx, nil, true
	}
	if left == 0 {
		Refuse(w, Expired)
		return nil, nil, false
	}
	deadline := time.Now().Add(left)
	if current, ok := ctx.Deadline(); ok && !current.After(deadline) {
		return ctx, nil, true
	}
	ctx, cancel = context.WithDeadline(ctx, deadline)
	return ctx, cancel, true
}
