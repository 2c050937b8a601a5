package lb_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/lb"
	"github.com/virga/virga/registry"
)

func TestOnlyUpInstancesArePicked(t *testing.T) {
	for _, rule := range allRules {
		instances := fleet(5)
		for i := range instances {
			instances[i].Status = registry.Status(i)
		}
		b := balancer(t, lb.Settings{Rule: rule}, instances)
		within(t, string(rule), tally(t, b, lb.Request{Tried: []string{instances[0].Addr()}}, 20)[0], 20, 20)
		b.SetInstances(instances[1:])
		if _, err := b.Pick(lb.Request{}); !errors.Is(err, lb.ErrNoInstance) {
			t.Errorf("%s with nothing up: %v", rule, err)
		}
	}
}

func TestRetriesVisitEveryInstanceBeforeRepeating(t *testing.T) {
	for _, rule := range allRules {
		instances := fleet(5)
		instances[1].Zone, instances[3].Weight = "north", 50
		b := balancer(t, lb.Settings{Rule: rule, Zone: "north"}, instances)
		fail(t, b, 4, 5)
		var tried []string
		for range 5 {
			p := pick(t, b, lb.Request{Tried: tried, Key: "k"})
			p.Release()
			if slices.Contains(tried, p.Addr()) {
				t.Fatalf("%s: %s again after %v", rule, p.Addr(), tried)
			}
			tried = append(tried, p.Addr())
		}
		if tried[0] != instances[1].Addr() || tried[4] != instances[4].Addr() {
			t.Errorf("%s: tried %v, want the zone's own first and the ejected one last", rule, tried)
		}
		if got := next(t, b, lb.Request{Tried: append(tried, tried[0])}); got == 1 {
			t.Errorf("%s: with all tried, went back to the one that just failed", rule)
		}
	}
}

func TestStatisticsSurviveChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		instances := fleet(4)
		b := balancer(t, lb.Settings{}, instances[:3])
		for range 2 {
			p := pickOf(t, b, 1)
			time.Sleep(40 * ms)
			p.Done(lb.Success)
		}
		held := pickOf(t, b, 1)
		fail(t, b, 2, 5)

		instances[1].ID, instances[1].Weight = "renamed", 2
		b.SetInstances(append(instances[1:], instances[3]))
		if err := b.Update(lb.Settings{Rule: lb.Random}); err != nil {
			t.Fatal(err)
		}
		stats := b.Stats()
		if s := stats[0]; len(stats) != 3 || s.Instance.ID != "renamed" || s.Latency != 40*ms || s.Active != 1 || s.Picks != 3 {
			t.Errorf("after the change: %+v", stats)
		}
		if s := stats[1]; !s.Ejected || s.Failures != 5 {
			t.Errorf("the ejection was lost: %+v", s)
		}

		for _, status := range []registry.Status{registry.Down, registry.Up} {
			instances[1].Status, instances[2].Status = status, status
			b.SetInstances(instances[1:])
		}
		if stats := b.Stats(); stats[0].Active != 1 || stats[0].Latency != 0 || stats[1].Ejected {
			t.Errorf("back up, want the load kept and the record clean: %+v", stats)
		}
		held.Release()
	})
}

func TestWhatEachEndingSaysAboutLatency(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(*lb.Pick)
		want func(time.Duration) bool
	}{
		"a long stream": {
			func(p *lb.Pick) { time.Sleep(10 * ms); p.Report(lb.Success); time.Sleep(time.Hour) },
			func(d time.Duration) bool { return d == 10*ms },
		},
		"a quick failure":      {func(p *lb.Pick) { p.Report(lb.Failure) }, func(d time.Duration) bool { return d == 10*ms }},
		"a quick cancellation": {func(p *lb.Pick) { p.Report(lb.Canceled) }, func(d time.Duration) bool { return d == 10*ms }},
		"no report":            {func(*lb.Pick) { time.Sleep(time.Hour) }, func(d time.Duration) bool { return d == 10*ms }},
		"a late cancellation": {
			func(p *lb.Pick) { time.Sleep(time.Second); p.Report(lb.Canceled) },
			func(d time.Duration) bool { return d >= time.Second },
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := balancer(t, lb.Settings{}, fleet(1))
			for range 2 {
				p := pick(t, b, lb.Request{})
				time.Sleep(10 * ms)
				p.Done(lb.Success)
			}
			for range 3 {
				p := pick(t, b, lb.Request{})
				c.end(p)
				within(t, name+": load before release", b.Stats()[0].Active, 1, 1)
				p.Release()
			}
			if got := b.Stats()[0].Latency; !c.want(got) {
				t.Errorf("%s: latency %v", name, got)
			}
		})
	}
}

