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

// A posting is the state of a subject. Its slices never change.
type posting struct {
	instances []registry.Instance
	names     []string
	version   registry.Version // zero while nothing is known
}

type topic struct {
	posting
	changed  chan struct{} // closed and replaced with every posting and failure
	err      error         // the last failure
	failedAt registry.Version
	watchers int
	lastUsed time.Time
}

func (t *topic) notify() {
	close(t.changed)
	t.changed = make(chan struct{})
}

// A board is where watchers say what they want, and the fetch loop posts it.
type board struct {
	wanted chan struct{} // signalled for each new subject; has room for one

	mu      sync.Mutex
	topics  map[subject]*topic
	version registry.Version // counts postings and failures
	closed  bool
}

func newBoard() *board {
	return &board{wanted: make(chan struct{}, 1), topics: map[subject]*topic{}}
}

// await blocks as [registry.Watcher.Watch] does.
func (b *board) await(ctx context.Context, s subject, since registry.Version) (posting, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := b.topics[s]
	if t == nil {
		t = &topic{changed: make(chan struct{})}
		b.topics[s] = t
		select {
		case b.wanted <- struct{}{}:
		default:
		}
	}
	t.watchers++
	defer func() { t.watchers, t.lastUsed = t.watchers-1, time.Now() }()

	// A watcher that starts afresh hears only of failures from now on.
	heard := since
	if since == 0 {
		heard = b.version
	}
	for {
		switch {
		case b.closed:
			return posting{}, registry.ErrClosed
		case ctx.Err() != nil:
			return posting{}, ctx.Err()
		case t.failedAt > heard && (since != 0 || t.version == 0):
			return posting{}, t.err
		case t.version != 0 && t.version != since:
			return t.posting, nil
		}
		changed := t.changed
		b.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		b.mu.Lock()
	}
}

// subjects returns what is wanted now.
func (b *board) subjects() map[subject]bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	select {
	case <-b.wanted:
	default:
	}
	wanted := make(map[subject]bool, len(b.topics))
	for s, t := range b.topics {
		if t.watchers == 0 && time.Since(t.lastUsed) > linger {
			delete(b.topics, s)
		} else {
			wanted[s] = true
		}
	}
	return wanted
}

// post publishes the state of a wanted subject, if it is news.
func (b *board) post(s subject, p posting) {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := b.topics[s]
	if t.version != 0 && slices.EqualFunc(t.instances, p.instances, registry.Instance.Equal) && slices.Equal(t.names, p.names) {
		return
	}
	b.version++
	t.posting, t.version = p, b.version
	t.notify()
}

// fail gives err to the watchers of wanted subjects, and withdraws their postings.
func (b *board) fail(err error, subjects map[subject]bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.version++
	for s := range subjects {
		t := b.topics[s]
		t.posting, t.err, t.failedAt = posting{}, err, b.version
		t.notify()
	}
}

func (b *board) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	for _, t := range b.topics {
		t.notify()
	}
}
