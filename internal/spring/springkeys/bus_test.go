package springkeys_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/springkeys"
)

func readBus(t *testing.T, text string, environ ...string) (springkeys.BusConfig, error) {
	t.Helper()
	s, err := configcenter.Parse("a.yml", text, environ...)
	if err != nil {
		t.Fatal(err)
	}
	return springkeys.Read(s, func(r *springkeys.Reader) springkeys.BusConfig { return springkeys.Bus(r, "shop", 8001) })
}

func TestBus(t *testing.T) {
	c, err := readBus(t, "spring.cloud.config.name: shop, common", "VIRGA_BUS_URL=nats://a:4222, b:4222")
	if err != nil || !c.Enabled || !c.Refresh || !strings.HasPrefix(c.Client.ID, "shop:8001:") ||
		!slices.Equal(c.Client.URLs, []string{"nats://a:4222", "b:4222"}) || !slices.Equal(c.Client.Names, []string{"shop", "common"}) {
		t.Errorf("got %+v, %v", c, err)
	}
	for _, text := range []string{"", "virga.bus.url: a\nspring.cloud.bus.enabled: false"} {
		if c, err := readBus(t, text); c.Enabled || err != nil {
			t.Errorf("%q: %+v, %v", text, c, err)
		}
	}
	for text, want := range map[string]string{
		"virga.bus.url: amqp://u:s3cret@a":                    "a.yml:1: virga.bus.url",
		"virga.bus.url: a\nspring.cloud.bus.destination: a b": "a.yml:2: spring.cloud.bus.destination",
		"virga.bus: {url: a, password: s3cret}":               "needs a user name",
	} {
		if _, err := readBus(t, text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestBindingAndAckKeysApplyOnlyToABroker(t *testing.T) {
	const text = `
spring.cloud.bus: {destination: fleet, ack: {enabled: false, destination-service: audit}}
spring.cloud.stream.bindings.springCloudBusInput.destination: bound
`
	if c, err := readBus(t, text); err != nil || c.Client.Subject != "bound" || !c.Client.Acks.Off || c.Client.Acks.Destination != "audit" {
		t.Errorf("got %+v, %v", c, err)
	}
	if c, err := readBus(t, text, "VIRGA_BUS_URL=a"); err != nil || c.Client.Subject != "fleet" || c.Client.Acks.Off {
		t.Errorf("on NATS: got %+v, %v", c, err)
	}
}
