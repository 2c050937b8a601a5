package registry

import (
	"context"
	"sync/atomic"
)

// A Subscription is one listener's subscription to a [Cache].
type Subscription struct {
	cancel   context.CancelFunc
	answered chan struct{} // closed after the first update or failure
	done     chan struct{}
	failure  atomic.Pointer[error]  // why there has been no update yet
	outage   *atomic.Pointer[error] // the feed's
}

func newSubscription(cancel context.CancelFunc, outage *atomic.Pointer[error]) *Subscription {
	return &Subscription{cancel: cancel, outage: outage, answered: make(chan struct{}), done: make(chan struct{})}
}

func failedSubscription(err error) *Subscription {
	s := newSubscription(func() {}, new(atomic.Pointer[error]))
	s.failure.Store(&err)
	s.outage.Store(&err)
	close(s.answered)
	close(s.done)
	return s
}

// Wait blocks until the registry has been asked once. It returns nil if the
// subscriber has had an update, however old, and otherwise the latest failure.
// The subscription keeps trying either way, and later calls return at once.
func (s *Subscription) Wait(ctx context.Context) error {
	select {
	case <-s.answered:
	default:
		select {
		case <-s.answered:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Err returns why the registry cannot be reached, and the last update may be
// stale, or nil if the latest request to it succeeded.
func (s *Subscription) Err() error {
	if err := s.outage.Load(); err != nil {
		return *err
	}
	return nil
}

// Close ends the subscription and waits for a running update to return, so an
// update must not call it.
func (s *Subscription) Close() {
	s.cancel()
	<-s.done
}

// deliver passes the feed's states to update until ctx ends.
func deliver[T any](ctx context.Context, f *feed[T], s *Subscription, update func([]T)) {
	first := true
	answer := func(err error) {
		s.failure.Store(&err)
		if first {
			first = false
			close(s.answered)
		}
	}
	for {
		state := f.state.Load()
		switch {
		case state.known:
			update(state.items)
			answer(nil)
		case state.err != nil:
			answer(state.err)
		}
		select {
		case <-state.superseded:
		case <-ctx.Done():
			if !state.known {
				answer(ErrClosed)
			}
			return
		}
	}
}
