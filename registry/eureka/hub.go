package eureka

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/virga/virga/registry"
)

// linger is how long a subject is still fetched after its last watcher left.
const linger = time.Minute

// A subject is what a watcher follows: a service, or the names of all.
type subject struct {
	service string // in lower case
	names   bool
}

func serviceSubject(service string) subject { return subject{service: strings.ToLower(service)} }

// A snapshot is the state of a subject. Its slices never change.
type snapshot struct {
	instances []registry.Instance
	names     []string
	version   registry.Version // zero while nothing is known
}

type topic struct {
	snapshot
	changed  chan struct{} // closed and replaced with every snapshot and failure
	err      error         // the last failure
	failedAt registry.Version
	watchers int
	lastUsed time.Time
}

func (t *topic) notify() {
	close(t.changed)
	t.changed = make(chan struct{})
}

// A hub connects the watchers with the fetch loop. Watchers register the subjects
// that they want, and the loop publishes their state.
type hub struct {
	wanted chan struct{} // signalled for each new subject; has room for one

	mu      sync.Mutex
	topics  map[subject]*topic
	version registry.Version // counts snapshots and failures
	closed  bool
}

func newHub() *hub {
	return &hub{wanted: make(chan struct{}, 1), topics: map[subject]*topic{}}
}

// await blocks as [registry.Watcher.Watch] does.
func (h *hub) await(ctx context.Context, s subject, since registry.Version) (snapshot, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	t := h.topics[s]
	if t == nil {
		t = &topic{changed: make(chan struct{})}
		h.topics[s] = t
		select {
		case h.wanted <- struct{}{}:
		default:
		}
	}
	t.watchers++
	defer func() { t.watchers, t.lastUsed = t.watchers-1, time.Now() }()

	// A watcher that starts from version zero sees only failures from now on.
	seen := since
	if since == 0 {
		seen = h.version
	}
	for {
		switch {
		case h.closed:
			return snapshot{}, registry.ErrClosed
		case ctx.Err() != nil:
			return snapshot{}, ctx.Err()
		case t.failedAt > seen && (since != 0 || t.version == 0):
			return snapshot{}, t.err
		case t.version != 0 && t.version != since:
			return t.snapshot, nil
		}
		changed := t.changed
		h.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		h.mu.Lock()
	}
}

// subjects returns what is wanted now.
func (h *hub) subjects() map[subject]bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	select {
	case <-h.wanted:
	default:
	}
	wanted := make(map[subject]bool, len(h.topics))
	for s, t := range h.topics {
		if t.watchers == 0 && time.Since(t.lastUsed) > linger {
			delete(h.topics, s)
		} else {
			wanted[s] = true
		}
	}
	return wanted
}

// publish stores the state of a wanted subject and wakes its watchers, if the
// state has changed.
func (h *hub) publish(s subject, state snapshot) {
	h.mu.Lock()
	defer h.mu.Unlock()
	t := h.topics[s]
	if t.version != 0 && slices.EqualFunc(t.instances, state.instances, registry.Instance.Equal) && slices.Equal(t.names, state.names) {
		return
	}
	h.version++
	t.snapshot, t.version = state, h.version
	t.notify()
}

// fail gives err to the watchers of wanted subjects, and clears their snapshots.
func (h *hub) fail(err error, subjects map[subject]bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.version++
	for s := range subjects {
		t := h.topics[s]
		t.snapshot, t.err, t.failedAt = snapshot{}, err, h.version
		t.notify()
	}
}

func (h *hub) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	for _, t := range h.topics {
		t.notify()
	}
}
