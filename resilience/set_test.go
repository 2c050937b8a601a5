package resilience_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/resilience"
)

func update(t *testing.T, set *resilience.Set, config resilience.Config) {
	t.Helper()
	if err := set.Update(config); err != nil {
		t.Fatal(err)
	}
}

func TestPrecedence(t *testing.T) {
	timeout := func(seconds time.Duration) resilience.Settings {
		return resilience.Settings{Timeout: seconds * time.Second}
	}
	commands := map[string]resilience.Settings{"users#get(String)": timeout(6), "USER_CENTER": timeout(5), "Default": timeout(3)}
	spec := resilience.Spec{Name: "Users#Get", Group: "user-center", Settings: timeout(4), Defaults: timeout(2)}
	set := emptySet(t)
	circuit := define(t, set, spec).Circuit()
	for i, remove := range []func(){
		func() {},
		func() { delete(commands, "users#get(String)") },
		func() { delete(commands, "USER_CENTER") },
		func() { spec.Settings.Timeout = 0 },
		func() { delete(commands, "Default") },
		func() { spec.Defaults.Timeout = 0 },
	} {
		remove()
		define(t, set, spec)
		update(t, set, resilience.Config{Commands: commands})
		want(t, "timeout", circuit.Settings().Timeout, time.Duration(6-i)*time.Second)
	}
}

func TestBadConfigIsRefusedWhole(t *testing.T) {
	set := emptySet(t)
	circuit := define(t, set, resilience.Spec{Name: "quotes"}).Circuit()
	err := set.Update(resilience.Config{
		Commands: map[string]resilience.Settings{
			"quotes": {Timeout: time.Minute},
			"other":  {Isolation: "fibre", Breaker: resilience.BreakerSettings{ErrorPercent: 101}},
		},
		Pools: map[string]resilience.PoolSettings{"p": {CoreSize: -1}},
	})
	for _, part := range []string{"command other", "Isolation", "ErrorPercent is 101", "pool p: CoreSize is -1"} {
		if !strings.Contains(fmt.Sprint(err), part) {
			t.Errorf("error = %v, want it to name %q", err, part)
		}
	}
	want(t, "timeout", circuit.Settings().Timeout, time.Second)
	if _, err := resilience.New[int]("quotes", resilience.Settings{Timeout: -1}); err == nil {
		t.Error("a negative timeout was accepted")
	}
}

func sleeper(d time.Duration) resilience.Work[string] {
	return func(context.Context) (string, error) {
		time.Sleep(d)
		return "real", nil
	}
}

// admitted starts n calls in order, and counts those that succeed.
func admitted(t *testing.T, cmd resilience.Command[string], n int) (count int) {
	var futures []*resilience.Future[string]
	for range n {
		futures = append(futures, cmd.Go(t.Context(), sleeper(time.Millisecond), nil))
		synctest.Wait()
	}
	for _, f := range futures {
		if _, err := f.Get(t.Context()); err == nil {
			count++
		} else {
			wantIs(t, err, resilience.ErrRejected)
		}
	}
	return count
}

func TestLimitsChangeLive(t *testing.T) {
	eachIsolation(t, func(t *testing.T, s resilience.Settings) {
		s.Breaker.Enabled = new(false)
		set := emptySet(t)
		cmd := define(t, set, resilience.Spec{Name: "quotes", Settings: s})
		for _, limit := range []int{2, 20, 3} {
			update(t, set, resilience.Config{
				Commands: map[string]resilience.Settings{"default": {MaxConcurrent: limit}},
				Pools:    map[string]resilience.PoolSettings{"default": {CoreSize: limit}},
			})
			want(t, "calls admitted", admitted(t, cmd, 30), limit)
		}
	})
}

