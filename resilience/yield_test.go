package resilience_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/resilience"
)

func nativeCommand(t *testing.T, s resilience.Settings) resilience.Command[int] {
	t.Helper()
	s.Timeout, s.Breaker.Kind = time.Hour, resilience.Native
	command, err := resilience.New[int]("stock", s)
	if err != nil {
		t.Fatal(err)
	}
	return command
}

// ending runs work that returns err, and wants the call to end with want.
func ending(t *testing.T, command resilience.Command[int], err, want error) {
	t.Helper()
	if _, got := command.Do(t.Context(), func(context.Context) (int, error) { return 0, err }, nil); !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// waiting starts a call that runs first and then waits for the test to end it.
func waiting(t *testing.T, command resilience.Command[int], first func(context.Context)) (end func()) {
	ctx, cancel := context.WithCancel(t.Context())
	command.Go(ctx, func(ctx context.Context) (int, error) {
		first(ctx)
		<-ctx.Done()
		return 0, ctx.Err()
	}, nil)
	synctest.Wait()
	return func() {
		cancel()
		synctest.Wait()
	}
}

func TestYieldFreesTheSlotUntilResumed(t *testing.T) {
	for _, isolation := range []resilience.Isolation{resilience.Thread, resilience.Semaphore} {
		synctest.Test(t, func(t *testing.T) {
			command := nativeCommand(t, resilience.Settings{Isolation: isolation, MaxConcurrent: 1})
			var resume func()
			yield := func(ctx context.Context) { resume = resilience.Yield(ctx) }

			end := waiting(t, command, yield)
			ending(t, command, nil, nil)
			resume()
			ending(t, command, nil, resilience.ErrRejected)
			end()

			// A call that ends while it has yielded leaves the limit as it was.
			waiting(t, command, yield)()
			resume()
			ending(t, command, nil, nil)
			defer waiting(t, command, func(context.Context) {})()
			ending(t, command, nil, resilience.ErrRejected)
		})
	}
}

func TestALongTrialDoesNotKeepTheCircuitOpen(t *testing.T) {
	for name, c := range map[string]struct {
		first func(context.Context)
		wait  time.Duration
	}{
		"it waits for its sender": {func(ctx context.Context) { resilience.Yield(ctx) }, 0},
		"it is just long":         {func(context.Context) {}, 5 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			t.Log(name)
			command := nativeCommand(t, resilience.Settings{Breaker: resilience.BreakerSettings{RequestVolume: 1}})
			ending(t, command, errors.ErrUnsupported, errors.ErrUnsupported)
			time.Sleep(5 * time.Second)
			defer waiting(t, command, c.first)()
			if c.wait > 0 {
				ending(t, command, nil, resilience.ErrOpen)
				time.Sleep(c.wait)
			}
			ending(t, command, nil, nil)
		})
	}
}
