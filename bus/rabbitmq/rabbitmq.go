// Package rabbitmq runs the bus on RabbitMQ, on the exchange that Spring Cloud
// Bus uses, so that one refresh reaches Java and Go services alike.
//
// A service lists [Module] in its App. Any other program passes the result of [New]
// to [bus.Connect].
package rabbitmq

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/bus/internal/broker"
)

// Settings say how to reach a cluster.
type Settings struct {
	// Addresses are its nodes, as host:port. They are tried in order.
	Addresses []string
	// Username and Password are "guest" if empty.
	Username, Password string
	// VirtualHost is "/" if empty.
	VirtualHost string
	// TLS turns TLS on, unless it is nil.
	TLS *TLS
}

// TLS says how to secure the connection:
//
//   - CAFile holds the authorities to trust in place of the system's.
//   - CertFile and KeyFile hold a client certificate.
//   - MinVersion is that of [crypto/tls.Config].
//
// Each file is given by its name or as PEM text, and is read again for each
// connection. The broker's certificate and host name are always verified.
type TLS = broker.TLS

// New returns a transport for one bus. It contacts nothing yet.
//
// The bus's subject names a topic exchange, which is declared if it is missing.
// Each connection has a queue of its own, which the broker deletes with it.
func New(s Settings) bus.Transport {
	return broker.New("RabbitMQ at "+strings.Join(s.Addresses, ","), s.dial)
}

// dial connects to the first node that accepts.
func (s Settings) dial(ctx context.Context, member bus.Settings) (broker.Conn, error) {
	if len(s.Addresses) == 0 {
		return nil, broker.Permanent(errors.New("there is no address"))
	}
	var failures []error
	for i, address := range s.Addresses {
		// A silent node must leave time for the others.
		deadline, _ := ctx.Deadline()
		share, cancel := context.WithTimeout(ctx, time.Until(deadline)/time.Duration(len(s.Addresses)-i))
		c, err := s.dialNode(share, address, member)
		cancel()
		if err == nil {
			return c, nil
		}
		if isRefusal(err) {
			return nil, broker.Permanent(err)
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

func (s Settings) dialNode(ctx context.Context, address string, member bus.Settings) (*conn, error) {
	secure, err := broker.Config(s.TLS)
	if err != nil {
		return nil, err
	}
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	// The library takes no context, so closing the socket is what ends its waits.
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()

	scheme := "amqp://"
	if secure != nil {
		scheme = "amqps://"
	}
	properties := amqp.NewConnectionProperties()
	properties.SetClientConnectionName(member.ID)
	c := &conn{socket: socket, exchange: member.Subject}
	c.amqp, err = amqp.DialConfig(scheme+address, amqp.Config{
		SASL:            []amqp.Authentication{&amqp.PlainAuth{Username: cmp.Or(s.Username, "guest"), Password: cmp.Or(s.Password, "guest")}},
		Vhost:           cmp.Or(s.VirtualHost, "/"),
		Heartbeat:       broker.Timeout,
		TLSClientConfig: secure,
		Properties:      properties,
		Dial:            func(string, string) (net.Conn, error) { return timedWrites{socket}, nil },
	})
	if err == nil {
		err = c.subscribe()
	}
	if err != nil {
		_ = socket.Close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	return c, nil
}

// subscribe makes a queue that gets every message on the exchange. It is named as
// Spring's are, so that the same permissions cover it.
func (c *conn) subscribe() error {
	c.blockings = c.amqp.NotifyBlocked(make(chan amqp.Blocking, 1))
	channel, err := c.findExchange()
	if err != nil {
		return fmt.Errorf("exchange %s: %w", c.exchange, err)
	}
	c.closed = channel.NotifyClose(make(chan *amqp.Error, 1))
	const durable, autoDelete, exclusive, autoAck = false, true, true, true
	queue := c.exchange + ".anonymous." + rand.Text()[:22]
	if _, err := channel.QueueDeclare(queue, durable, autoDelete, exclusive, false, nil); err != nil {
		return err
	}
	if err := channel.QueueBind(queue, "#", c.exchange, false, nil); err != nil {
		return err
	}
	c.bind = func() error { return channel.QueueBind(queue, "#", c.exchange, true, nil) }
	c.deliveries, err = channel.Consume(queue, "", autoAck, exclusive, false, false, nil)
	return err
}

// findExchange returns a channel once the exchange exists. It declares only a
// missing one, since a user may be permitted to use it but not to declare it.
func (c *conn) findExchange() (*amqp.Channel, error) {
	const durable = true
	channel, err := c.amqp.Channel()
	if err != nil {
		return nil, err
	}
	err = channel.ExchangeDeclarePassive(c.exchange, amqp.ExchangeTopic, durable, false, false, false, nil)
	if !hasCode(err, amqp.NotFound) {
		return channel, err
	}
	if channel, err = c.amqp.Channel(); err != nil { // an error closes a channel
		return nil, err
	}
	return channel, channel.ExchangeDeclare(c.exchange, amqp.ExchangeTopic, durable, false, false, false, nil)
}

// isRefusal reports whether every node would give the same answer again.
func isRefusal(err error) bool {
	// The library returns ErrVhost if the connection broke with no answer.
	return (hasCode(err, amqp.AccessRefused) || hasCode(err, amqp.NotAllowed)) && !errors.Is(err, amqp.ErrVhost)
}

func hasCode(err error, code int) bool {
	e, ok := errors.AsType[*amqp.Error](err)
	return ok && e.Code == code
}

// timedWrites fails a write to a broker that has stopped reading.
type timedWrites struct{ net.Conn }

func (c timedWrites) Write(p []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(broker.Timeout)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}
