package client

import (
	"sync"
	"time"
)

// A budget keeps a service's retries and hedges in proportion to its calls, so
// that an outage is not made worse by its callers.
type budget struct {
	mu      sync.Mutex
	epoch   time.Time
	second  int64 // of the latest entry, since epoch
	buckets [10]struct{ calls, spent int64 }
}

// deposit counts a call.
func (b *budget) deposit(now time.Time) {
	b.mu.Lock()
	b.buckets[b.advance(now)].calls++
	b.mu.Unlock()
}

// withdraw counts a retry or a hedge, if there is room for one.
func (b *budget) withdraw(now time.Time, r *Retry) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	current := b.advance(now)
	var calls, spent int64
	for _, bucket := range b.buckets {
		calls += bucket.calls
		spent += bucket.spent
	}
	if float64(spent+1) > max(float64(calls)*float64(r.BudgetPercent)/100, float64(r.BudgetMinimum)) {
		return false
	}
	b.buckets[current].spent++
	return true
}

// idle returns about how long ago the budget was last used.
func (b *budget) idle(now time.Time) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return now.Sub(b.epoch) - time.Duration(b.second)*time.Second
}

// advance forgets the seconds that have left the window, and returns the index
// of the current one.
func (b *budget) advance(now time.Time) int64 {
	size := int64(len(b.buckets))
	second := int64(now.Sub(b.epoch) / time.Second)
	for b.second = max(b.second, second-size); b.second < second; {
		b.second++
		bucket := &b.buckets[b.second%size]
		bucket.calls, bucket.spent = 0, 0
	}
	return b.second % size
}
