package server

import (
	"maps"
	"time"

	"github.com/virga/virga/registry/eureka/internal/wire"
)

const (
	// tolerableLoss is how many instances may be late before the network is suspected.
	// It lets a small fleet evict too.
	tolerableLoss = 5
	// preservation is how much longer a lease lasts during self-preservation. It is
	// bounded, or a real mass failure would stay listed for ever.
	preservation = 15 * time.Minute
	// A sweep later than this means that the process itself was stopped.
	stall = time.Second
)

// late reports that a heartbeat has been missed. Counting from there, the store
// sees all of a mass failure before the first of its leases runs out.
func (r *record) late(now time.Time) bool {
	return now.Sub(r.renewed) > min(r.Lease.Interval()*3/2, r.Lease.Duration())
}

// sweep evicts expired leases and forgets old history. lag is how late it runs.
func (s *store) sweep(lag time.Duration) (evicted []wire.Key, preserving bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.forget(now)
	maps.DeleteFunc(s.cancelled, func(_ wire.Key, c cancellation) bool { return now.Sub(c.at) > retention })

	var late []*record
	for key, r := range s.records {
		if lag > stall { // no instance could renew meanwhile
			r = r.edit()
			r.renewed = r.renewed.Add(min(lag, now.Sub(r.renewed)))
			s.records[key] = r
		}
		if r.late(now) {
			late = append(late, r)
		}
	}
	onTime := float64(len(s.records) - len(late))
	preserving = !s.settings.DisableSelfPreservation && len(late) > tolerableLoss &&
		onTime < s.settings.RenewalThreshold*float64(len(s.records))
	s.counts.Preserving = preserving

	for _, r := range late {
		lease := r.Lease.Duration()
		// Users often set the two equal. That works on a stock Eureka, which doubles
		// leases.
		if lease == r.Lease.Interval() {
			lease += time.Second
		}
		if preserving {
			lease += preservation
		}
		if now.Sub(r.renewed) > lease {
			s.counts.Evictions++
			s.put(r, r.edit(), wire.Deleted, now)
			evicted = append(evicted, r.Key())
		}
	}
	return evicted, preserving
}
