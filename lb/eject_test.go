package lb_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/lb"
	"github.com/virga/virga/registry"
)

func ejected(b *lb.Balancer) (indexes []int) {
	for _, s := range b.Stats() {
		if s.Ejected {
			indexes = append(indexes, s.Instance.Port)
		}
	}
	return indexes
}

func wantEjected(t *testing.T, b *lb.Balancer, when string, want ...int) {
	t.Helper()
	if got := ejected(b); !slices.Equal(got, want) {
		t.Errorf("%s: ejected %v, want %v", when, got, want)
	}
}

func TestEveryRuleEjects(t *testing.T) {
	for _, rule := range allRules {
		synctest.Test(t, func(t *testing.T) {
			b := balancer(t, lb.Settings{Rule: rule}, fleet(3))
			fail(t, b, 0, 4)
			pickOf(t, b, 0).Done(lb.Success)
			fail(t, b, 0, 4)
			pickOf(t, b, 0).Done(lb.Canceled)
			wantEjected(t, b, "after four in a row")
			fail(t, b, 0, 1)
			for i := range 50 {
				within(t, string(rule), next(t, b, lb.Request{Key: fmt.Sprint(i)}), 1, 2)
			}
		})
	}
}

func TestEjectionsDoubleAndAreForgiven(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var events []string
		var b *lb.Balancer
		b, err := lb.New(lb.Settings{}, lb.Options{Hooks: lb.Hooks{
			Ejected: func(inst registry.Instance, d time.Duration) {
				events = append(events, fmt.Sprint(inst.Port, " out ", d))
				b.SetInstances(fleet(3)) // no lock is held
			},
			Restored: func(inst registry.Instance) { events = append(events, fmt.Sprint(inst.Port, " in")) },
		}})
		if err != nil {
			t.Fatal(err)
		}
		b.SetInstances(fleet(3))
		fail(t, b, 1, 4)
		for _, seconds := range []time.Duration{5, 10, 20, 30, 30} {
			fail(t, b, 1, 1)
			time.Sleep(seconds*time.Second - 1)
			wantEjected(t, b, "just before the end", 1)
			time.Sleep(time.Nanosecond)
		}
		pickOf(t, b, 1).Done(lb.Success)
		time.Sleep(time.Minute)
		fail(t, b, 1, 5)
		want := []string{
			"1 out 5s", "1 in", "1 out 10s", "1 in", "1 out 20s", "1 in", "1 out 30s", "1 in", "1 out 30s", "1 in", "1 out 5s",
		}
		if !slices.Equal(events, want) {
			t.Errorf("events %q, want %q", events, want)
		}
	})
}

func TestOnlyAFreshSuccessEndsAnEjection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := balancer(t, lb.Settings{}, fleet(2))
		straggler := pickOf(t, b, 0)
		time.Sleep(ms)
		fail(t, b, 0, 5)
		straggler.Done(lb.Success)
		wantEjected(t, b, "after an old call succeeded", 0)
		pickOf(t, b, 0).Done(lb.Success)
		wantEjected(t, b, "after a new call succeeded")
	})
}

func TestEjectionLimits(t *testing.T) {
	for _, c := range []struct {
		instances int
		ejection  lb.Ejection
		want      []int // the latest to fail
	}{
		{1, lb.Ejection{}, nil},
		{2, lb.Ejection{}, []int{1}},
		{3, lb.Ejection{}, []int{2}},
		{4, lb.Ejection{}, []int{2, 3}},
		{3, lb.Ejection{MaxPercent: 100}, []int{1, 2}},
		{3, lb.Ejection{Disabled: true}, nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := balancer(t, lb.Settings{Ejection: c.ejection}, fleet(c.instances))
			for i := range c.instances {
				fail(t, b, i, 5)
				time.Sleep(ms)
			}
			wantEjected(t, b, fmt.Sprintf("all of %d failing, %+v", c.instances, c.ejection), c.want...)
			b.SetInstances(fleet(c.instances)[c.instances-1:])
			wantEjected(t, b, "as the last instance")
		})
	}
}
