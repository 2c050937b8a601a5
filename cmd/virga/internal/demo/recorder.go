package demo

import (
	"slices"
	"sync"
	"time"

	"github.com/virga/virga/internal/platform/proc"
)

// reorderDelay is how long an event is buffered, so that an earlier event from
// another process can arrive and be shown first.
const reorderDelay = 40 * time.Millisecond

// A recorder merges the events of several processes into one timeline.
type recorder struct {
	mu       sync.Mutex
	events   []Event // in order of time
	released int
	running  int
}

// listen returns the reader of one instance's log.
func (r *recorder) listen(service string, instance int) func(proc.Line) {
	change := map[string]int{Start: 1, Fallback: 0, End: -1, Cancelled: -1}
	return func(line proc.Line) {
		step, isEvent := change[line.Message]
		if !isEvent {
			return
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.running += step
		r.events = append(r.events, Event{Service: service, Instance: instance, Kind: line.Message, at: line.Time})
		slices.SortStableFunc(r.events, func(a, b Event) int { return a.at.Compare(b.at) })
	}
}

// release returns the events that are old enough to show. idle reports that no
// execution is in flight and no event is buffered.
func (r *recorder) release() (events []Event, idle bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	from := r.released
	for r.released < len(r.events) && time.Since(r.events[r.released].at) > reorderDelay {
		r.released++
	}
	return r.timed()[from:r.released], r.released > 0 && r.released == len(r.events) && r.running == 0
}

func (r *recorder) all() []Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.timed()
}

// timed returns a copy of the events, with times relative to the first.
func (r *recorder) timed() []Event {
	events := slices.Clone(r.events)
	for i := range events {
		events[i].Millis = events[i].at.Sub(events[0].at).Milliseconds()
	}
	return events
}
