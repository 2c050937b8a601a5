package bus

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/bus/bustest"
	"github.com/virga/virga/bus/kafka"
	"github.com/virga/virga/internal/test/testkit"
)

func TestKafka(t *testing.T) {
	t.Parallel()
	s, module := startKafka(t), kafka.Module()
	open := "spring.kafka.bootstrap-servers=" + s.addr
	sasl := func(mechanism, user, password string) []string {
		kind := "scram.Scram"
		if mechanism == kafka.Plain {
			kind = "plain.Plain"
		}
		return []string{
			"spring.kafka.bootstrap-servers=" + s.saslAddr, "spring.kafka.security.protocol=SASL_SSL",
			"spring.kafka.properties.sasl.mechanism=" + mechanism,
			fmt.Sprintf("spring.kafka.properties.sasl.jaas.config=org.apache.kafka.common.security.%sLoginModule required username=%q password=%q;", kind, user, password),
			"spring.kafka.ssl.trust-store-type=PEM", "spring.kafka.ssl.trust-store-location=file:" + s.authority,
		}
	}

	t.Run("suite", func(t *testing.T) {
		settings := kafka.Settings{Brokers: []string{s.relay.addr}}
		bustest.Run(t, bustest.Harness{New: func(*testing.T) bus.Transport { return kafka.New(settings) }, Interrupt: s.relay.interrupt})
	})

	t.Run("silence", func(t *testing.T) {
		testSilence(t, s.relay, join(t, module, newFleet(), "spring.kafka.bootstrap-servers="+s.relay.addr), join(t, module, newFleet(), open))
	})

	t.Run("logins", func(t *testing.T) {
		testLogins(t, module, map[string]login{
			"second broker": {keys: []string{"spring.cloud.stream.kafka.binder.brokers=" + testkit.FreeAddr(t) + "," + s.addr}},
			"PLAIN":         {keys: sasl(kafka.Plain, "shop", "s3cret")},
			"SCRAM-SHA-256": {keys: sasl(kafka.ScramSHA256, "shop", "s3cret")},
			"client certificate": {keys: []string{
				"spring.kafka.bootstrap-servers=" + s.mutualAddr, "spring.kafka.security.protocol=SSL", "virga.bus.tls.ca-file=" + s.authority,
				"spring.kafka.ssl.key-store-type=PEM", "spring.kafka.ssl.key-store-location=" + s.identity,
			}},
			"untrusted":      {sasl(kafka.Plain, "shop", "s3cret")[:4], "certificate"},
			"wrong password": {sasl(kafka.ScramSHA512, "shop", "not-s3cret"), "SASL_AUTHENTICATION_FAILED"},
			"no rights":      {sasl(kafka.Plain, "guest", "s3cret"), "TOPIC_AUTHORIZATION_FAILED"},
		})
	})

	t.Run("rights", func(t *testing.T) {
		fleet, guest := newFleet(), sasl(kafka.Plain, "guest", "s3cret")
		sender := join(t, module, fleet, open)
		grant(t, s.addr, fleet.Subject, kmsg.ACLOperationDescribe)
		if _, err := connect(t, module, fleet, guest...); !errors.Is(err, kerr.TopicAuthorizationFailed) {
			t.Errorf("Connect without the right to read = %v", err)
		}
		grant(t, s.addr, fleet.Subject, kmsg.ACLOperationRead)
		reader := join(t, module, fleet, guest...)
		if err := reader.Refresh(t.Context(), "other"); !errors.Is(err, bus.ErrRejected) {
			t.Errorf("Refresh without the right to write = %v", err)
		}
		must(t, sender.Refresh(t.Context(), ""))
		eventually(t, "the refresh", func() bool { return reader.refreshes.Load() == 2 })
		grant(t, s.addr, fleet.Subject, kmsg.ACLOperationWrite)
		eventually(t, "the new right to apply", func() bool { return reader.Refresh(t.Context(), "other") == nil })
	})

	t.Run("old events are not replayed", func(t *testing.T) {
		fleet := newFleet()
		first := join(t, module, fleet, open)
		expectRoundTrip(t, first)
		first.Close()
		second := join(t, module, fleet, open)
		expectRoundTrip(t, second)
		if stats := second.Stats(); stats.Received > 3 { // its own event, receipt and acknowledgement
			t.Errorf("got %+v", stats)
		}
	})

	t.Run("a record that was written twice arrives once", func(t *testing.T) {
		fleet, admin, now := newFleet(), newAdmin(t, s.addr), time.Now()
		received := subscribe(t, join(t, module, fleet, open).Bus)
		for _, sku := range []string{"tea", "tea", "last"} {
			event := fmt.Appendf(nil, `{"type":"PriceChangedEvent","id":%q,"sku":%[1]q}`, sku)
			must(t, admin.ProduceSync(t.Context(), &kgo.Record{Topic: fleet.Subject, Value: event, Timestamp: now}).FirstErr())
		}
		eventually(t, "the last event", func() bool { return received.has(priceChanged{SKU: "last"}) })
		if len(received.events) != 2 {
			t.Errorf("received %v", received.events)
		}
	})

	t.Run("an event that the client cannot send is rejected", func(t *testing.T) {
		err := bus.NewTopic[string](join(t, module, newFleet(), open).Bus, "Big").Publish(t.Context(), "", strings.Repeat("x", 1_040_000))
		if !errors.Is(err, bus.ErrRejected) {
			t.Errorf("Publish = %v, want ErrRejected", err)
		}
	})

	t.Run("new partitions are read", func(t *testing.T) {
		fleet := newFleet()
		m := join(t, module, fleet, open)
		addPartitions(t, s.addr, fleet.Subject, 8)
		eventually(t, "a refresh on a new connection", func() bool { return m.refreshes.Load() == 2 })
		for range 4 { // each sender writes to the partition that its id selects
			report, err := join(t, module, fleet, open).Collect(t.Context(), m.ID(), bus.Expect{Instances: 1, Quiet: time.Millisecond})
			if err != nil || len(report.Acks) != 1 {
				t.Fatalf("Collect = %+v, %v", report, err)
			}
		}
	})

	t.Run("beside Spring", func(t *testing.T) {
		testMixedFleet(t, module, &s.server, append(sasl(kafka.ScramSHA512, "shop", "s3cret"),
			"spring.cloud.stream.default-binder=kafka", "spring.rabbitmq.addresses="+testkit.FreeAddr(t))...)
	})
}

