// Package broker holds what the transports for RabbitMQ and Kafka share: the loop
// that keeps one connection open, and their TLS settings.
package broker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/internal/timing"
)

const (
	// Timeout limits an attempt to connect, and the wait for a sign of life.
	Timeout = 10 * time.Second

	maxMessage    = 1 << 20
	minRedialWait = 250 * time.Millisecond
	maxRedialWait = 5 * time.Second
	// A connection that ends sooner than this does not reset the backoff. Each new
	// one causes a refresh.
	stableAfter = 15 * time.Second
)

// A Conn is one connection to a broker, already subscribed to the fleet's messages.
type Conn interface {
	// Receive calls deliver with each message, until the connection breaks or ctx
	// ends. It returns the reason.
	Receive(ctx context.Context, deliver func(data []byte)) error
	// Publish is that of [bus.Transport].
	Publish(ctx context.Context, m bus.Message) error
	// Close drops what has not been sent.
	Close()
}

// Permanent marks an error that another attempt to connect would not fix.
func Permanent(err error) error { return permanentError{err} }

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// A Transport is a [bus.Transport] that replaces its connection whenever it breaks.
type Transport struct {
	name string
	dial func(context.Context, bus.Settings) (Conn, error)

	conn    atomic.Pointer[Conn] // nil while disconnected
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// New returns a Transport that connects with dial, whose context limits only the
// attempt. name stands for the broker in errors.
func New(name string, dial func(context.Context, bus.Settings) (Conn, error)) *Transport {
	return &Transport{name: name, dial: dial}
}

// Open implements [bus.Transport].
func (t *Transport) Open(s bus.Settings, r bus.Receiver) error {
	ctx, cancel := context.WithCancel(context.Background())
	conn, err := t.connect(ctx, s)
	if isPermanent(err) {
		cancel()
		return err
	}
	t.cancel = cancel
	t.report(r, conn, err)
	t.running.Go(func() { t.run(ctx, s, r, conn) })
	return nil
}

func isPermanent(err error) bool {
	return errors.As(err, new(permanentError)) || isUntrusted(err)
}

func (t *Transport) connect(ctx context.Context, s bus.Settings) (Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	conn, err := t.dial(ctx, s)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", t.name, err)
	}
	return conn, nil
}

// report makes conn the connection in use or, after an error, none.
func (t *Transport) report(r bus.Receiver, conn Conn, err error) {
	if err != nil {
		t.conn.Store(nil)
		r.Disconnected(err)
		return
	}
	t.conn.Store(&conn)
	r.Connected()
}

// run receives from conn, if it is not nil, and then from each new connection.
func (t *Transport) run(ctx context.Context, s bus.Settings, r bus.Receiver, conn Conn) {
	backoff := timing.Backoff{First: minRedialWait, Max: maxRedialWait, Jitter: -0.25}
	for failures := 1; ; failures++ {
		if conn != nil {
			since := time.Now()
			err := conn.Receive(ctx, func(data []byte) { r.Deliver(bus.Message{Data: data}) })
			if ctx.Err() == nil {
				t.report(r, nil, fmt.Errorf("%s: %w", t.name, err))
			}
			conn.Close()
			if time.Since(since) > stableAfter {
				failures = 1
			}
		}
		if !timing.Sleep(ctx, backoff.Delay(failures)) {
			return
		}
		var err error
		conn, err = t.connect(ctx, s)
		if ctx.Err() == nil {
			t.report(r, conn, err)
		}
	}
}

// Publish implements [bus.Transport].
func (t *Transport) Publish(ctx context.Context, m bus.Message) error {
	if len(m.Data) > maxMessage {
		return fmt.Errorf("%w: the event has %d bytes, and the limit is %d", bus.ErrRejected, len(m.Data), maxMessage)
	}
	conn := t.conn.Load()
	if conn == nil {
		return errors.New("the connection was lost")
	}
	return (*conn).Publish(ctx, m)
}

// Close implements [bus.Transport].
func (t *Transport) Close() {
	t.cancel()
	t.running.Wait()
}
