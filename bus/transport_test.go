package bus_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/bus/bustest"
	"github.com/virga/virga/bus/server"
	"github.com/virga/virga/internal/test/testkit"
)

func TestNATSPassesTheSuite(t *testing.T) {
	t.Parallel()
	path := newLink(t, serve(t, server.Settings{}).URL())
	bustest.Run(t, bustest.Harness{
		Settings: bus.Settings{URLs: []string{path.addr}},
		Interrupt: func(*testing.T) func() {
			path.cut()
			return path.mend
		},
	})
}

// echo is a transport for a fleet of one.
type echo struct {
	bus.Receiver
	openErr, publishErr error
	closes              int
}

func (e *echo) Open(_ bus.Settings, r bus.Receiver) error {
	e.Receiver = r
	r.Connected()
	return e.openErr
}

func (e *echo) Publish(_ context.Context, m bus.Message) error {
	e.Deliver(m)
	return e.publishErr
}

func (e *echo) Close() { e.closes++ }

func TestTransportIsClosedOnceAndOnlyIfOpened(t *testing.T) {
	refusing := &echo{openErr: errors.New("wrong password")}
	if _, err := bus.Connect(bus.Settings{}, bus.Options{Transport: refusing}); !errors.Is(err, refusing.openErr) || refusing.closes != 0 {
		t.Errorf("Connect = %v, after %d calls of Close", err, refusing.closes)
	}
	working := new(echo)
	b, err := bus.Connect(bus.Settings{}, bus.Options{Transport: working})
	must(t, err)
	b.Close()
	b.Close()
	if _, err := b.WatchAcks(func(bus.Ack) {}); !errors.Is(err, bus.ErrDisconnected) || working.closes != 1 {
		t.Errorf("WatchAcks = %v, after %d calls of Close", err, working.closes)
	}
}

func TestRefreshIsKeptUnlessTheTransportRejectsIt(t *testing.T) {
	for failure, kept := range map[error]int{bus.ErrRejected: 0, errors.New("broken pipe"): 1} {
		b, err := bus.Connect(bus.Settings{}, bus.Options{Transport: &echo{publishErr: failure}})
		must(t, err)
		err = b.Refresh(t.Context(), "")
		b.Close()
		if !errors.Is(err, failure) || errors.Is(err, bus.ErrDisconnected) != (kept == 1) || b.Reminders() != kept {
			t.Errorf("Refresh = %v, with %d events kept", err, b.Reminders())
		}
	}
}

func TestBlockedSubscriberLosesOnlyItsOwnMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, err := bus.Connect(bus.Settings{}, bus.Options{Transport: new(echo)})
		must(t, err)
		defer b.Close()
		notes := bus.NewTopic[string](b, "Note")
		_, err = notes.Subscribe(func(ctx context.Context, _ bus.Event, _ string) { <-ctx.Done() })
		must(t, err)
		var received atomic.Int64
		stop, err := notes.Subscribe(func(context.Context, bus.Event, string) { received.Add(1) })
		must(t, err)
		const count = 16<<10 + 10
		for range count {
			must(t, notes.Publish(t.Context(), "", "note"))
			synctest.Wait()
		}
		stop()
		must(t, notes.Publish(t.Context(), "", "after stop"))
		synctest.Wait()
		if received.Load() != count || b.Stats().Overflows != 1 {
			t.Errorf("received %d of %d, with %+v", received.Load(), count, b.Stats())
		}
	})
}

func TestEachKindOfCauseIsLoggedOnceInAnOutage(t *testing.T) {
	transport, log := new(echo), new(testkit.Log)
	b, err := bus.Connect(bus.Settings{}, bus.Options{Transport: transport, Logger: slog.New(slog.NewTextHandler(log, nil))})
	must(t, err)
	defer b.Close()
	for range 2 {
		for _, cause := range []string{"reset on port 40001", "reset on port 40002", "login refused", "reset on port 7", "login refused"} {
			transport.Disconnected(errors.New(cause))
		}
		transport.Connected()
	}
	if text := log.String(); strings.Count(text, "reset on port") != 2 || strings.Count(text, "login refused") != 2 {
		t.Error(text)
	}
}
