package resilience_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/resilience"
)

// rig is a breaker that opens on 60% of 3 calls and then sleeps until told.
type rig struct {
	*resilience.Breaker
	t        *testing.T
	settings resilience.BreakerSettings

	mu      sync.Mutex
	changes []string
}

func newRig(t *testing.T, kind resilience.BreakerKind) *rig {
	t.Helper()
	r := &rig{t: t, settings: resilience.BreakerSettings{Kind: kind, RequestVolume: 3, ErrorPercent: 60, SleepWindow: time.Hour}}
	var err error
	r.Breaker, err = resilience.NewBreaker(unique(), r.settings, resilience.Options{Hooks: resilience.Hooks{
		StateChange: func(_, _ string, from, to resilience.State) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.changes = append(r.changes, fmt.Sprint(from, ">", to))
		},
	}})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *rig) change(f func(*resilience.BreakerSettings)) {
	r.t.Helper()
	f(&r.settings)
	if err := r.Update(r.settings); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) admit() resilience.Ticket {
	r.t.Helper()
	ticket, ok := r.Allow()
	if !ok {
		r.t.Fatalf("a call was refused in state %v", r.State())
	}
	return ticket
}

func (r *rig) calls(n int, outcomes ...resilience.Outcome) {
	r.t.Helper()
	for range n {
		for _, o := range outcomes {
			r.Record(r.admit(), o)
		}
	}
}

func (r *rig) wantRefused() {
	r.t.Helper()
	if _, ok := r.Allow(); ok {
		r.t.Fatalf("a call was admitted in state %v", r.State())
	}
}

func (r *rig) awaitOpen() {
	r.t.Helper()
	testkit.Eventually(r.t, "the circuit to open", func() bool { return r.State() == resilience.Open })
}

func (r *rig) open() {
	r.t.Helper()
	r.calls(3, resilience.Failure)
	r.awaitOpen()
}

// trial ends the sleep and returns the ticket of the first trial.
func (r *rig) trial() (ticket resilience.Ticket) {
	r.t.Helper()
	r.change(func(s *resilience.BreakerSettings) { s.SleepWindow = time.Millisecond })
	testkit.Eventually(r.t, "a trial", func() (ok bool) {
		ticket, ok = r.Allow()
		return ok
	})
	return ticket
}

func (r *rig) wantChanges(changes ...string) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.changes, changes) {
		r.t.Errorf("changes = %v, want %v", r.changes, changes)
	}
}

// settle gives hystrix-go time to count, before a check that nothing happened.
func settle() { time.Sleep(20 * time.Millisecond) }

