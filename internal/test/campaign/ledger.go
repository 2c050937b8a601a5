//go:build linux

package main

import (
	"slices"
	"sync"
	"time"
)

// A harm is what a fault does to a process that carries calls.
type harm uint8

const (
	// stopped is a graceful shutdown, which ends event streams and nothing else.
	stopped harm = iota
	// slowed may make a caller try elsewhere too, but loses nothing.
	slowed
	// broken may lose whatever the process carries.
	broken
)

// A hit is a time for which a member, or the link to it, was in trouble.
type hit struct {
	member   *member
	harm     harm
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
	hits    []hit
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

// strike records a hit that lasts until the function returned is called.
func (l *ledger) strike(m *member, h harm) (healed func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := len(l.hits)
	l.hits = append(l.hits, hit{member: m, harm: h, from: time.Now()})
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.hits[i].to = time.Now()
	}
}

// struck reports whether a hit that matches overlaps c, which may still be running.
func (l *ledger) struck(c call, matches func(hit) bool) bool {
	l.mu.Lock()
	hits := slices.Clone(l.hits)
	l.mu.Unlock()
	return slices.ContainsFunc(hits, func(h hit) bool {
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
	return c.outcome != good && l.struck(c, func(h hit) bool { return h.member.part == gateway && h.harm != slowed })
}

// excused reports whether a fault explains why c went wrong.
func (l *ledger) excused(c call) bool {
	switch {
	case l.withoutGateway(c):
		return true
	case c.kind == failing:
		return l.struck(c, func(hit) bool { return true })
	case c.kind == get || c.outcome == refused:
		return false
	}
	return l.struck(c, func(h hit) bool {
		if l.carries(h.member, c) {
			return h.harm == broken || h.harm == stopped && c.kind == stream
		}
		// A write is not sent again, and may have been on its way to the victim.
		return h.harm == broken && c.kind.writes() && l.runs(h.member.part, c) == 0
	})
}

// repeated reports whether a service ran c twice, though no caller had a reason
// to try again.
func (l *ledger) repeated(c call) bool {
	return max(l.runs(shop, c), l.runs(users, c)) > 1 &&
		!l.struck(c, func(h hit) bool { return h.harm != stopped || h.member.part == gateway })
}
