//go:build linux

package main

import (
	"slices"
	"sync"
	"time"
)

// An impact is what a fault does to a process that carries calls.
type impact uint8

const (
	// stopped is a graceful shutdown, which ends event streams and nothing else.
	stopped impact = iota
	// slowed may make a caller try elsewhere too, but loses nothing.
	slowed
	// broken may lose whatever the process carries.
	broken
)

// An outage is a period in which a member, or the link to it, had a fault.
type outage struct {
	member   *member
	impact   impact
	from, to time.Time // to is zero until it is healed
}

// An entry is a line that members have logged about a call.
type entry struct {
	message string
	number  int64
}

// A ledger holds what the services have logged about each call, and what was done
// to them meanwhile. They write a line to a pipe before they act, so it outlives
// a kill.
type ledger struct {
	mu      sync.Mutex
	entries map[entry][]*member
	outages []outage
}

func (l *ledger) add(message string, number int64, by *member) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.entries == nil {
		l.entries = map[entry][]*member{}
	}
	e := entry{message, number}
	l.entries[e] = append(l.entries[e], by)
}

// logged returns a member for each time that it logged the message about c.
func (l *ledger) logged(message string, c call) []*member {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.entries[entry{message, c.number}])
}

// beginOutage records an outage, which lasts until healed is called.
func (l *ledger) beginOutage(m *member, h impact) (healed func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := len(l.outages)
	l.outages = append(l.outages, outage{member: m, impact: h, from: time.Now()})
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.outages[i].to = time.Now()
	}
}

// overlaps reports whether a matching outage overlaps c, which may still be running.
func (l *ledger) overlaps(c call, matches func(outage) bool) bool {
	l.mu.Lock()
	outages := slices.Clone(l.outages)
	l.mu.Unlock()
	return slices.ContainsFunc(outages, func(h outage) bool {
		return (h.to.IsZero() || c.start.Before(h.to)) && (c.end.IsZero() || c.end.After(h.from)) && matches(h)
	})
}

// carries reports whether c has passed through m.
func (l *ledger) carries(m *member, c call) bool {
	return m.part == gateway || slices.Contains(l.logged(runMessage, c), m)
}

// runs counts the times that the members of a part started on c.
func (l *ledger) runs(p part, c call) int {
	return len(slices.DeleteFunc(l.logged(runMessage, c), func(m *member) bool { return m.part != p }))
}

// withoutGateway reports whether c went wrong while there was no gateway to take it.
func (l *ledger) withoutGateway(c call) bool {
	return c.outcome != good && l.overlaps(c, func(h outage) bool { return h.member.part == gateway && h.impact != slowed })
}

// excused reports whether a fault explains why c went wrong.
func (l *ledger) excused(c call) bool {
	switch {
	case l.withoutGateway(c):
		return true
	case c.kind == failing:
		return l.overlaps(c, func(outage) bool { return true })
	case c.kind.mustSucceed() || c.outcome == refused:
		return false
	}
	return l.overlaps(c, func(h outage) bool {
		if l.carries(h.member, c) {
			return h.impact == broken || h.impact == stopped && c.kind.streams()
		}
		// A write is not sent again, and may have been on its way to the victim.
		return h.impact == broken && c.kind.writes() && l.runs(h.member.part, c) == 0
	})
}

// repeated reports whether a service ran c twice, though no caller had a reason
// to try again.
func (l *ledger) repeated(c call) bool {
	return max(l.runs(shop, c), l.runs(users, c)) > 1 &&
		!l.overlaps(c, func(h outage) bool { return h.impact != stopped || h.member.part == gateway })
}
