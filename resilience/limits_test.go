package resilience_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/resilience"
)

func TestWithRetry(t *testing.T) {
	doubling := resilience.Retry{Attempts: 4, Wait: resilience.Backoff{First: time.Second, Multiplier: 2, Max: 3 * time.Second}}
	for _, tt := range []struct {
		err     error
		timeout time.Duration
		want    string
	}{
		{nil, time.Hour, "[0s]"},
		{errBoom, time.Hour, "[0s 1s 3s 6s]"},
		{errBoom, 3 * time.Second, "[0s 1s]"},
		{resilience.BadRequest(errBoom), time.Hour, "[0s]"},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), tt.timeout)
			defer cancel()
			var starts []time.Duration
			_, err := resilience.WithRetry(doubling, func(_ context.Context, start time.Time) (int, error) {
				starts = append(starts, time.Since(start))
				return 0, tt.err
			})(ctx, time.Now())
			want(t, "attempts", fmt.Sprint(starts), tt.want)
			want(t, "error", err, tt.err)
		})
	}
}

func TestRetriesStayWithinTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		attempts := 0
		f := resilience.WithRetry(resilience.Retry{Attempts: 5}, func(context.Context, int) (int, error) { attempts++; return 0, errBoom })
		for i := range 1000 {
			_, _ = f(t.Context(), i)
		}
		want(t, "attempts", attempts, 1200)
	})
}

func TestOnlyRepeatableWorkIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := command(t, resilience.Settings{Retry: &resilience.Retry{Attempts: 3, Wait: resilience.Backoff{First: time.Second}}})
		want(t, "the derived timeout", c.Circuit().Settings().Timeout, 5*time.Second)
		attempts := 0
		work := func(context.Context) (string, error) { attempts++; return "", errBoom }
		_, _ = c.Do(t.Context(), work, nil)
		want(t, "attempts", attempts, 1)
		_, err := c.Repeatable().Do(t.Context(), work, nil)
		wantIs(t, err, errBoom)
		want(t, "attempts", attempts, 4)
		want(t, "counted calls", c.Circuit().Stats().Requests, 2)
	})
}

func TestBadRetriesAndLimitsAreNamed(t *testing.T) {
	f := func(context.Context, int) (int, error) { return 1, nil }
	_, retry := resilience.WithRetry(resilience.Retry{}, f)(t.Context(), 0)
	_, limit := resilience.WithRateLimit(resilience.RateLimit{Calls: 1}, f)(t.Context(), 0)
	settings := resilience.Settings{Bulkhead: &resilience.Bulkhead{}, Breaker: resilience.BreakerSettings{Sliding: &resilience.SlidingWindow{}}}.Validate()
	for text, err := range map[string]error{"Attempts is 0": retry, "Period is 0s": limit, "Bulkhead: MaxConcurrent": settings, "Trials is 0": settings} {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("error = %v, want %q", err, text)
		}
	}
}

// together makes n calls in order without waiting for them, and returns when and how each ended.
func together(n int, call func(i int) error) string {
	start, ends := time.Now(), make([]string, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			if err := call(i); err != nil {
				ends[i] = "!"
			}
			ends[i] += time.Since(start).String()
		})
		synctest.Wait()
	}
	wg.Wait()
	return strings.Join(ends, " ")
}

func TestWithRateLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := resilience.WithRateLimit(resilience.RateLimit{Calls: 2, Period: time.Second, MaxWait: 2 * time.Second},
			func(context.Context, int) (int, error) { return 0, nil })
		time.Sleep(time.Hour) // permits do not pile up
		want(t, "calls", together(7, func(int) error { _, err := f(t.Context(), 0); return err }), "0s 0s 1s 1s 2s 2s !0s")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second/2)
		defer cancel()
		_, err := f(ctx, 0)
		wantIs(t, err, resilience.ErrRateLimited, resilience.ErrRejected)
	})
}

func TestAGroupSharesItsRateLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := resilience.Config{Instances: map[string]resilience.Settings{"db": {
			RateLimit: &resilience.RateLimit{Name: "db", Calls: 1, Period: 2 * time.Second, MaxWait: 2 * time.Second},
		}}}
		set := newSet(t, config, resilience.Options{})
		commands := []resilience.Command[string]{define(t, set, resilience.Spec{Name: "a", Group: "db"}), define(t, set, resilience.Spec{Name: "b", Group: "db"})}
		call := func(i int) error {
			want(t, "a refresh's error", set.Update(config), nil)
			_, err := commands[i%2].Do(t.Context(), succeed, nil)
			return err
		}
		// The wait is longer than the timeout, and is no part of it.
		want(t, "calls", together(4, call), "0s 2s !0s !0s")
		want(t, "failures", commands[0].Circuit().Stats().Errors, 0)

		config = resilience.Config{}
		want(t, "calls with no limit", together(3, call), "0s 0s 0s")
		want(t, "limits", len(set.Stats().RateLimits), 0)
	})
}

func TestBulkhead(t *testing.T) {
	for _, isolation := range []resilience.Isolation{resilience.Thread, resilience.Semaphore} {
		for bulkhead, ends := range map[resilience.Bulkhead]string{
			{MaxConcurrent: 2}: "800ms 800ms !0s !0s",
			{MaxConcurrent: 1, Queue: 9, MaxWait: 2 * time.Second}: "800ms 1.6s 2.4s !2s",
			{MaxConcurrent: 1, Queue: 2}:                           "800ms 1.6s !1s !0s",
		} {
			synctest.Test(t, func(t *testing.T) {
				c := command(t, resilience.Settings{Isolation: isolation, Bulkhead: &bulkhead})
				want(t, fmt.Sprint(isolation, bulkhead), together(4, func(int) error {
					_, err := c.Do(t.Context(), func(context.Context) (string, error) { time.Sleep(800 * time.Millisecond); return "", nil }, nil)
					return err
				}), ends)
			})
		}
	}
}

func TestABulkheadKeepsItsLimitAndItsSlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set, rng := emptySet(t), rand.New(rand.NewPCG(1, 2))
		c := define(t, set, resilience.Spec{Name: "c", Settings: resilience.Settings{
			Timeout: 4, Bulkhead: &resilience.Bulkhead{MaxConcurrent: 3, Queue: 5, MaxWait: 3}, Breaker: resilience.BreakerSettings{Enabled: new(false)},
		}})
		var running atomic.Int64
		var wg sync.WaitGroup
		for range 3000 {
			patience, took, command := time.Duration(rng.IntN(8)), time.Duration(rng.IntN(6)), c
			if rng.IntN(2) == 0 {
				command = c.Prompt()
			}
			wg.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				_, _ = command.Do(ctx, func(context.Context) (string, error) {
					want(t, "within the limit", running.Add(1) <= 3, true)
					defer running.Add(-1)
					time.Sleep(took)
					return "", nil
				}, nil)
			})
			time.Sleep(time.Duration(rng.IntN(2)))
		}
		wg.Wait()
		time.Sleep(time.Second)
		s := set.Stats().Bulkheads[0]
		want(t, "active, queued, largest", [3]int{s.Active, s.Queued, s.Largest}, [3]int{0, 0, 3})
	})
}
