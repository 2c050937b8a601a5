// Package rig runs load, and the processes around it, for the benchmarks that
// measure CPU time per request. Everything binds and dials loopback.
package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// batch is the number of requests in one iteration of a benchmark.
const batch = 5000

// Measure has each caller make requests, all at once, and reports per request the
// time that passed (ns/op) and the CPU time of the process pid, in user and
// kernel mode together (cpu-ns/op). For this process it adds the
// allocations, since -benchmem would count those of a whole batch.
func Measure(b *testing.B, pid int, callers []Caller) {
	b.Helper()
	Batch(b, callers) // opens the connections and grows the heap
	var start, end runtime.MemStats
	runtime.ReadMemStats(&start)
	before, requests := CPUTime(b, pid), 0
	for b.Loop() {
		requests += Batch(b, callers)
	}
	b.ReportMetric(float64(CPUTime(b, pid)-before)/float64(requests), "cpu-ns/op")
	b.ReportMetric(float64(b.Elapsed())/float64(requests), "ns/op")
	runtime.ReadMemStats(&end)
	if pid == os.Getpid() {
		b.ReportAllocs()
		b.ReportMetric(float64(end.TotalAlloc-start.TotalAlloc)/float64(requests), "B/op")
		b.ReportMetric(float64(end.Mallocs-start.Mallocs)/float64(requests), "allocs/op")
	}
}

// Batch has the callers make some thousands of requests between them, and returns how many.
func Batch(b *testing.B, callers []Caller) int {
	b.Helper()
	var (
		wg    sync.WaitGroup
		begun atomic.Int64
	)
	failures := make([]error, len(callers))
	for i, call := range callers {
		wg.Go(func() {
			// A real call's context can be cancelled, which is not free.
			ctx, cancel := context.WithCancel(b.Context())
			defer cancel()
			for failures[i] == nil && begun.Add(1) <= batch {
				failures[i] = call(ctx)
			}
		})
	}
	wg.Wait()
	if err := cmp.Or(failures...); err != nil {
		b.Fatal(err)
	}
	return batch
}

// CPUTime returns the time that a process has run, including its threads that have ended.
func CPUTime(b *testing.B, pid int) time.Duration {
	b.Helper()
	if runtime.GOOS != "linux" {
		b.Skip("only Linux has a CPU clock for another process")
	}
	var ran unix.Timespec
	// This is the id that clock_getcpuclockid(3) returns.
	if err := unix.ClockGettime(int32(^pid<<3|2), &ran); err != nil {
		b.Fatal(err)
	}
	return time.Duration(ran.Nano())
}

// ReportMemory reports the sum of the most memory that each process has had resident.
func ReportMemory(b *testing.B, pids ...int) {
	b.Helper()
	total := 0
	for _, pid := range pids {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		_, line, _ := strings.Cut(string(status), "VmHWM:")
		amount, _, _ := strings.Cut(line, "kB")
		kib, bad := strconv.Atoi(strings.TrimSpace(amount))
		if err := errors.Join(err, bad); err != nil {
			b.Fatal(err)
		}
		total += kib
	}
	b.ReportMetric(float64(total)/1024, "peak-rss-MiB")
}
