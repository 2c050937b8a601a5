package server

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry/eureka/internal/wire"
)

func mustRegister(t *testing.T, s *store, id string) {
	t.Helper()
	in := &wire.Instance{ID: id, App: "a", HostName: "localhost", IPAddr: "127.0.0.1", DataCenter: wire.DataCenter{Name: "MyOwn"}}
	in.Normalize()
	r, err := newRecord(in)
	if err == nil {
		err = s.register(r, fromClient)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestTimeThatTheServerWasStoppedIsNotHeldAgainstLeases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(Settings{MaxInstances: 1})
		mustRegister(t, s, "a")
		time.Sleep(10 * time.Minute)
		if evicted, _ := s.sweep(10 * time.Minute); len(evicted) != 0 {
			t.Error("evicted on waking")
		}
		time.Sleep(91 * time.Second)
		if evicted, _ := s.sweep(0); len(evicted) != 1 {
			t.Error("never evicted")
		}
	})
}

func TestAStormOfChangesKeepsHistoryBounded(t *testing.T) {
	testkit.Slow(t, "simulates many requests")
	s := newStore(Settings{MaxInstances: 1})
	for i := range maxChanges/2 + 10 {
		mustRegister(t, s, fmt.Sprint(i))
		if _, err := s.cancel(wire.Key{App: "A", ID: fmt.Sprint(i)}, 0, fromClient); err != nil {
			t.Fatal(err)
		}
	}
	if len(s.changes) != maxChanges || len(s.removed) != maxChanges/2 {
		t.Errorf("%d changes and %d removals are kept", len(s.changes), len(s.removed))
	}
	if _, news, _ := s.news(wire.Watch{Since: wire.Cursor{Epoch: s.epoch, Revision: 1}}); !news.Full {
		t.Error("a client behind the history was not sent everything")
	}
}
