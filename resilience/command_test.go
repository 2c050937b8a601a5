package resilience_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/resilience"
)

// eachIsolation runs test in a bubble, once for each strategy.
func eachIsolation(t *testing.T, test func(t *testing.T, s resilience.Settings)) {
	for _, isolation := range []resilience.Isolation{resilience.Thread, resilience.Semaphore} {
		t.Run(string(isolation), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, resilience.Settings{Isolation: isolation}) })
		})
	}
}

type statusError int

func (e statusError) Error() string    { return fmt.Sprint("status ", int(e)) }
func (e statusError) BadRequest() bool { return e < 500 }

func TestOutcomes(t *testing.T) {
	returning := func(err error) resilience.Work[string] {
		return func(context.Context) (string, error) { return "partial", err }
	}
	for _, tc := range []struct {
		name       string
		work       resilience.Work[string]
		value      string
		err, cause error
		outcome    resilience.Outcome
		counted    [2]int64
	}{
		{"success", succeed, "real", nil, nil, resilience.Success, [2]int64{1, 0}},
		{"failure", fail, "spare", nil, errBoom, resilience.Failure, [2]int64{1, 1}},
		{"timeout", hang, "spare", nil, resilience.ErrTimeout, resilience.Timeout, [2]int64{1, 1}},
		{"panic", func(context.Context) (string, error) { panic(errBoom) }, "spare", nil, errBoom, resilience.Failure, [2]int64{1, 1}},
		{"bad request", returning(resilience.BadRequest(errBoom)), "partial", errBoom, nil, resilience.Invalid, [2]int64{}},
		{"self-marked bad request", returning(statusError(404)), "partial", statusError(404), nil, resilience.Invalid, [2]int64{}},
		{"self-marked failure", returning(statusError(503)), "spare", nil, statusError(503), resilience.Failure, [2]int64{1, 1}},
		{"tolerated", returning(resilience.Tolerate(errBoom)), "partial", nil, nil, resilience.Failure, [2]int64{1, 1}},
		{"excused", returning(resilience.Excuse(errBoom)), "spare", nil, errBoom, resilience.Failure, [2]int64{}},
		{"the work's own cancellation", returning(context.Canceled), "spare", nil, context.Canceled, resilience.Failure, [2]int64{1, 1}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			eachIsolation(t, func(t *testing.T, s resilience.Settings) {
				cmd := command(t, s)
				var cause error
				value, err := cmd.Do(t.Context(), tc.work, func(_ context.Context, err error) (string, error) {
					cause = err
					return "spare", nil
				})
				want(t, "value", value, tc.value)
				want(t, "error", err, tc.err)
				wantIs(t, cause, tc.cause)
				stats := cmd.Circuit().Stats()
				want(t, "calls with outcome "+tc.outcome.String(), stats.Outcomes[tc.outcome], 1)
				want(t, "requests and errors", [2]int64{stats.Requests, stats.Errors}, tc.counted)
			})
		})
	}
}

func TestErrorHoldsBothCauses(t *testing.T) {
	eachIsolation(t, func(t *testing.T, s resilience.Settings) {
		cmd := command(t, s)
		_, err := cmd.Do(t.Context(), fail, nil)
		wantIs(t, err, errBoom)
		want(t, "text", err.Error(), "quotes: boom")

		_, err = cmd.Do(t.Context(), hang, func(context.Context, error) (string, error) { return "", statusError(500) })
		wantIs(t, err, resilience.ErrTimeout, context.DeadlineExceeded, statusError(500))
		want(t, "text", err.Error(), "quotes: timed out; fallback: status 500")

		_, err = cmd.Do(t.Context(), fail, func(context.Context, error) (string, error) { panic("no spare") })
		wantIs(t, err, errBoom)
		if p, ok := errors.AsType[*resilience.PanicError](err); !ok || p.Value != "no spare" || len(p.Stack) == 0 {
			t.Errorf("error = %v, want the fallback's panic", err)
		}

		s.FallbackEnabled = new(false)
		_, err = command(t, s).Do(t.Context(), fail, spare)
		wantIs(t, err, errBoom)
	})
}

