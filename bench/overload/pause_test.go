//go:build unix

package overload

import (
	"syscall"
	"testing"
	"time"
)

// BenchmarkHealthyAcrossAPause stops a service at a third of its capacity for
// two seconds, and reports how many calls it refused on waking.
func BenchmarkHealthyAcrossAPause(b *testing.B) {
	for _, route := range []string{"pool", "cpu"} {
		b.Run(route, func(b *testing.B) {
			for b.Loop() {
				s := start(b, true)
				c := newCaller(b, s.url+"/"+route, styles[0], time.Minute)
				took := c.closedLoop(poolSize, time.Second)
				rate := float64(c.good.Load()) / took.Seconds() / 3

				c = newCaller(b, c.url, styles[0], timeout)
				c.openLoop(rate, time.Second)
				for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGCONT} {
					if err := syscall.Kill(s.pid, signal); err != nil {
						b.Fatal(err)
					}
					c.openLoop(rate, 2*time.Second)
				}
				c.calls.Wait()
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(c.refused.Load()), "refused")
			}
		})
	}
}
