// Package bustest checks an implementation of [bus.Transport] against its
// contract. NATS passes it, and your own transport can run it too.
package bustest

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/virga/virga/bus"
)

// timeout limits each test. A passing test does not wait for it.
const timeout = time.Minute

// A Harness gives the suite a broker to work on. Tests run one at a time, and may
// share a broker: each uses a [bus.Settings.Subject] of its own.
type Harness struct {
	// New returns a transport that has not been opened. It is called once for each
	// instance. If New is nil, the suite tests NATS.
	New func(t *testing.T) bus.Transport
	// Settings are given to every instance, with ID and Subject replaced.
	Settings bus.Settings
	// Interrupt breaks every connection to the broker, and refuses new ones until
	// restore is called. If it is nil, the tests that need it are skipped.
	Interrupt func(t *testing.T) (restore func())
}

// Run runs the suite as subtests of t.
func Run(t *testing.T, h Harness) {
	tests := []struct {
		name string
		run  func(*suite)
	}{
		{"EveryInstanceReceivesInOrder", everyInstanceReceivesInOrder},
		{"ConcurrentMessagesArriveIntact", concurrentMessagesArriveIntact},
		{"FleetsAndTopicsAreSeparate", fleetsAndTopicsAreSeparate},
		{"RefreshIsAcknowledged", refreshIsAcknowledged},
		{"Reconnects", reconnects},
		{"OpensWhileBrokerIsDown", opensWhileBrokerIsDown},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			defer cancel()
			test.run(&suite{T: t, ctx: ctx, harness: h, fleet: "bustest-" + rand.Text()})
		})
	}
}

func everyInstanceReceivesInOrder(s *suite) {
	sender := s.join("a:1")
	inboxes := []<-chan string{s.subscribe(sender, "Note"), s.subscribe(s.join("a:2"), "Note"), s.subscribe(s.join("b:1"), "Note")}
	notes := strings.Split("abcdefghijklmnopqrstuvwxyz", "")
	s.publish(sender, "Note", notes...)
	for _, inbox := range inboxes {
		s.expect(inbox, notes...)
	}
}

func concurrentMessagesArriveIntact(s *suite) {
	sender, inbox := s.join("a:1"), s.subscribe(s.join("a:2"), "Note")
	var notes []string
	var publishing sync.WaitGroup
	for range 16 {
		note := strings.Repeat(rand.Text()+"早安\n", 2000)
		notes = append(notes, note)
		publishing.Go(func() { s.publish(sender, "Note", note) })
	}
	publishing.Wait()
	for len(notes) > 0 {
		i := slices.Index(notes, s.next(inbox))
		if i < 0 {
			s.Fatal("a message was changed or repeated")
		}
		notes = slices.Delete(notes, i, i+1)
	}
}

func fleetsAndTopicsAreSeparate(s *suite) {
	member := s.join("a:1")
	inbox := s.subscribe(member, "Note")
	s.fleet += "-other"
	outsider := s.join("a:2")
	outsiderInbox := s.subscribe(outsider, "Note")
	s.publish(outsider, "Note", "another fleet")
	s.expect(outsiderInbox, "another fleet")
	s.publish(member, "Notes", "another topic")
	s.publish(member, "Note", "this fleet")
	s.expect(inbox, "this fleet")
}

func refreshIsAcknowledged(s *suite) {
	s.join("a:1")
	s.join("a:2")
	watched := make(chan string, 16)
	_, err := s.join("b:1").WatchAcks(func(ack bus.Ack) { watched <- ack.Version })
	s.must(err)
	report, err := s.join("c:1").Collect(s.ctx, "a", bus.Expect{Instances: 2, Quiet: time.Millisecond})
	s.must(err)
	if len(report.Acks) != 2 || report.Acks[0].Origin != "a:1" || report.Acks[1].Origin != "a:2" {
		s.Errorf("Collect = %+v, want answers from a:1 and a:2", report)
	}
	s.expect(watched, "v1", "v1")
}

func reconnects(s *suite) {
	a := s.join("a:1")
	inbox := s.subscribe(a, "Note")
	restore := s.interrupt()
	s.waitFor("Receiver.Disconnected", func() bool { return a.Err() != nil })
	if err := bus.NewTopic[string](a.Bus, "Note").Publish(s.ctx, "", "lost"); !errors.Is(err, bus.ErrDisconnected) {
		s.Errorf("Publish while disconnected = %v, want ErrDisconnected", err)
	}
	restore()
	s.waitFor("Receiver.Connected", func() bool { return a.Err() == nil && a.refreshes.Load() > 1 })
	s.publish(a, "Note", "back")
	s.expect(inbox, "back")
}

func opensWhileBrokerIsDown(s *suite) {
	restore := s.interrupt()
	a := s.connect("a:1")
	if err := a.Err(); !errors.Is(err, bus.ErrDisconnected) {
		s.Errorf("Err = %v, want ErrDisconnected", err)
	}
	inbox := s.subscribe(a, "Note")
	restore()
	s.waitFor("Receiver.Connected", func() bool { return a.Err() == nil })
	s.publish(s.join("a:2"), "Note", "up")
	s.expect(inbox, "up")
}
