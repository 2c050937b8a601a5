package resilience

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"
)

// Stats is a snapshot of a [Set].
type Stats struct {
	Commands   []CommandStats
	Pools      []PoolStats
	Collapsers []CollapserStats
	Bulkheads  []PoolStats
	RateLimits []RateLimitStats
	Retries    []RetryStats
}

// CommandStats is a snapshot of a command. Counts cover its rolling window.
type CommandStats struct {
	Name, Group string
	// Instance is empty unless the Config's Instances or DefaultInstance apply. It is then
	// the name of the command's own entry as that is spelt, or else Name.
	Instance string
	Settings Settings
	State    State
	Breaker  BreakerStats
	// Requests and Errors are the calls that the breaker has counted since it
	// last closed.
	Requests, Errors int64
	ErrorPercent     int
	// Outcomes and Fallbacks omit the counts that are zero.
	Outcomes  map[Outcome]int64
	Fallbacks map[FallbackOutcome]int64
	// Thrown counts calls that returned an error to their caller.
	Thrown int64
	// Emits and FallbackEmits count the results of streams.
	Emits, FallbackEmits int64
	// Collapsed counts the keys that collapsers sent through the command.
	Collapsed int64
	// Running includes work whose caller has left.
	Running, MaxRunning int
	// Execution is the time from admission to the outcome, and Total adds the
	// fallback. Both cover calls whose work began, over the latency window.
	Execution, Total Distribution[time.Duration]
	Lifetime         Totals
}

// Totals count a command's calls since it was defined, so that they only grow.
type Totals struct {
	// Outcomes and Fallbacks omit the counts that are zero.
	Outcomes  map[Outcome]int64
	Fallbacks map[FallbackOutcome]int64
	// Waited is the sum of the calls' durations, fallbacks included.
	Waited time.Duration
	// Successful, Failed and Ignored are the calls as a [SlidingWindow] has counted them.
	Successful, Failed, Ignored Timing
}

// A Timing describes calls of one kind.
type Timing struct {
	Calls int64
	// Sum is their total duration, and Max the longest of the last two minutes.
	Sum, Max time.Duration
}

// BreakerStats is a snapshot of a breaker and the calls in its window. Under a
// [SlidingWindow], these are the trial calls from when it turns half-open until it closes.
type BreakerStats struct {
	State                           State
	Mode                            Mode
	Calls, Failed, Slow, SlowFailed int64
	// FailureRate and SlowRate are percentages, or -1 while there are too few calls.
	FailureRate, SlowRate float32
	// Refused counts the calls refused since it last closed or turned half-open.
	Refused int64
}

// Status returns Resilience4j's name for the state and mode: CLOSED, OPEN, HALF_OPEN,
// FORCED_OPEN, METRICS_ONLY or DISABLED.
func (s BreakerStats) Status() string {
	return nameOf(s.Mode, nameOf(s.State, "CLOSED", "OPEN", "HALF_OPEN"), "FORCED_OPEN", "METRICS_ONLY", "DISABLED")
}

// RateLimitStats is a snapshot of a [RateLimit].
type RateLimitStats struct {
	Name string
	// Available is the permits left in this period. It is negative if later ones are reserved.
	Available, Waiting int64
}

// RetryStats counts the calls under a [Retry], by how they ended and whether they were
// retried.
type RetryStats struct {
	Name                                  string
	Succeeded, Failed                     int64
	SucceededAfterRetry, FailedAfterRetry int64
}

// PoolStats is a snapshot of a pool.
type PoolStats struct {
	Name     string
	Settings PoolSettings
	// Limit is how many calls may run at once.
	Limit                int
	Active, Idle, Queued int
	// Largest, Started and Completed cover the pool's whole life.
	Largest            int
	Started, Completed int64
	// Executed, Rejected and MaxActive cover its rolling window.
	Executed, Rejected int64
	MaxActive          int
}

// CollapserStats is a snapshot of a collapser over its rolling window.
type CollapserStats struct {
	Name                        string
	Settings                    CollapserSettings
	Batched, Batches, FromCache int64
	BatchSize                   Distribution[int]
}

// Stats returns a snapshot of every command, pool and collapser, in order.
func (s *Set) Stats() Stats {
	s.mu.Lock()
	circuits := s.sortedCircuits()
	pools := slices.SortedFunc(maps.Values(s.pools), func(a, b *pool) int { return cmp.Compare(a.name, b.name) })
	collapsers := slices.SortedFunc(maps.Values(s.collapsers), func(a, b *collapserState) int { return cmp.Compare(a.name, b.name) })
	bulkheads, limiters, retries := s.bulkheads.sorted(), s.limiters.sorted(), s.retries.sorted()
	s.mu.Unlock()

	var stats Stats
	for _, p := range bulkheads {
		stats.Bulkheads = append(stats.Bulkheads, p.stats())
	}
	for _, l := range limiters {
		stats.RateLimits = append(stats.RateLimits, l.stats())
	}
	for _, r := range retries {
		stats.Retries = append(stats.Retries, RetryStats{r.name, r.succeeded.Load(), r.failed.Load(), r.recovered.Load(), r.failedAnyway.Load()})
	}
	for _, c := range circuits {
		stats.Commands = append(stats.Commands, c.Stats())
	}
	for _, p := range pools {
		stats.Pools = append(stats.Pools, p.stats())
	}
	for _, c := range collapsers {
		stats.Collapsers = append(stats.Collapsers, c.stats())
	}
	return stats
}

