package lb_test

import (
	"maps"
	"slices"
	"strconv"
	"testing"

	"github.com/virga/virga/lb"
)

func TestARequestGetsItsInstanceWhileThatIsAllowedAndWorks(t *testing.T) {
	instances := fleet(4)
	for i := range instances {
		instances[i].ID, instances[i].Metadata = "node"+strconv.Itoa(i), map[string]string{"public": strconv.FormatBool(i < 3)}
	}
	instances[0].Zone = "east"
	b := balancer(t, lb.Settings{Zone: "east", Require: map[string]string{"public": "true"}}, instances)
	expect := func(what string, r lb.Request, want int) {
		t.Helper()
		if got := tally(t, b, r, 10); got[want] != 10 {
			t.Errorf("%s: got %v, want only %d", what, got, want)
		}
	}
	expect("in another zone", lb.Request{Instance: "node2"}, 2)
	expect("not allowed", lb.Request{Instance: "node3"}, 0)
	expect("unknown", lb.Request{Instance: "gone"}, 0)
	expect("tried", lb.Request{Instance: "node2", Tried: []string{instances[2].Addr()}}, 0)
	fail(t, b, 2, 5)
	expect("ejected", lb.Request{Instance: "node2"}, 0)
}

func TestSameInstanceMovesOnlyWhenItsInstanceFails(t *testing.T) {
	b := balancer(t, lb.Settings{Rule: lb.SameInstance}, fleet(5))
	first := next(t, b, lb.Request{})
	next(t, b, lb.Request{Tried: []string{fleet(5)[first].Addr()}}) // a retry
	if got := tally(t, b, lb.Request{}, 20); got[first] != 20 {
		t.Errorf("got %v, want only %d", got, first)
	}
	fail(t, b, first, 5)
	if got := tally(t, b, lb.Request{}, 20); len(got) != 1 || got[first] > 0 {
		t.Errorf("after %d failed: %v", first, got)
	}
}

func TestASubsetReplacesOnlyAnInstanceThatFails(t *testing.T) {
	used := func(b *lb.Balancer) []int { return slices.Sorted(maps.Keys(tally(t, b, lb.Request{}, 30))) }
	caller := func(key string) *lb.Balancer {
		return balancer(t, lb.Settings{Rule: lb.RoundRobin, Subset: lb.Subset{Size: 3, Key: key}}, fleet(10))
	}
	b := caller("a")
	before := used(b)
	if again := used(caller("a")); len(before) != 3 || !slices.Equal(again, before) {
		t.Fatalf("got %v, and then %v", before, again)
	}
	fail(t, b, before[0], 5)
	if after := used(b); len(after) != 3 || slices.Contains(after, before[0]) || !slices.Contains(after, before[1]) || !slices.Contains(after, before[2]) {
		t.Errorf("got %v after the first of %v failed", after, before)
	}
	var all []int
	for i := range 40 {
		all = append(all, used(caller(strconv.Itoa(i)))...)
	}
	if slices.Sort(all); len(slices.Compact(all)) != 10 {
		t.Error("many callers leave an instance unused")
	}
}
