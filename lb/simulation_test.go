package lb_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/lb"
)

const ms = time.Millisecond

// A simulation sends calls at a steady rate, however many are still out, and
// retries a failed one once. It runs on a synctest bubble's clock.
type simulation struct {
	balancer *lb.Balancer
	rate     int // calls a second
	// serve says how an instance treats a call that arrives at some time.
	serve  func(instance int, at time.Duration) (time.Duration, lb.Outcome)
	random *rand.Rand
	start  time.Time
}

type result struct {
	slow, failed, retries int
	first                 map[int]int // first attempts by instance
}

func simulate(t *testing.T, instances, rate int, seed uint64, script func(*testing.T, *simulation)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &simulation{
			balancer: balancer(t, lb.Settings{}, fleet(instances)),
			rate:     rate, random: rand.New(rand.NewPCG(seed, 0)), start: time.Now(),
		}
		s.serve = func(int, time.Duration) (time.Duration, lb.Outcome) { return s.healthy() }
		script(t, s)
	})
}

func (s *simulation) healthy() (time.Duration, lb.Outcome) {
	return 5*ms + time.Duration(s.random.ExpFloat64()*float64(ms)/2), lb.Success
}

// sicken makes the first n instances answer this way during a span of time.
func (s *simulation) sicken(n int, from, to, took time.Duration, outcome lb.Outcome) {
	s.serve = func(instance int, at time.Duration) (time.Duration, lb.Outcome) {
		if instance < n && at >= from && at < to {
			return took, outcome
		}
		return s.healthy()
	}
}

func (s *simulation) run(t *testing.T, length time.Duration) result {
	var mu sync.Mutex
	var calls sync.WaitGroup
	res := result{first: map[int]int{}}
	call := func() {
		mu.Lock()
		defer mu.Unlock()
		var tried []string
		for began := time.Now(); ; res.retries++ {
			p, err := s.balancer.Pick(lb.Request{Tried: tried})
			if err != nil {
				t.Error(err)
				return
			}
			if tried = append(tried, p.Addr()); len(tried) == 1 {
				res.first[p.Instance().Port]++
			}
			took, outcome := s.serve(p.Instance().Port, time.Since(s.start))
			mu.Unlock()
			time.Sleep(took)
			mu.Lock()
			p.Done(outcome)
			if outcome == lb.Success || len(tried) == 2 {
				if outcome != lb.Success {
					res.failed++
				}
				if time.Since(began) > 100*ms {
					res.slow++
				}
				return
			}
		}
	}
	gap := time.Second / time.Duration(s.rate)
	for range length / gap {
		calls.Go(call)
		time.Sleep(gap)
	}
	calls.Wait()
	return res
}

func TestOneSlowInstanceOfThreeCostsAFewCalls(t *testing.T) {
	testkit.Slow(t, "simulates many requests")
	slow := map[int]int{}
	for seed := range uint64(20) {
		simulate(t, 3, 500, seed, func(t *testing.T, s *simulation) {
			s.sicken(1, time.Second, time.Hour, 300*ms, lb.Success)
			res := s.run(t, 6*time.Second)
			within(t, "calls over 100 ms", res.slow, 1, 4)
			slow[res.slow]++
		})
	}
	t.Logf("runs by number of slow calls: %v", slow)
}

func TestSickInstancesAreLeftAndTakenBack(t *testing.T) {
	testkit.Slow(t, "simulates many requests")
	const sickUntil = 6 * time.Second
	for _, c := range []struct {
		name            string
		instances, sick int
		took            time.Duration
		outcome         lb.Outcome
		hurt            int // first attempts on sick instances, at most
	}{
		{"one of two slow", 2, 1, 300 * ms, lb.Success, 6},
		{"one of three slow", 3, 1, 300 * ms, lb.Success, 5},
		{"two of three slow", 3, 2, 300 * ms, lb.Success, 20},
		{"one of three refusing", 3, 1, ms / 10, lb.Failure, 15},
		{"two of three refusing", 3, 2, ms / 10, lb.Failure, 30},
		{"one of three answering errors", 3, 1, ms / 10, lb.ServerError, 15},
		{"two of three answering errors", 3, 2, ms / 10, lb.ServerError, 30},
		{"one of three hanging", 3, 1, 5 * time.Second, lb.Failure, 6},
		{"two of twenty slow", 20, 2, 300 * ms, lb.Success, 10},
	} {
		t.Run(c.name, func(t *testing.T) {
			simulate(t, c.instances, 500, 1, func(t *testing.T, s *simulation) {
				s.sicken(c.sick, time.Second, sickUntil, c.took, c.outcome)
				s.run(t, time.Second)
				res := s.run(t, 5*time.Second)
				hurt := 0
				for i := range c.sick {
					hurt += res.first[i]
				}
				t.Logf("%d calls met a sick instance, %d failed", hurt, res.failed)
				within(t, "calls that met a sick instance", hurt, 1, c.hurt)
				within(t, "failed calls", res.failed, 0, 3*(c.sick-1))

				s.rate = 100
				s.run(t, 25*time.Second)
				res = s.run(t, 6*time.Second)
				for i := range c.instances {
					share := 600 / c.instances
					within(t, fmt.Sprint("calls after recovery to ", i), res.first[i], share*8/10, share*12/10)
				}
			})
		})
	}
}