func TestBreakerConformance(t *testing.T) {
	suite := map[string]func(t *testing.T, r *rig){
		"opens, tries and closes": func(_ *testing.T, r *rig) {
			r.open()
			r.wantRefused()
			r.Record(r.trial(), resilience.Success)
			r.calls(1, resilience.Failure)
			settle()
			r.admit()
			r.wantChanges("closed>open", "open>half-open", "half-open>closed")
		},
		"stays closed below the rate": func(_ *testing.T, r *rig) {
			r.calls(50, resilience.Success, resilience.Failure)
			settle()
			r.admit()
			r.wantChanges()
		},
		"a success can complete the volume": func(_ *testing.T, r *rig) {
			r.calls(1, resilience.Failure, resilience.Failure, resilience.Success)
			r.awaitOpen()
		},
		"timeouts and rejections count": func(_ *testing.T, r *rig) {
			r.calls(1, resilience.Timeout, resilience.PoolRejected, resilience.SemaphoreRejected)
			r.awaitOpen()
		},
		"neutral outcomes neither count nor dilute": func(_ *testing.T, r *rig) {
			r.calls(30, resilience.Invalid, resilience.Canceled, resilience.Expired)
			r.open()
		},
		"an old success does not close it": func(t *testing.T, r *rig) {
			first, second := r.admit(), r.admit()
			r.open()
			r.Record(first, resilience.Success)
			settle()
			want(t, "state", r.State(), resilience.Open)
			r.trial()
			r.Record(second, resilience.Success)
			settle()
			want(t, "state", r.State(), resilience.HalfOpen)
		},
		"old failures do not open it again": func(t *testing.T, r *rig) {
			old := []resilience.Ticket{r.admit(), r.admit(), r.admit()}
			r.open()
			r.Record(r.trial(), resilience.Success)
			for _, ticket := range old {
				r.Record(ticket, resilience.Failure)
			}
			settle()
			want(t, "state", r.State(), resilience.Closed)
		},
		"one trial at a time, however slow": func(_ *testing.T, r *rig) {
			r.open()
			r.trial()
			settle()
			r.wantRefused()
		},
		"a failed trial opens it again": func(_ *testing.T, r *rig) {
			r.open()
			ticket := r.trial()
			r.change(func(s *resilience.BreakerSettings) { s.SleepWindow = time.Hour })
			r.Record(ticket, resilience.Failure)
			r.wantRefused()
			r.wantChanges("closed>open", "open>half-open", "half-open>open")
		},
		"a cancelled trial makes way for the next": func(t *testing.T, r *rig) {
			r.open()
			ticket := r.trial()
			r.change(func(s *resilience.BreakerSettings) { s.SleepWindow = time.Hour })
			r.Record(ticket, resilience.Canceled)
			r.calls(1, resilience.Success)
			want(t, "state", r.State(), resilience.Closed)
		},
		"refused calls do not open it again": func(t *testing.T, r *rig) {
			r.open()
			r.change(func(s *resilience.BreakerSettings) { s.SleepWindow = 20 * time.Millisecond })
			var wg sync.WaitGroup
			for range 16 {
				wg.Go(func() {
					for passed, end := 0, time.Now().Add(testkit.MaxWait); passed < 100 && time.Now().Before(end); {
						if ticket, ok := r.Allow(); ok {
							r.Record(ticket, resilience.Success)
							passed++
						}
					}
				})
			}
			wg.Wait()
			settle()
			want(t, "state", r.State(), resilience.Closed)
			r.wantChanges("closed>open", "open>half-open", "half-open>closed")
		},
		"forced": func(_ *testing.T, r *rig) {
			r.change(func(s *resilience.BreakerSettings) { s.ForceOpen, s.ForceClosed = new(true), new(true) })
			r.wantRefused()
			r.change(func(s *resilience.BreakerSettings) { s.ForceOpen = nil })
			r.calls(50, resilience.Failure)
			r.wantChanges("closed>open", "open>closed")
			r.change(func(s *resilience.BreakerSettings) { s.ForceClosed = nil })
			if ticket, ok := r.Allow(); ok {
				r.Record(ticket, resilience.Failure)
			}
			r.awaitOpen()
		},
		"forcing keeps the state beneath": func(_ *testing.T, r *rig) {
			r.open()
			r.change(func(s *resilience.BreakerSettings) { s.ForceClosed = new(true) })
			r.calls(5, resilience.Success)
			r.change(func(s *resilience.BreakerSettings) { s.ForceClosed = nil })
			settle()
			r.wantRefused()
		},
		"disabled": func(_ *testing.T, r *rig) {
			r.change(func(s *resilience.BreakerSettings) { s.Enabled, s.ForceOpen = new(false), new(true) })
			r.calls(50, resilience.Failure)
			r.wantChanges()
		},
		"thresholds change live": func(_ *testing.T, r *rig) {
			r.change(func(s *resilience.BreakerSettings) { s.RequestVolume = 100 })
			r.calls(10, resilience.Failure)
			r.change(func(s *resilience.BreakerSettings) { s.RequestVolume = 11 })
			r.calls(1, resilience.Failure)
			r.awaitOpen()
		},
		"a change of kind keeps the state": func(t *testing.T, r *rig) {
			swap := func(s *resilience.BreakerSettings) {
				s.Kind = map[resilience.BreakerKind]resilience.BreakerKind{resilience.Native: resilience.Hystrix, resilience.Hystrix: resilience.Native}[s.Kind]
			}
			r.open()
			r.change(swap)
			r.wantRefused()
			r.Record(r.trial(), resilience.Success)
			r.change(swap)
			want(t, "state", r.State(), resilience.Closed)
		},
	}
	for _, kind := range []resilience.BreakerKind{resilience.Hystrix, resilience.Native} {
		for name, test := range suite {
			t.Run(string(kind)+"/"+name, func(t *testing.T) { test(t, newRig(t, kind)) })
		}
	}
}