func TestGoexitFreesTheSlot(t *testing.T) {
	eachIsolation(t, func(t *testing.T, s resilience.Settings) {
		s.MaxConcurrent = 1
		cmd := define(t, emptySet(t), resilience.Spec{Name: "quotes", Settings: s, Pool: resilience.PoolSettings{CoreSize: 1}})
		_, err := cmd.Go(t.Context(), func(context.Context) (string, error) {
			runtime.Goexit()
			return "", nil
		}, nil).Get(t.Context())
		if _, ok := errors.AsType[*resilience.PanicError](err); !ok {
			t.Errorf("error = %v, want a PanicError", err)
		}
		_, err = cmd.Do(t.Context(), succeed, nil)
		wantIs(t, err, nil)
		want(t, "errors", cmd.Circuit().Stats().Errors, 1)
	})
}

func TestTimeoutEndsDerivedContexts(t *testing.T) {
	eachIsolation(t, func(t *testing.T, s resilience.Settings) {
		start := time.Now()
		seen := make(chan error, 1)
		_, err := command(t, s).Do(t.Context(), func(ctx context.Context) (string, error) {
			deadline, _ := ctx.Deadline()
			want(t, "deadline", deadline.Sub(start), time.Second)
			for range 5 {
				_, cancel := context.WithCancel(ctx)
				cancel()
			}
			child, cancel := context.WithTimeout(ctx, time.Hour)
			defer cancel()
			<-child.Done()
			seen <- child.Err()
			return "late", nil
		}, nil)
		wantIs(t, err, resilience.ErrTimeout)
		want(t, "the child's error", <-seen, context.DeadlineExceeded)
		want(t, "wait", time.Since(start), time.Second)
	})
}

func TestWorkThatIgnoresItsContext(t *testing.T) {
	eachIsolation(t, func(t *testing.T, s resilience.Settings) {
		s.MaxConcurrent = 1
		cmd := define(t, emptySet(t), resilience.Spec{Name: "quotes", Settings: s, Pool: resilience.PoolSettings{CoreSize: 1}})
		future := cmd.Go(t.Context(), func(context.Context) (string, error) {
			time.Sleep(5 * time.Second)
			return "late", nil
		}, spare)
		time.Sleep(time.Second)
		synctest.Wait()
		want(t, "errors counted at the timeout", cmd.Circuit().Stats().Errors, 1)
		select {
		case <-future.Done():
			want(t, "isolation of a caller who left", s.Isolation, resilience.Thread)
		default:
			want(t, "isolation of a caller who waits", s.Isolation, resilience.Semaphore)
		}

		_, err := cmd.Do(t.Context(), succeed, nil)
		wantIs(t, err, resilience.ErrRejected)
		time.Sleep(5 * time.Second)
		value, _ := future.Get(t.Context())
		want(t, "value", value, "spare")
		_, err = cmd.Do(t.Context(), succeed, nil)
		wantIs(t, err, nil)
	})
}

func TestTimeoutDisabled(t *testing.T) {
	eachIsolation(t, func(t *testing.T, s resilience.Settings) {
		s.TimeoutEnabled = new(false)
		_, err := command(t, s).Do(t.Context(), func(ctx context.Context) (string, error) {
			time.Sleep(time.Hour)
			return "", ctx.Err()
		}, nil)
		wantIs(t, err, nil)
	})
}

func TestUninterruptedWorkRunsOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set := emptySet(t)
		cmd := define(t, set, resilience.Spec{Name: "quotes", Settings: resilience.Settings{InterruptOnTimeout: new(false)}})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		var work context.Context
		started := make(chan struct{})
		value, _ := cmd.Do(ctx, func(ctx context.Context) (string, error) {
			work = ctx
			close(started)
			return hang(ctx)
		}, spare)
		cancel()
		<-started
		time.Sleep(time.Hour)
		want(t, "value", value, "spare")
		_, hasDeadline := work.Deadline()
		want(t, "has a deadline", hasDeadline, false)
		wantIs(t, work.Err(), nil)
		set.Close()
		<-work.Done()
	})
}

