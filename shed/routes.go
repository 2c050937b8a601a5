package shed

import (
	"hash/maphash"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxRoutes    = 128
	maxNameBytes = 128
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

func (t *routes) find(r *http.Request) *group {
	var space [maxNameBytes]byte
	name := routeName(space[:0], r)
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

// routeName fills buf, as far as its capacity, with the method and the path, in
// which * stands for each identifier. The router would know better, but it runs
// after the decision, and may be any router.
func routeName(buf []byte, r *http.Request) []byte {
	add := func(s string) { buf = append(buf, s[:min(len(s), cap(buf)-len(buf))]...) }
	add(r.Method)
	add(" ")
	for path := r.URL.Path; path != "" && len(buf) < cap(buf); {
		segment, rest, more := strings.Cut(path, "/")
		if isIdentifier(segment) {
			segment = "*"
		}
		add(segment)
		if more {
			add("/")
		}
		path = rest
	}
	return buf
}

// isIdentifier accepts 7, A-1024 and a UUID, but not v2 or shop-01.
func isIdentifier(segment string) bool {
	digits := 0
	for i := range len(segment) {
		if c := segment[i]; '0' <= c && c <= '9' {
			digits++
			if i == 0 || digits == 3 {
				return true
			}
		}
	}
	return false
}
