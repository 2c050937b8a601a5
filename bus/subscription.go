package bus

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
)

// A subscription loses messages while this much is waiting for its handler.
const (
	maxQueuedMessages = 16 << 10
	maxQueuedBytes    = 64 << 20
)

// A router delivers the messages on one subject, in order and without delaying
// other subscriptions. A final "*" in the subject matches any name. NATS routes on
// the server; a [dispatcher] routes for every other transport.
type router interface {
	subscribe(subject string, deliver func(Message)) (stop func(), err error)
}

// subscribe calls handle with each message on subject, one at a time. Close waits
// for a running call, and a panic loses only that message.
func (b *Bus) subscribe(subject string, handle func(Message) error) (stop func(), err error) {
	if !b.addWork() {
		return nil, b.Err()
	}
	defer b.work.Done()
	var running sync.Mutex // a call from the previous connection may not have returned
	return b.router.subscribe(subject, func(m Message) {
		running.Lock()
		defer running.Unlock()
		if !b.addWork() {
			return
		}
		defer b.work.Done()
		defer func() {
			if p := recover(); p != nil {
				b.log.Error("bus event handler panicked", "panic", p)
			}
		}()
		b.received.Add(1)
		if err := handle(m); err != nil {
			b.ignore(m.Subject, err)
		}
	})
}

// ignore records a message that could not be read.
func (b *Bus) ignore(subject string, err error) {
	b.malformed.Add(1)
	b.log.Warn("ignored a bus message", "subject", subject, "error", err)
}

// overflowed records that a subscription fell behind and began to lose messages.
func (b *Bus) overflowed(subject string) {
	b.overflows.Add(1)
	if subject == b.subjects.refresh() {
		b.refreshes.add()
	}
}

// A dispatcher routes the messages of a transport that broadcasts. Each
// subscription has a queue and a goroutine.
type dispatcher struct {
	bus *Bus

	mu     sync.Mutex
	queues map[*queue]struct{}
}

type queue struct {
	subject  string
	messages chan *Message
	bytes    atomic.Int64
	dropping bool // guarded by dispatcher.mu
}

func (d *dispatcher) subscribe(subject string, deliver func(Message)) (stop func(), err error) {
	q := &queue{subject: subject, messages: make(chan *Message, maxQueuedMessages)}
	ctx, cancel := context.WithCancel(d.bus.ctx)
	d.bus.work.Go(func() {
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case m := <-q.messages:
				q.bytes.Add(-int64(len(m.Data)))
				deliver(*m)
			}
		}
	})
	d.mu.Lock()
	defer d.mu.Unlock()
	d.queues[q] = struct{}{}
	return func() {
		cancel()
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.queues, q)
	}, nil
}

func (d *dispatcher) dispatch(m *Message) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for q := range d.queues {
		prefix, wildcard := strings.CutSuffix(q.subject, "*")
		matches := m.Subject == q.subject || wildcard && strings.HasPrefix(m.Subject, prefix)
		if !matches {
			continue
		}
		full := len(q.messages) == cap(q.messages) || q.bytes.Load() >= maxQueuedBytes
		if !full {
			q.bytes.Add(int64(len(m.Data)))
			q.messages <- m
		} else if !q.dropping {
			d.bus.overflowed(q.subject)
		}
		q.dropping = full
	}
}
