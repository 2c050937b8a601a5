package bus

import (
	"errors"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/bus/bustest"
	"github.com/virga/virga/bus/rabbitmq"
	"github.com/virga/virga/internal/test/testkit"
)

func TestRabbitMQ(t *testing.T) {
	t.Parallel()
	s, module := startRabbit(t), rabbitmq.Module()
	as := func(user string) string {
		return "spring.rabbitmq.addresses=amqp://" + user + ":s3cret@" + s.addr + "/fleet"
	}

	t.Run("suite", func(t *testing.T) {
		r := newRelay(t, s.addr)
		settings := rabbitmq.Settings{Addresses: []string{r.addr}, Username: "shop", Password: "s3cret", VirtualHost: "fleet"}
		bustest.Run(t, bustest.Harness{New: func(*testing.T) bus.Transport { return rabbitmq.New(settings) }, Interrupt: r.interrupt})
	})

	t.Run("silence", func(t *testing.T) {
		r := newRelay(t, s.addr)
		testSilence(t, r, join(t, module, newFleet(), "spring.rabbitmq.addresses=shop:s3cret@"+r.addr+"/fleet"), join(t, module, newFleet(), as("shop")))
	})

	t.Run("logins", func(t *testing.T) {
		secure := "spring.rabbitmq.addresses=amqps://shop:s3cret@" + s.tlsAddr + "/fleet"
		testLogins(t, module, map[string]login{
			"second node": {keys: []string{"spring.rabbitmq.addresses=shop:s3cret@" + testkit.FreeAddr(t) + "/fleet," + s.addr}},
			"TLS":         {keys: []string{secure, "virga.bus.tls.ca-file=" + s.authority}},
			"TLS bundle": {keys: []string{
				secure, "spring.rabbitmq.ssl.bundle=mq", "spring.ssl.bundle.pem.mq.truststore.certificate=file:" + s.authority,
			}},
			"untrusted":       {[]string{secure}, "certificate"},
			"wrong password":  {[]string{"spring.rabbitmq.addresses=shop:not-s3cret@" + s.addr + "/fleet"}, "password"},
			"no virtual host": {[]string{"spring.rabbitmq.addresses=shop:s3cret@" + s.addr + "/other"}, "other"},
			"cannot declare":  {[]string{as("member")}, "ACCESS_REFUSED"},
		})
	})

	t.Run("an existing exchange needs no permission to declare", func(t *testing.T) {
		fleet := newFleet()
		join(t, module, fleet, as("shop"))
		expectRoundTrip(t, join(t, module, fleet, as("member")))
	})

	t.Run("a user who may not publish still receives", func(t *testing.T) {
		fleet := newFleet()
		reader := join(t, module, fleet, as("reader"))
		for range 2 {
			if err := reader.Refresh(t.Context(), "other"); !errors.Is(err, bus.ErrRejected) {
				t.Errorf("Refresh = %v, want ErrRejected", err)
			}
		}
		must(t, join(t, module, fleet, as("shop")).Refresh(t.Context(), ""))
		eventually(t, "the refresh", func() bool { return reader.refreshes.Load() == 2 })
		if stats := reader.Stats(); stats.Reconnects != 0 {
			t.Errorf("got %+v", stats)
		}
	})

	t.Run("a deleted exchange is declared again", func(t *testing.T) {
		fleet := newFleet()
		m, silent := join(t, module, fleet, as("shop")), join(t, module, fleet, as("shop"))
		admin, err := amqp.Dial("amqp://shop:s3cret@" + s.addr + "/fleet")
		must(t, err)
		defer admin.Close()
		channel, err := admin.Channel()
		must(t, err)
		must(t, channel.ExchangeDelete(fleet.Subject, false, false))
		if err := m.Refresh(t.Context(), "other"); !errors.Is(err, bus.ErrDisconnected) {
			t.Errorf("Refresh = %v, want ErrDisconnected", err)
		}
		eventually(t, "a new connection", func() bool { return m.Stats().Reconnects == 1 })
		expectRoundTrip(t, m)

		// The other has sent nothing, so the broker has given it no error.
		before := silent.Stats().Received
		eventually(t, "the other instance to receive again", func() bool {
			must(t, prices(m.Bus).Publish(t.Context(), "", priceChanged{}))
			return silent.Stats().Received > before
		})
	})

	t.Run("a refresh waits out a memory alarm", func(t *testing.T) {
		fleet := newFleet()
		sender, receiver := join(t, module, fleet, as("shop")), join(t, module, fleet, as("shop"))
		s.control(t, "set_vm_memory_high_watermark", "0")
		eventually(t, "the broker to block the sender", func() bool {
			err := prices(sender.Bus).Publish(t.Context(), "", priceChanged{})
			return err != nil && strings.Contains(err.Error(), "memory")
		})
		if err := sender.Refresh(t.Context(), ""); !errors.Is(err, bus.ErrDisconnected) {
			t.Errorf("Refresh = %v, want ErrDisconnected", err)
		}
		s.control(t, "set_vm_memory_high_watermark", "0.4")
		eventually(t, "the refresh", func() bool { return receiver.refreshes.Load() == 2 })
	})

	t.Run("beside Spring", func(t *testing.T) {
		testMixedFleet(t, module, &s.server,
			"spring.cloud.stream.default-binder=rabbit", "spring.kafka.bootstrap-servers="+testkit.FreeAddr(t),
			"spring.rabbitmq.host=127.0.0.1", "spring.rabbitmq.port="+portOf(s.addr), "spring.rabbitmq.virtual-host=fleet",
			"spring.rabbitmq.username=shop", "spring.rabbitmq.password=s3cret")
	})
}
