package lb_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/lb"
	"github.com/virga/virga/registry"
)

// countEjections gives the simulation a new balancer, whose ejections it counts.
func (s *simulation) countEjections(t *testing.T, rule lb.Rule, instances int) map[int]int {
	t.Helper()
	counts := map[int]int{}
	b, err := lb.New(lb.Settings{Rule: rule}, lb.Options{Hooks: lb.Hooks{
		Ejected: func(inst registry.Instance, _ time.Duration) { counts[inst.Port]++ },
	}})
	if err != nil {
		t.Fatal(err)
	}
	b.SetInstances(fleet(instances))
	s.balancer = b
	return counts
}

// failShare makes a share of the calls to every instance end in a server error.
func (s *simulation) failShare(share float64) {
	s.serve = func(int, time.Duration) (time.Duration, lb.Outcome) {
		if s.random.Float64() < share {
			return 5 * ms, lb.ServerError
		}
		return s.healthy()
	}
}

func TestARouteThatFailsEverywhereEjectsNothing(t *testing.T) {
	for _, rule := range []lb.Rule{lb.PeakEWMA, lb.RoundRobin} {
		for _, instances := range []int{2, 5} {
			for _, share := range []float64{.3, .6, .9, 1} {
				simulate(t, instances, 100, 1, func(t *testing.T, s *simulation) {
					ejections := s.countEjections(t, rule, instances)
					s.run(t, time.Second)
					s.failShare(share)
					// The first five errors may all meet one instance, by chance.
					s.run(t, time.Second)
					clear(ejections)
					s.run(t, 20*time.Second)
					within(t, fmt.Sprint("instances ejected: ", rule, instances, share), len(ejections), 0, 0)
				})
			}
		}
	}
}

func TestASlowRouteEjectsNothing(t *testing.T) {
	simulate(t, 4, 100, 1, func(t *testing.T, s *simulation) {
		ejections := s.countEjections(t, lb.RoundRobin, 4)
		s.serve = func(_ int, at time.Duration) (time.Duration, lb.Outcome) {
			if at < 15*time.Second && s.random.Float64() < .7 {
				return 5 * time.Second, lb.Failure
			}
			return s.healthy()
		}
		s.run(t, 20*time.Second)
		within(t, "instances ejected", len(ejections), 0, 0)
	})
}

func TestAFailingRouteDoesNotHideASickInstance(t *testing.T) {
	for _, c := range []struct {
		name    string
		took    time.Duration
		outcome lb.Outcome
		hurt    int // of 400 first attempts, at most
	}{
		{"frozen", 5 * time.Second, lb.Failure, 6},
		{"refusing", ms / 10, lb.Failure, 15},
	} {
		for seed := range uint64(10) {
			simulate(t, 2, 20, seed, func(t *testing.T, s *simulation) {
				ejections := s.countEjections(t, lb.PeakEWMA, 2)
				s.run(t, time.Second)
				s.failShare(.6)
				others := s.serve
				s.serve = func(instance int, at time.Duration) (time.Duration, lb.Outcome) {
					if instance == 0 {
						return c.took, c.outcome
					}
					return others(instance, at)
				}
				within(t, c.name+": calls that met it", s.run(t, 20*time.Second).first[0], 0, c.hurt)
				within(t, c.name+": ejections of the healthy instance", ejections[1], 0, 0)
			})
		}
	}
}

func TestServerErrorsEjectAnInstanceWhoseNeighboursHaveNone(t *testing.T) {
	for _, neighbour := range []string{"answering", "idle"} {
		synctest.Test(t, func(t *testing.T) {
			b := balancer(t, lb.Settings{Custom: func(lb.Request, lb.Candidates) int { return 0 }}, fleet(2))
			for range 5 {
				wantEjected(t, b, "before five errors")
				pick(t, b, lb.Request{}).Done(lb.ServerError)
				if neighbour == "answering" {
					pickOf(t, b, 1).Done(lb.Success)
				}
			}
			wantEjected(t, b, "beside an instance that is "+neighbour, 0)
		})
	}
}

