package lb

import (
	"math"
	"time"

	"github.com/virga/virga/registry"
)

// An Outcome is what an attempt says about its instance.
type Outcome uint8

const (
	// Success means that the instance answered, even if to refuse a bad request.
	Success Outcome = iota
	// Failure means that it could not be reached, did not answer in time, or
	// answered that it takes no requests.
	Failure
	// Canceled means that the caller stopped waiting. That is no failure, but it
	// does show the instance to be at least this slow.
	Canceled
	// Busy means that it is overloaded and refused the request. That makes other
	// instances preferable, but never ejects it: they would get its load as well.
	Busy
	// ServerError means that it answered with an error of its own, such as an HTTP
	// 500. The route may be at fault rather than the instance, so this ejects it
	// only if the other instances do much better.
	ServerError
	// RouteError means that it answered with an error that other instances give
	// for the same kind of request. That shows only that it is alive.
	RouteError
)

// A Pick is one attempt on one instance. It must be released, and belongs to
// one goroutine at a time. It may be moved, but only one copy may be reported
// or released. Reporting or releasing the zero Pick does nothing.
type Pick struct {
	balancer           *Balancer
	member             *member
	start              time.Duration
	reported, released bool
	paused             bool
}

// Instance returns the instance that was chosen.
func (p Pick) Instance() registry.Instance { return p.member.instance }

// Addr returns the instance's host:port without allocating.
func (p Pick) Addr() string { return p.member.addr }

// Silence returns how long ago the instance last answered any call.
func (p Pick) Silence() time.Duration {
	if answered := p.member.answered.get(); answered != 0 {
		return p.balancer.now() - answered
	}
	return math.MaxInt64
}

// Report records the outcome, with the time since the pick as its latency.
// Call it when the answer begins, so that a long stream is not mistaken for a
// slow instance. Only the first report counts, and none after Release.
func (p *Pick) Report(o Outcome) {
	if p.member == nil || p.reported {
		return
	}
	p.Resume()
	p.reported = true
	b := p.balancer
	if p.member.record(o, p.start, b.now(), b.view.Load()) {
		b.change(nil)
	}
}

// Pause says that the attempt is not waiting for the instance, as while it sends
// a long request. It still counts as load.
func (p *Pick) Pause() {
	if p.member != nil && !p.reported && !p.paused {
		p.paused = true
		p.member.waiting.Add(-1)
	}
}

// Resume ends a pause, and the attempt's latency is measured from then.
func (p *Pick) Resume() {
	if p.paused {
		p.paused, p.start = false, p.balancer.now()
		p.member.await(p.start)
	}
}

// Release ends the attempt, so that it no longer counts as load. Without a
// Report before it, the attempt says nothing about the instance. Further calls
// do nothing.
func (p *Pick) Release() {
	if p.member == nil || p.released {
		return
	}
	p.Pause()
	p.reported, p.released, p.paused = true, true, false
	p.member.active.Add(-1)
}

// Done is Report followed by Release.
func (p *Pick) Done(o Outcome) {
	p.Report(o)
	p.Release()
}

// Again starts another attempt on the same instance, whatever its state is now.
// The two picks are reported and released separately.
func (p Pick) Again() Pick { return p.balancer.begin(p.member, p.balancer.now(), true) }

func (b *Balancer) begin(m *member, now time.Duration, retry bool) Pick {
	m.picks.Add(1)
	m.active.Add(1)
	m.await(now)
	if !retry {
		m.chosen.set(now)
	}
	return Pick{balancer: b, member: m, start: now}
}
