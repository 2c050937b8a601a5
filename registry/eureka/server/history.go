package server

import (
	"time"

	"github.com/virga/virga/registry/eureka/internal/wire"
)

const (
	// retention is how far back Eureka's delta reaches.
	retention = 3 * time.Minute
	// maxChanges shortens the history during a burst of changes. A client that is further
	// behind fetches in full.
	maxChanges = 50_000
)

// A history is the recent changes, each of which has the next revision. The
// store's lock guards it.
type history struct {
	revision     uint64
	appsRevision uint64 // at which an application last came or went
	changes      []change
	removed      map[wire.Key]removal
	cancelled    map[wire.Key]cancellation
}

// A cancellation ends an instance's registrations up to dirty, including one
// that a slow peer has yet to deliver.
type cancellation struct {
	dirty wire.Stamp
	at    time.Time
}

func (h *history) noteCancellation(key wire.Key, dirty wire.Stamp) {
	if dirty > h.cancelled[key].dirty && len(h.cancelled) < maxChanges {
		h.cancelled[key] = cancellation{dirty, time.Now()}
	}
}

type change struct {
	key   wire.Key
	names []string // the instance's, before and after
	at    time.Time
}

// A removal is the last record of an instance that has not come back.
type removal struct {
	record   *record
	revision uint64
}

func (h *history) note(r *record, names []string, appsChanged bool, now time.Time) {
	h.revision++
	h.changes = append(h.changes, change{r.Key(), names, now})
	if appsChanged {
		h.appsRevision = h.revision
	}
	if r.Action == wire.Deleted {
		h.removed[r.Key()] = removal{r, h.revision}
	} else {
		delete(h.removed, r.Key())
	}
	h.forget(now)
}

// floor is the earliest revision from which every later change is known.
func (h *history) floor() uint64 { return h.revision - uint64(len(h.changes)) }

func (h *history) forget(now time.Time) {
	for len(h.changes) > maxChanges || len(h.changes) > 0 && now.Sub(h.changes[0].at) > retention {
		if key := h.changes[0].key; h.removed[key].revision == h.floor()+1 {
			delete(h.removed, key)
		}
		h.changes[0] = change{}
		h.changes = h.changes[1:]
	}
}

// after returns the changes since a revision from floor to the present.
func (h *history) after(revision uint64) []change { return h.changes[revision-h.floor():] }
