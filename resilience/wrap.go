package resilience

import (
	"context"
	"time"

	"github.com/go-kit/kit/endpoint"
)

// WithTimeout gives f a timeout and a fallback, with no breaker and no limit on
// concurrency. The result returns at the timeout even if f ignores its context,
// and its errors are those of [Command.Do]. fallback may be nil. As with
// context.WithTimeout, a timeout that is not positive has already passed.
func WithTimeout[A, T any](timeout time.Duration, f func(context.Context, A) (T, error), fallback func(ctx context.Context, arg A, cause error) (T, error)) func(context.Context, A) (T, error) {
	// These settings are always valid.
	c, _ := newSet(Options{}, false).Define(Spec{
		Name: "call",
		Pool: PoolSettings{CoreSize: MaxCount},
		Settings: Settings{
			Timeout:               min(max(timeout, 1), MaxDuration),
			FallbackMaxConcurrent: MaxCount,
			LatencyEnabled:        new(false),
			Breaker:               BreakerSettings{Enabled: new(false)},
		},
	})
	if timeout <= 0 {
		f = failing[A, T](ErrTimeout)
	}
	return wrap(c, f, fallback)
}

func failing[A, T any](err error) func(context.Context, A) (T, error) {
	return func(context.Context, A) (zero T, _ error) { return zero, err }
}

// Middleware runs a go-kit endpoint through c. fallback may be nil. A response
// that reports its error through endpoint.Failer is a success, as it is to
// go-kit's own breakers.
func Middleware(c *Circuit, fallback func(ctx context.Context, request any, cause error) (any, error)) endpoint.Middleware {
	return func(next endpoint.Endpoint) endpoint.Endpoint { return wrap(c, next, fallback) }
}

func wrap[A, T any](c *Circuit, f func(context.Context, A) (T, error), fallback func(context.Context, A, error) (T, error)) func(context.Context, A) (T, error) {
	return func(ctx context.Context, arg A) (T, error) {
		var rescue Fallback[T]
		if fallback != nil {
			rescue = func(ctx context.Context, cause error) (T, error) { return fallback(ctx, arg, cause) }
		}
		return For[T](c).Do(ctx, func(ctx context.Context) (T, error) { return f(ctx, arg) }, rescue)
	}
}
