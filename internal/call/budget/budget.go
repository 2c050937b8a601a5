// Package budget keeps retries and hedges in proportion to calls, so that an
// outage is not made worse by the callers.
package budget

import (
	"hash/maphash"
	"sync"
	"time"

	"github.com/virga/virga/internal/transport/pathshape"
)

// The usual arguments of [Budget.Withdraw].
const (
	DefaultPercent = 20
	DefaultMinimum = 100
)

// A Budget counts the calls and retries of the last ten seconds. It is safe for
// concurrent use.
type Budget struct {
	mu      sync.Mutex
	epoch   time.Time
	seed    maphash.Seed
	second  int64 // of the latest entry, since epoch
	buckets [10]bucket
}

// A bucket holds the counts of one second.
type bucket struct {
	calls, spent int64
	spentBy      map[uint64]int64 // by the hash of a route
}

// New returns an empty Budget.
func New() *Budget { return &Budget{epoch: time.Now(), seed: maphash.MakeSeed()} }

// Deposit counts a call.
func (b *Budget) Deposit(now time.Time) {
	b.mu.Lock()
	b.buckets[b.advance(now)].calls++
	b.mu.Unlock()
}

// Withdraw counts a retry or a hedge, if there is room for one in percent of the calls,
// or in minimum. A route, given by method and path, that always fails would leave no room
// for the others, so those that have spent less than a quarter of the budget may go over
// it by a quarter.
func (b *Budget) Withdraw(now time.Time, percent, minimum int, method, path string) bool {
	route := pathshape.Hash(b.seed, method, path)
	b.mu.Lock()
	defer b.mu.Unlock()
	current := &b.buckets[b.advance(now)]
	var calls, spent, spentByRoute int64
	for _, bucket := range b.buckets {
		calls += bucket.calls
		spent += bucket.spent
		spentByRoute += bucket.spentBy[route]
	}
	limit := max(float64(calls)*float64(percent)/100, float64(minimum))
	if float64(spentByRoute+1) <= limit/4 {
		limit += limit / 4
	}
	if float64(spent+1) > limit {
		return false
	}
	if current.spentBy == nil {
		current.spentBy = map[uint64]int64{}
	}
	current.spent++
	current.spentBy[route]++
	return true
}

// advance forgets the seconds that have left the window, and returns the index
// of the current one.
func (b *Budget) advance(now time.Time) int64 {
	size := int64(len(b.buckets))
	second := int64(now.Sub(b.epoch) / time.Second)
	for b.second = max(b.second, second-size); b.second < second; {
		b.second++
		b.buckets[b.second%size] = bucket{}
	}
	return b.second % size
}
