package registry_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/registry"
)

// follow subscribes to ledger and returns a check of the ids last delivered.
func follow(t *testing.T, w registry.Watcher) (expect func(ids string)) {
	cache := registry.NewCache(w, registry.CacheOptions{})
	t.Cleanup(cache.Close)
	var last atomic.Pointer[string]
	last.Store(new("nothing"))
	cache.Subscribe("ledger", func(instances []registry.Instance) {
		var ids []string
		for _, inst := range instances {
			ids = append(ids, inst.ID)
		}
		slices.Sort(ids)
		last.Store(new(strings.Join(ids, " ")))
	})
	return func(ids string) {
		t.Helper()
		synctest.Wait()
		if got := *last.Load(); got != ids {
			t.Fatalf("subscriber holds %q, want %q", got, ids)
		}
	}
}

func TestCacheFollowsChangesDownToNoInstance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := newFlaky(ledgers("a")...)
		expect := follow(t, reg)
		expect("a")
		reg.data.Set("ledger", ledgers("a", "b"))
		expect("a b")
		reg.data.Set("ledger", nil)
		expect("")
	})
}

func TestCacheKeepsTheLastGoodSetThroughAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := newFlaky(ledgers("a", "b", "c")...)
		expect := follow(t, reg)
		expect("a b c")
		reg.crash()
		time.Sleep(time.Hour)
		expect("a b c")
		reg.start(ledgers("a", "b")...)
		time.Sleep(2 * time.Second)
		expect("a b")
	})
}

func TestCacheDistrustsAWipedRegistry(t *testing.T) {
	wiped := func(t *testing.T) (*flaky, func(string)) {
		reg := newFlaky(ledgers("a", "b", "c")...)
		expect := follow(t, reg)
		expect("a b c")
		reg.crash()
		reg.start()
		time.Sleep(2 * time.Second)
		expect("a b c")
		return reg, expect
	}
	t.Run("until half have returned", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			reg, expect := wiped(t)
			reg.data.Set("ledger", ledgers("a"))
			expect("a b c")
			reg.data.Set("ledger", nil) // a returned, so its leaving is real
			expect("b c")
			reg.data.Set("ledger", ledgers("b", "d"))
			expect("b d")
		})
	})
	t.Run("until the grace period ends", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			_, expect := wiped(t)
			time.Sleep(registry.DefaultGrace - 3*time.Second)
			expect("a b c")
			time.Sleep(3 * time.Second)
			expect("")
		})
	})
}

type durable struct{ *flaky }

func (durable) Durable() bool { return true }

func TestCacheBelievesADurableRegistry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := newFlaky(ledgers("a", "b", "c")...)
		expect := follow(t, durable{reg})
		expect("a b c")
		reg.crash()
		reg.start()
		time.Sleep(2 * time.Second)
		expect("")
	})
}

func TestCacheKeepsServiceNamesAfterAWipe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stock := registry.Instance{ID: "s", Service: "Stock"}
		reg := newFlaky(append(ledgers("a"), stock)...)
		cache := registry.NewCache(reg, registry.CacheOptions{})
		defer cache.Close()
		var names atomic.Pointer[[]string]
		cache.SubscribeServices(func(n []string) { names.Store(&n) })
		synctest.Wait()
		reg.crash()
		reg.start(stock)
		for _, want := range [][]string{{"ledger", "stock"}, {"stock"}} {
			time.Sleep(time.Minute)
			if got := *names.Load(); !slices.Equal(got, want) {
				t.Fatalf("names = %v, want %v", got, want)
			}
		}
	})
}

func TestSubscriptionReportsADownRegistryAndThenRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := newFlaky()
		reg.crash()
		var recovered atomic.Int32
		var log strings.Builder
		cache := registry.NewCache(reg, registry.CacheOptions{
			Logger: slog.New(slog.NewTextHandler(&log, nil)),
			Hooks:  registry.CacheHooks{Recovered: func(string) { recovered.Add(1) }},
		})
		sub := cache.Subscribe("ledger", func([]registry.Instance) {})
		if err := sub.Wait(t.Context()); !errors.Is(err, errDown) {
			t.Fatalf("Wait = %v, want the registry's error", err)
		}
		reg.start(ledgers("a")...)
		time.Sleep(2 * time.Second)
		if err := sub.Wait(t.Context()); err != nil || recovered.Load() != 1 {
			t.Fatalf("Wait = %v after %d recoveries, want nil after 1", err, recovered.Load())
		}
		if !strings.Contains(log.String(), "cannot read the registry") || strings.Contains(log.String(), "last good list") {
			t.Errorf("with no list yet, it logged: %s", &log)
		}
		if err := sub.Err(); err != nil {
			t.Fatalf("Err = %v while the registry answers", err)
		}
		reg.crash()
		synctest.Wait()
		if sub.Wait(t.Context()) != nil || !errors.Is(sub.Err(), errDown) {
			t.Fatalf("in a later outage, Wait = %v and Err = %v", sub.Wait(t.Context()), sub.Err())
		}
		cache.Close()
		if _, err := cache.Instances(t.Context(), "ledger"); !errors.Is(err, registry.ErrClosed) {
			t.Fatalf("Instances after Close = %v", err)
		}
	})
}

func TestSubscribersShareOneWatchAndASlowOneDelaysNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := newFlaky(ledgers("a")...)
		cache := registry.NewCache(reg, registry.CacheOptions{})
		defer cache.Close()
		stuck := make(chan struct{})
		defer close(stuck)
		cache.Subscribe("LEDGER", func([]registry.Instance) { <-stuck })
		synctest.Wait()
		reg.data.Set("ledger", ledgers("a", "b"))
		synctest.Wait()
		before := reg.watches
		for range 20 {
			if got, err := cache.Instances(t.Context(), "ledger"); err != nil || len(got) != 2 {
				t.Fatalf("Instances = %v, %v", got, err)
			}
		}
		if reg.watches != before {
			t.Errorf("look-ups of a followed service asked the registry %d times", reg.watches-before)
		}
	})
}

// restless answers every watch at once with the same instances.
type restless struct{ asked atomic.Int32 }

func (r *restless) Watch(context.Context, string, registry.Version) ([]registry.Instance, registry.Version, error) {
	r.asked.Add(1)
	return ledgers("a"), 1, nil
}

func TestCachePacesARegistryThatNeverBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reg restless
		expect := follow(t, &reg)
		time.Sleep(5 * time.Second)
		expect("a")
		if n := reg.asked.Load(); n > 30 {
			t.Errorf("asked %d times in 5 s", n)
		}
	})
}
