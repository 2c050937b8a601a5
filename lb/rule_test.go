package lb_test

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/lb"
)

func TestParseRule(t *testing.T) {
	for name, want := range map[string]lb.Rule{
		"com.netflix.loadbalancer.RoundRobinRule":                            lb.RoundRobin,
		"com.netflix.loadbalancer.RandomRule":                                lb.Random,
		"com.netflix.loadbalancer.RetryRule":                                 lb.RoundRobin,
		"com.netflix.loadbalancer.AvailabilityFilteringRule":                 lb.AvailabilityFiltering,
		"com.netflix.loadbalancer.BestAvailableRule":                         lb.BestAvailable,
		"com.netflix.loadbalancer.WeightedResponseTimeRule":                  lb.WeightedResponseTime,
		"com.netflix.loadbalancer.ZoneAvoidanceRule":                         lb.ZoneAvoidance,
		"org.springframework.cloud.loadbalancer.core.RandomLoadBalancer":     lb.Random,
		"org.springframework.cloud.loadbalancer.core.RoundRobinLoadBalancer": lb.RoundRobin,
		"ROUND_ROBIN":         lb.RoundRobin,
		"consistentHash":      lb.ConsistentHash,
		"com.acme.RandomRule": "",
		"":                    "",
	} {
		if got, err := lb.ParseRule(name); got != want || (err != nil) != (want == "") {
			t.Errorf("ParseRule(%q) = %q, %v; want %q", name, got, err, want)
		}
	}
}

func FuzzParseRule(f *testing.F) {
	for _, rule := range allRules {
		f.Add(string(rule))
	}
	f.Fuzz(func(t *testing.T, name string) {
		rule, err := lb.ParseRule(name)
		if err != nil {
			return
		}
		if again, _ := lb.ParseRule(string(rule)); again != rule || (lb.Settings{Rule: rule}).Validate() != nil {
			t.Errorf("ParseRule(%q) gave %q, which is no rule", name, rule)
		}
	})
}

func TestRoundRobinStartsAtTheFirstAndKeepsItsPlace(t *testing.T) {
	instances := fleet(3)
	b := balancer(t, lb.Settings{Rule: lb.RoundRobin}, instances)
	for i := range 9 {
		within(t, "turn", next(t, b, lb.Request{}), i%3, i%3)
		next(t, b, lb.Request{Tried: []string{instances[i%3].Addr()}})
		b.SetInstances(instances)
	}
}

func TestWeightsSetTheShares(t *testing.T) {
	for _, rule := range allRules {
		for _, weights := range [][]int{{0, 3, 6}, {100, 300, 600}, {math.MaxInt / 6, math.MaxInt/2 + 1, math.MaxInt}} {
			instances := fleet(3)
			for i := range instances {
				instances[i].Weight = weights[i]
			}
			b := balancer(t, lb.Settings{Rule: rule}, instances)
			counts := map[int]int{}
			for i := range 5000 {
				counts[next(t, b, lb.Request{Key: strconv.Itoa(i)})]++
			}
			for i, want := range []int{500, 1500, 3000} {
				within(t, fmt.Sprint(rule, weights, i), counts[i], want-200, want+200)
			}
		}
	}
}

func TestAvailabilityFilteringPassesOverFullInstances(t *testing.T) {
	b := balancer(t, lb.Settings{Rule: lb.AvailabilityFiltering, ActiveLimit: 1}, fleet(3))
	pickOf(t, b, 0)
	within(t, "calls to one of the two that are free", tally(t, b, lb.Request{}, 20)[1], 10, 10)
	pickOf(t, b, 1)
	pickOf(t, b, 2)
	within(t, "calls to one of three that are full", tally(t, b, lb.Request{}, 30)[0], 10, 10)
}

func TestBestAvailableLevelsTheLoad(t *testing.T) {
	b := balancer(t, lb.Settings{Rule: lb.BestAvailable}, fleet(4))
	for range 5 {
		pickOf(t, b, 2)
	}
	for range 15 {
		pick(t, b, lb.Request{})
	}
	for _, s := range b.Stats() {
		within(t, "load", s.Active, 5, 5)
	}
}

func TestWeightedResponseTimeFollowsRibbonsFormula(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := balancer(t, lb.Settings{Rule: lb.WeightedResponseTime}, fleet(3))
		for i, took := range []time.Duration{10 * ms, 30 * ms, 60 * ms} {
			for range 2 {
				p := pickOf(t, b, i)
				time.Sleep(took)
				p.Done(lb.Success)
			}
		}
		counts := tally(t, b, lb.Request{}, 20000)
		for i, want := range []int{9000, 7000, 4000} {
			within(t, "calls to "+strconv.Itoa(i), counts[i], want-400, want+400)
		}
	})
}

func TestZoneAvoidanceSkipsTheBusiestZone(t *testing.T) {
	b := balancer(t, lb.Settings{Rule: lb.ZoneAvoidance}, versioned(4, 0))
	within(t, "when idle", tally(t, b, lb.Request{}, 40)[2], 10, 10)
	pickOf(t, b, 0)
	counts := tally(t, b, lb.Request{}, 40)
	within(t, "calls to the busy north", counts[0]+counts[2], 0, 0)
	within(t, "calls to one in the south", counts[1], 20, 20)
}

func TestConsistentHashMovesOnlyWhatItMust(t *testing.T) {
	instances := fleet(5)
	all := balancer(t, lb.Settings{Rule: lb.ConsistentHash}, instances)
	// Another caller, with the list in another order and instance 2 gone.
	fewer := balancer(t, lb.Settings{Rule: lb.ConsistentHash}, append(instances[3:], instances[:2]...))
	counts := map[int]int{}
	for user := range 5000 {
		r := lb.Request{Key: "user-" + strconv.Itoa(user)}
		home := next(t, all, r)
		counts[home]++
		if home == 2 {
			r.Tried = []string{instances[2].Addr()}
			home = next(t, all, r)
		}
		if got := next(t, fewer, r); got != home {
			t.Fatalf("%s went to %d, want %d", r.Key, got, home)
		}
	}
	for i := range 5 {
		within(t, "keys on "+strconv.Itoa(i), counts[i], 900, 1100)
	}
}

func TestCustomRuleSeesOnlyWhatRemains(t *testing.T) {
	instances := fleet(4)
	b := balancer(t, lb.Settings{Custom: func(r lb.Request, c lb.Candidates) int {
		if r.Key == "none" {
			return -1
		}
		return c.Len() - 1
	}}, instances)
	fail(t, b, 3, 5)
	within(t, "the last not ejected", next(t, b, lb.Request{}), 2, 2)
	within(t, "the last not tried", next(t, b, lb.Request{Tried: []string{instances[2].Addr()}}), 1, 1)
	if _, err := b.Pick(lb.Request{Key: "none"}); !errors.Is(err, lb.ErrNoInstance) {
		t.Errorf("a refusal gave %v", err)
	}
}
