// Package series keeps the children of a metric where a request finds them with
// no lock and no allocation, and bounds how many there are.
package series

import (
	"maps"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	// Max is the number of keys after which a Table folds new ones.
	Max = 2000
	// Other is the value of a label that has been folded.
	Other = "OTHER"
)

// A Table maps keys to what has been resolved for them. It is safe for
// concurrent use.
type Table[K comparable, V any] struct {
	resolve func(K) V
	fold    func(K) K
	known   atomic.Pointer[map[K]V]
	adding  sync.Mutex
}

// New returns a table that calls resolve once for each key. When it is full, a
// new key is replaced with fold's result, of which there must be few.
func New[K comparable, V any](resolve func(K) V, fold func(K) K) *Table[K, V] {
	t := &Table[K, V]{resolve: resolve, fold: fold}
	t.known.Store(&map[K]V{})
	return t
}

// Get returns the value for key.
func (t *Table[K, V]) Get(key K) V {
	known := *t.known.Load()
	v, ok := known[key]
	if !ok && len(known) >= Max {
		key = t.fold(key)
		v, ok = known[key]
	}
	if ok {
		return v
	}

	t.adding.Lock()
	defer t.adding.Unlock()
	if v, ok = (*t.known.Load())[key]; !ok {
		next := maps.Clone(*t.known.Load())
		v = t.resolve(key)
		next[key] = v
		t.known.Store(&next)
	}
	return v
}

// DeleteFunc forgets the keys for which gone reports true.
func (t *Table[K, V]) DeleteFunc(gone func(K) bool) {
	t.adding.Lock()
	defer t.adding.Unlock()
	next := maps.Clone(*t.known.Load())
	maps.DeleteFunc(next, func(key K, _ V) bool { return gone(key) })
	t.known.Store(&next)
}

// Label makes any text a label's value, which Prometheus wants in UTF-8.
func Label(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
