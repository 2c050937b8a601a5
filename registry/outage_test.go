package registry_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/registry"
)

// forbidding refuses every look-up of the service "secret".
type forbidding struct{ *flaky }

func (f forbidding) Watch(ctx context.Context, service string, since registry.Version) ([]registry.Instance, registry.Version, error) {
	if _, up := f.state(); service == "secret" && up.Err() == nil {
		return nil, 0, errors.New("forbidden")
	}
	return f.flaky.Watch(ctx, service, since)
}

type lines chan string

func (l lines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

func TestAnOutageIsLoggedOnceForAllServices(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg, log := newFlaky(), make(lines, 1000)
		cache := registry.NewCache(forbidding{reg}, registry.CacheOptions{Logger: slog.New(slog.NewTextHandler(log, nil))})
		defer cache.Close()
		expect := func(want string) {
			t.Helper()
			time.Sleep(time.Minute)
			if n := len(log); n != 1 {
				t.Fatalf("%d lines, want one with %q", n, want)
			}
			if got := <-log; !strings.Contains(got, want) {
				t.Errorf("logged %q, want %q", got, want)
			}
		}
		for i := range 20 {
			cache.Subscribe(fmt.Sprint("service-", i), func([]registry.Instance) {})
		}
		cache.SubscribeServices(func([]string) {})
		synctest.Wait()
		for range 2 {
			reg.crash()
			expect("keeping the last good list")
			cache.Subscribe("late", func([]registry.Instance) {})
			synctest.Wait()
			reg.start()
			expect("answers again")
		}

		// A service that alone cannot be read is named, and hides no outage.
		cache.Subscribe("secret", func([]registry.Instance) {})
		expect("forbidden")
		cache.Subscribe("another", func([]registry.Instance) {})
		synctest.Wait()
		reg.crash()
		expect(errDown.Error())
		reg.start()
		expect("answers again")
	})
}

// refusing fails with errors in turn, and then with the last for ever.
type refusing struct{ errs chan error }

func (r refusing) Watch(context.Context, string, registry.Version) ([]registry.Instance, registry.Version, error) {
	err := <-r.errs
	if len(r.errs) == 0 {
		r.errs <- err
	}
	return nil, 0, err
}

func TestANewCauseOfAnOutageIsLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg, log := refusing{make(chan error, 3)}, make(lines, 1000)
		for _, text := range []string{"reset on port 1", "reset on port 2", "forbidden"} {
			reg.errs <- errors.New(text)
		}
		cache := registry.NewCache(reg, registry.CacheOptions{Logger: slog.New(slog.NewTextHandler(log, nil))})
		defer cache.Close()
		cache.Subscribe("ledger", func([]registry.Instance) {})
		time.Sleep(time.Minute)
		if len(log) != 2 || !strings.Contains(<-log, "reset") || !strings.Contains(<-log, "forbidden") {
			t.Errorf("%d lines are left", len(log))
		}
	})
}
