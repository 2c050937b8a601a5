package brokers_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/virga/virga/bus/kafka"
	"github.com/virga/virga/bus/rabbitmq"
	"github.com/virga/virga/internal/platform"
	"github.com/virga/virga/internal/platform/brokers"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// No broker listens, so the bus's error tells which one it tries.
func TestWhichBusAServiceJoins(t *testing.T) {
	addr := testkit.FreeAddr(t)
	var (
		rabbit, both = "--spring.rabbitmq.addresses=" + addr, "--spring.rabbitmq.addresses=" + addr + " --spring.kafka.bootstrap-servers=" + addr
		nats         = " --virga.bus.url=" + addr
		keyStore     = " --spring.rabbitmq.ssl.enabled=true --spring.rabbitmq.ssl.key-store=me.p12"
		on, off      = " --spring.cloud.bus.enabled=true", " --spring.cloud.bus.enabled=false"
		binder       = " --spring.cloud.stream.default-binder="

		onlyRabbit, onlyKafka = []service.Module{rabbitmq.Module()}, []service.Module{kafka.Module()}
		command               = brokers.Modules()
	)
	for _, c := range []struct {
		modules     []service.Module
		flags, want string
	}{
		{nil, both + keyStore, "no bus"},
		{nil, "--spring.rabbitmq.host=${UNSET}", "no bus"},
		{nil, on, "no bus"},
		{nil, both + on + nats, "nats:"},
		{nil, both + on + binder + "rocketmq", "no bus"},
		{nil, rabbit + on, `import "github.com/virga/virga/bus/rabbitmq" and add rabbitmq.Module()`},
		{onlyRabbit, both + on + binder + "kafka", `import "github.com/virga/virga/bus/kafka"`},
		{onlyRabbit, "", "no bus"},
		{onlyRabbit, rabbit + on + binder + "rabbitmq", "write rabbit"},
		{onlyRabbit, rabbit + on + binder + "rabbit1 --spring.cloud.stream.binders.rabbit1.type=rabbit", "connect to RabbitMQ"},
		{onlyRabbit, rabbit + on + " --spring.cloud.bus.destination=a..b", "spring.cloud.bus.destination"},
		{onlyRabbit, both, "connect to RabbitMQ"},
		{onlyRabbit, rabbit + off + keyStore, "no bus"},
		{onlyRabbit, rabbit + nats + keyStore, "nats:"},
		{onlyRabbit, rabbit + keyStore, "Java key stores"},
		{onlyKafka, both, "connect to Kafka"},
		{command, both + keyStore, "no bus"},
		{command, rabbit + on, "connect to RabbitMQ"},
		{command, both + on, "set spring.cloud.stream.default-binder"},
		{command, both + on + keyStore + binder + "kafka", "connect to Kafka"},
		{command, both + on + binder + "kafka --spring.cloud.stream.bindings.springCloudBusOutput.binder=rabbit", "connect to RabbitMQ"},
		{command, both + on + " --spring.cloud.stream.binders.ops.type=rabbit", "connect to RabbitMQ"},
		{command, rabbit + on + " --spring.cloud.stream.binders.orders.type=kafka --spring.cloud.stream.binders.orders.default-candidate=false", "connect to RabbitMQ"},
	} {
		app := service.App{Name: "shop", Modules: c.modules, Build: func(*service.Service) (http.Handler, error) { return http.NotFoundHandler(), nil }}
		got := "no bus"
		m, err := platform.Start(t.Context(), app, strings.Fields(c.flags+" --server.port=0"), io.Discard)
		if err == nil {
			if m.Bus() != nil {
				err = m.Bus().Err()
			}
			m.Kill()
		}
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%d modules, %s:\ngot %s, want %s", len(c.modules), c.flags, got, c.want)
		}
	}
}
