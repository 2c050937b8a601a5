package client

import (
	"cmp"
	"slices"
	"time"

	"github.com/virga/virga/lb"
)

// Stats describe the calls to one service. The counts are totals.
type Stats struct {
	Service string
	// URL is the scheme and host of a fixed address, if the service has one.
	URL string
	// Calls includes those that a breaker or a bulkhead rejected.
	Calls uint64
	// Failures counts the calls that ended with a status from 500, or with an
	// error other than a 4xx answer or the caller's cancellation.
	Failures uint64
	Retries  uint64
	Hedges   uint64
	// Denied counts the retries and hedges that the budget did not allow.
	Denied uint64
	// HedgeDelay is the current one, or zero if calls are not being hedged.
	HedgeDelay time.Duration
	Instances  []lb.InstanceStats
}

// Stats describes the services that the client holds, sorted by name. Routes
// that give one name different URLs or timeouts have an entry each.
func (c *Client) Stats() []Stats {
	var all []Stats
	for _, s := range c.all() {
		config := s.config.Load()
		stats := Stats{
			Service: s.name,
			Calls:   s.calls.Load(), Failures: s.failures.Load(),
			Retries: s.Retries.Load(), Hedges: s.Hedges.Load(), Denied: s.Denied.Load(),
			HedgeDelay: s.HedgeDelay(&config.loop), Instances: s.Balancer.Stats(),
		}
		if config.base != nil {
			stats.URL = config.base.Scheme + "://" + config.base.Host
		}
		all = append(all, stats)
	}
	slices.SortFunc(all, func(a, b Stats) int {
		return cmp.Or(cmp.Compare(a.Service, b.Service), cmp.Compare(a.URL, b.URL))
	})
	return all
}
