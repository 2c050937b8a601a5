package bus

import (
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// Core NATS keeps nothing, and a message can be lost while every client stays
// connected, as when a cluster is split. So the latest refresh event for each
// destination is repeated for a while under its own id, which those who have
// seen it ignore. Its sender does that; if the sender falls silent, one of its
// addressees does, and the rest hold back on hearing it.
const (
	firstReminder   = 2 * time.Second
	longestReminder = 30 * time.Second
	remindFor       = time.Hour
	maxReminders    = 1024
	maxSeen         = 4 * maxReminders
)

type reminder struct {
	event  Event
	born   time.Time
	due    time.Time
	own    bool
	unsent bool // no server has confirmed it yet
}

func (r *reminder) postpone(now time.Time) {
	wait := min(max(now.Sub(r.born), firstReminder), longestReminder)
	if !r.own {
		// Early turns are exponentially rare, so that among hundreds of
		// instances the first is heard before the second comes up.
		turn := max(0, 1+math.Log(rand.Float64())/8)
		wait = time.Duration(float64(wait) * (1.25 + turn))
	}
	r.due = now.Add(wait)
}

type reminders struct {
	wake signal

	mu     sync.Mutex
	seen   *simplelru.LRU[string, struct{}]  // by event id
	latest *simplelru.LRU[string, *reminder] // by destination
}

func newReminders() *reminders {
	// NewLRU fails only for a size below one.
	seen, _ := simplelru.NewLRU[string, struct{}](maxSeen, nil)
	latest, _ := simplelru.NewLRU[string, *reminder](maxReminders, nil)
	return &reminders{wake: make(signal, 1), seen: seen, latest: latest}
}

// own records an event that this instance is about to send.
func (rs *reminders) own(e Event, now time.Time) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.seen.Add(e.ID, struct{}{})
	rs.keep(&reminder{event: e, born: now, own: true, unsent: true}, now)
}

func (rs *reminders) keep(r *reminder, now time.Time) {
	r.postpone(now)
	rs.latest.Add(r.event.Destination, r)
	rs.wake.notify()
}

// sent records that a server has confirmed e.
func (rs *reminders) sent(e Event, now time.Time) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r, ok := rs.latest.Peek(e.Destination); ok && r.event.ID == e.ID {
		r.unsent, r.born, r.event = false, now, e
	}
}

// forget gives e up.
func (rs *reminders) forget(e Event) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r, ok := rs.latest.Peek(e.Destination); ok && r.event.ID == e.ID {
		rs.latest.Remove(e.Destination)
	}
}

// heard records an event from the bus, and reports whether it is new.
func (rs *reminders) heard(e Event, firstHand, mine bool, now time.Time) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	_, seen := rs.seen.Get(e.ID)
	rs.seen.Add(e.ID, struct{}{})

	held, ok := rs.latest.Peek(e.Destination)
	switch {
	case ok && held.event.ID == e.ID:
		held.postpone(now)
	case seen || !mine:
	case !ok || !held.unsent && (firstHand || e.Timestamp > held.event.Timestamp):
		// Second-hand, it ages from when it was sent, or newcomers would
		// pass it on for ever.
		born := now
		if sent := time.UnixMilli(e.Timestamp); !firstHand && sent.Before(now) {
			born = sent
		}
		rs.keep(&reminder{event: e, born: born}, now)
	}
	return !seen
}

// due returns what to send now, and when to ask again.
func (rs *reminders) due(now time.Time) (send []reminder, next time.Time) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	next = now.Add(remindFor)
	for _, r := range rs.latest.Values() {
		if !r.unsent && now.Sub(r.born) > remindFor {
			rs.latest.Remove(r.event.Destination)
			continue
		}
		if !r.due.After(now) {
			send = append(send, *r)
			if r.postpone(now); r.unsent {
				r.due = now.Add(firstReminder)
			}
		}
		if r.due.Before(next) {
			next = r.due
		}
	}
	return send, next
}

func (b *Bus) remindLoop() {
	for {
		send, next := b.reminders.due(time.Now())
		for _, r := range send {
			if !r.unsent {
				_ = b.publish(b.ctx, Message{Subject: b.subjects.reminder(), Data: encode(r.event), BestEffort: true}) // it will be due again
				continue
			}
			r.event.Timestamp = time.Now().UnixMilli()
			_ = b.sendRefresh(b.ctx, r.event) // likewise, unless a server refused it
		}
		select {
		case <-b.ctx.Done():
			return
		case <-b.reminders.wake:
		case <-time.After(time.Until(next)):
		}
	}
}
