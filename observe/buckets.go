package observe

import (
	"cmp"
	"slices"
	"time"
)

// Micrometer's names for the timers of requests.
const (
	ServerRequests  = "http.server.requests"
	ClientRequests  = "http.client.requests"
	GatewayRequests = "spring.cloud.gateway.requests"
)

// A Distribution chooses the buckets of a timer. The zero value gives 14, from
// 1 ms to 30 s.
type Distribution struct {
	// Objectives are further bounds, such as the latencies that a service promises.
	Objectives []time.Duration
	// Percentiles replaces the usual buckets with those of Micrometer's percentile
	// histogram, so that they can be summed with a Java service's.
	Percentiles bool
	// Min and Max are the range of those. Zero means 1 ms and 30 s.
	Min, Max time.Duration
}

func (d Distribution) buckets() []float64 {
	buckets := []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30}
	bounds := slices.Clone(d.Objectives)
	if d.Percentiles {
		least, most := cmp.Or(d.Min, time.Millisecond), cmp.Or(d.Max, 30*time.Second)
		buckets, bounds = nil, append(bounds, least, most)
		// From each power of four, in nanoseconds, the bounds step by a third of it.
		for power := time.Duration(4); power < 1<<60; power *= 4 {
			for bound := power; bound < 4*power-power/3; bound += power / 3 {
				if least < bound && bound < most {
					bounds = append(bounds, bound)
				}
			}
		}
	}
	for _, bound := range bounds {
		buckets = append(buckets, float64(bound)/float64(time.Second))
	}
	slices.Sort(buckets)
	return slices.Compact(buckets)
}

// Buckets returns the bounds, in seconds, that the settings give the named timer,
// or nil if metrics are off.
func (o *Observer) Buckets(timer string) []float64 {
	if o.metrics == nil {
		return nil
	}
	return o.distributions[timer].buckets()
}