func TestCancellationIsNeutralAndTimeoutsAreNot(t *testing.T) {
	eachIsolation(t, func(t *testing.T, s resilience.Settings) {
		s.Timeout = 100 * time.Millisecond
		cmd := command(t, s)
		for range 60 {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(10*time.Millisecond, cancel)
			_, err := cmd.Do(ctx, hang, spare)
			want(t, "error", err, context.Canceled)
		}
		want(t, "requests counted", cmd.Circuit().Stats().Requests, 0)
		for range 20 {
			_, _ = cmd.Do(t.Context(), hang, spare)
		}
		want(t, "state", cmd.Circuit().State(), resilience.Open)
	})
}

func TestEndedContextRunsNoWork(t *testing.T) {
	eachIsolation(t, func(t *testing.T, s resilience.Settings) {
		cmd := command(t, s)
		work := func(context.Context) (string, error) {
			t.Error("the work ran")
			return "", nil
		}
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := cmd.Do(ctx, work, spare)
		want(t, "error", err, context.Canceled)
		ctx, cancel = context.WithTimeout(t.Context(), 0)
		defer cancel()
		value, _ := cmd.Do(ctx, work, spare)
		want(t, "value", value, "spare")
		want(t, "requests counted", cmd.Circuit().Stats().Requests, 0)
	})
}

func TestCallersDeadlineCountsOnlyIfItWasFair(t *testing.T) {
	givesUpEarly := func(ctx context.Context) (string, error) {
		deadline, _ := ctx.Deadline()
		time.Sleep(time.Until(deadline) - time.Millisecond)
		return "", statusError(504)
	}
	eachIsolation(t, func(t *testing.T, s resilience.Settings) {
		for _, work := range []resilience.Work[string]{hang, givesUpEarly} {
			for timeLimit, errs := range map[time.Duration]int64{20 * time.Millisecond: 0, 850 * time.Millisecond: 0, 990 * time.Millisecond: 1} {
				cmd := command(t, s)
				ctx, cancel := context.WithTimeout(t.Context(), timeLimit)
				value, _ := cmd.Do(ctx, work, func(ctx context.Context, cause error) (string, error) {
					wantIs(t, cause, resilience.ErrTimeout)
					return spare(ctx, cause)
				})
				cancel()
				want(t, "value", value, "spare")
				want(t, fmt.Sprint("errors after ", timeLimit), cmd.Circuit().Stats().Errors, errs)
			}
		}
	})
}

func TestFallbackLimit(t *testing.T) {
	eachIsolation(t, func(t *testing.T, s resilience.Settings) {
		s.FallbackMaxConcurrent = 1
		cmd := command(t, s)
		slow := cmd.Go(t.Context(), fail, func(context.Context, error) (string, error) {
			time.Sleep(time.Minute)
			return "slow", nil
		})
		synctest.Wait()
		want(t, "errors counted during a slow fallback", cmd.Circuit().Stats().Errors, 1)
		_, err := cmd.Do(t.Context(), fail, spare)
		wantIs(t, err, errBoom, resilience.ErrFallbackRejected)
		value, _ := slow.Get(t.Context())
		want(t, "value", value, "slow")
	})
}

func TestAHeldResultEndsWithItsCallerThoughItsWorkWouldNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cmd := resilience.For[context.Context](command(t, resilience.Settings{InterruptOnTimeout: new(false)}).Circuit())
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		held, release, _ := cmd.Hold(ctx, func(ctx context.Context) (context.Context, error) { return ctx, nil }, nil, nil)
		defer release()
		wantIs(t, held.Err(), nil)
		<-held.Done()
		wantIs(t, held.Err(), context.DeadlineExceeded)
	})
}