func TestAnyWindowLength(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// hystrix-go could not honour this window, nor live in the bubble.
		r := newRig(t, resilience.Native)
		r.change(func(s *resilience.BreakerSettings) { s.Kind, s.Window = resilience.Hystrix, time.Minute })
		for _, gap := range []time.Duration{40 * time.Second, 40 * time.Second, 25 * time.Second, 25 * time.Second} {
			r.calls(1, resilience.Failure)
			time.Sleep(gap)
		}
		want(t, "state", r.State(), resilience.Closed)
		r.calls(1, resilience.Failure)
		want(t, "state", r.State(), resilience.Open)
	})
}

func TestFailureThresholdAndFractionOfTrials(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, resilience.Native)
		r.change(func(s *resilience.BreakerSettings) {
			s.FailureThreshold, s.Window, s.HalfOpenOneIn = 3, 20*time.Second, 5
		})
		r.calls(100, resilience.Success)
		r.calls(3, resilience.Failure)
		r.wantRefused()
		time.Sleep(time.Hour)
		admitted := 0
		for range 20 {
			if ticket, ok := r.Allow(); ok {
				r.Record(ticket, resilience.Failure)
				admitted++
			}
		}
		want(t, "calls admitted of 20", admitted, 4)
		r.calls(1, resilience.Success)
		r.wantChanges("closed>open", "open>half-open", "half-open>closed")
	})
}

func TestFailureThresholdMatchesAPlainCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(3, 20))
		for range 200 {
			r := newRig(t, resilience.Native)
			r.change(func(s *resilience.BreakerSettings) { s.FailureThreshold, s.Window = 3, 20*time.Second })
			for failures := []time.Time{}; len(failures) < 3; {
				time.Sleep(time.Duration(random.Int64N(30e9)))
				r.calls(1, resilience.Failure)
				failures = slices.DeleteFunc(append(failures, time.Now()), func(at time.Time) bool { return time.Since(at) > 20*time.Second })
				want(t, "open", r.State() == resilience.Open, len(failures) == 3)
			}
		}
	})
}

func TestALostTrialIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, resilience.Native)
		r.open()
		r.trial()
		time.Sleep(time.Minute)
		r.calls(1, resilience.Success)
		want(t, "state", r.State(), resilience.Closed)
	})
}

func TestStateChangeHookMayUseTheBreaker(t *testing.T) {
	var (
		b    *resilience.Breaker
		seen atomic.Value
	)
	b, _ = resilience.NewBreaker("quotes", resilience.BreakerSettings{RequestVolume: 1, SleepWindow: time.Hour}, resilience.Options{
		Hooks: resilience.Hooks{StateChange: func(_, _ string, _, _ resilience.State) { seen.Store(b.State()) }},
	})
	ticket, _ := b.Allow()
	b.Record(ticket, resilience.Failure)
	want(t, "state seen by the hook", seen.Load(), any(resilience.Open))
}

func TestNativeBreakerDoesNotAllocate(t *testing.T) {
	r := newRig(t, resilience.Native)
	r.change(func(s *resilience.BreakerSettings) { s.ErrorPercent = 90 })
	want(t, "allocations", testing.AllocsPerRun(100, func() {
		for _, o := range [...]resilience.Outcome{resilience.Success, resilience.Failure} {
			ticket, _ := r.Allow()
			r.Record(ticket, o)
		}
	}), 0)
}
