package shed

import (
	"hash/maphash"
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxRoutes = 128
	// A route that has been idle for this long gives up its place.
	forgetAfter = time.Minute
)

// routes gives each route a group. Paths come from untrusted clients and may hold
// names, so a route has to be seen twice, their number is bounded, and the rest
// share one group.
type routes struct {
	seed     maphash.Seed
	known    atomic.Pointer[map[uint64]*group]
	others   group
	seenOnce [512]atomic.Uint64
	mu       sync.Mutex // held to replace known
}

func (t *routes) init() {
	t.seed, t.others.name = maphash.MakeSeed(), "other"
	t.known.Store(&map[uint64]*group{})
}

func (t *routes) find(name []byte) *group {
	key := maphash.Bytes(t.seed, name)
	known := *t.known.Load()
	if g := known[key]; g != nil {
		return g
	}
	if len(known) >= maxRoutes {
		return &t.others
	}
	previous := t.seenOnce[key%uint64(len(t.seenOnce))].Swap(key)
	if previous != key {
		return &t.others
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	known = *t.known.Load()
	if known[key] != nil {
		return known[key]
	}
	if len(known) >= maxRoutes {
		return &t.others
	}
	more := maps.Clone(known)
	more[key] = &group{name: string(name)}
	t.known.Store(&more)
	return more[key]
}

// sweep forgets the routes that are out of use.
func (t *routes) sweep(now time.Duration) {
	unused := func(_ uint64, g *group) bool { return now-g.lastUsed > forgetAfter }
	t.mu.Lock()
	defer t.mu.Unlock()
	known := *t.known.Load()
	for key, g := range known {
		if unused(key, g) {
			fewer := maps.Clone(known)
			maps.DeleteFunc(fewer, unused)
			t.known.Store(&fewer)
			return
		}
	}
}
