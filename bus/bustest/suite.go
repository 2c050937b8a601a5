package bustest

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/internal/timing"
)

// A suite is the state of one test.
type suite struct {
	*testing.T
	ctx     context.Context
	harness Harness
	fleet   string // the subject of the instances that connect next
}

type instance struct {
	*bus.Bus
	refreshes atomic.Int64
}

func (s *suite) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *suite) connect(id string) *instance {
	s.Helper()
	in := new(instance)
	settings := s.harness.Settings
	settings.ID, settings.Subject = id, s.fleet
	options := bus.Options{Refresh: func(context.Context) (string, error) {
		in.refreshes.Add(1)
		return "v1", nil
	}}
	if s.harness.New != nil {
		options.Transport = s.harness.New(s.T)
	}
	var err error
	in.Bus, err = bus.Connect(settings, options)
	s.must(err)
	s.Cleanup(in.Close)
	return in
}

// join connects to a broker that is up, and waits for the first refresh.
func (s *suite) join(id string) *instance {
	s.Helper()
	in := s.connect(id)
	if err := in.Err(); err != nil {
		s.Fatalf("Open returned before Receiver.Connected: %v", err)
	}
	s.waitFor("the first refresh", func() bool { return in.refreshes.Load() > 0 })
	return in
}

func (s *suite) interrupt() (restore func()) {
	if s.harness.Interrupt == nil {
		s.Skip("the harness has no Interrupt")
	}
	restore = sync.OnceFunc(s.harness.Interrupt(s.T))
	s.Cleanup(restore)
	return restore
}

func (s *suite) publish(in *instance, topic string, notes ...string) {
	s.Helper()
	for _, note := range notes {
		if err := bus.NewTopic[string](in.Bus, topic).Publish(s.ctx, "", note); err != nil {
			s.Errorf("Publish: %v", err)
		}
	}
}

func (s *suite) subscribe(in *instance, topic string) <-chan string {
	s.Helper()
	inbox := make(chan string)
	_, err := bus.NewTopic[string](in.Bus, topic).Subscribe(func(ctx context.Context, _ bus.Event, note string) {
		select {
		case inbox <- note:
		case <-ctx.Done():
		}
	})
	s.must(err)
	return inbox
}

func (s *suite) next(inbox <-chan string) (note string) {
	s.Helper()
	select {
	case note = <-inbox:
	case <-s.ctx.Done():
		s.Fatal("timed out waiting for a message")
	}
	return note
}

func (s *suite) expect(inbox <-chan string, notes ...string) {
	s.Helper()
	for _, want := range notes {
		if got := s.next(inbox); got != want {
			s.Fatalf("received %q, want %q", got, want)
		}
	}
}

func (s *suite) waitFor(what string, done func() bool) {
	s.Helper()
	for !done() {
		if !timing.Sleep(s.ctx, 5*time.Millisecond) {
			s.Fatalf("timed out waiting for %s", what)
		}
	}
}