func TestPickEndsOnce(t *testing.T) {
	b := balancer(t, lb.Settings{}, fleet(3))
	p := pickOf(t, b, 0)
	p.Done(lb.Failure)
	p.Done(lb.Failure)
	again := p.Again()
	if s := b.Stats()[0]; s.Active != 1 || s.Failures != 1 || again.Addr() != p.Addr() {
		t.Errorf("after Done twice and Again: %+v", s)
	}
	again.Release()
	again.Done(lb.Failure)
	new(lb.Pick).Done(lb.Success)
	if s := b.Stats()[0]; s.Active != 0 || s.Failures != 1 || s.Picks != 2 {
		t.Errorf("after a report that came too late: %+v", s)
	}
}

func TestBadSettingsAreRefusedAndChangeNothing(t *testing.T) {
	b := balancer(t, lb.Settings{Rule: lb.RoundRobin}, fleet(3))
	for want, s := range map[string]lb.Settings{
		`"fastest"`:   {Rule: "fastest"},
		"no zone":     {ZoneOnly: true},
		"101":         {Canary: lb.Canary{Percent: 101}},
		"NaN":         {Canary: lb.Canary{Percent: math.NaN()}},
		"no metadata": {Canary: lb.Canary{Percent: 5}},
		"limit -1":    {ActiveLimit: -1},
		"count -2":    {Ejection: lb.Ejection{Failures: -2}},
		"-1s":         {Ejection: lb.Ejection{Duration: -time.Second}},
		"shorter":     {Ejection: lb.Ejection{Duration: time.Minute, MaxDuration: time.Second}},
		"200":         {Ejection: lb.Ejection{MaxPercent: 200}},
	} {
		if err := b.Update(s); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Update(%+v) = %v, want it to mention %s", s, err, want)
		}
	}
	for i := range 6 {
		within(t, "round robin", next(t, b, lb.Request{}), i%3, i%3)
	}
}

func TestPickAllocatesNothing(t *testing.T) {
	instances := versioned(30, 10)
	for _, rule := range allRules {
		b := balancer(t, lb.Settings{Rule: rule, Zone: "north", Canary: lb.Canary{Metadata: v2, Percent: 10}}, instances)
		for _, r := range []lb.Request{{}, {Key: "user-7"}, {Require: v2}, {Prefer: v2}} {
			allocs := testing.AllocsPerRun(200, func() {
				p, _ := b.Pick(r)
				p.Done(lb.Success)
			})
			if allocs > 0 {
				t.Errorf("%s, %+v: %v allocations", rule, r, allocs)
			}
		}
	}
}

// Whatever happens at once, a pick finds an instance, no more than half are
// ejected, and all load is given back.
func TestConcurrentUse(t *testing.T) {
	instances := versioned(8, 3)
	b := balancer(t, lb.Settings{}, instances)
	var wg sync.WaitGroup
	for worker := range uint64(8) {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(worker, 0))
			for i := range 3000 {
				switch random.IntN(100) {
				case 0:
					b.SetInstances(instances[:1+random.IntN(8)])
				case 1:
					err := b.Update(lb.Settings{
						Rule:     allRules[random.IntN(len(allRules))],
						Canary:   lb.Canary{Metadata: v2, Percent: float64(random.IntN(101))},
						Ejection: lb.Ejection{Failures: 2, Duration: ms},
					})
					if err != nil {
						t.Error(err)
					}
				}
				r := []lb.Request{{}, {Key: strconv.Itoa(i)}, {Prefer: v2}, {Tried: []string{instances[i%8].Addr()}}}[random.IntN(4)]
				p, err := b.Pick(r)
				if err != nil {
					t.Error(err)
				}
				p.Done(lb.Outcome(random.IntN(3)))
			}
		})
	}
	wg.Wait()
	for _, s := range b.Stats() {
		within(t, "load left", s.Active, 0, 0)
	}
	within(t, "ejected", len(ejected(b)), 0, len(b.Stats())/2)
}
