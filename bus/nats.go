package bus

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/virga/virga/internal/timing"
)

const (
	pingInterval  = 5 * time.Second // the third unanswered ping closes the connection
	reconnectWait = 250 * time.Millisecond
	maxRedialWait = 15 * time.Second
	// callbackLag is the time that nats.go needs to call the error handler with an
	// error that it has already read.
	callbackLag = 100 * time.Millisecond
)

// natsTransport is the default [Transport], and its own [router].
//
// nats.go reconnects by itself, except after a server error that it does not know.
// Then it closes the connection permanently, and natsTransport dials another.
type natsTransport struct {
	settings Settings
	receiver Receiver

	conn      atomic.Pointer[nats.Conn] // nil before Open
	opened    atomic.Bool               // Open has succeeded
	overLimit atomic.Uint64             // subscriptions refused as too many
	attempted chan error                // the result of the first attempt to connect
	closed    signal                    // nats.go has closed the connection

	ctx    context.Context // ends at Close
	cancel context.CancelFunc
	redial sync.WaitGroup

	mu   sync.Mutex // held to subscribe, and to replace conn
	subs map[*natsSubscription]struct{}
}

// A natsSubscription lasts until it is stopped, over any number of connections.
type natsSubscription struct {
	subject string
	handle  nats.MsgHandler
	current *nats.Subscription
}

func newNATSTransport() *natsTransport {
	n := &natsTransport{attempted: make(chan error, 1), closed: make(signal, 1), subs: map[*natsSubscription]struct{}{}}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	return n
}

func (n *natsTransport) Open(s Settings, r Receiver) error {
	r.log = r.log.With("servers", s.hosts())
	n.settings, n.receiver = s, r
	err := s.checkCredentialsFile()
	if err == nil {
		err = n.dial()
	}
	if err == nil {
		err = permanentFailure(<-n.attempted)
	}
	if err != nil {
		n.Close()
		return fmt.Errorf("connect to %s: %w", s.hosts(), err)
	}
	n.opened.Store(true)
	n.redial.Go(n.redialLoop)
	return nil
}

func (n *natsTransport) Close() {
	n.cancel()
	n.redial.Wait()
	if conn := n.conn.Load(); conn != nil {
		conn.Close()
	}
}

// dial moves the subscriptions to a new connection, which may still be trying to
// reach a server.
func (n *natsTransport) dial() error {
	installed := make(chan struct{}) // callbacks wait until the connection is in use
	defer close(installed)
	attempted := func(err error) {
		select {
		case n.attempted <- err:
		default:
		}
	}
	connected := func(conn *nats.Conn) {
		<-installed
		_ = flush(n.ctx, conn) // the server then has the subscriptions; a failure gets its own callback
		n.receiver.Connected()
		attempted(nil)
	}
	failed := func(conn *nats.Conn, err error) {
		<-installed
		err = cmp.Or(err, conn.LastError(), nats.ErrDisconnected)
		if n.opened.Load() || permanentFailure(err) == nil { // otherwise Open returns it
			n.receiver.Disconnected(err)
		}
		attempted(err)
	}
	conn, err := nats.Connect(strings.Join(n.settings.URLs, ","), append(n.settings.security(n.receiver.log),
		nats.Name(n.settings.ID),
		nats.RetryOnFailedConnect(true),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(reconnectWait),
		nats.ReconnectJitter(reconnectWait, 4*reconnectWait),
		nats.ReconnectBufSize(-1), // or a publish while offline would seem to succeed
		nats.PingInterval(pingInterval),
		nats.FlusherTimeout(confirmTimeout),
		nats.NoCallbacksAfterClientClose(),
		nats.ConnectHandler(connected),
		nats.ReconnectHandler(connected),
		nats.DisconnectErrHandler(failed),
		nats.ReconnectErrHandler(failed),
		nats.ClosedHandler(func(conn *nats.Conn) {
			failed(conn, nil)
			n.closed.notify()
		}),
		nats.ErrorHandler(n.asyncError),
	)...)
	if err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for s := range n.subs {
		s.current, _ = conn.Subscribe(s.subject, s.handle) // it fails only if conn is to be replaced too
	}
	n.conn.Store(conn)
	return nil
}