func TestPoolCapacity(t *testing.T) {
	for _, tc := range []struct {
		pool     resilience.PoolSettings
		capacity int
	}{
		{resilience.PoolSettings{CoreSize: 2, MaximumSize: 4}, 2},
		{resilience.PoolSettings{CoreSize: 2, MaximumSize: 4, AllowMaximumSize: new(true)}, 4},
		{resilience.PoolSettings{MaximumSize: 4, AllowMaximumSize: new(true)}, 4},
		{resilience.PoolSettings{CoreSize: 2, MaxQueueSize: 3}, 5},
		{resilience.PoolSettings{CoreSize: 2, MaxQueueSize: 100}, 7},
		{resilience.PoolSettings{CoreSize: 2, MaxQueueSize: 100, QueueRejectionThreshold: 9}, 11},
	} {
		synctest.Test(t, func(t *testing.T) {
			cmd := define(t, emptySet(t), resilience.Spec{Name: "quotes", Pool: tc.pool})
			want(t, fmt.Sprintf("capacity of %+v", tc.pool), admitted(t, cmd, 15), tc.capacity)
		})
	}
}

func TestQueueOfASharedPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pools := func(size int) resilience.Config {
			return resilience.Config{Pools: map[string]resilience.PoolSettings{"shop": {CoreSize: size, MaxQueueSize: 1}}}
		}
		set := newSet(t, pools(1), resilience.Options{})
		slow := define(t, set, resilience.Spec{Name: "slow", Group: "shop"})
		quick := define(t, set, resilience.Spec{Name: "quick", Settings: resilience.Settings{Pool: "shop"}})
		slow.Go(t.Context(), sleeper(time.Minute), nil)
		synctest.Wait()

		_, err := quick.Do(t.Context(), func(context.Context) (string, error) {
			t.Error("work ran after timing out in the queue")
			return "", nil
		}, nil)
		wantIs(t, err, resilience.ErrTimeout)

		queued := quick.Go(t.Context(), succeed, nil)
		synctest.Wait()
		want(t, "queued", set.Stats().Pools[0].Queued, 1)
		update(t, set, pools(2))
		_, err = queued.Get(t.Context())
		wantIs(t, err, nil)
		time.Sleep(time.Minute)
	})
}

func TestIdleWorkersAreReusedThenDismissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set := emptySet(t)
		cmd := define(t, set, resilience.Spec{Name: "quotes"})
		admitted(t, cmd, 10)
		admitted(t, cmd, 10)
		want(t, "idle after two bursts", set.Stats().Pools[0].Idle, 10)
		for range 150 {
			_, _ = cmd.Do(t.Context(), succeed, nil)
			time.Sleep(time.Second)
		}
		want(t, "idle under light load", set.Stats().Pools[0].Idle, 1)
		time.Sleep(3 * time.Minute)
		want(t, "idle at rest", set.Stats().Pools[0].Idle, 0)

		set.Close()
		_, err := cmd.Do(t.Context(), succeed, nil)
		wantIs(t, err, nil)
		want(t, "idle after Close", set.Stats().Pools[0].Idle, 0)
	})
}

func TestHealthFollowsTheCircuitAcrossUpdates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set := emptySet(t)
		wantHealth := func(text string) {
			t.Helper()
			got, _ := json.Marshal(set.Health())
			want(t, "health", string(got), text)
		}
		cmd := define(t, set, resilience.Spec{Name: "Users#Get", Group: "users"})
		wantHealth(`{"status":"UP"}`)
		for range 19 {
			_, _ = cmd.Do(t.Context(), fail, nil)
		}
		update(t, set, resilience.Config{Commands: map[string]resilience.Settings{"users": {Breaker: resilience.BreakerSettings{Window: time.Minute, Buckets: 7}}}})
		_, _ = cmd.Do(t.Context(), fail, nil)
		update(t, set, resilience.Config{Commands: map[string]resilience.Settings{"users": {Isolation: resilience.Semaphore}}})
		wantHealth(`{"status":"CIRCUIT_OPEN","openCircuitBreakers":["users::Users#Get"]}`)
		time.Sleep(5 * time.Second)
		wantHealth(`{"status":"CIRCUIT_OPEN","openCircuitBreakers":["users::Users#Get"],"halfOpenCircuitBreakers":["users::Users#Get"]}`)
		_, _ = cmd.Do(t.Context(), succeed, nil)
		wantHealth(`{"status":"UP"}`)
	})
}

