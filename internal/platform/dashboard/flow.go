package dashboard

import (
	"fmt"
	"math"
	"strings"

	"github.com/virga/virga/internal/telemetry"
)

const (
	// points is how many intervals a history covers.
	points = 120
	// smoothing is how many of the latest a figure is the mean of.
	smoothing = 5
)

// A flow is calls per second. Unlike percentiles, flows add up over instances.
type flow struct {
	calls                              float32
	failed, timedOut, rejected, barred float32
	waited                             float32 // milliseconds
}

func (f *flow) add(o flow, weight float32) {
	f.calls += weight * o.calls
	f.failed += weight * o.failed
	f.timedOut += weight * o.timedOut
	f.rejected += weight * o.rejected
	f.barred += weight * o.barred
	f.waited += weight * o.waited
}

func (f flow) failing() float32 { return min(f.failed+f.timedOut+f.rejected+f.barred, f.calls) }

// wait is the mean time that a call took.
func (f flow) wait() float32 {
	if f.calls == 0 {
		return 0
	}
	return f.waited / f.calls
}

// causes splits the failing calls up, in words.
func (f flow) causes() string {
	var parts []string
	for i, n := range [...]float32{f.failed, f.timedOut, f.rejected, f.barred} {
		if n > 0 {
			parts = append(parts, percent(n, f.calls)+" "+[...]string{"failed", "timed out", "rejected", "short-circuited"}[i])
		}
	}
	return strings.Join(parts, ", ")
}

func percent(part, all float32) string {
	return fmt.Sprintf("%.0f%%", max(100*part/max(all, part), 1))
}

// rounded drops the digits that would only lengthen an answer.
func rounded(v float32) float32 { return float32(math.Round(float64(v)*1000) / 1000) }

func flowBetween(from, to telemetry.Counts, waited, period telemetry.Millis) flow {
	seconds := float32(max(period, 1) / 1000)
	rate := func(from, to int64) float32 { return float32(max(to-from, 0)) / seconds }
	return flow{
		calls: rate(from.Calls, to.Calls), failed: rate(from.Failure, to.Failure), timedOut: rate(from.Timeout, to.Timeout),
		rejected: rate(from.Rejected, to.Rejected), barred: rate(from.ShortCircuited, to.ShortCircuited),
		waited: float32(max(waited, 0)) / seconds,
	}
}

// measure works out the flows since the report before, which may be nil. Where
// there is none to compare with, it goes by the circuits' rolling windows.
func (r *report) measure(before *report) {
	follows := before != nil && r.source != fromStream && before.Started.Equal(r.Started) && r.Now.After(before.Now)
	r.circuitFlows, r.serviceFlows = make([]flow, len(r.Circuits)), make([]flow, len(r.Services))
	if !follows {
		r.estimate()
		return
	}
	period := telemetry.Ms(r.Now.Sub(before.Now))
	circuits := make(map[string]*telemetry.Circuit, len(before.Circuits))
	for i, c := range before.Circuits {
		circuits[c.Name] = &before.Circuits[i]
	}
	for i, c := range r.Circuits {
		old := circuits[c.Name]
		if old == nil {
			old = &telemetry.Circuit{}
		}
		r.circuitFlows[i] = flowBetween(old.Total, c.Total, c.Waited-old.Waited, period)
	}
	// A gateway can list a service more than once; its first entry takes the sum.
	then, now := before.callTotals(), r.callTotals()
	for i, s := range r.Services {
		r.serviceFlows[i] = flowBetween(then[s.Name], now[s.Name], 0, period)
		delete(now, s.Name)
	}
	served := func(s telemetry.Served) telemetry.Counts {
		return telemetry.Counts{Calls: int64(s.Requests), Failure: int64(s.Errors)}
	}
	r.servedFlow = flowBetween(served(before.Served), served(r.Served), 0, period)
	r.judgePeers(before)
}

func (r *report) callTotals() map[string]telemetry.Counts {
	totals := make(map[string]telemetry.Counts, len(r.Services))
	for _, s := range r.Services {
		n := totals[s.Name]
		totals[s.Name] = telemetry.Counts{Calls: n.Calls + int64(s.Calls), Failure: n.Failure + int64(s.Failures)}
	}
	return totals
}

func (r *report) estimate() {
	services := make(map[string]int, len(r.Services))
	for i, s := range r.Services {
		services[s.Name] = i
	}
	for i, c := range r.Circuits {
		window := c.Window
		if r.source != fromStream {
			window = min(window, max(telemetry.Ms(r.Now.Sub(r.Started)), 1000))
		}
		r.circuitFlows[i] = flowBetween(telemetry.Counts{}, c.Rolling, c.Latency.Mean*telemetry.Millis(c.Rolling.Calls), window)
		if target := targetOf(c, services); target != "" {
			r.serviceFlows[services[target]].add(r.circuitFlows[i], 1)
		}
	}
}

// targetOf returns the one of services that a circuit guards, or "". Feign
// names it in the group, and a gateway in the command.
func targetOf[V any](c telemetry.Circuit, services map[string]V) string {
	for _, name := range [...]string{c.Group, c.Name} {
		name = strings.ToLower(name)
		if _, ok := services[name]; ok {
			return name
		}
	}
	return ""
}

// A sample is one interval of a circuit or a link, over all instances.
type sample struct {
	flow
	open bool
}

// A pair names a circuit or a link: a service, and its command or its callee.
type pair struct{ service, name string }

// histories hold the latest samples, the oldest first. They only ever append,
// so a snapshot can keep a slice of one.
type histories map[pair][]sample

// extend returns the history of key with s added, and no more than keep samples.
func (h histories) extend(key pair, s sample, keep int) []sample {
	old := h[key]
	return append(old[max(0, len(old)-keep+1):], s)
}

// recent returns the mean flow of the last samples.
func recent(history []sample) (mean flow) {
	last := history[max(0, len(history)-smoothing):]
	for _, s := range last {
		mean.add(s.flow, 1/float32(len(last)))
	}
	return mean
}
