package lb_test

import (
	"testing"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/lb"
	"github.com/virga/virga/registry"
)

func TestMain(m *testing.M) { testkit.Main(m) }

var allRules = []lb.Rule{
	lb.PeakEWMA, lb.RoundRobin, lb.Random, lb.AvailabilityFiltering,
	lb.BestAvailable, lb.WeightedResponseTime, lb.ZoneAvoidance, lb.ConsistentHash,
}

// fleet returns n instances, each with its index as its port.
func fleet(n int) []registry.Instance {
	instances := make([]registry.Instance, n)
	for i := range instances {
		instances[i] = registry.Instance{Service: "stock", Host: "127.0.0.1", Port: i}
	}
	return instances
}

func balancer(t testing.TB, s lb.Settings, instances []registry.Instance) *lb.Balancer {
	t.Helper()
	b, err := lb.New(s, lb.Options{})
	if err != nil {
		t.Fatal(err)
	}
	b.SetInstances(instances)
	return b
}

func pick(t testing.TB, b *lb.Balancer, r lb.Request) *lb.Pick {
	t.Helper()
	p, err := b.Pick(r)
	if err != nil {
		t.Fatal(err)
	}
	return &p
}

// next returns the index of an instance, picked and released with no report.
func next(t testing.TB, b *lb.Balancer, r lb.Request) int {
	t.Helper()
	p := pick(t, b, r)
	p.Release()
	return p.Instance().Port
}

// tally counts n picks by instance.
func tally(t testing.TB, b *lb.Balancer, r lb.Request, n int) map[int]int {
	t.Helper()
	counts := map[int]int{}
	for range n {
		counts[next(t, b, r)]++
	}
	return counts
}

// pickOf returns a pick of the instance with this index.
func pickOf(t testing.TB, b *lb.Balancer, index int) *lb.Pick {
	t.Helper()
	var others []string
	for _, s := range b.Stats() {
		if s.Instance.Port != index {
			others = append(others, s.Instance.Addr())
		}
	}
	p := pick(t, b, lb.Request{Tried: others})
	if p.Instance().Port != index {
		t.Fatalf("got instance %d, although only %d was untried", p.Instance().Port, index)
	}
	return p
}

func fail(t testing.TB, b *lb.Balancer, index, times int) {
	t.Helper()
	for range times {
		pickOf(t, b, index).Done(lb.Failure)
	}
}

func within(t testing.TB, what string, got, low, high int) {
	t.Helper()
	if got < low || got > high {
		t.Errorf("%s: %d, want %d to %d", what, got, low, high)
	}
}