func newAdmin(t *testing.T, addr string) *kgo.Client {
	admin, err := kgo.NewClient(kgo.SeedBrokers(addr))
	must(t, err)
	t.Cleanup(admin.Close)
	return admin
}

func addPartitions(t *testing.T, addr, topic string, total int32) {
	request := kmsg.NewPtrCreatePartitionsRequest()
	request.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: topic, Count: total}}
	response, err := request.RequestWith(t.Context(), newAdmin(t, addr))
	must(t, err)
	must(t, kerr.ErrorForCode(response.Topics[0].ErrorCode))
}

// grant gives user guest a right to topic, and waits until the broker lists it.
func grant(t *testing.T, addr, topic string, operation kmsg.ACLOperation) {
	admin, request := newAdmin(t, addr), kmsg.NewPtrCreateACLsRequest()
	request.Creations = []kmsg.CreateACLsRequestCreation{{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: topic, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:guest", Host: "*", Operation: operation, PermissionType: kmsg.ACLPermissionTypeAllow,
	}}
	_, err := request.RequestWith(t.Context(), admin)
	must(t, err)
	eventually(t, "the right to be listed", func() bool {
		listed, err := (&kmsg.DescribeACLsRequest{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: &topic, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
			Operation: operation, PermissionType: kmsg.ACLPermissionTypeAllow,
		}).RequestWith(t.Context(), admin)
		return err == nil && len(listed.Resources) > 0
	})
}
