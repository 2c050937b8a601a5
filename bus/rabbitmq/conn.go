package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/bus/internal/broker"
)

// closeTimeout limits the wait for the broker to confirm a disconnection.
const closeTimeout = time.Second

const rebindInterval = 10 * time.Second

// A conn is one connection to a node.
type conn struct {
	socket   net.Conn
	amqp     *amqp.Connection
	exchange string

	bind       func() error // binds the queue again, and does not wait
	deliveries <-chan amqp.Delivery
	closed     <-chan *amqp.Error // why the channel of deliveries was closed
	blockings  <-chan amqp.Blocking
	blocked    atomic.Pointer[amqp.Blocking] // nil unless the broker has stopped reading

	mu        sync.Mutex
	publisher *publisher
}

// A publisher is a channel for sending. The broker closes a channel to refuse a
// message, so it is not the one for receiving.
type publisher struct {
	*amqp.Channel
	reason func() *amqp.Error // waits until the channel is closed; nil if by Close
}

func (c *conn) Receive(ctx context.Context, deliver func([]byte)) error {
	// The broker tells nobody that it has deleted an exchange, and the queue's binding with
	// it. If the exchange is still missing, binding closes the channel.
	rebind := time.NewTicker(rebindInterval)
	defer rebind.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-rebind.C:
			_ = c.bind() // a failure also ends the deliveries
		case b, open := <-c.blockings:
			if !open {
				c.blockings = nil
			}
			if b.Active {
				c.blocked.Store(&b)
			} else {
				c.blocked.Store(nil)
			}
		case d, open := <-c.deliveries:
			if !open {
				return c.whyClosed()
			}
			deliver(d.Body)
		}
	}
}

func (c *conn) whyClosed() error {
	select {
	case err := <-c.closed:
		if err != nil {
			return err
		}
	default:
	}
	return errors.New("the broker deleted this instance's queue")
}

func (c *conn) Publish(ctx context.Context, m bus.Message) error {
	// Each retry would wait in the socket, and later refresh Spring's services again.
	if b := c.blocked.Load(); b != nil {
		return fmt.Errorf("the broker takes no messages now: %s", b.Reason)
	}
	p, err := c.openPublisher()
	if err != nil {
		return err
	}
	confirmation, err := p.PublishWithDeferredConfirmWithContext(ctx, c.exchange, c.exchange, false, false,
		amqp.Publishing{ContentType: "application/json", DeliveryMode: amqp.Persistent, Body: m.Data})
	if err != nil || m.BestEffort {
		return err
	}
	if taken, err := confirmation.WaitContext(ctx); taken || err != nil {
		return err
	}
	if !p.IsClosed() {
		return fmt.Errorf("%w: a queue on exchange %s did not take the message", bus.ErrRejected, c.exchange)
	}
	reason := p.reason()
	switch {
	case reason == nil:
		return amqp.ErrClosed
	case reason.Code == amqp.AccessRefused, reason.Code == amqp.PreconditionFailed:
		return fmt.Errorf("%w: %w", bus.ErrRejected, reason)
	case reason.Code == amqp.NotFound: // the exchange was deleted, and the queue's binding with it
		_ = c.socket.Close()
	}
	return reason
}

// openPublisher returns the publisher, and replaces it if it is closed.
func (c *conn) openPublisher() (*publisher, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.publisher != nil && !c.publisher.IsClosed() {
		return c.publisher, nil
	}
	// A broker that is short of memory may send heartbeats but answer nothing.
	defer time.AfterFunc(broker.Timeout, func() { _ = c.socket.Close() }).Stop()
	channel, err := c.amqp.Channel()
	if err != nil {
		return nil, err
	}
	closed := channel.NotifyClose(make(chan *amqp.Error, 1))
	if err := channel.Confirm(false); err != nil {
		return nil, err
	}
	c.publisher = &publisher{channel, sync.OnceValue(func() *amqp.Error { return <-closed })}
	return c.publisher, nil
}

func (c *conn) Close() {
	defer time.AfterFunc(closeTimeout, func() { _ = c.socket.Close() }).Stop()
	_ = c.amqp.Close() // it fails only if the connection is already lost
}