func TestHoldKeepsTheContextUntilReleased(t *testing.T) {
	eachIsolation(t, func(t *testing.T, s resilience.Settings) {
		cmd := resilience.For[context.Context](command(t, s).Circuit())
		work := func(ctx context.Context) (context.Context, error) {
			child, cancel := context.WithCancel(ctx)
			t.Cleanup(cancel)
			return child, nil
		}
		held, release, _ := cmd.Hold(t.Context(), work, nil, nil)
		time.Sleep(time.Hour)
		wantIs(t, held.Err(), nil)
		release()
		wantIs(t, held.Err(), context.Canceled)

		ctx, cancel := context.WithCancel(t.Context())
		held, release, _ = cmd.Hold(ctx, work, nil, nil)
		defer release()
		cancel()
		<-held.Done()

		ended, _ := cmd.Do(t.Context(), work, nil)
		wantIs(t, ended.Err(), context.Canceled)
	})
}

func TestHoldDiscardsALateResult(t *testing.T) {
	eachIsolation(t, func(t *testing.T, s resilience.Settings) {
		discarded := make(chan string, 1)
		value, release, _ := command(t, s).Hold(t.Context(), func(context.Context) (string, error) {
			time.Sleep(2 * time.Second)
			return "late", nil
		}, spare, func(v string) { discarded <- v })
		release()
		want(t, "value", value, "spare")
		want(t, "discarded", <-discarded, "late")
	})
}

// Real time, because the races between work, timer and caller are the point.
func TestEveryRacingCallHasOneOutcome(t *testing.T) {
	testkit.Slow(t, "makes many concurrent calls")
	const calls, callers, limit = 20_000, 8, 5
	for _, isolation := range []resilience.Isolation{resilience.Thread, resilience.Semaphore} {
		t.Run(string(isolation), func(t *testing.T) {
			t.Parallel()
			var events, produced, consumed, running atomic.Int64
			set := newSet(t, resilience.Config{}, resilience.Options{Hooks: resilience.Hooks{
				Done: func(context.Context, resilience.Event) { events.Add(1) },
			}})
			spec := resilience.Spec{Name: "quotes", Pool: resilience.PoolSettings{CoreSize: limit}, Settings: resilience.Settings{
				Isolation: isolation, Timeout: time.Millisecond, MaxConcurrent: limit,
				Breaker: resilience.BreakerSettings{ForceClosed: new(true), Window: time.Hour},
			}}
			cmd := define(t, set, spec)
			var wg sync.WaitGroup
			for caller := range callers {
				wg.Go(func() {
					random := rand.New(rand.NewPCG(1, uint64(caller)))
					for i := range calls / callers {
						id, pause, fallbacks := fmt.Sprint(caller, i), time.Duration(random.Int64N(2e6)), 0
						value, release, err := cmd.Hold(t.Context(), func(context.Context) (string, error) {
							if n := running.Add(1); n > limit {
								t.Errorf("%d calls at once", n)
							}
							defer running.Add(-1)
							time.Sleep(pause)
							produced.Add(1)
							return id, nil
						}, func(context.Context, error) (string, error) {
							fallbacks++
							return "spare", nil
						}, func(string) { consumed.Add(1) })
						release()
						if value == id && fallbacks == 0 {
							consumed.Add(1)
						} else if value != "spare" || fallbacks != 1 {
							t.Errorf("call %s = %q, %v after %d fallbacks", id, value, err, fallbacks)
						}
					}
				})
			}
			wg.Wait()
			testkit.Eventually(t, "every result to be returned or discarded", func() bool {
				pools := set.Stats().Pools
				return (pools == nil || pools[0].Active == 0) && produced.Load() == consumed.Load()
			})
			want(t, "events", events.Load(), calls)
			want(t, "requests counted", cmd.Circuit().Stats().Requests, calls)

			spec.Settings.Timeout = testkit.MaxWait
			define(t, set, spec)
			var inside sync.WaitGroup
			inside.Add(limit)
			for range limit {
				wg.Go(func() {
					_, err := cmd.Do(t.Context(), func(context.Context) (string, error) {
						inside.Done()
						inside.Wait()
						return "", nil
					}, nil)
					wantIs(t, err, nil)
				})
			}
			wg.Wait()
		})
	}
}
