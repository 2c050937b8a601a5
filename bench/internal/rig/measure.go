// Package rig runs load, and the processes around it, for the benchmarks that
// measure CPU time per request. Everything binds and dials loopback.
package rig

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// batch is the number of requests in one iteration of a benchmark.
const batch = 5000

// Measure has each caller make requests, all at once, and reports per request the
// time that passed (ns/op) and the CPU time of the process pid, in user and
// kernel mode together (cpu-ns/op). For this process it adds the
// allocations, since -benchmem would count those of a whole batch.
func Measure(b *testing.B, pid int, callers []func(context.Context) error) {
	b.Helper()
	run := func() {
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
		if err := errors.Join(failures...); err != nil {
			b.Fatal(err)
		}
	}
	run() // opens the connections and grows the heap
	var start, end runtime.MemStats
	runtime.ReadMemStats(&start)
	before, requests := CPUTime(b, pid), 0
	for b.Loop() {
		run()
		requests += batch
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

// CPUTime adds up the threads' own counts, which are exact where the process's
// is in ticks of 10 ms.
func CPUTime(b *testing.B, pid int) (total time.Duration) {
	b.Helper()
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	if len(threads) == 0 {
		b.Skip("CPU time is read from /proc, which only Linux has")
	}
	for _, thread := range threads {
		var ran time.Duration
		text, err := os.ReadFile(thread)
		if err == nil {
			_, err = fmt.Sscan(string(text), &ran)
		}
		if err != nil {
			b.Fatal(err)
		}
		total += ran
	}
	return total
}

// ReportMemory reports the most memory that the process pid has had resident.
func ReportMemory(b *testing.B, pid int) {
	b.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	amount, _, _ := strings.Cut(line, "kB")
	kib, bad := strconv.Atoi(strings.TrimSpace(amount))
	if err := errors.Join(err, bad); err != nil {
		b.Fatal(err)
	}
	b.ReportMetric(float64(kib)/1024, "peak-rss-MiB")
}

// Connections returns n callers that each send req on a connection of their own,
// and want a 200 with the given body. They cost less than any client, so as to
// leave the machine to the server.
func Connections(b *testing.B, n int, req *http.Request, want string) (callers []func(context.Context) error) {
	b.Helper()
	var wire bytes.Buffer
	if err := req.Write(&wire); err != nil {
		b.Fatal(err)
	}
	for range n {
		conn, err := new(net.Dialer).DialContext(b.Context(), "tcp", req.URL.Host)
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { _ = conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(10 * time.Minute))
		reader, body := bufio.NewReader(conn), new(bytes.Buffer)
		callers = append(callers, func(context.Context) error {
			if _, err := conn.Write(wire.Bytes()); err != nil {
				return err
			}
			resp, err := http.ReadResponse(reader, req)
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			body.Reset()
			_, err = io.Copy(body, resp.Body)
			if err == nil && (resp.StatusCode != http.StatusOK || string(bytes.TrimSpace(body.Bytes())) != want) {
				err = fmt.Errorf("got %s %.200q", resp.Status, body)
			}
			return err
		})
	}
	return callers
}
