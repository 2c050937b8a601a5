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
	"crypto/tls"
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

const (
	pingInterval  = 5 * time.Second // a silent link is given up at the third
	reconnectWait = 250 * time.Millisecond
	flushTimeout  = 5 * time.Second
)

// Options are the collaborators of a [Bus]. All are optional.
type Options struct {
	// Refresh fetches configuration again. It returns the version now held,
	// also when it fails or refuses what it fetched. Calls never overlap, and
	// the events that arrive during one are answered together by the next. A
	// call that fails is repeated, at growing intervals of up to a minute.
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
	conn     *nats.Conn
	options  Options
	log      *slog.Logger

	refreshes refreshQueue
	reminders *reminders

	overflows, malformed atomic.Uint64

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
	return b, nil
}

func (b *Bus) open(s Settings) (err error) {
	if err := s.checkCredentialsFile(); err != nil {
		return err
	}
	tried := make(signal, 1)
	var opened atomic.Bool
	connected := func(*nats.Conn) {
		b.setCause(nil)
		b.log.Info("connected to the bus", "id", b.id)
		b.refreshes.add()
		tried.raise()
	}
	failed := func(_ *nats.Conn, err error) {
		if err != nil && b.setCause(err) && (opened.Load() || refusal(err) == nil) {
			b.log.Warn("not connected to the bus; still trying", "servers", s.hosts(), "error", err)
		}
		tried.raise()
	}
	b.conn, err = nats.Connect(strings.Join(s.URLs, ","), append(s.security(),
		nats.Name(b.id),
		nats.RetryOnFailedConnect(true),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(reconnectWait),
		nats.ReconnectJitter(reconnectWait, 4*reconnectWait),
		nats.ReconnectBufSize(-1), // or a publish while offline would seem to succeed
		nats.PingInterval(pingInterval),
		nats.FlusherTimeout(flushTimeout),
		nats.NoCallbacksAfterClientClose(),
		nats.ConnectHandler(connected),
		nats.ReconnectHandler(connected),
		nats.DisconnectErrHandler(failed),
		nats.ReconnectErrHandler(failed),
		nats.ErrorHandler(b.asyncError),
	)...)
	if err != nil {
		return err
	}
	<-tried
	if err := refusal(b.Err()); err != nil {
		return err
	}
	opened.Store(true)
	for _, subject := range []string{b.subjects.refresh(), b.subjects.reminder()} {
		if _, err := b.listen(subject, b.receive); err != nil {
			return err
		}
	}
	_ = b.flush(b.ctx) // if it fails, connecting again makes up for what was missed
	return nil
}

// refusal returns the part of err that trying again will not mend, if any.
func refusal(err error) error {
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return untrusted
	}
	if errors.Is(err, nats.ErrAuthorization) {
		return fmt.Errorf("the credentials are missing or wrong: %w", nats.ErrAuthorization)
	}
	return nil
}

// setCause reports whether err begins an outage.
func (b *Bus) setCause(err error) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	first := b.cause == nil
	b.cause = err
	return first
}

func (b *Bus) asyncError(_ *nats.Conn, sub *nats.Subscription, err error) {
	b.log.Warn("bus error", "error", err)
	if errors.Is(err, nats.ErrSlowConsumer) {
		b.overflows.Add(1)
		if sub != nil && sub.Subject == b.subjects.refresh() {
			b.refreshes.add()
		}
	}
}

// listen subscribes so that Close waits for a running handler, and a panic
// costs one message.
func (b *Bus) listen(subject string, handle func(*nats.Msg) error) (*nats.Subscription, error) {
	return b.conn.Subscribe(subject, func(m *nats.Msg) {
		if !b.enter() {
			return
		}
		defer b.work.Done()
		defer func() {
			if p := recover(); p != nil {
				b.log.Error("bus event handler panicked", "panic", p)
			}
		}()
		if err := handle(m); err != nil {
			b.malformed.Add(1)
			b.log.Warn("ignored a bus message", "subject", m.Subject, "error", err)
		}
	})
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
	before := b.conn.LastError()
	if err := b.conn.Publish(subject, data); err != nil {
		return cmp.Or(b.Err(), fmt.Errorf("bus: %w", err))
	}
	if err := b.flush(ctx); err != nil {
		return err
	}
	// A server that forbids the subject says so, and then confirms the flush.
	if err := b.conn.LastError(); errors.Is(err, nats.ErrPermissionViolation) && !errors.Is(err, before) &&
		strings.Contains(err.Error(), "Publish to "+strconv.Quote(subject)) {
		return fmt.Errorf("bus: %w", err)
	}
	return nil
}

func (b *Bus) flush(ctx context.Context) error {
	if err := b.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	if err := b.conn.FlushWithContext(ctx); err != nil {
		return fmt.Errorf("%w: %w", ErrDisconnected, err)
	}
	return nil
}

// ID returns the id that this instance has on the bus.
func (b *Bus) ID() string { return b.id }

// Err returns nil while the bus is connected, and otherwise
// [ErrDisconnected] with the reason.
func (b *Bus) Err() error {
	if b.conn.IsConnected() {
		return nil
	}
	last := b.conn.LastError()
	b.mu.Lock()
	defer b.mu.Unlock()
	if cause := cmp.Or(b.cause, last); cause != nil {
		return fmt.Errorf("%w: %w", ErrDisconnected, cause)
	}
	return ErrDisconnected
}

// Stats returns the counters as they stand.
func (b *Bus) Stats() Stats {
	s := b.conn.Stats()
	return Stats{
		Reconnects: s.Reconnects,
		Sent:       s.OutMsgs,
		Received:   s.InMsgs,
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
	if b.conn != nil {
		b.conn.Close()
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
