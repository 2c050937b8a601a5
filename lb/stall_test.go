package lb_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/lb"
)

// Instance 0 has had some trouble, and is well again when instance 1 freezes.
func TestStalledInstanceIsLeftForOneThatIsBack(t *testing.T) {
	relist := func(s *simulation) {
		s.balancer.SetInstances(fleet(2)[1:])
		s.balancer.SetInstances(fleet(2))
	}
	for name, trouble := range map[string]func(*testing.T, *simulation){
		"failed once": func(t *testing.T, s *simulation) { fail(t, s.balancer, 0, 1) },
		"restarted":   func(_ *testing.T, s *simulation) { relist(s) },
		"restarted and failed once": func(t *testing.T, s *simulation) {
			relist(s)
			fail(t, s.balancer, 0, 1)
		},
		"ejected": func(t *testing.T, s *simulation) { fail(t, s.balancer, 0, 5) },
		"known to fail": func(t *testing.T, s *simulation) {
			fail(t, s.balancer, 0, 30)
			pickOf(t, s.balancer, 0).Done(lb.Success)
		},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(10) {
				simulate(t, 2, 30, seed, func(t *testing.T, s *simulation) {
					s.run(t, 11*time.Second)
					trouble(t, s)
					s.serve = func(instance int, _ time.Duration) (time.Duration, lb.Outcome) {
						if instance == 1 {
							return 5 * time.Second, lb.Failure
						}
						return s.healthy()
					}
					within(t, "of 120 calls, those sent to the frozen instance", s.run(t, 4*time.Second).first[1], 0, 5)
				})
			}
		})
	}
}

// stall leaves two calls to an instance unanswered for a second.
func stall(t *testing.T, b *lb.Balancer, index int) {
	pickOf(t, b, index)
	pickOf(t, b, index)
	time.Sleep(time.Second)
}

func TestRetryPrefersAnInstanceThatFailedOnceToAStalledOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := balancer(t, lb.Settings{}, fleet(3))
		fail(t, b, 0, 1)
		stall(t, b, 1)
		within(t, "retries of 20 on instance 0", tally(t, b, lb.Request{Tried: []string{fleet(3)[2].Addr()}}, 20)[0], 20, 20)
	})
}

func TestEjectedInstanceStandsInForOneCallAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := balancer(t, lb.Settings{}, fleet(2))
		fail(t, b, 0, 5)
		stall(t, b, 1)
		trial := pick(t, b, lb.Request{})
		within(t, "the instance tried", trial.Instance().Port, 0, 0)
		within(t, "calls to it while that one is out", tally(t, b, lb.Request{}, 10)[0], 0, 0)
		trial.Done(lb.Failure)
		within(t, "calls to it just after that one failed", tally(t, b, lb.Request{}, 10)[0], 0, 0)
		time.Sleep(200 * ms)
		if allocs := testing.AllocsPerRun(10, func() {
			p, _ := b.Pick(lb.Request{})
			if p.Release(); p.Instance().Port != 0 {
				t.Error("it was not tried again")
			}
		}); allocs != 0 {
			t.Errorf("%v allocations a pick", allocs)
		}
	})
}

func TestEjectedInstanceStandsInOnlyWhereItBelongs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		instances := fleet(2)
		instances[1].Zone = "here"
		for _, s := range []lb.Settings{{Zone: "here"}, {Rule: lb.RoundRobin}} {
			b := balancer(t, s, instances)
			fail(t, b, 0, 5)
			stall(t, b, 1)
			within(t, "calls to the ejected instance", tally(t, b, lb.Request{}, 10)[0], 0, 0)
		}
	})
}
