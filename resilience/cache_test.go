package resilience_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/resilience"
)

func TestRequestCache(t *testing.T) {
	eachIsolation(t, func(t *testing.T, s resilience.Settings) {
		set := emptySet(t)
		cmd := define(t, set, resilience.Spec{Name: "quotes", Settings: s})
		var runs atomic.Int64
		get := func(ctx context.Context, key string) string {
			value, _ := cmd.Cached(ctx, key, func(context.Context) (string, error) {
				time.Sleep(time.Millisecond)
				return fmt.Sprint(runs.Add(1)), nil
			}, nil)
			return value
		}
		request := resilience.WithRequestScope(t.Context())
		var wg sync.WaitGroup
		for range 10 {
			wg.Go(func() { want(t, "concurrent duplicate", get(request, "a"), "1") })
		}
		wg.Wait()
		want(t, "hits", cmd.Circuit().Stats().Outcomes[resilience.FromCache], 9)
		want(t, "another key", get(request, "b"), "2")
		want(t, "another request", get(resilience.WithRequestScope(t.Context()), "a"), "3")
		want(t, "no request", get(t.Context(), "a"), "4")
		cmd.Forget(request, "a")
		want(t, "forgotten", get(request, "a"), "5")

		n, _ := resilience.For[int](cmd.Circuit()).Cached(request, "a", func(context.Context) (int, error) { return 7, nil }, nil)
		want(t, "another type", n, 7)
		_, _ = cmd.Cached(request, "sick", fail, nil)
		_, err := cmd.Cached(request, "sick", succeed, nil)
		wantIs(t, err, errBoom)

		update(t, set, resilience.Config{Commands: map[string]resilience.Settings{"quotes": {CacheEnabled: new(false)}}})
		want(t, "disabled", get(request, "a"), "6")
	})
}

func TestOneCallersCancellationIsNotShared(t *testing.T) {
	eachIsolation(t, func(t *testing.T, s resilience.Settings) {
		cmd := command(t, s)
		request := resilience.WithRequestScope(t.Context())
		var wg sync.WaitGroup
		for _, timeLimit := range []time.Duration{100 * time.Millisecond, 50 * time.Millisecond} {
			ctx, cancel := context.WithCancel(request)
			time.AfterFunc(timeLimit, cancel)
			wg.Go(func() {
				start := time.Now()
				_, err := cmd.Cached(ctx, "a", hang, nil)
				want(t, "error", err, context.Canceled)
				want(t, "wait", time.Since(start), timeLimit)
			})
			synctest.Wait()
		}
		value, _ := cmd.Cached(request, "a", succeed, nil)
		want(t, "value", value, "real")
		wg.Wait()
	})
}
