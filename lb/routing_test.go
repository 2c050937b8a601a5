package lb_test

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/lb"
	"github.com/virga/virga/registry"
)

var (
	v1 = map[string]string{"version": "1"}
	v2 = map[string]string{"version": "2"}
	v3 = map[string]string{"version": "3"}
)

// versioned returns n instances, the last few at version 2. Even ones are in
// the north and odd ones in the south.
func versioned(n, canaries int) []registry.Instance {
	instances := fleet(n)
	for i := range instances {
		instances[i].Metadata, instances[i].Zone = v1, []string{"North", "South"}[i%2]
		if i >= n-canaries {
			instances[i].Metadata = v2
		}
	}
	return instances
}

func TestCallsStayInTheirZoneWhileItWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := balancer(t, lb.Settings{Zone: "north", Rule: lb.RoundRobin}, versioned(3, 0))
		within(t, "calls south", tally(t, b, lb.Request{}, 20)[1], 0, 0)
		fail(t, b, 0, 5)
		within(t, "calls to the northern survivor", tally(t, b, lb.Request{}, 20)[2], 20, 20)
		fail(t, b, 2, 5)
		within(t, "calls south once the north fails", tally(t, b, lb.Request{}, 20)[1], 10, 20)
		time.Sleep(5 * time.Second)
		within(t, "calls south afterwards", tally(t, b, lb.Request{}, 20)[1], 0, 0)
	})
}

func TestRequirementsAreNeverRelaxed(t *testing.T) {
	instances := versioned(4, 2)
	b := balancer(t, lb.Settings{Zone: "south", ZoneOnly: true}, instances)
	fail(t, b, 3, 5)
	within(t, "the only match, ejected and tried", next(t, b, lb.Request{Require: v2, Tried: []string{instances[3].Addr()}}), 3, 3)
	_, err := b.Pick(lb.Request{Require: v3})
	if !errors.Is(err, lb.ErrNoInstance) || !strings.Contains(err.Error(), `4 up, but none with "version"="3" and zone "south"`) {
		t.Errorf("no match: %v", err)
	}

	b = balancer(t, lb.Settings{Require: v1}, instances)
	counts := tally(t, b, lb.Request{Prefer: v2}, 20)
	within(t, "calls to version 1", counts[0]+counts[1], 20, 20)
}

func TestPreferenceYieldsWhenNothingMatchesOrWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := balancer(t, lb.Settings{Zone: "north", Canary: lb.Canary{Metadata: v2}}, versioned(4, 1))
		within(t, "preferred, against zone and split", tally(t, b, lb.Request{Prefer: v2}, 20)[3], 20, 20)
		within(t, "with no match", tally(t, b, lb.Request{Prefer: v3}, 20)[0], 10, 10)
		fail(t, b, 3, 5)
		within(t, "preferred but failing", tally(t, b, lb.Request{Prefer: v2}, 20)[3], 0, 0)
	})
}

func TestAlternatingRoutesEachRotate(t *testing.T) {
	b := balancer(t, lb.Settings{Rule: lb.RoundRobin}, versioned(4, 2))
	counts := map[int]int{}
	for range 20 {
		counts[next(t, b, lb.Request{Require: v1})]++
		counts[next(t, b, lb.Request{Require: v2})]++
	}
	for i := range 4 {
		within(t, "calls to "+strconv.Itoa(i), counts[i], 10, 10)
	}
}

func TestCanaryGetsItsShare(t *testing.T) {
	for _, percent := range []float64{0, 0.5, 10, 50, 100} {
		synctest.Test(t, func(t *testing.T) {
			b := balancer(t, lb.Settings{Canary: lb.Canary{Metadata: v2, Percent: percent}}, versioned(4, 1))
			want := int(percent * 10)
			within(t, "of 1000 calls", tally(t, b, lb.Request{}, 1000)[3], want-2, want+2)
			fail(t, b, 3, 5)
			within(t, "once it fails", tally(t, b, lb.Request{}, 1000)[3], 0, 0)
		})
	}
}

func TestRaisingTheCanaryShareMovesNoKeyBack(t *testing.T) {
	at := func(percent float64) *lb.Balancer {
		return balancer(t, lb.Settings{Canary: lb.Canary{Metadata: v2, Percent: percent}}, versioned(4, 1))
	}
	before, after := at(10), at(30)
	canaries := 0
	for user := range 5000 {
		r := lb.Request{Key: strconv.Itoa(user)}
		if next(t, before, r) == 3 {
			canaries++
			within(t, "the same user at a higher share", next(t, after, r), 3, 3)
		}
	}
	within(t, "users on the canary", canaries, 430, 570)
}
