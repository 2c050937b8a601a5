package bus

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/virga/virga/internal/timing"
)

const (
	refreshTimeout = time.Minute
	refreshPause   = 100 * time.Millisecond // between refreshes, to merge a burst
	maxWaiting     = 1024                   // events waiting to be acknowledged
	maxErrorText   = 4096
)

// Refresh asks the instances that match destination to refresh, this one
// included, and returns once a server has the event. A destination is "app",
// "app:port" or any Ant pattern over ids with ":" as the separator; the empty
// one matches every instance.
//
// After [ErrDisconnected] the event is kept, and sent when a server is back.
func (b *Bus) Refresh(ctx context.Context, destination string) error {
	e, err := b.newEvent(refreshType, destination)
	if err != nil {
		return err
	}
	return b.announce(ctx, e)
}

// CatchUp is [Bus.Refresh] for every instance except Spring's. It is for a sender
// that cannot tell whether anything has changed, such as a config server that has
// just started. A refresh that changes nothing costs virga one request, but makes
// Spring rebuild its beans and register again.
func (b *Bus) CatchUp(ctx context.Context) error {
	e, _ := b.newEvent(b.repeatType(), "*") // the destination is valid
	return b.announce(ctx, e)
}

// repeatType returns the type for a refresh event that Spring must not act on.
func (b *Bus) repeatType() string {
	if b.shared() {
		return reminderType
	}
	return refreshType
}

func (b *Bus) announce(ctx context.Context, e Event) error {
	b.reminders.own(e, time.Now())
	mine, _ := b.addressed(e) // newEvent has checked the destination
	b.handleRefresh(e, mine)
	return b.sendRefresh(ctx, e)
}

func (b *Bus) sendRefresh(ctx context.Context, e Event) error {
	err := b.publish(ctx, Message{Subject: b.subjects.refresh(), Data: encode(e)})
	if err == nil {
		b.reminders.sent(e, time.Now())
	} else if errors.Is(err, ErrRejected) {
		b.reminders.forget(e)
	}
	return err
}

func (b *Bus) receive(m Message) error {
	e, err := decodeEvent(m.Data)
	if err != nil || e.Type != refreshType && e.Type != reminderType {
		return err
	}
	mine, err := b.addressed(e)
	if err != nil {
		return err
	}
	if b.reminders.received(e, m.Subject == b.subjects.refresh(), mine, time.Now()) {
		b.handleRefresh(e, mine)
	}
	return nil
}

// handleRefresh handles an event that is new to this instance.
func (b *Bus) handleRefresh(e Event, mine bool) {
	e.Type = refreshType
	if b.options.Hooks.Heard != nil {
		b.options.Hooks.Heard(e)
	}
	if mine && b.options.Refresh != nil {
		// The receipt tells a collector to wait, however slow the refresh.
		b.answer(receiptType, e, "", "")
		b.refreshes.add(e)
	}
}

func (b *Bus) answer(kind string, e Event, version, problem string) {
	if b.acks.Off {
		return
	}
	header, _ := b.newEvent(kind, b.acks.Destination) // nothing matches against an answer's destination
	ack := Ack{Event: header, AckID: e.ID, AckDestination: e.Destination, AckClass: refreshClass, Version: version}
	// The error text is shortened until the broker accepts the message. The
	// collector reports a lost answer as a missing one.
	for room := maxErrorText; room > 0; room /= 2 {
		ack.Error = problem[:min(len(problem), room)]
		err := b.publish(b.ctx, Message{Subject: b.subjects.acks(e.ID), Data: encode(ack), BestEffort: true})
		if !errors.Is(err, ErrRejected) {
			return
		}
	}
}

// refreshQueue holds the events that the next refresh will answer.
type refreshQueue struct {
	wake signal

	mu      sync.Mutex
	waiting []Event
}

// add asks for a refresh that starts after this call.
func (q *refreshQueue) add(events ...Event) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, events...)
	q.waiting = q.waiting[max(0, len(q.waiting)-maxWaiting):]
	q.wake.notify()
}

func (q *refreshQueue) take() []Event {
	q.mu.Lock()
	defer q.mu.Unlock()
	select {
	case <-q.wake:
	default:
	}
	events := q.waiting
	q.waiting = nil
	return events
}

func (b *Bus) refreshLoop() {
	var (
		retry    <-chan time.Time
		failures int
		backoff  = timing.Backoff{First: time.Second, Max: time.Minute, Jitter: -0.25}
	)
	for {
		select {
		case <-b.ctx.Done():
			return
		case <-b.refreshes.wake:
			failures = 0
		case <-retry:
		}
		events := b.refreshes.take()
		version, err := b.refreshOnce()
		if b.ctx.Err() != nil {
			return
		}
		problem := ""
		retry = nil
		if err != nil {
			failures++
			problem = err.Error()
			retry = time.After(backoff.Delay(failures))
		}
		for _, e := range events {
			b.answer(ackType, e, version, problem)
		}
		select {
		case <-b.ctx.Done():
		case <-time.After(refreshPause):
		}
	}
}

func (b *Bus) refreshOnce() (version string, err error) {
	ctx, cancel := context.WithTimeout(b.ctx, refreshTimeout)
	defer cancel()
	start := time.Now()
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("refresh panicked: %v", p)
			b.log.Error("refresh panicked", "panic", p)
		}
		if b.options.Hooks.Refreshed != nil {
			b.options.Hooks.Refreshed(version, time.Since(start), err)
		}
	}()
	return b.options.Refresh(ctx)
}
