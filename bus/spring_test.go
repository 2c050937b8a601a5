package bus_test

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/bus"
)

const springRefresh = `{"type":"RefreshRemoteApplicationEvent","timestamp":1,"originService":"cart:8080:a","destinationService":"shop:**","id":"e1"}`

// A springBroker carries no subjects, as RabbitMQ and Kafka do not, and keeps what is sent.
type springBroker struct {
	echo
	refreshes atomic.Int64

	mu   sync.Mutex
	sent []bus.Ack
}

func (s *springBroker) Publish(_ context.Context, m bus.Message) error {
	var event bus.Ack
	err := json.Unmarshal(m.Data, &event)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sent = append(s.sent, event)
	s.Deliver(bus.Message{Data: m.Data})
	return err
}

func (s *springBroker) fromJava(event string) {
	s.Deliver(bus.Message{Data: []byte(event)})
	time.Sleep(time.Second)
}

func (s *springBroker) sentOf(kind string) []bus.Ack {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.sent), func(e bus.Ack) bool { return e.Type != kind })
}

// besideSpring runs test in a synctest bubble, after the bus's first refresh.
func besideSpring(t *testing.T, acks bus.AckSettings, test func(*testing.T, *bus.Bus, *springBroker)) {
	synctest.Test(t, func(t *testing.T) {
		s := new(springBroker)
		b, err := bus.Connect(bus.Settings{ID: "shop:1:a", Acks: acks}, bus.Options{Transport: s, Refresh: func(context.Context) (string, error) {
			s.refreshes.Add(1)
			return "v1", nil
		}})
		must(t, err)
		defer b.Close()
		time.Sleep(time.Second)
		s.refreshes.Store(0)
		test(t, b, s)
	})
}

func TestSpringsRefreshIsAcknowledgedAsTheSettingsSay(t *testing.T) {
	for acks, want := range map[bus.AckSettings][]string{{}: {"**"}, {Destination: "audit"}: {"audit:**"}, {Off: true}: nil} {
		besideSpring(t, acks, func(t *testing.T, _ *bus.Bus, s *springBroker) {
			s.fromJava(springRefresh)
			var got []string
			for _, ack := range s.sentOf("AckRemoteApplicationEvent") {
				if ack.AckID == "e1" && ack.AckDestination == "shop:**" {
					got = append(got, ack.Destination)
				}
			}
			if s.refreshes.Load() != 1 || !slices.Equal(got, want) {
				t.Errorf("%+v: %d refreshes, and acknowledgements to %v", acks, s.refreshes.Load(), got)
			}
		})
	}
}

func TestSpringSeesEachRefreshOnceAndNoCatchUp(t *testing.T) {
	besideSpring(t, bus.AckSettings{}, func(t *testing.T, b *bus.Bus, s *springBroker) {
		s.fromJava(springRefresh)
		must(t, b.Refresh(t.Context(), "cart"))
		must(t, b.CatchUp(t.Context()))
		time.Sleep(2 * time.Hour)
		seen, repeats := s.sentOf("RefreshRemoteApplicationEvent"), s.sentOf("RefreshReminderRemoteApplicationEvent")
		if len(seen) != 1 || seen[0].Destination != "cart:**" || len(repeats) < 100 || s.refreshes.Load() != 2 {
			t.Errorf("sent %+v and %d repeats, and refreshed %d times", seen, len(repeats), s.refreshes.Load())
		}
		s.fromJava(`{"type":"RefreshReminderRemoteApplicationEvent","destinationService":"**","id":"missed"}`)
		if s.refreshes.Load() != 3 {
			t.Error("the repeat of a missed event caused no refresh")
		}
	})
}

func TestCollectWaitsForSpringWhichSendsNoReceipt(t *testing.T) {
	besideSpring(t, bus.AckSettings{}, func(t *testing.T, b *bus.Bus, s *springBroker) {
		time.AfterFunc(2*time.Second, func() {
			id := s.sentOf("RefreshRemoteApplicationEvent")[0].ID
			for origin, class := range map[string]string{"cart:1:a": "org.springframework.cloud.bus.event.RefreshRemoteApplicationEvent", "cart:2:b": "app.Other"} {
				s.Deliver(bus.Message{Data: []byte(`{"type":"AckRemoteApplicationEvent","originService":"` + origin + `","ackId":"` + id + `","event":"` + class + `"}`)})
			}
		})
		report, err := b.Collect(t.Context(), "cart", bus.Expect{})
		if err != nil || len(report.Acks) != 1 || report.Acks[0].Origin != "cart:1:a" {
			t.Errorf("Collect = %+v, %v", report, err)
		}
	})
}

func TestSpringsOwnEventsReachTheirTopic(t *testing.T) {
	besideSpring(t, bus.AckSettings{}, func(t *testing.T, b *bus.Bus, s *springBroker) {
		type order struct {
			Event   int
			Payload string
		}
		next := subscribe[order](t, b, "OrderEvent")
		s.fromJava(`not JSON`)
		s.fromJava(`{"type":"EnvironmentChangeRemoteApplicationEvent","destinationService":"**","id":"e1","values":{"a":"b"}}`)
		s.fromJava(`{"type":"OrderEvent","destinationService":"**","id":"e2","event":7,"payload":"tea"}`)
		if got := next(); got != (order{7, "tea"}) || b.Stats().Malformed != 1 || s.refreshes.Load() != 0 {
			t.Errorf("got %+v, with %+v and %d refreshes", got, b.Stats(), s.refreshes.Load())
		}
		if bus.NewTopic[order](b, "RefreshRemoteApplicationEvent").Publish(t.Context(), "", order{}) == nil {
			t.Error("an event of the user's was sent as a refresh")
		}
	})
}
