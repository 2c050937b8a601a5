// Package sick measures what callers suffer when one instance of three falls
// sick. Each benchmark is one run of 3000 calls over six seconds:
//
//	go test -tags no_k8s ./sick -bench . -benchtime 1x
//
// It reports the calls that failed, those that took over 100 ms, the 99th
// percentile, and the requests that instances got beyond one a call. stall-ms
// is the latest that a call started: past about 30, the machine was too busy for the
// count of slow calls to mean anything.
package sick

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	calls    = 3000
	interval = 2 * time.Millisecond
	onset    = time.Second
	healthy  = 5 * time.Millisecond
	slowed   = 300 * time.Millisecond
	tooSlow  = 100 * time.Millisecond
)

type instance struct {
	requests    atomic.Int64
	slow, fails atomic.Bool
	kill        func()
}

// work reports whether the instance succeeds, after the time that it takes.
func (i *instance) work(ctx context.Context) bool {
	i.requests.Add(1)
	if i.fails.Load() {
		return false
	}
	delay := healthy
	if i.slow.Load() {
		delay = slowed
	}
	select {
	case <-time.After(delay):
	case <-ctx.Done():
	}
	return true
}

// A protocol serves an instance until its kill is called.
type protocol func(b *testing.B, i *instance) (addr string)

func overHTTP(b *testing.B, i *instance) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !i.work(r.Context()) {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write([]byte(`{"id":11}`))
	}))
	b.Cleanup(server.Close)
	i.kill = func() { _ = server.Config.Close() }
	return server.Listener.Addr().String()
}

// A contender returns a function that makes one idempotent call to any of the addresses.
type contender struct {
	name string
	open func(b *testing.B, addrs []string) func(context.Context) error
}

func BenchmarkKilled(b *testing.B) {
	compare(b, overHTTP, contenders, onset, func(fleet []*instance) { fleet[0].kill() })
}

func BenchmarkAnswering503(b *testing.B) {
	compare(b, overHTTP, contenders, onset, func(fleet []*instance) { fleet[0].fails.Store(true) })
}

func BenchmarkSlowed(b *testing.B) {
	compare(b, overHTTP, slices.Concat(contenders, []contender{{"virga-hedging", virgaHedging}}), onset,
		func(fleet []*instance) { fleet[0].slow.Store(true) })
}

// BenchmarkAllFailing shows the load that retries add to a service that is down.
// With the breaker off, only the retry budget holds them back.
func BenchmarkAllFailing(b *testing.B) {
	compare(b, overHTTP, slices.Concat(contenders, []contender{{"virga-no-breaker", virgaWithoutBreaker}}), 0,
		func(fleet []*instance) {
			for _, i := range fleet {
				i.fails.Store(true)
			}
		})
}

func compare(b *testing.B, serve protocol, contenders []contender, after time.Duration, sicken func([]*instance)) {
	for _, c := range contenders {
		b.Run(c.name, func(b *testing.B) {
			var total result
			for b.Loop() {
				r := run(b, serve, c, after, sicken)
				total.failed += r.failed
				total.slow += r.slow
				total.requests += r.requests
				total.p99 += r.p99
				total.stall = max(total.stall, r.stall)
			}
			runs := float64(b.N)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(total.failed)/runs, "failed")
			b.ReportMetric(float64(total.slow)/runs, "slow")
			b.ReportMetric(total.p99.Seconds()*1000/runs, "p99-ms")
			b.ReportMetric(total.stall.Seconds()*1000, "stall-ms")
			b.ReportMetric(100*(float64(total.requests)/runs/calls-1), "%extra-load")
		})
	}
}

type result struct {
	failed, slow, requests int64
	p99, stall             time.Duration
}

// run starts calls on a schedule, whether or not the earlier ones have ended.
func run(b *testing.B, serve protocol, c contender, after time.Duration, sicken func([]*instance)) (r result) {
	fleet, addrs := make([]*instance, 3), make([]string, 3)
	for n := range fleet {
		fleet[n] = &instance{}
		addrs[n] = serve(b, fleet[n])
	}
	call := c.open(b, addrs)

	var (
		running sync.WaitGroup
		failed  atomic.Int64
		took    = make([]time.Duration, calls)
		start   = time.Now()
	)
	for n := range calls {
		due := time.Duration(n) * interval
		time.Sleep(due - time.Since(start))
		r.stall = max(r.stall, time.Since(start)-due)
		if due == after {
			sicken(fleet)
		}
		running.Go(func() {
			began := time.Now()
			if call(b.Context()) != nil {
				failed.Add(1)
			}
			took[n] = time.Since(began)
		})
	}
	running.Wait()

	slices.Sort(took)
	fast, _ := slices.BinarySearch(took, tooSlow)
	r.failed, r.slow, r.p99 = failed.Load(), int64(calls-fast), took[calls*99/100]
	for _, i := range fleet {
		r.requests += i.requests.Load()
	}
	return r
}
