package client

import (
	"hash/maphash"
	"sync/atomic"

	"github.com/virga/virga/internal/pathshape"
)

// failingRoutes is the set of routes whose latest call failed. Raw and forwarded
// calls to a service share one circuit, and while it is open it refuses only
// these, so that one route's trouble does not close the others.
//
// Paths may come from untrusted clients, so the set has a fixed size. A route
// that is pushed out by another is no longer refused, until it fails again.
type failingRoutes struct {
	table atomic.Pointer[routeTable] // nil until the first failure
}

type routeTable struct {
	seed   maphash.Seed
	hashes [512]atomic.Uint64
}

// find returns the hash of a call's route, and the place for it.
func (t *routeTable) find(c *Call) (uint64, *atomic.Uint64) {
	var space [pathshape.MaxBytes]byte
	hash := maphash.Bytes(t.seed, pathshape.Append(space[:0], c.Method, c.Path))
	return hash, &t.hashes[hash%uint64(len(t.hashes))]
}

func (f *failingRoutes) contains(c *Call) bool {
	t := f.table.Load()
	if t == nil {
		return false
	}
	hash, place := t.find(c)
	return place.Load() == hash
}

func (f *failingRoutes) add(c *Call) {
	if f.table.Load() == nil {
		f.table.CompareAndSwap(nil, &routeTable{seed: maphash.MakeSeed()})
	}
	hash, place := f.table.Load().find(c)
	place.Store(hash)
}

// remove may be called only for a route that has been added.
func (f *failingRoutes) remove(c *Call) {
	hash, place := f.table.Load().find(c)
	place.CompareAndSwap(hash, 0)
}
