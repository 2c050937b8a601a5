package response

import "context"

type servingKey struct{}

// WithServing returns a context for a server's requests. serving ends when the
// server begins to wait for the requests in flight.
func WithServing(ctx, serving context.Context) context.Context {
	return context.WithValue(ctx, servingKey{}, serving)
}

// UntilShutdown returns a context that is also canceled, with cause, when the server
// begins to wait for its requests. It is for a response that has no end of its own.
func UntilShutdown(ctx context.Context, cause error) (_ context.Context, release func()) {
	serving, ok := ctx.Value(servingKey{}).(context.Context)
	if !ok {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(serving, func() { cancel(cause) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
