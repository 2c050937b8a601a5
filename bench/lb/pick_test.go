// Package lb compares the cost of choosing an instance and reporting back.
package lb

import (
	"fmt"
	"testing"

	"github.com/go-kratos/kratos/v2/selector"
	"github.com/go-kratos/kratos/v2/selector/p2c"
	"github.com/go-kratos/kratos/v2/selector/wrr"

	"github.com/virga/virga/lb"
	"github.com/virga/virga/registry"
)

var sizes = []int{3, 30, 1000}

func instances(n int) []registry.Instance {
	list := make([]registry.Instance, n)
	for i := range list {
		list[i] = registry.Instance{Host: "127.0.0.1", Port: 10000 + i, Metadata: map[string]string{"version": fmt.Sprint(i % 2)}}
	}
	return list
}

// A contender returns one pick with its report, over n instances.
type contender func(b *testing.B, n int) func()

func virga(rule lb.Rule, r lb.Request) contender {
	return func(b *testing.B, n int) func() {
		balancer, err := lb.New(lb.Settings{Rule: rule}, lb.Options{})
		if err != nil {
			b.Fatal(err)
		}
		balancer.SetInstances(instances(n))
		return func() {
			pick, err := balancer.Pick(r)
			if err != nil {
				b.Error(err)
			}
			pick.Done(lb.Success)
		}
	}
}

func kratos(builder selector.Builder) contender {
	return func(b *testing.B, n int) func() {
		var nodes []selector.Node
		for _, inst := range instances(n) {
			nodes = append(nodes, selector.NewNode("http", inst.Addr(), nil))
		}
		s, ctx := builder.Build(), b.Context()
		s.Apply(nodes)
		return func() {
			_, done, err := s.Select(ctx)
			if err != nil {
				b.Error(err)
				return
			}
			done(ctx, selector.DoneInfo{})
		}
	}
}

var peers = []struct {
	name string
	new  contender
}{
	{"virga", virga(lb.PeakEWMA, lb.Request{})},
	{"kratos-p2c", kratos(p2c.NewBuilder())},
	{"kratos-wrr", kratos(wrr.NewBuilder())},
}

func serial(b *testing.B, name string, c contender) {
	for _, n := range sizes {
		b.Run(fmt.Sprintf("%s/%d", name, n), func(b *testing.B) {
			call := c(b, n)
			b.ReportAllocs()
			for b.Loop() {
				call()
			}
		})
	}
}

func BenchmarkPick(b *testing.B) {
	for _, peer := range peers {
		serial(b, peer.name, peer.new)
	}
}

func BenchmarkPickParallel(b *testing.B) {
	for _, peer := range peers {
		for _, n := range sizes {
			b.Run(fmt.Sprintf("%s/%d", peer.name, n), func(b *testing.B) {
				call := peer.new(b, n)
				b.ReportAllocs()
				b.ResetTimer()
				b.RunParallel(func(pb *testing.PB) {
					for pb.Next() {
						call()
					}
				})
			})
		}
	}
}

func BenchmarkRules(b *testing.B) {
	for _, rule := range []lb.Rule{
		lb.RoundRobin, lb.Random, lb.AvailabilityFiltering, lb.BestAvailable,
		lb.WeightedResponseTime, lb.ZoneAvoidance, lb.ConsistentHash,
	} {
		serial(b, string(rule), virga(rule, lb.Request{Key: "user-7"}))
	}
	serial(b, "by-metadata", virga(lb.PeakEWMA, lb.Request{Require: map[string]string{"version": "0"}}))
	serial(b, "retry", virga(lb.PeakEWMA, lb.Request{Tried: []string{"127.0.0.1:10000"}}))
}
