package bus

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/virga/virga/internal/timing"
)

// callbackLag is time for nats.go to call the error handler with an error that
// it has already read.
const callbackLag = 100 * time.Millisecond

// A subscription lasts until it is stopped, over any number of connections.
type subscription struct {
	bus     *Bus
	subject string
	handle  func(*nats.Msg) error
	running sync.Mutex // a call from the last connection may not have returned
}

// deliver calls the handler so that Close waits for it, and a panic costs one
// message.
func (s *subscription) deliver(m *nats.Msg) {
	s.running.Lock()
	defer s.running.Unlock()
	b := s.bus
	if !b.enter() {
		return
	}
	defer b.work.Done()
	defer func() {
		if p := recover(); p != nil {
			b.log.Error("bus event handler panicked", "panic", p)
		}
	}()
	if err := s.handle(m); err != nil {
		b.malformed.Add(1)
		b.log.Warn("ignored a bus message", "subject", m.Subject, "error", err)
	}
}

// listen subscribes without waiting for a server.
func (b *Bus) listen(subject string, handle func(*nats.Msg) error) (stop func(), err error) {
	l, s := &b.link, &subscription{bus: b, subject: subject, handle: handle}
	l.mu.Lock()
	defer l.mu.Unlock()
	sub, err := b.conn().Subscribe(subject, s.deliver)
	if replaced := errors.Is(err, nats.ErrConnectionClosed) && b.ctx.Err() == nil; err != nil && !replaced {
		return nil, fmt.Errorf("bus: subscribe: %w", err)
	}
	l.subs[s] = sub
	return func() {
		l.mu.Lock()
		sub := l.subs[s]
		delete(l.subs, s)
		l.mu.Unlock()
		_ = sub.Unsubscribe() // it fails only if sub is nil or has ended
	}, nil
}

// subscribe returns once a server, if one is connected, has taken the
// subscription or refused it.
func (b *Bus) subscribe(subject string, handle func(*nats.Msg) error) (stop func(), err error) {
	conn := b.conn()
	before, overLimit := conn.LastError(), b.overLimit.Load()
	if stop, err = b.listen(subject, handle); err != nil {
		return nil, err
	}
	if b.flush(b.ctx, conn) != nil {
		return stop, nil //nolint:nilerr // connecting again renews every subscription
	}
	err = forbidden(conn, before, "Subscription", subject)
	// This refusal names no subject and is always the same value, so only the
	// error handler can tell a new one from an old one.
	if last := conn.LastError(); errors.Is(last, nats.ErrMaxSubscriptionsExceeded) {
		if timing.Sleep(b.ctx, callbackLag); !errors.Is(before, last) || b.overLimit.Load() != overLimit {
			err = fmt.Errorf("bus: subscribe to %s: %w", subject, last)
		}
	}
	if err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}
