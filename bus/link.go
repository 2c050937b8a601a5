package bus

import (
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/virga/virga/internal/timing"
)

const (
	pingInterval  = 5 * time.Second // a silent link is given up at the third
	reconnectWait = 250 * time.Millisecond
	longestRedial = 15 * time.Second
)

// A link is the connection, and what has to outlive it. nats.go reconnects by
// itself, except after a server error that it does not know: then it closes the
// connection for good, and the bus dials another.
type link struct {
	conn   atomic.Pointer[nats.Conn]
	opened atomic.Bool // Connect has succeeded
	tried  signal      // an attempt to connect has ended
	ended  signal      // nats.go has closed the connection

	mu             sync.Mutex // held to subscribe, and to replace conn
	subs           map[*subscription]*nats.Subscription
	sent, received uint64 // on earlier connections
}

func (b *Bus) conn() *nats.Conn { return b.link.conn.Load() }

func (b *Bus) open(s Settings) error {
	if err := s.checkCredentialsFile(); err != nil {
		return err
	}
	conn, err := b.dial(s)
	if err != nil {
		return err
	}
	b.link.conn.Store(conn)
	<-b.link.tried
	if err := refusal(b.Err()); err != nil {
		return err
	}
	b.link.opened.Store(true)
	for _, subject := range []string{b.subjects.refresh(), b.subjects.reminder()} {
		if _, err := b.listen(subject, b.receive); err != nil {
			return err
		}
	}
	_ = b.flush(b.ctx, conn) // if it fails, connecting again makes up for what was missed
	return nil
}

// dial returns a connection that may still be trying to reach a server.
func (b *Bus) dial(s Settings) (*nats.Conn, error) {
	connected := func(*nats.Conn) {
		b.setCause(nil)
		b.connects.Add(1)
		b.log.Info("connected to the bus", "id", b.id)
		b.refreshes.add()
		b.link.tried.raise()
	}
	failed := func(_ *nats.Conn, err error) {
		if err != nil && b.setCause(err) && (b.link.opened.Load() || refusal(err) == nil) {
			b.log.Warn("not connected to the bus; still trying", "servers", s.hosts(), "error", err)
		}
		b.link.tried.raise()
	}
	return nats.Connect(strings.Join(s.URLs, ","), append(s.security(b.log),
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
		nats.ClosedHandler(func(conn *nats.Conn) {
			failed(conn, conn.LastError())
			b.link.ended.raise()
		}),
		nats.ErrorHandler(b.asyncError),
	)...)
}

// redialLoop replaces each connection that nats.go closes. It slows down while
// they keep being closed, since each new one brings a refresh.
func (b *Bus) redialLoop(s Settings) {
	for wait := reconnectWait; ; wait = min(2*wait, longestRedial) {
		since := time.Now()
		select {
		case <-b.ctx.Done():
			return
		case <-b.link.ended:
		}
		if time.Since(since) > longestRedial {
			wait = reconnectWait
		}
		if !timing.Sleep(b.ctx, wait-rand.N(wait/4)) {
			return
		}
		conn, err := b.dial(s)
		if err != nil { // such as a certificate file that is being replaced
			b.setCause(err)
			b.link.ended.raise()
			continue
		}
		b.link.replace(conn)
		if b.flush(b.ctx, conn) == nil {
			b.refreshes.add() // for any event between connecting and subscribing
		}
	}
}

// replace moves the subscriptions to a new connection.
func (l *link) replace(conn *nats.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for s := range l.subs {
		l.subs[s], _ = conn.Subscribe(s.subject, s.deliver) // it fails only if conn is to be replaced too
	}
	old := l.conn.Swap(conn).Stats()
	l.sent, l.received = l.sent+old.OutMsgs, l.received+old.InMsgs
}

func (l *link) totals() (sent, received uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.conn.Load().Stats()
	return l.sent + s.OutMsgs, l.received + s.InMsgs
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
	if b.cause = err; first && err != nil {
		b.outages.Add(1)
	}
	return first
}

func (b *Bus) asyncError(_ *nats.Conn, sub *nats.Subscription, err error) {
	b.log.Warn("bus error", "error", err)
	if errors.Is(err, nats.ErrMaxSubscriptionsExceeded) {
		b.overLimit.Add(1)
	}
	if errors.Is(err, nats.ErrSlowConsumer) {
		b.overflows.Add(1)
		if sub != nil && sub.Subject == b.subjects.refresh() {
			b.refreshes.add()
		}
	}
}
