package bustest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/virga/virga/bus"
)

var errBrokerDown = errors.New("the broker is down")

// A broker broadcasts in memory, as a fan-out exchange would.
type broker struct {
	mu      sync.Mutex
	down    bool
	clients []*transport
}

func (b *broker) setDown(down bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.down = down
	for _, t := range b.clients {
		t.reportState()
	}
}

// A transport is one instance's connection to a broker.
type transport struct {
	broker   *broker
	fleet    string
	receiver bus.Receiver
}

func (t *transport) Open(s bus.Settings, r bus.Receiver) error {
	t.broker.mu.Lock()
	defer t.broker.mu.Unlock()
	t.fleet, t.receiver = s.Subject, r
	t.broker.clients = append(t.broker.clients, t)
	t.reportState()
	return nil
}

func (t *transport) reportState() {
	if t.broker.down {
		t.receiver.Disconnected(errBrokerDown)
	} else {
		t.receiver.Connected()
	}
}

func (t *transport) Publish(_ context.Context, m bus.Message) error {
	t.broker.mu.Lock()
	defer t.broker.mu.Unlock()
	if t.broker.down {
		return errBrokerDown
	}
	for _, to := range t.broker.clients {
		if to.fleet == t.fleet {
			to.receiver.Deliver(m)
		}
	}
	return nil
}

func (t *transport) Close() {
	t.broker.mu.Lock()
	defer t.broker.mu.Unlock()
	t.broker.clients = slices.DeleteFunc(t.broker.clients, func(other *transport) bool { return other == t })
}

// A bus runs on any transport. To check one, pass it to Run in a test.
func Example() {
	b, err := bus.Connect(bus.Settings{ID: "ledger:8080:a1"}, bus.Options{
		Transport: &transport{broker: new(broker)},
		Refresh:   func(context.Context) (string, error) { return "v2", nil },
	})
	if err != nil {
		panic(err)
	}
	defer b.Close()
	report, err := b.Collect(context.Background(), "ledger", bus.Expect{Instances: 1, Quiet: time.Millisecond})
	fmt.Println(report.Acks[0].Version, err)
	// Output: v2 <nil>
}
