package resilience_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/afex/hystrix-go/hystrix"
	collector "github.com/afex/hystrix-go/hystrix/metric_collector"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/resilience"
)

// lone returns a command with default isolation and breaker.
func lone(t *testing.T, name string, sleep time.Duration) resilience.Command[string] {
	t.Helper()
	cmd, err := resilience.New[string](name, resilience.Settings{
		Timeout: testkit.MaxWait,
		Breaker: resilience.BreakerSettings{RequestVolume: 3, SleepWindow: sleep},
	})
	if err != nil {
		t.Fatal(err)
	}
	want(t, "default kind", cmd.Circuit().Settings().Breaker.Kind, resilience.Hystrix)
	return cmd
}

func awaitState(t *testing.T, c *resilience.Circuit, state resilience.State) {
	t.Helper()
	testkit.Eventually(t, "the circuit to be "+state.String(), func() bool { return c.State() == state })
}

func TestPlainHystrixSharesTheCircuit(t *testing.T) {
	t.Run("a command opens it", func(t *testing.T) {
		name := unique()
		cmd := lone(t, name, time.Hour)
		for range 3 {
			_, _ = cmd.Do(t.Context(), fail, nil)
		}
		awaitState(t, cmd.Circuit(), resilience.Open)
		wantIs(t, hystrix.Do(name, func() error { return nil }, nil), hystrix.ErrCircuitOpen)
	})
	t.Run("plain calls open and close it", func(t *testing.T) {
		name := unique()
		cmd := lone(t, name, time.Hour)
		for range 3 {
			_ = hystrix.Do(name, func() error { return errBoom }, nil)
		}
		awaitState(t, cmd.Circuit(), resilience.Open)
		_, err := cmd.Do(t.Context(), succeed, nil)
		wantIs(t, err, resilience.ErrOpen)

		lone(t, name, time.Millisecond)
		testkit.Eventually(t, "a plain trial to close the circuit", func() bool {
			_ = hystrix.Do(name, func() error { return nil }, nil)
			return cmd.Circuit().State() == resilience.Closed
		})
	})
}

// hystrix-go counts in the background, and left alone admits nearly every
// fourth call. A stalled machine may outlast the wait for it now and then.
func TestTheCallAfterATripIsRefused(t *testing.T) {
	const rounds = 50
	refused := 0
	for range rounds {
		cmd := lone(t, unique(), time.Hour)
		for range 3 {
			_, _ = cmd.Do(t.Context(), fail, nil)
		}
		if _, err := cmd.Do(t.Context(), succeed, nil); errors.Is(err, resilience.ErrOpen) {
			refused++
		}
	}
	if refused < rounds*4/5 {
		t.Errorf("the fourth call was refused in %d of %d rounds", refused, rounds)
	}
}

func TestPrefixesAndGroupsKeepCircuitsApart(t *testing.T) {
	spec := resilience.Spec{Name: "Users#Get", Group: "north", Settings: resilience.Settings{
		Breaker: resilience.BreakerSettings{Kind: resilience.Hystrix, RequestVolume: 1, SleepWindow: time.Hour},
	}}
	set := emptySet(t)
	sick, otherSet := define(t, set, spec), define(t, emptySet(t), spec)
	spec.Group = "south"
	otherGroup := define(t, set, spec)
	_, _ = sick.Do(t.Context(), fail, nil)
	awaitState(t, sick.Circuit(), resilience.Open)
	want(t, "state in another Set", otherSet.Circuit().State(), resilience.Closed)
	want(t, "state in another group", otherGroup.Circuit().State(), resilience.Closed)
}

func TestHystrixGetsEverySetting(t *testing.T) {
	name := unique()
	lone(t, name, time.Microsecond)
	want(t, "settings", *hystrix.GetCircuitSettings()[name], hystrix.Settings{
		Timeout: testkit.MaxWait, MaxConcurrentRequests: 1000, RequestVolumeThreshold: 3,
		SleepWindow: time.Millisecond, ErrorPercentThreshold: 50,
	})
}

type countingCollector struct{ successes atomic.Int64 }

func (c *countingCollector) Update(r collector.MetricResult) { c.successes.Add(int64(r.Successes)) }
func (c *countingCollector) Reset()                          {}

func TestCollectorsSeeCallsAndOwnCountsAreExact(t *testing.T) {
	const callers, calls = 32, 200
	name, seen := unique(), &countingCollector{}
	collector.Registry.Register(func(circuit string) collector.MetricCollector {
		if circuit == name {
			return seen
		}
		return &countingCollector{}
	})
	var events atomic.Int64
	set, _ := resilience.NewSet(resilience.Config{}, resilience.Options{Hooks: resilience.Hooks{
		Done: func(context.Context, resilience.Event) { events.Add(1) },
	}})
	defer set.Close()
	circuit, _ := set.Define(resilience.Spec{Name: name, Settings: resilience.Settings{Timeout: testkit.MaxWait}})
	var wg sync.WaitGroup
	for range callers {
		wg.Go(func() {
			for range calls {
				_, err := resilience.For[string](circuit).Do(t.Context(), succeed, nil)
				wantIs(t, err, nil)
			}
		})
	}
	wg.Wait()
	want(t, "events", events.Load(), callers*calls)
	// hystrix-go queues 2000 events, and may drop more on a stalled machine.
	testkit.Eventually(t, "the collector to see the calls", func() bool { return seen.successes.Load() >= 2000 })
}

type stuckCollector struct{ released chan struct{} }

func (c stuckCollector) Update(collector.MetricResult) { <-c.released }
func (c stuckCollector) Reset()                        {}

func TestAStuckCollectorStopsNoCall(t *testing.T) {
	name, stuck := unique(), stuckCollector{make(chan struct{})}
	defer close(stuck.released)
	collector.Registry.Register(func(circuit string) collector.MetricCollector {
		if circuit == name {
			return stuck
		}
		return &countingCollector{}
	})
	cmd := lone(t, name, time.Hour)
	for range 3000 {
		_, err := cmd.Do(t.Context(), succeed, nil)
		wantIs(t, err, nil)
	}
}

func TestSuccessesInABurstAllCount(t *testing.T) {
	name, seen := unique(), &countingCollector{}
	collector.Registry.Register(func(circuit string) collector.MetricCollector {
		if circuit == name {
			return seen
		}
		return &countingCollector{}
	})
	cmd := lone(t, name, time.Hour)
	burst := func(work resilience.Work[string], n int) {
		for range n {
			_, _ = cmd.Do(t.Context(), work, nil)
		}
	}
	burst(succeed, 300)
	testkit.Eventually(t, "the last successes to be reported", func() bool { return seen.successes.Load() == 300 })

	// Were failures to overtake the successes before them, this would open it.
	name = unique()
	cmd = lone(t, name, time.Hour)
	burst(succeed, 30)
	burst(fail, 20)
	time.Sleep(2 * time.Millisecond) // for hystrix-go to count, but not for the wait to end
	want(t, "state at 40% of errors", cmd.Circuit().State(), resilience.Closed)
	burst(fail, 10)
	awaitState(t, cmd.Circuit(), resilience.Open)
}
