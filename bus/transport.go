package bus

import (
	"context"
	"log/slog"
)

// A Transport connects one [Bus] to a message broker. It only has to broadcast:
// every message goes to every instance of the fleet, the sender included, as with
// a fan-out exchange or a single topic. The Bus does the routing, the replies and
// the retries. Package bustest checks an implementation.
//
// A Transport may lose messages while it is disconnected. It must not repeat
// them, and must keep those of one sender in order.
type Transport interface {
	// Open joins the fleet named s.Subject, and reports to r from then on. It is
	// called once, with s.Subject and s.ID set, and returns when the first attempt
	// to connect has ended.
	//
	// An unreachable broker is not an error: the Transport reconnects by itself
	// until Close. Open fails, and leaves nothing running, only if a retry would
	// not help, as with wrong credentials.
	Open(s Settings, r Receiver) error

	// Publish returns when the broker has m, or when ctx ends. It must not keep m
	// to send after reconnecting. The error wraps [ErrRejected] if m would fail
	// again; any other error is taken as [ErrDisconnected]. Publish may be called
	// concurrently with itself and with Close.
	Publish(ctx context.Context, m Message) error

	// Close disconnects, and waits for the Transport's goroutines. It is called
	// once, if Open succeeded.
	Close()
}

// A Message is one event on its way through a [Transport].
type Message struct {
	// Subject is [Settings.Subject] or a dotted name below it. A Transport may carry
	// it unchanged, in a header for example. If it delivers a message with none, the
	// Bus derives it from Data.
	Subject string
	// Data is the event as JSON.
	Data []byte
	// BestEffort means that Publish need not wait for the broker's confirmation.
	// It is not transmitted.
	BestEffort bool
}

// A Receiver is how a [Transport] reports to its [Bus]. Its methods do not block,
// and are safe for concurrent use.
type Receiver struct {
	bus *Bus
	log *slog.Logger
}

// Deliver passes on a message from the broker. The Bus keeps m.Data.
func (r Receiver) Deliver(m Message) {
	if m.Subject == "" {
		var err error
		if m.Subject, err = r.bus.subjects.of(m.Data); err != nil {
			r.bus.ignore(r.bus.subjects.refresh(), err)
			return
		}
	}
	r.bus.dispatcher.dispatch(&m)
}

// Connected reports that the Transport now receives every message. Call it after
// each successful attempt to connect. The instance then refreshes, in case it
// missed an event.
func (r Receiver) Connected() {
	b := r.bus
	b.mu.Lock()
	b.connected, b.cause = true, nil
	b.mu.Unlock()
	b.connects.Add(1)
	r.log.Info("connected to the bus", "id", b.id)
	b.refreshes.add()
}

// Disconnected reports that the connection was lost, or that an attempt to connect
// failed. The cause is returned by [Bus.Err], and each kind is logged once in an outage. So
// it must not be nil or contain credentials.
func (r Receiver) Disconnected(cause error) {
	b := r.bus
	b.mu.Lock()
	if b.cause == nil {
		b.outages.Add(1)
		b.logged = nil
	}
	b.connected, b.cause = false, cause
	isNew := b.logged.Add(cause)
	b.mu.Unlock()
	if isNew {
		r.log.Warn("not connected to the bus; still trying", "error", cause)
	}
}
