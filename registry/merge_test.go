package registry_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/static"
)

func at(id string, port int, status registry.Status) registry.Instance {
	return registry.Instance{ID: id, Service: "ledger", Host: "127.0.0.1", Port: port, Status: status}
}

func statuses(instances []registry.Instance) string {
	var all []string
	for _, inst := range instances {
		all = append(all, inst.ID+"="+inst.Status.String())
	}
	return strings.Join(all, " ")
}

func merged(t *testing.T, watchers ...registry.Watcher) *registry.Cache {
	cache := registry.NewMergedCache(watchers, registry.CacheOptions{})
	t.Cleanup(cache.Close)
	return cache
}

func TestAMergedCacheFollowsOneRegistryWhileTheOtherIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := newFlaky(at("a", 1, registry.Up), at("b", 2, registry.Up)), static.New(at("b2", 2, registry.Up), at("c", 3, registry.Up))
		var last atomic.Value
		sub := merged(t, first, second).Subscribe("ledger", func(instances []registry.Instance) { last.Store(statuses(instances)) })
		expect := func(want string, wantErr error) {
			t.Helper()
			time.Sleep(5 * time.Second)
			if got := last.Load(); got != want || !errors.Is(sub.Err(), wantErr) {
				t.Fatalf("got %q, %v; want %q, %v", got, sub.Err(), want, wantErr)
			}
		}
		expect("a=UP b=UP c=UP", nil)
		first.crash()
		expect("a=UP b=UP c=UP", errDown)
		second.Set("ledger", []registry.Instance{at("b2", 2, registry.OutOfService)})
		expect("a=UP b=OUT_OF_SERVICE", errDown)
		first.start(at("a", 1, registry.Down))
		expect("a=DOWN b2=OUT_OF_SERVICE", nil)
	})
}

// A slow registry answers after a delay. It cannot list its services.
type slow struct {
	registry.Watcher
	delay time.Duration
}

func (s slow) Watch(ctx context.Context, service string, since registry.Version) ([]registry.Instance, registry.Version, error) {
	select {
	case <-time.After(s.delay):
		return s.Watcher.Watch(ctx, service, since)
	case <-ctx.Done():
		return nil, 0, ctx.Err()
	}
}

func TestTheFirstMergedList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, empty, down := static.New(at("a", 1, registry.Up)), static.New(at("b", 2, registry.Up)), static.New(), newFlaky()
		down.crash()
		for _, c := range []struct {
			first, second registry.Watcher
			want          string
		}{
			{a, slow{b, 100 * time.Millisecond}, "a=UP b=UP, <nil>, after 100ms"},
			{a, slow{b, time.Hour}, "a=UP, <nil>, after 250ms"},
			{empty, slow{b, time.Second}, "b=UP, <nil>, after 1s"},
			{down, b, "b=UP, <nil>, after 0s"},
			{down, empty, ", registry is down, after 0s"},
			{empty, empty, ", <nil>, after 0s"},
		} {
			began := time.Now()
			instances, err := merged(t, c.first, c.second).Instances(t.Context(), "ledger")
			if got := fmt.Sprintf("%s, %v, after %v", statuses(instances), err, time.Since(began)); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		}
	})
}

func TestAMergedCacheListsEachServiceOnce(t *testing.T) {
	named := func(service string) registry.Instance { return registry.Instance{Service: service} }
	var names []string
	sub := merged(t, static.New(named("b"), named("c")), slow{Watcher: static.New(named("x"))}, static.New(named("a"), named("b"))).
		SubscribeServices(func(all []string) { names = all })
	err := sub.Wait(t.Context())
	sub.Close()
	if fmt.Sprint(names) != "[a b c]" || err != nil {
		t.Errorf("got %v, %v", names, err)
	}
}

func TestAMergedInstanceHasTheMetadataOfBoth(t *testing.T) {
	first, second := at("a", 80, registry.Up), at("b", 80, registry.Up)
	first.Metadata = map[string]string{"version": "2"}
	second.Metadata, second.Zone = map[string]string{"version": "1", "tier": "gold"}, "east"
	got, err := merged(t, static.New(first), static.New(second)).Instances(t.Context(), "ledger")
	if err != nil || len(got) != 1 || fmt.Sprint(got[0].Metadata, got[0].Zone) != "map[tier:gold version:2]east" {
		t.Errorf("got %+v, %v", got, err)
	}
}