func TestUpdatesDuringCalls(t *testing.T) {
	set := emptySet(t)
	cmd := define(t, set, resilience.Spec{Name: "quotes", Settings: resilience.Settings{Timeout: testkit.MaxWait}})
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range 1000 {
				_, err := cmd.Do(t.Context(), succeed, nil)
				wantIs(t, err, nil)
			}
		})
	}
	for i := range 200 {
		update(t, set, resilience.Config{Commands: map[string]resilience.Settings{"quotes": {
			Isolation: []resilience.Isolation{resilience.Thread, resilience.Semaphore}[i%2], TimeoutEnabled: new(i%3 > 0),
			Pool:    fmt.Sprint(i % 5),
			Breaker: resilience.BreakerSettings{Kind: []resilience.BreakerKind{resilience.Native, resilience.Hystrix}[i/2%2], Buckets: 1 + i%7},
		}}})
		set.Stats()
	}
	wg.Wait()
}

func TestHooksAndLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type spanKey struct{}
		var (
			log   bytes.Buffer
			event resilience.Event
		)
		set := newSet(t, resilience.Config{}, resilience.Options{Logger: slog.New(slog.NewTextHandler(&log, nil)), Hooks: resilience.Hooks{
			Start: func(ctx context.Context, name, _ string) context.Context {
				return context.WithValue(ctx, spanKey{}, name)
			},
			Done: func(ctx context.Context, e resilience.Event) {
				want(t, "span in Done", ctx.Value(spanKey{}), any("get"))
				event = e
			},
		}})
		cmd := define(t, set, resilience.Spec{Name: "get", Group: "users"})
		_, _ = cmd.Do(t.Context(), hang, spare)
		want(t, "event", event, resilience.Event{
			Name: "get", Group: "users", Outcome: resilience.Timeout, Fallback: resilience.FallbackSuccess,
			Cause: resilience.ErrTimeout, Duration: time.Second,
		})
		_, _ = cmd.Do(t.Context(), func(ctx context.Context) (string, error) { panic(ctx.Value(spanKey{})) }, spare)
		if !strings.Contains(log.String(), "panic: get") || !strings.Contains(log.String(), "set_test.go") {
			t.Errorf("log = %q, want the panic and its stack", &log)
		}
	})
}

func TestALoneCommandKeepsItsLimitAndNoGoroutines(t *testing.T) {
	eachIsolation(t, func(t *testing.T, s resilience.Settings) {
		s.MaxConcurrent, s.Breaker.Kind = 3, resilience.Native
		cmd, err := resilience.New[string]("quotes", s)
		if err != nil {
			t.Fatal(err)
		}
		want(t, "calls admitted", admitted(t, cmd, 10), 3)
	})
}

func TestClientErrorsLeaveTheCircuitClosed(t *testing.T) {
	for _, kind := range []resilience.BreakerKind{resilience.Hystrix, resilience.Native} {
		cmd := command(t, resilience.Settings{Timeout: testkit.MaxWait, Breaker: resilience.BreakerSettings{Kind: kind, SleepWindow: time.Hour}})
		answer := func(status statusError) error {
			_, err := cmd.Do(t.Context(), func(context.Context) (string, error) { return "", status }, spare)
			return err
		}
		for i := range 100 {
			status := []statusError{400, 404, 409}[i%3]
			want(t, "error", answer(status), error(status))
		}
		value, _ := cmd.Do(t.Context(), succeed, spare)
		want(t, "value", value, "real")
		for range 100 {
			wantIs(t, answer(503), nil)
		}
		awaitState(t, cmd.Circuit(), resilience.Open)
	}
}