// The load is that of a gateway with a route that always fails, and is retried,
// beside quick calls and long polls.
func TestMixedRoutesAreSharedAndAFrozenInstanceIsLeft(t *testing.T) {
	testkit.Slow(t, "simulates many requests")
	// The seed does not decide the order of goroutines, and one run's split varies widely.
	const runs = 20
	lesserShares := 0
	for seed := range uint64(runs) {
		synctest.Test(t, func(t *testing.T) {
			b, random := balancer(t, lb.Settings{}, fleet(2)), rand.New(rand.NewPCG(seed, 0))
			var (
				mu     sync.Mutex
				calls  sync.WaitGroup
				frozen = -1
				quick  map[int]int // first attempts by instance
			)
			isFrozen := func(p *lb.Pick) bool {
				mu.Lock()
				defer mu.Unlock()
				return p.Instance().Port == frozen
			}
			call := func(took time.Duration, outcome lb.Outcome) {
				for tried := []string(nil); len(tried) < 2; {
					mu.Lock()
					p := pick(t, b, lb.Request{Tried: tried})
					took, outcome := took+time.Duration(random.IntN(5000))*time.Microsecond, outcome
					if tried == nil && outcome == lb.Success && took < time.Second {
						quick[p.Instance().Port]++
					}
					mu.Unlock()
					timeout := time.Now().Add(5 * time.Second)
					time.Sleep(took)
					for isFrozen(p) && outcome != lb.Failure {
						time.Sleep(50 * ms)
						if time.Now().After(timeout) {
							outcome = lb.Failure
						}
					}
					p.Done(outcome)
					if outcome == lb.Success {
						return
					}
					tried = append(tried, p.Addr())
				}
			}
			run := func(length time.Duration, stopped int) map[int]int {
				mu.Lock()
				quick, frozen = map[int]int{}, stopped
				mu.Unlock()
				for i := range int(length / (100 * ms)) {
					for range 3 {
						calls.Go(func() { call(2*ms, lb.Success) })
					}
					for n := 0; i%3 == 0 && n < 12; n++ {
						calls.Go(func() { call(2*ms, lb.RouteError) })
					}
					if i%5 == 0 {
						calls.Go(func() { call(3*time.Second, lb.Success) })
					}
					time.Sleep(100 * ms)
				}
				mu.Lock()
				defer mu.Unlock()
				return maps.Clone(quick)
			}
			shares := run(30*time.Second, -1)
			lesserShares += min(shares[0], shares[1])
			within(t, "of 210, those to the frozen instance", run(7*time.Second, 0)[0], 0, 8)
			run(time.Second, -1)
			within(t, "of 210, those to the other when that freezes next", run(7*time.Second, 1)[1], 0, 20)
			calls.Wait()
		})
	}
	within(t, "of 900 quick calls, those to the less used instance, on average", lesserShares/runs, 280, 450)
}

func TestAPausedAttemptIsLoadButNotLatency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := balancer(t, lb.Settings{}, fleet(1))
		uploads := []*lb.Pick{pickOf(t, b, 0), pickOf(t, b, 0), pickOf(t, b, 0)}
		for _, p := range uploads {
			p.Pause()
		}
		time.Sleep(time.Minute)
		if s := b.Stats()[0]; s.Active != 3 || s.Latency != 0 {
			t.Errorf("during the pause: %+v", s)
		}
		uploads[2].Release()
		for _, p := range uploads[:2] {
			p.Resume()
			time.Sleep(5 * ms)
			p.Done(lb.Success)
		}
		time.Sleep(time.Minute)
		if s := b.Stats()[0]; s.Active != 0 || s.Latency != 5*ms {
			t.Errorf("afterwards: %+v", s)
		}
	})
}
