// Package bus carries events between the instances of a fleet over NATS, in
// the shapes and with the destination patterns of Spring Cloud Bus.
//
// Its main use is the refresh event, a hint to fetch configuration again. An
// instance that misses one catches up by itself: it refreshes whenever it
// connects, it retries a refresh that failed, and the fleet repeats recent
// events for those who did not hear them. Events of your own go through a
// [Topic], and are delivered at most once.
package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

// Errors to branch on.
var (
	// ErrDisconnected means that no bus server confirmed the operation.
	ErrDisconnected = errors.New("bus: not connected")
	// ErrDestination means that a destination is not a valid pattern.
	ErrDestination = errors.New("bus: invalid destination")
)

const flushTimeout = 5 * time.Second

// Options are the collaborators of a [Bus]. All are optional.
type Options struct {
	// Refresh fetches configuration again. It returns the version now held,
	// also when it fails or refuses what it fetched. Calls never overlap, and
	// the events that arrive during one are answered together by the next. A
	// call that fails is repeated, at growing intervals of up to a minute. Its
	// error goes to the sender of the event and to the hooks, and is not logged.
	//
	// Without it the bus sends refresh events but acknowledges none.
	Refresh func(ctx context.Context) (version string, err error)
	Logger  *slog.Logger
	Hooks   Hooks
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
	link     link
	options  Options
	log      *slog.Logger

	refreshes refreshQueue
	reminders *reminders

	connects, outages    atomic.Uint64
	overflows, malformed atomic.Uint64
	overLimit            atomic.Uint64 // subscriptions refused as too many

	ctx    context.Context // ends at Close
	cancel context.CancelFunc
	work   sync.WaitGroup

	mu    sync.Mutex
	cause error // of the latest failure to connect
}

// Connect joins the bus. If no server can be reached it still succeeds, and
// keeps trying until [Bus.Close]; [Bus.Err] tells. It fails if the settings
// are invalid, or if the first attempt ends in refused credentials or an
// untrusted certificate.
func Connect(s Settings, o Options) (*Bus, error) {
	if err := s.Validate(); err != nil {
		return nil, fmt.Errorf("bus: %w", err)
	}
	b := &Bus{
		id:        cmp.Or(s.ID, NewID("application", 0)),
		subjects:  subjects(cmp.Or(s.Subject, DefaultSubject)),
		options:   o,
		log:       cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		refreshes: refreshQueue{wake: make(signal, 1)},
		reminders: newReminders(),
		link:      link{tried: make(signal, 1), ended: make(signal, 1), subs: map[*subscription]*nats.Subscription{}},
	}
	b.aliases = aliases(b.id, s.Names)
	b.ctx, b.cancel = context.WithCancel(context.Background())
	if err := b.open(s); err != nil {
		b.Close()
		return nil, fmt.Errorf("bus: connect to %s: %w", s.hosts(), err)
	}
	if o.Refresh != nil {
		b.work.Go(b.refreshLoop)
	}
	b.work.Go(b.remindLoop)
	b.work.Go(func() { b.redialLoop(s) })
	return b, nil
}

func (b *Bus) enter() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ctx.Err() != nil {
		return false
	}
	b.work.Add(1)
	return true
}

// send returns once a server has the message.
func (b *Bus) send(ctx context.Context, subject string, data []byte) error {
	conn := b.conn()
	before := conn.LastError()
	if err := conn.Publish(subject, data); err != nil {
		return cmp.Or(b.Err(), fmt.Errorf("bus: %w", err))
	}
	if err := b.flush(ctx, conn); err != nil {
		return err
	}
	return forbidden(conn, before, "Publish", subject)
}

// forbidden is for after a flush: a server that forbids a subject says so, and
// then confirms the flush. before is the connection's last error beforehand.
func forbidden(conn *nats.Conn, before error, action, subject string) error {
	if err := conn.LastError(); errors.Is(err, nats.ErrPermissionViolation) && !errors.Is(err, before) &&
		strings.Contains(err.Error(), action+" to "+strconv.Quote(subject)) {
		return fmt.Errorf("bus: %w", err)
	}
	return nil
}

// hopeless reports whether a message that failed so would fail again.
func hopeless(err error) bool {
	return errors.Is(err, nats.ErrPermissionViolation) && !errors.Is(err, ErrDisconnected) || errors.Is(err, nats.ErrMaxPayload)
}

func (b *Bus) flush(ctx context.Context, conn *nats.Conn) error {
	if err := b.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	if err := conn.FlushWithContext(ctx); err != nil {
		return fmt.Errorf("%w: %w", ErrDisconnected, err)
	}
	return nil
}

// ID returns the id that this instance has on the bus.
func (b *Bus) ID() string { return b.id }

// Err returns nil while the bus is connected, and otherwise
// [ErrDisconnected] with the reason.
func (b *Bus) Err() error {
	conn := b.conn()
	if conn.IsConnected() {
		return nil
	}
	last := conn.LastError()
	b.mu.Lock()
	defer b.mu.Unlock()
	if cause := cmp.Or(b.cause, last); cause != nil {
		return fmt.Errorf("%w: %w", ErrDisconnected, cause)
	}
	return ErrDisconnected
}

// Stats returns the counters as they stand.
func (b *Bus) Stats() Stats {
	sent, received := b.link.totals()
	return Stats{
		Reconnects: max(b.connects.Load(), 1) - 1, // nats.go counts failed logins too
		Sent:       sent,
		Received:   received,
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
	if conn := b.conn(); conn != nil {
		conn.Close()
	}
}

// A signal wakes one goroutine, however often it is raised meanwhile.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
