package broker

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/bus"
)

// A script is a broker whose connections last for a set time.
type script struct {
	lifetime time.Duration
	failure  atomic.Pointer[error] // of attempts to connect
	open     atomic.Int64
}

func (s *script) dial(context.Context, bus.Settings) (Conn, error) {
	if err := s.failure.Load(); err != nil {
		return nil, *err
	}
	s.open.Add(1)
	return s, nil
}

func (s *script) Receive(ctx context.Context, _ func([]byte)) error {
	select {
	case <-ctx.Done():
	case <-time.After(s.lifetime):
	}
	return errors.New("reset")
}

func (s *script) Publish(context.Context, bus.Message) error { return nil }
func (s *script) Close()                                     { s.open.Add(-1) }

func (s *script) connect(t *testing.T) *bus.Bus {
	b, err := bus.Connect(bus.Settings{}, bus.Options{Transport: New("the broker", s.dial)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		b.Close()
		if n := s.open.Load(); n != 0 {
			t.Errorf("%d connections are left", n)
		}
	})
	return b
}

func TestARefusalFailsOnlyTheFirstAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, refusal := &script{lifetime: time.Minute}, Permanent(errors.New("wrong password"))
		b := s.connect(t)
		s.failure.Store(&refusal)
		if _, err := bus.Connect(bus.Settings{}, bus.Options{Transport: New("the broker", s.dial)}); !errors.Is(err, refusal) {
			t.Errorf("Connect = %v", err)
		}
		time.Sleep(time.Hour)
		if err := b.Err(); !errors.Is(err, refusal) {
			t.Errorf("Err = %v", err)
		}
		s.failure.Store(nil)
		time.Sleep(maxRedialWait)
		synctest.Wait()
		if err := b.Err(); err != nil {
			t.Errorf("Err = %v", err)
		}
	})
}

func TestOnlyShortConnectionsSlowTheRedialing(t *testing.T) {
	for lifetime, want := range map[time.Duration][2]uint64{0: {120, 170}, 20 * time.Second: {29, 29}, time.Hour: {0, 0}} {
		synctest.Test(t, func(t *testing.T) {
			b := (&script{lifetime: lifetime}).connect(t)
			time.Sleep(10 * time.Minute)
			if n := b.Stats().Reconnects; n < want[0] || n > want[1] {
				t.Errorf("connections of %v were replaced %d times in ten minutes, want %v", lifetime, n, want)
			}
		})
	}
}

func TestAnEventMayHaveOneMebibyte(t *testing.T) {
	topic := bus.NewTopic[string]((&script{lifetime: time.Hour}).connect(t), "Big")
	for size, want := range map[int]error{maxMessage - 1000: nil, maxMessage: bus.ErrRejected} {
		if err := topic.Publish(t.Context(), "", strings.Repeat("x", size)); !errors.Is(err, want) {
			t.Errorf("%d bytes: got %v, want %v", size, err, want)
		}
	}
}
