package configcenter_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/configcenter"
)

func load(t *testing.T, opts configcenter.Options) *configcenter.Config {
	t.Helper()
	c, err := configcenter.Load(t.Context(), opts)
	must(t, err)
	t.Cleanup(c.Close)
	return c
}

func wantRefresh(t *testing.T, c *configcenter.Config, want ...string) {
	t.Helper()
	if got, err := c.Refresh(t.Context()); err != nil || !slices.Equal(got, want) {
		t.Errorf("Refresh = %q, %v; want %q", got, err, want)
	}
}

// A store is a Source held in memory.
type store struct {
	mu      sync.Mutex
	pairs   []string
	down    error
	delay   time.Duration
	fetches int
}

func (s *store) set(down error, pairs ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down, s.pairs = down, pairs
}

func (s *store) Fetch(ctx context.Context, _ configcenter.Request) (configcenter.Content, error) {
	s.mu.Lock()
	s.fetches++
	layer, down := configcenter.Layer{Name: "store"}, s.down
	for _, pair := range s.pairs {
		key, text, _ := strings.Cut(pair, "=")
		layer.Properties = append(layer.Properties, configcenter.Property{Key: key, Value: text})
	}
	s.mu.Unlock()
	select {
	case <-time.After(s.delay):
	case <-ctx.Done():
	}
	return configcenter.Content{Layers: []configcenter.Layer{layer}}, down
}

func from(source configcenter.Source, args ...string) configcenter.Options {
	return configcenter.Options{Args: args, Sources: func(*configcenter.Snapshot) ([]configcenter.Source, error) {
		return []configcenter.Source{source}, nil
	}}
}

type promo struct {
	Banner string
	Limits map[string]int
	Token  string
}

func (p promo) Validate() error {
	if p.Limits["gold"] < 0 {
		return fmt.Errorf("gold is negative in %+v", p)
	}
	return nil
}

func TestRemovedKeysGoAway(t *testing.T) {
	s := &store{pairs: []string{"promo.banner=autumn", "promo.limits.gold=9", "promo.limits.silver=3"}}
	c := load(t, from(s))
	live, err := configcenter.Bind(c, "promo", promo{Banner: "none", Limits: map[string]int{}})
	must(t, err)
	var heard []string
	live.OnChange(func(before, after promo) { heard = append(heard, before.Banner, after.Banner) })
	stop := c.OnChange(func(keys []string) { heard = append(heard, keys...) })

	s.set(nil, "promo.limits.gold=9")
	wantRefresh(t, c, "promo.banner", "promo.limits.silver")
	if got, want := live.Get(), (promo{Banner: "none", Limits: map[string]int{"gold": 9}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
	wantValues(t, c.Snapshot(), map[string]string{"promo.banner": absent})

	stop()
	s.set(nil, "promo.limits.gold=9", "unrelated=1")
	wantRefresh(t, c, "unrelated")
	wantRefresh(t, c)
	if want := []string{"autumn", "none", "promo.banner", "promo.limits.silver"}; !slices.Equal(heard, want) {
		t.Errorf("listeners heard %q, want %q", heard, want)
	}
}

func TestReorderingReachesLiveValues(t *testing.T) {
	s := &store{pairs: []string{"routes.all=/**", "routes.shop=/shop/**"}}
	c := load(t, from(s))
	routes, err := configcenter.Derive(c, func(s *configcenter.Snapshot) ([]string, error) { return s.Names("routes"), nil })
	must(t, err)
	var heard []string
	routes.OnChange(func(_, after []string) { heard = after })
	s.set(nil, "routes.shop=/shop/**", "routes.all=/**")
	wantRefresh(t, c)
	if !slices.Equal(heard, []string{"shop", "all"}) {
		t.Errorf("heard %q", heard)
	}
}

func TestBadConfigurationIsRefusedWhole(t *testing.T) {
	s := &store{pairs: []string{"fee=2"}}
	var log bytes.Buffer
	refusals := 0
	opts := from(s)
	opts.Logger = slog.New(slog.NewTextHandler(&log, nil))
	opts.Hooks.Applied = func(_ []string, err error) {
		if err != nil {
			refusals++
		}
	}
	c := load(t, opts)
	fee, err := configcenter.Bind(c, "fee", 0)
	must(t, err)
	_, err = configcenter.Bind(c, "promo", promo{})
	must(t, err)
	_, err = configcenter.Derive(c, func(s *configcenter.Snapshot) (byte, error) { return value(s, "letter")[0], nil })
	must(t, err)
	c.OnChange(func([]string) { panic("a listener's own fault") })

	bad := map[string]string{
		"promo.limits.gold=banana": `store: promo.limits.gold: "banana" is not a whole number`,
		"promo.limits.gold=-1":     "promo: gold is negative",
		"letter=":                  "panic while reading the configuration",
		"loop=${loop}":             "cycle",
	}
	for pair, want := range bad {
		s.set(nil, "fee=3", "promo.token=hunter2", pair)
		_, err := c.Refresh(t.Context())
		wantError(t, err, want)
		wantError(t, c.Status().Refused, want)
		if fee.Get() != 2 || value(c.Snapshot(), "fee") != "2" {
			t.Errorf("with %s the fee became %d", pair, fee.Get())
		}
	}
	s.set(nil, "fee=3")
	wantRefresh(t, c, "fee")
	if fee.Get() != 3 || c.Status().Err() != nil || refusals != len(bad) {
		t.Errorf("fee %d, status %v, %d refusals", fee.Get(), c.Status().Err(), refusals)
	}
	if text := log.String(); !strings.Contains(text, "banana") || !strings.Contains(text, "listener panicked") || strings.Contains(text, "hunter2") {
		t.Errorf("log:\n%s", text)
	}
}

func TestLiveValuesMoveTogether(t *testing.T) {
	s := &store{pairs: []string{"n=0"}}
	c := load(t, from(s))
	first, err := configcenter.Bind(c, "n", 0)
	must(t, err)
	const last = 100
	var readers sync.WaitGroup
	for range 2 {
		readers.Go(func() {
			for range 200 {
				late, err := configcenter.Bind(c, "n", 0)
				if a, b, again := first.Get(), late.Get(), first.Get(); err != nil || b < a || again < b {
					t.Errorf("read %d, %d, %d; %v", a, b, again, err)
				}
			}
		})
	}
	for n := 1; n <= last; n++ {
		s.set(nil, fmt.Sprint("n=", n))
		wantRefresh(t, c, "n")
	}
	readers.Wait()
	if allocations := testing.AllocsPerRun(10, func() { first.Get() }); first.Get() != last || allocations != 0 {
		t.Errorf("Get gives %d with %v allocations", first.Get(), allocations)
	}
}

func TestBurstOfRefreshesIsMergedAndMissesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &store{delay: time.Second}
		c := load(t, from(s))
		impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if _, err := c.Refresh(impatient); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		s.set(nil, "v=new")
		var callers sync.WaitGroup
		for range 50 {
			callers.Go(func() { wantRefresh(t, c, "v") })
		}
		callers.Wait()
		if s.fetches != 3 {
			t.Errorf("%d fetches, want one to load, one under way and one for the burst", s.fetches)
		}
		c.Close()
		if _, err := c.Refresh(t.Context()); !errors.Is(err, configcenter.ErrClosed) {
			t.Errorf("after Close: %v", err)
		}
	})
}

func TestFailedRefreshCatchesUpByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &store{pairs: []string{"v=old"}}
		c := load(t, from(s))
		s.set(errors.New("down"))
		_, err := c.Refresh(t.Context())
		wantError(t, err, "down")
		time.Sleep(10 * time.Minute)
		wantError(t, c.Status().Unreachable, "down")
		wantValues(t, c.Snapshot(), map[string]string{"v": "old"})

		s.set(nil, "v=new")
		time.Sleep(3*time.Second + time.Millisecond)
		wantValues(t, c.Snapshot(), map[string]string{"v": "new"})
		c.Close()
		if c.Status().Err() != nil || s.fetches > 280 {
			t.Errorf("status %v after %d fetches", c.Status().Err(), s.fetches)
		}
	})
}

type watchedStore struct {
	store
	changed chan struct{}
}

func (s *watchedStore) Wait(ctx context.Context, _ configcenter.Request, _ string) error {
	select {
	case <-s.changed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestWatchedAndPolledSources(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &watchedStore{changed: make(chan struct{})}
		watched, polled := load(t, from(s)), load(t, from(&s.store, "--virga.config.poll-interval=1m"))
		s.set(nil, "v=new")
		s.changed <- struct{}{}
		time.Sleep(time.Second)
		wantValues(t, watched.Snapshot(), map[string]string{"v": "new"})
		wantValues(t, polled.Snapshot(), map[string]string{"v": absent})
		time.Sleep(time.Minute)
		wantValues(t, polled.Snapshot(), map[string]string{"v": "new"})
	})
}

func TestRequiredSourceFailsLoad(t *testing.T) {
	opts := from(&store{down: errors.New("down")})
	_, err := configcenter.Load(t.Context(), opts)
	wantError(t, err, "down")
	opts.Offline = true
	load(t, opts)
}

func TestOverride(t *testing.T) {
	c := load(t, from(&store{pairs: []string{"id=shop:${server.port}"}}, "--server.port=0"))
	port, err := configcenter.Bind(c, "server.port", 0)
	must(t, err)
	must(t, c.Override(map[string]string{"server.port": "4711"}))
	wantError(t, c.Override(map[string]string{"server.port": "x"}), "server.port")
	wantRefresh(t, c)
	if id := value(c.Snapshot(), "id"); id != "shop:4711" || port.Get() != 4711 || c.Status().Err() != nil {
		t.Errorf("id %s, port %d, status %v", id, port.Get(), c.Status().Err())
	}
}