// Stats returns a snapshot of the command.
func (c *Circuit) Stats() CommandStats {
	var (
		n   counts
		l   latencies
		now = clock()
	)
	c.meter.mu.Lock()
	c.meter.counts.sum(now, &n)
	ever, waited := c.meter.lifetime, c.meter.waited
	successful, failed, ignored := c.meter.successful.read(now), c.meter.failed.read(now), c.meter.ignored.read(now)
	if c.meter.timed {
		c.meter.latencies.sum(now, &l)
	}
	c.meter.mu.Unlock()

	b, running := c.breaker.Stats(), c.running.Load()
	n.fallbacks[FallbackUnused], ever.fallbacks[FallbackUnused] = 0, 0
	return CommandStats{
		Name: c.name, Group: c.group, Instance: c.plan.Load().instance, Settings: c.Settings(), State: b.State, Breaker: b,
		Requests: b.Calls, Errors: b.Failed, ErrorPercent: health{requests: b.Calls, errors: b.Failed}.errorPercent(),
		Outcomes: nonZero[Outcome](n.outcomes[:]), Fallbacks: nonZero[FallbackOutcome](n.fallbacks[:]),
		Thrown: n.thrown, Emits: n.emits, FallbackEmits: n.fallbackEmits, Collapsed: n.collapsed,
		Running: int(running), MaxRunning: int(max(n.maxRunning, running)),
		Execution: distribution(&l.execution, time.Microsecond), Total: distribution(&l.total, time.Microsecond),
		Lifetime: Totals{nonZero[Outcome](ever.outcomes[:]), nonZero[FallbackOutcome](ever.fallbacks[:]), waited, successful, failed, ignored},
	}
}

// Stats returns a snapshot of the breaker.
func (b *Breaker) Stats() BreakerStats {
	b.mu.Lock()
	defer b.unlock()
	now := clock()
	b.updateState(now, false)
	h := b.counter.total(now)
	s := BreakerStats{State: b.reported, Mode: b.mode, Calls: h.requests, Failed: h.errors, Slow: h.slow, SlowFailed: h.slowErrors, Refused: b.refused.Load()}
	s.FailureRate, s.SlowRate = b.counter.rates(h)
	return s
}

func nonZero[K ~uint8](counts []int64) map[K]int64 {
	m := map[K]int64{}
	for k, n := range counts {
		if n != 0 {
			m[K(k)] = n
		}
	}
	return m
}

func (p *pool) stats() PoolStats {
	var n poolCounts
	p.mu.Lock()
	defer p.mu.Unlock()
	p.counts.sum(clock(), &n)
	return PoolStats{
		Name: p.name, Settings: p.settings.over(PoolSettings{}), Limit: p.limit,
		Active: p.active, Idle: len(p.idle), Queued: p.queue.Len(),
		Largest: p.largest, Started: p.started, Completed: p.completed,
		Executed: n.executed, Rejected: n.rejected, MaxActive: max(n.maxActive, p.active),
	}
}

// meter keeps a command's statistics.
type meter struct {
	mu        sync.Mutex
	counts    window[counts, *counts]
	lifetime  counts // only its outcomes and fallbacks
	waited    time.Duration
	timed     bool
	latencies window[latencies, *latencies]

	successful, failed, ignored timer // only under a SlidingWindow
}

// A timer gathers a Timing.
type timer struct {
	total  Timing
	recent window[longest, *longest]
}

type longest struct{ time.Duration }

func (l *longest) Add(other *longest) { l.Duration = max(l.Duration, other.Duration) }

func (t *timer) read(now instant) Timing {
	var l longest
	if t.total.Calls > 0 {
		t.recent.sum(now, &l)
	}
	return Timing{t.total.Calls, t.total.Sum, l.Duration}
}

// time records a call by its outcome as the breaker counts it.
func (m *meter) time(now instant, o Outcome, took time.Duration) {
	t := &m.ignored
	if o == Success {
		t = &m.successful
	} else if o.failed() {
		t = &m.failed
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	t.total.Calls++
	t.total.Sum += took
	t.recent.resize(now, 2*time.Minute, 4)
	t.recent.at(now).Add(&longest{took})
}

type counts struct {
	outcomes                                            [outcomes]int64
	fallbacks                                           [fallbackOutcomes]int64
	thrown, emits, fallbackEmits, collapsed, maxRunning int64
}

func (c *counts) Add(other *counts) {
	for i, n := range other.outcomes {
		c.outcomes[i] += n
	}
	for i, n := range other.fallbacks {
		c.fallbacks[i] += n
	}
	c.thrown += other.thrown
	c.emits += other.emits
	c.fallbackEmits += other.fallbackEmits
	c.collapsed += other.collapsed
	c.maxRunning = max(c.maxRunning, other.maxRunning)
}

// latencies are in microseconds.
type latencies struct{ execution, total histogram }

func (l *latencies) Add(other *latencies) {
	l.execution.Add(&other.execution)
	l.total.Add(&other.total)
}

func (m *meter) configure(s Settings) {
	now := clock()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counts.resize(now, s.Breaker.Window, s.Breaker.Buckets)
	m.timed = *s.LatencyEnabled
	if m.timed {
		m.latencies.resize(now, s.LatencyWindow, s.LatencyBuckets)
	}
}

func (m *meter) add(now instant, r *result) {
	m.mu.Lock()
	c := m.counts.at(now)
	c.outcomes[r.outcome]++
	c.fallbacks[r.fallback]++
	m.lifetime.outcomes[r.outcome]++
	m.lifetime.fallbacks[r.fallback]++
	m.waited += r.total
	c.maxRunning = max(c.maxRunning, r.concurrency)
	if r.thrown {
		c.thrown++
	}
	if m.timed && r.concurrency > 0 {
		l := m.latencies.at(now)
		l.execution.observe(r.ran.Microseconds())
		l.total.observe(r.total.Microseconds())
	}
	m.mu.Unlock()
}

func (m *meter) count(more counts) {
	now := clock()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counts.at(now).Add(&more)
}
