// Package overload measures how much of its capacity a service keeps when it is
// sent three times that, with load shedding and without:
//
//	go test ./overload -bench Overload -benchtime 1x
//
// The service is a process of its own with one processor, called over loopback
// by callers who wait 500 ms. The figures are answers that came in time, as a
// percentage of capacity: steady-% from three seconds into the overload, and
// whole-% from its start. recovery-ms is how long after the load fell the last
// call failed.
//
// A pool's capacity is measured just before the overload. That of the processor
// varies with whatever else the machine runs, so it is the processor time that
// the service could have had in the same period, over what one request had cost before.
//
// BenchmarkHealthy saturates the service with callers who each wait for their
// answer, and reports how many were refused.
package overload

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/httpapi"
)

const (
	timeout  = 500 * time.Millisecond
	settling = 3 * time.Second
	measured = 5 * time.Second
	slice    = 250 * time.Millisecond
	after    = 2 * time.Second
)

// A style is how clients show that they have a timeout.
type style struct {
	name         string
	header, body bool
}

var styles = []style{{"header", true, false}, {"hang-up", false, false}, {"post-hang-up", false, true}}

func BenchmarkOverload(b *testing.B) {
	for _, route := range []string{"pool", "cpu", "long-cpu"} {
		for _, style := range styles {
			for _, shed := range []bool{true, false} {
				b.Run(fmt.Sprintf("%s/%s/shed=%t", route, style.name, shed), func(b *testing.B) {
					for b.Loop() {
						overload(b, route, style, shed)
					}
				})
			}
		}
	}
}

func overload(b *testing.B, route string, style style, shed bool) {
	first := start(b, shed)
	c := newCaller(b, first.url+"/"+route, style, time.Minute)
	before := first.usage(b).ran
	took := c.closedLoop(2*poolSize, time.Second)
	capacity := float64(c.good.Load()) / took.Seconds()
	cost := (first.usage(b).ran - before).Seconds() / float64(c.good.Load())
	first.stop()

	// A second process, so that the overload meets a cold start.
	s := start(b, shed)
	c = newCaller(b, s.url+"/"+route, style, timeout)
	phase := func(length time.Duration) (good, room float64) {
		answered := c.good.Load()
		for range length / slice {
			begin, before := time.Now(), s.usage(b)
			c.openLoop(3*capacity, slice)
			took := time.Since(begin)
			if route == "pool" {
				room += capacity * took.Seconds()
				continue
			}
			could := s.usage(b).available(before, took).Seconds() / cost
			room += could
			capacity += (could/took.Seconds() - capacity) / 4
		}
		return float64(c.good.Load() - answered), room
	}
	earlyGood, earlyRoom := phase(settling)
	good, room := phase(measured)
	fell := time.Now()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(room/measured.Seconds(), "capacity/s")
	b.ReportMetric(100*good/room, "steady-%")
	b.ReportMetric(100*(earlyGood+good)/(earlyRoom+room), "whole-%")
	if shed {
		c.openLoop(capacity/5, after)
		c.calls.Wait()
		b.ReportMetric(float64(max(c.lastFailure.Load()-fell.UnixMilli(), 0)), "recovery-ms")
	}
	c.calls.Wait()
	s.stop()
}

func BenchmarkHealthy(b *testing.B) {
	for _, route := range []string{"ping", "cpu"} {
		for _, callers := range []int{32, 1000} {
			for _, shed := range []bool{true, false} {
				b.Run(fmt.Sprintf("%s/callers=%d/shed=%t", route, callers, shed), func(b *testing.B) {
					for b.Loop() {
						s := start(b, shed)
						c := newCaller(b, s.url+"/"+route, styles[0], 30*time.Second)
						before := s.usage(b).ran
						c.closedLoop(callers, 2*time.Second)
						b.ReportMetric(0, "ns/op")
						b.ReportMetric(float64((s.usage(b).ran-before).Microseconds())/float64(c.good.Load()), "cpu-µs/call")
						b.ReportMetric(float64(c.refused.Load()), "refused")
						s.stop()
					}
				})
			}
		}
	}
}

type caller struct {
	url       string
	style     style
	timeout   time.Duration
	transport *http.Transport

	calls         sync.WaitGroup
	good, refused atomic.Int64
	lastFailure   atomic.Int64 // when that call began, in Unix milliseconds
}

func newCaller(b *testing.B, url string, style style, timeout time.Duration) *caller {
	c := &caller{url: url, style: style, timeout: timeout, transport: &http.Transport{MaxIdleConnsPerHost: 2000}}
	b.Cleanup(c.transport.CloseIdleConnections)
	return c
}

func (c *caller) call() {
	begin := time.Now()
	switch status, err := c.send(); {
	case err == nil && status == http.StatusOK:
		c.good.Add(1)
		return
	case status == http.StatusServiceUnavailable:
		c.refused.Add(1)
	}
	for at := begin.UnixMilli(); ; {
		if last := c.lastFailure.Load(); last >= at || c.lastFailure.CompareAndSwap(last, at) {
			return
		}
	}
}

func (c *caller) send() (status int, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), c.timeout)
	defer cancel()
	method, body := http.MethodGet, io.Reader(nil)
	if c.style.body {
		method, body = http.MethodPost, strings.NewReader(`{"quantity":1}`)
	}
	req, err := http.NewRequestWithContext(ctx, method, c.url, body)
	if err != nil {
		return 0, err
	}
	if c.style.header {
		httpapi.SetDeadline(ctx, req.Header)
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return resp.StatusCode, errors.Join(err, ctx.Err())
}

// closedLoop has callers make one call after another, and returns how long it took.
func (c *caller) closedLoop(callers int, length time.Duration) time.Duration {
	begin := time.Now()
	for range callers {
		c.calls.Go(func() {
			for time.Since(begin) < length {
				c.call()
			}
		})
	}
	c.calls.Wait()
	return time.Since(begin)
}

// openLoop starts calls at random, at a rate that takes no notice of the answers.
func (c *caller) openLoop(perSecond float64, length time.Duration) {
	gap := func() time.Duration { return time.Duration(rand.ExpFloat64() / perSecond * float64(time.Second)) }
	begin := time.Now()
	for at := gap(); at < length; at += gap() {
		time.Sleep(time.Until(begin.Add(at)))
		c.calls.Go(c.call)
	}
	time.Sleep(time.Until(begin.Add(length)))
}
