// Package bus carries events between the instances of a fleet, with the JSON
// format and the destination patterns of Spring Cloud Bus. It uses NATS, or any
// other broker through a [Transport]. With those of packages rabbitmq and kafka,
// it shares one bus with Spring's services.
//
// Its main use is the refresh event, a hint to fetch configuration again. An
// instance that misses one catches up by itself: it refreshes whenever it
// connects, it retries a refresh that failed, and the fleet repeats recent
// events for instances that missed them. Events of your own go through a
// [Topic], and are delivered at most once.
package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/internal/telemetry/causes"
)

// Errors that callers can test for with errors.Is.
var (
	// ErrDisconnected means that no bus server confirmed the operation.
	ErrDisconnected = errors.New("bus: not connected")
	// ErrDestination means that a destination is not a valid pattern.
	ErrDestination = errors.New("bus: invalid destination")
	// ErrRejected means that the broker refused a message or a subscription, and
	// would refuse it again: it is too large, or not permitted.
	ErrRejected = errors.New("bus: rejected")
)

// confirmTimeout limits the wait for the broker to confirm an operation.
const confirmTimeout = 5 * time.Second

// Options are the collaborators of a [Bus]. All are optional.
type Options struct {
	// Refresh fetches configuration again. It returns the version now in use,
	// also when it fails or refuses what it fetched. Calls never overlap, and
	// the events that arrive during one are answered together by the next. A
	// call that fails is repeated, at growing intervals of up to a minute. Its
	// error goes to the sender of the event and to the hooks, and is not logged.
	//
	// Without it the bus sends refresh events but acknowledges none.
	Refresh func(ctx context.Context) (version string, err error)
	// Transport connects to the broker. Nil means NATS. A Transport serves one Bus,
	// which opens and closes it.
	Transport Transport
	Logger    *slog.Logger
	Hooks     Hooks
}

// Hooks observe a [Bus]. They must not block.
type Hooks struct {
	// Heard is called once for each refresh event, whatever its destination,
	// this instance's own included.
	Heard func(Event)
	// Refreshed is called after each call of [Options.Refresh].
	Refreshed func(version string, took time.Duration, err error)
}

// Stats is a snapshot of a bus's counters.
type Stats struct {
	Reconnects uint64
	Sent       uint64 // messages of every kind
	Received   uint64
	Overflows  uint64 // times that a subscriber fell behind and lost messages
	Malformed  uint64 // messages that could not be read
}

// A Bus is one instance's connection. It is safe for concurrent use.
type Bus struct {
	id       string
	aliases  []string // what destinations are matched against
	subjects subjects
	acks     AckSettings
	options  Options
	log      *slog.Logger

	transport      Transport
	closeTransport func() // does nothing the second time
	router         router
	dispatcher     dispatcher

	refreshes refreshQueue
	reminders *reminders

	connects, outages    atomic.Uint64
	overflows, malformed atomic.Uint64
	sent, received       atomic.Uint64

	ctx    context.Context // ends at Close
	cancel context.CancelFunc
	work   sync.WaitGroup

	mu        sync.Mutex
	connected bool
	cause     error // of the latest failure to connect
	logged    causes.Seen
}

// Connect joins the bus. If no server can be reached it still succeeds, and
// keeps trying until [Bus.Close]; [Bus.Err] reports the state. It fails if the
// settings are invalid, or if the first attempt ends in refused credentials or
// an untrusted certificate.
func Connect(s Settings, o Options) (*Bus, error) {
	validate := s.Validate
	if o.Transport != nil {
		validate = s.validateSubject
	}
	if err := validate(); err != nil {
		return nil, fmt.Errorf("bus: %w", err)
	}
	s.ID, s.Subject = cmp.Or(s.ID, NewID("application", 0)), cmp.Or(s.Subject, DefaultSubject)
	b := &Bus{
		id:        s.ID,
		aliases:   aliases(s.ID, s.Names),
		subjects:  subjects(s.Subject),
		acks:      s.Acks,
		options:   o,
		log:       cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		refreshes: refreshQueue{wake: make(signal, 1)},
		reminders: newReminders(),
	}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	b.dispatcher = dispatcher{bus: b, queues: map[*queue]struct{}{}}
	b.transport, b.router = o.Transport, &b.dispatcher
	if o.Transport == nil {
		n := newNATSTransport()
		b.transport, b.router = n, n
	}
	b.closeTransport = sync.OnceFunc(b.transport.Close)

	// Events wait until Open has returned, since handling one may publish.
	opened := make(chan struct{})
	for _, subject := range []string{b.subjects.refresh(), b.subjects.reminder()} {
		_, _ = b.subscribe(subject, func(m Message) error { // only a connected broker can refuse
			select {
			case <-opened:
				return b.receive(m)
			case <-b.ctx.Done():
				return nil
			}
		})
	}
	if err := b.transport.Open(s, Receiver{bus: b, log: b.log}); err != nil {
		b.closeTransport = func() {}
		b.Close()
		return nil, fmt.Errorf("bus: %w", err)
	}
	close(opened)
	if o.Refresh != nil {
		b.work.Go(b.refreshLoop)
	}
	b.work.Go(b.remindLoop)
	return b, nil
}

// shared reports whether Spring's services may be on this bus. They receive every
// message, refresh for each repeat of an event, and send no receipts.
func (b *Bus) shared() bool { return b.options.Transport != nil }

// addWork adds one to b.work, unless the bus is closed.
func (b *Bus) addWork() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ctx.Err() != nil {
		return false
	}
	b.work.Add(1)
	return true
}

// publish sends m. Its error is [ErrRejected] or [ErrDisconnected].
func (b *Bus) publish(ctx context.Context, m Message) error {
	if err := b.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	err := b.transport.Publish(ctx, m)
	if errors.Is(err, ErrRejected) {
		return err
	}
	b.sent.Add(1)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrDisconnected, err)
	}
	return nil
}

// ID returns the id that this instance has on the bus.
func (b *Bus) ID() string { return b.id }

// Err returns nil while the bus is connected, and otherwise
// [ErrDisconnected] with the reason.
func (b *Bus) Err() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.cause != nil:
		return fmt.Errorf("%w: %w", ErrDisconnected, b.cause)
	case !b.connected || b.ctx.Err() != nil:
		return ErrDisconnected
	}
	return nil
}

// Ping is [Bus.Err] after a round trip to the server, which on NATS finds a dead
// connection long before the heartbeat does.
func (b *Bus) Ping(ctx context.Context) error {
	err := b.Err()
	if n, ok := b.transport.(*natsTransport); ok && err == nil {
		return flush(ctx, n.conn.Load())
	}
	return err
}

// Stats returns the current counters.
func (b *Bus) Stats() Stats {
	return Stats{
		Reconnects: max(b.connects.Load(), 1) - 1,
		Sent:       b.sent.Load(),
		Received:   b.received.Load(),
		Overflows:  b.overflows.Load(),
		Malformed:  b.malformed.Load(),
	}
}

// Close leaves the bus. It cancels a running refresh and running handlers and
// waits for them, so it must not be called from one.
func (b *Bus) Close() {
	b.mu.Lock()
	b.cancel()
	b.mu.Unlock()
	b.work.Wait()
	b.closeTransport()
}

// A signal wakes one goroutine, however often it is notified in the meantime.
type signal chan struct{}

func (s signal) notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}
