// Package resilience_test measures commands and breakers beside their peers.
// Every case protects work that does nothing, so a figure is pure overhead.
package resilience_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/afex/hystrix-go/hystrix"
	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/fallback"
	"github.com/failsafe-go/failsafe-go/timeout"
	"github.com/sony/gobreaker/v2"

	"github.com/virga/virga/resilience"
)

// maxWait is long so that a stalled machine fails no call.
const maxWait = time.Minute

var circuits atomic.Int64

// freshName keeps each run off the hystrix-go circuits of earlier ones.
func freshName() string { return fmt.Sprint("bench", circuits.Add(1)) }

func work(context.Context) (int, error)         { return 1, nil }
func spare(context.Context, error) (int, error) { return 0, nil }

// measure runs call from one caller, and from one caller per core. A call
// returns 1 unless it fell back.
func measure(b *testing.B, name string, setup func(b *testing.B) func(context.Context) int) {
	b.Run(name+"/serial", func(b *testing.B) {
		call, ctx := setup(b), b.Context()
		b.ReportAllocs()
		for b.Loop() {
			if call(ctx) != 1 {
				b.Fatal("a call failed")
			}
		}
	})
	b.Run(name+"/parallel", func(b *testing.B) {
		call := setup(b)
		b.ReportAllocs()
		b.ResetTimer()
		b.RunParallel(func(pb *testing.PB) {
			ctx, cancel := context.WithCancel(b.Context())
			defer cancel()
			for pb.Next() {
				if call(ctx) != 1 {
					b.Error("a call failed")
					return
				}
			}
		})
	})
}

func command(settings resilience.Settings) func(b *testing.B) func(context.Context) int {
	return func(b *testing.B) func(context.Context) int {
		set, err := resilience.NewSet(resilience.Config{}, resilience.Options{})
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(set.Close)
		settings.Timeout = maxWait
		circuit, err := set.Define(resilience.Spec{Name: freshName(), Settings: settings})
		if err != nil {
			b.Fatal(err)
		}
		cmd := resilience.For[int](circuit)
		return func(ctx context.Context) int {
			n, _ := cmd.Do(ctx, work, spare)
			return n
		}
	}
}

// BenchmarkSemaphoreCommand stacks fallback, breaker, bulkhead and timeout.
func BenchmarkSemaphoreCommand(b *testing.B) {
	measure(b, "virga", command(resilience.Settings{Isolation: resilience.Semaphore}))
	measure(b, "failsafe-go", func(*testing.B) func(context.Context) int {
		executor := failsafe.With[int](
			fallback.NewWithResult(0),
			circuitbreaker.NewBuilder[int]().WithFailureRateThreshold(0.5, 20, 10*time.Second).Build(),
			bulkhead.New[int](1000),
			timeout.New[int](maxWait),
		)
		run := func() (int, error) { return 1, nil }
		// Passing the context, as a command must, would cost failsafe-go more.
		return func(context.Context) int {
			n, _ := executor.Get(run)
			return n
		}
	})
}

func BenchmarkBreaker(b *testing.B) {
	measure(b, "virga", func(b *testing.B) func(context.Context) int {
		breaker, err := resilience.NewBreaker("bench", resilience.BreakerSettings{}, resilience.Options{})
		if err != nil {
			b.Fatal(err)
		}
		return func(ctx context.Context) int {
			ticket, ok := breaker.Allow()
			if !ok {
				return 0
			}
			n, _ := work(ctx)
			breaker.Record(ticket, resilience.Success)
			return n
		}
	})
	measure(b, "gobreaker", func(*testing.B) func(context.Context) int {
		breaker := gobreaker.NewCircuitBreaker[int](gobreaker.Settings{})
		run := func() (int, error) { return 1, nil }
		return func(context.Context) int {
			n, _ := breaker.Execute(run)
			return n
		}
	})
}

// BenchmarkDefaultCommand runs work on another goroutine under a timeout. The
// first and last cases feed a hystrix-go circuit.
func BenchmarkDefaultCommand(b *testing.B) {
	measure(b, "virga", command(resilience.Settings{}))
	measure(b, "virga-native", command(resilience.Settings{Breaker: resilience.BreakerSettings{Kind: resilience.Native}}))
	measure(b, "hystrix.DoC", func(*testing.B) func(context.Context) int {
		name := freshName()
		// DoC returns before its ticket does, so a tight loop needs many.
		hystrix.ConfigureCommand(name, hystrix.CommandConfig{Timeout: int(maxWait.Milliseconds()), MaxConcurrentRequests: 1 << 20})
		run := func(context.Context) error { return nil }
		refuse := func(_ context.Context, err error) error { return err }
		return func(ctx context.Context) int {
			if hystrix.DoC(ctx, name, run, refuse) != nil {
				return 0
			}
			return 1
		}
	})
}
