package registry_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/registry"
)

func expectWrites(t *testing.T, reg *flaky, want string) {
	t.Helper()
	synctest.Wait()
	reg.mu.Lock()
	defer reg.mu.Unlock()
	if got := strings.Join(reg.writes, " "); got != want {
		t.Fatalf("registry saw %q, want %q", got, want)
	}
	reg.writes = nil
}

func TestRegistrationLifeCycle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := newFlaky()
		reg.crash()
		r := registry.Announce(reg, ledgers("a")[0], registry.RegistrationOptions{})
		if err := r.Wait(t.Context()); !errors.Is(err, errDown) {
			t.Fatalf("Wait = %v, want the registry's error", err)
		}

		time.Sleep(time.Minute)
		reg.start()
		time.Sleep(2 * time.Second)
		expectWrites(t, reg, "register")
		time.Sleep(2 * registry.DefaultRenewInterval)
		expectWrites(t, reg, "renew renew")

		reg.start() // wiped between two heartbeats
		time.Sleep(registry.DefaultRenewInterval)
		expectWrites(t, reg, "renew register")

		r.SetStatus(registry.Down)
		expectWrites(t, reg, "register")
		r.SetStatus(registry.Down)
		expectWrites(t, reg, "")
		if got, _, _ := reg.Watch(t.Context(), "ledger", 0); len(got) != 1 || got[0].Status != registry.Down {
			t.Fatalf("registry holds %v, want one instance that is down", got)
		}

		for range 2 {
			if err := r.Close(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(time.Hour)
		expectWrites(t, reg, "deregister")
	})
}

func TestRegistrationGivesUpDeregisteringFromADownRegistry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := newFlaky()
		r := registry.Announce(reg, ledgers("a")[0], registry.RegistrationOptions{})
		synctest.Wait()
		reg.crash()
		start := time.Now()
		if err := r.Close(t.Context()); !errors.Is(err, errDown) || time.Since(start) > time.Second {
			t.Fatalf("Close = %v after %v", err, time.Since(start))
		}
	})
}