func TestHealthyInstancesShareEvenlyAtAnyRate(t *testing.T) {
	for _, rate := range []int{1, 20, 500, 5000} {
		simulate(t, 3, rate, 2, func(t *testing.T, s *simulation) {
			opened := map[int]bool{}
			s.serve = func(instance int, _ time.Duration) (time.Duration, lb.Outcome) {
				took, outcome := s.healthy()
				if !opened[instance] { // a first call pays for its connection
					opened[instance] = true
					took += time.Duration(instance) * 20 * ms
				}
				return took + time.Duration(instance)*ms/4, outcome
			}
			calls := min(3000, 60*rate)
			res := s.run(t, time.Duration(calls)*time.Second/time.Duration(rate))
			t.Logf("%d calls/s: %v", rate, res.first)
			for i := range 3 {
				within(t, fmt.Sprintf("at %d calls/s, instance %d", rate, i), res.first[i], calls*29/100, calls*38/100)
			}
		})
	}
}

func TestHeavyCallsDoNotStarveAnInstance(t *testing.T) {
	testkit.Slow(t, "simulates many requests")
	simulate(t, 3, 100, 3, func(t *testing.T, s *simulation) {
		s.serve = func(int, time.Duration) (time.Duration, lb.Outcome) {
			if s.random.IntN(10) == 0 {
				return time.Second, lb.Success
			}
			return s.healthy()
		}
		res := s.run(t, 10*time.Minute)
		t.Log(res.first)
		for i := range 3 {
			within(t, fmt.Sprint("calls to ", i), res.first[i], 12000, 30000)
		}
	})
}

func TestSlowInstanceIsAvoidedAtALowRate(t *testing.T) {
	simulate(t, 3, 2, 4, func(t *testing.T, s *simulation) {
		s.sicken(1, 0, time.Hour, 300*ms, lb.Success)
		within(t, "slow calls of 120", s.run(t, time.Minute).slow, 2, 9)
	})
}

func TestInstanceThatFailsHalfItsCallsGetsFew(t *testing.T) {
	simulate(t, 3, 500, 5, func(t *testing.T, s *simulation) {
		s.serve = func(instance int, _ time.Duration) (time.Duration, lb.Outcome) {
			if instance == 0 && s.random.IntN(2) == 0 {
				return ms / 10, lb.Failure
			}
			return s.healthy()
		}
		res := s.run(t, 10*time.Second)
		t.Log(res.retries, "retries")
		within(t, "retries, where round robin needs 833", res.retries, 1, 300)
	})
}

func TestNewInstanceStartsSlowly(t *testing.T) {
	simulate(t, 2, 500, 6, func(t *testing.T, s *simulation) {
		time.Sleep(time.Minute)
		s.balancer.SetInstances(fleet(3))
		within(t, "of 500 calls in its first second", s.run(t, time.Second).first[2], 4, 50)
		time.Sleep(4 * time.Second)
		within(t, "halfway", s.run(t, time.Second).first[2], 55, 140)
		time.Sleep(4 * time.Second)
		within(t, "once warm", s.run(t, time.Second).first[2], 140, 195)
	})
}

func TestInstancesThatStartTogetherAreNotHeldBack(t *testing.T) {
	simulate(t, 1, 100, 7, func(t *testing.T, s *simulation) {
		time.Sleep(50 * ms)
		s.balancer.SetInstances(fleet(3))
		res := s.run(t, 3*time.Second)
		for i := range 3 {
			within(t, fmt.Sprint("calls to ", i), res.first[i], 85, 115)
		}
	})
}

func TestHedgingDoesNotHideASlowInstance(t *testing.T) {
	simulate(t, 3, 500, 8, func(t *testing.T, s *simulation) {
		// The hedge leaves after 6 ms and wins 5 ms later.
		s.sicken(1, time.Second, time.Hour, 11*ms, lb.Canceled)
		res := s.run(t, 6*time.Second)
		t.Log(res.retries, "hedges")
		within(t, "calls that needed a hedge", res.retries, 1, 20)
	})
}

func TestInstanceThatOnlyEverFailsFastDoesNotAttractCalls(t *testing.T) {
	simulate(t, 3, 20, 9, func(t *testing.T, s *simulation) {
		s.sicken(1, 0, time.Hour, ms/10, lb.Failure)
		within(t, "of the first twelve calls", s.run(t, 600*ms).first[0], 4, 4)
	})
}
