package resilience

import (
	"hash/maphash"
	"sync/atomic"

	"github.com/virga/virga/internal/transport/pathshape"
)

// spareSlots are the slots beyond the default limit. Only a route or command that
// holds fewer than this many may use them, so that a slow one which fills the
// limit does not shut out the quick ones. A limit that the user chose has none.
const spareSlots = defaultLimit / 10

// Route returns the command for one HTTP request among the many kinds that share
// its circuit. Requests are of one route if they have the same method, and paths
// that differ only in identifiers.
//
// An open circuit refuses the call only if the latest call of its route failed, or
// if it is forced open. Otherwise the call runs and is not counted.
func (c Command[T]) Route(method, path string) Command[T] {
	c.route = route{method, path}
	return c
}

// A route is zero for a call that has none.
type route struct{ method, path string }

// A routeTable holds what a circuit knows of its routes. Paths may come from
// untrusted clients, so it has a fixed size and routes may share an entry. A
// circuit gets one only once it is failing or half full.
type routeTable struct {
	seed    maphash.Seed
	entries [512]routeEntry
}

type routeEntry struct {
	failing atomic.Uint64 // the hash of a route whose latest call failed
	running atomic.Int64  // calls that began while the circuit was half full
}

// routeEntry returns the entry of the call's route, and the route's hash.
func (e *execution) routeEntry() (*routeEntry, uint64) {
	routes := &e.circuit.routes
	if routes.Load() == nil {
		routes.CompareAndSwap(nil, &routeTable{seed: maphash.MakeSeed()})
	}
	t := routes.Load()
	hash := pathshape.Hash(t.seed, e.route.method, e.route.path)
	return &t.entries[hash%uint64(len(t.entries))], hash
}

// exempt reports whether the call may run although the breaker has refused it.
func (e *execution) exempt() bool {
	if e.route == (route{}) || e.circuit.breaker.forcedOpen.Load() {
		return false
	}
	entry, hash := e.routeEntry()
	return entry.failing.Load() != hash
}

// recordRoute notes the outcome, as the breaker counts it, for the call's route. A
// slow call is as bad as a failure.
func (e *execution) recordRoute(o Outcome) {
	s := e.plan.Breaker.Sliding
	switch {
	case e.route == (route{}):
	case o == Failure, o == Timeout, o == Success && s != nil && e.end-e.start > s.SlowCall:
		entry, hash := e.routeEntry()
		entry.failing.Store(hash)
	case o == Success && e.circuit.routes.Load() != nil:
		entry, hash := e.routeEntry()
		entry.failing.CompareAndSwap(hash, 0)
	}
}

// claimSpare decides, before the call is admitted, whether it may use a spare slot.
func (e *execution) claimSpare() {
	held := e.circuit.running.Load()
	switch {
	case e.route == (route{}):
	case held < defaultLimit/2:
		held = 0 // other commands may have filled the pool
	default:
		entry, _ := e.routeEntry()
		e.routeRunning, held = &entry.running, entry.running.Load()
	}
	e.mayUseSpare = held < spareSlots
}

// limit returns the concurrency limit for this call, given the general limit.
func (e *execution) limit(all int) int {
	if e.mayUseSpare && all == defaultLimit {
		return all + spareSlots
	}
	return all
}

// countRoute adds n to the slots that the call's route holds.
func (e *execution) countRoute(n int) {
	if e.routeRunning != nil {
		e.routeRunning.Add(int64(n))
	}
}
