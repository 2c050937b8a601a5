package resilience

import "context"

// Future is the result of a call that is in flight.
type Future[T any] struct {
	done  chan struct{}
	value T
	err   error
}

// Go starts Do on a new goroutine. Cancel ctx to cancel the call.
func (c Command[T]) Go(ctx context.Context, work Work[T], fallback Fallback[T]) *Future[T] {
	f := &Future[T]{done: make(chan struct{})}
	go func() {
		defer close(f.done)
		c.circuit.protect(&f.err, func() (err error) {
			f.value, err = c.Do(ctx, work, fallback)
			return err
		})
	}()
	return f
}

// Done is closed when the result is ready.
func (f *Future[T]) Done() <-chan struct{} { return f.done }

// Get waits for the result, which it returns to any number of callers. If ctx
// ends first, Get returns its error and the call goes on.
func (f *Future[T]) Get(ctx context.Context) (T, error) {
	select {
	case <-f.done:
	case <-ctx.Done():
	}
	select {
	case <-f.done:
		return f.value, f.err
	default:
		var zero T
		return zero, ctx.Err()
	}
}
