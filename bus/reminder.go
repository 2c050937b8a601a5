package bus

import (
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// A broker need not store messages, and can lose one while every client stays
// connected, as in a network partition. So the latest refresh event for each
// destination is repeated for a while with the same id, and instances that have
// seen that id ignore it. The sender repeats it. If the sender stops, one of the
// recipients takes over, and the others wait again when they receive its repeat.
const (
	minReminderInterval = 2 * time.Second
	maxReminderInterval = 30 * time.Second
	reminderLifetime    = time.Hour
	maxReminders        = 1024
	maxSeen             = 4 * maxReminders
)

type reminder struct {
	event   Event
	created time.Time
	due     time.Time
	own     bool
	unsent  bool // no server has confirmed it yet
}

func (r *reminder) reschedule(now time.Time) {
	wait := min(max(now.Sub(r.created), minReminderInterval), maxReminderInterval)
	if !r.own {
		// Short delays are exponentially rare, so that among hundreds of
		// instances the first repeat arrives before a second is sent.
		delay := max(0, 1+math.Log(rand.Float64())/8)
		wait = time.Duration(float64(wait) * (1.25 + delay))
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
	rs.keep(&reminder{event: e, created: now, own: true, unsent: true}, now)
}

func (rs *reminders) keep(r *reminder, now time.Time) {
	r.reschedule(now)
	rs.latest.Add(r.event.Destination, r)
	rs.wake.notify()
}

// sent records that a server has confirmed e.
func (rs *reminders) sent(e Event, now time.Time) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r, ok := rs.latest.Peek(e.Destination); ok && r.event.ID == e.ID {
		r.unsent, r.created, r.event = false, now, e
	}
}

// forget stops repeating e.
func (rs *reminders) forget(e Event) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r, ok := rs.latest.Peek(e.Destination); ok && r.event.ID == e.ID {
		rs.latest.Remove(e.Destination)
	}
}

// received records an event from the bus, and reports whether it is new. original
// is false for a repeat.
func (rs *reminders) received(e Event, original, mine bool, now time.Time) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	_, seen := rs.seen.Get(e.ID)
	rs.seen.Add(e.ID, struct{}{})

	held, ok := rs.latest.Peek(e.Destination)
	switch {
	case ok && held.event.ID == e.ID:
		held.reschedule(now)
	case seen || !mine:
	case !ok || !held.unsent && (original || e.Timestamp > held.event.Timestamp):
		// A repeated event's age counts from when it was first sent. Otherwise
		// new instances would keep repeating it forever.
		created := now
		if sent := time.UnixMilli(e.Timestamp); !original && sent.Before(now) {
			created = sent
		}
		rs.keep(&reminder{event: e, created: created}, now)
	}
	return !seen
}

// due returns what to send now, and when to ask again.
func (rs *reminders) due(now time.Time) (send []reminder, next time.Time) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	next = now.Add(reminderLifetime)
	for _, r := range rs.latest.Values() {
		if !r.unsent && now.Sub(r.created) > reminderLifetime {
			rs.latest.Remove(r.event.Destination)
			continue
		}
		if !r.due.After(now) {
			send = append(send, *r)
			r.reschedule(now)
			if r.unsent {
				r.due = now.Add(minReminderInterval)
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
				r.event.Type = b.repeatType()
				_ = b.publish(b.ctx, Message{Subject: b.subjects.reminder(), Data: encode(r.event), BestEffort: true}) // it will be due again
				continue
			}
			r.event.Timestamp = time.Now().UnixMilli()
			_ = b.sendRefresh(b.ctx, r.event) // it will be due again, unless it was rejected
		}
		select {
		case <-b.ctx.Done():
			return
		case <-b.reminders.wake:
		case <-time.After(time.Until(next)):
		}
	}
}