// redialLoop replaces each connection that nats.go closes. It backs off while
// they keep being closed, since each new one causes a refresh.
func (n *natsTransport) redialLoop() {
	backoff := timing.Backoff{First: reconnectWait, Max: maxRedialWait, Jitter: -0.25}
	for failures := 1; ; failures++ {
		since := time.Now()
		select {
		case <-n.ctx.Done():
			return
		case <-n.closed:
		}
		if time.Since(since) > maxRedialWait {
			failures = 1
		}
		if !timing.Sleep(n.ctx, backoff.Delay(failures)) {
			return
		}
		if err := n.dial(); err != nil { // such as a certificate file that is being replaced
			n.receiver.Disconnected(err)
			n.closed.notify()
		}
	}
}

// permanentFailure returns the part of err that a retry will not fix, if any.
func permanentFailure(err error) error {
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return untrusted
	}
	if errors.Is(err, nats.ErrAuthorization) {
		return fmt.Errorf("the credentials are missing or wrong: %w", nats.ErrAuthorization)
	}
	return nil
}

func (n *natsTransport) asyncError(_ *nats.Conn, sub *nats.Subscription, err error) {
	n.receiver.log.Warn("bus error", "error", err)
	if errors.Is(err, nats.ErrMaxSubscriptionsExceeded) {
		n.overLimit.Add(1)
	}
	if errors.Is(err, nats.ErrSlowConsumer) && sub != nil {
		n.receiver.bus.overflowed(sub.Subject)
	}
}

func (n *natsTransport) Publish(ctx context.Context, m Message) error {
	conn := n.conn.Load()
	before := conn.LastError()
	err := conn.Publish(m.Subject, m.Data)
	if errors.Is(err, nats.ErrMaxPayload) && conn.IsConnected() {
		return fmt.Errorf("%w: %w", ErrRejected, err)
	}
	if err != nil || m.BestEffort {
		return err
	}
	if err := flush(ctx, conn); err != nil {
		return err
	}
	return forbidden(conn, before, "Publish", m.Subject)
}

// subscribe returns once a server, if one is connected, has accepted or refused
// the subscription.
func (n *natsTransport) subscribe(subject string, deliver func(Message)) (stop func(), err error) {
	s := &natsSubscription{subject: subject, handle: func(m *nats.Msg) { deliver(Message{Subject: m.Subject, Data: m.Data}) }}
	stop = func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.subs, s)
		_ = s.current.Unsubscribe() // it fails only if current is nil or has ended
	}
	n.mu.Lock()
	n.subs[s] = struct{}{}
	conn := n.conn.Load()
	if conn == nil {
		n.mu.Unlock()
		return stop, nil
	}
	before, overLimit := conn.LastError(), n.overLimit.Load()
	s.current, _ = conn.Subscribe(subject, s.handle) // it fails only if conn is to be replaced
	n.mu.Unlock()

	if flush(n.receiver.bus.ctx, conn) != nil {
		return stop, nil //nolint:nilerr // connecting again renews every subscription
	}
	err = forbidden(conn, before, "Subscription", subject)
	// This refusal names no subject and is always the same value, so only the
	// error handler can tell a new one from an old one.
	if last := conn.LastError(); errors.Is(last, nats.ErrMaxSubscriptionsExceeded) {
		timing.Sleep(n.ctx, callbackLag)
		if !errors.Is(before, last) || n.overLimit.Load() != overLimit {
			err = fmt.Errorf("%w: subscribe to %s: %w", ErrRejected, subject, last)
		}
	}
	if err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

// flush waits until the server has processed everything sent on conn.
func flush(ctx context.Context, conn *nats.Conn) error {
	if !conn.IsConnected() {
		return nats.ErrDisconnected
	}
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	return conn.FlushWithContext(ctx)
}

// forbidden returns the server's refusal of an action, if any. Call it after a
// flush: a server sends the refusal, and then confirms the flush. before is the
// connection's last error before the action.
func forbidden(conn *nats.Conn, before error, action, subject string) error {
	if err := conn.LastError(); errors.Is(err, nats.ErrPermissionViolation) && !errors.Is(err, before) &&
		strings.Contains(err.Error(), action+" to "+strconv.Quote(subject)) {
		return fmt.Errorf("%w: %w", ErrRejected, err)
	}
	return nil
}
