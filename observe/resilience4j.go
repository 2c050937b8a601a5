package observe

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/virga/virga/internal/telemetry/series"
	"github.com/virga/virga/resilience"
)

// resilience4jMetrics adds the series that Resilience4j exports through Micrometer, so that
// its dashboards work. Only the commands that its instances configure have them.
func resilience4jMetrics(c *collector) func(sink, resilience.Stats) {
	breaker, timeLimiter, limits := breakerMetrics(c), timeLimiterMetrics(c), limitMetrics(c)
	return func(to sink, stats resilience.Stats) {
		seen := firstUse{}
		for _, s := range stats.Commands {
			if s.Instance == "" || !seen.first(s.Instance, s.Group) {
				continue
			}
			if s.Settings.Breaker.Sliding != nil {
				breaker(to, s)
			}
			timeLimiter(to, s)
		}
		limits(to, stats)
	}
}

// firstUse holds the label values seen in a scrape, which would fail on a repeated series.
type firstUse map[[2]string]bool

func (seen firstUse) first(a, b string) bool {
	key := [2]string{series.Label(a), series.Label(b)}
	if seen[key] {
		return false
	}
	seen[key] = true
	return true
}

func breakerMetrics(c *collector) func(sink, resilience.CommandStats) {
	const prefix = "resilience4j_circuitbreaker_"
	var (
		state       = c.gauge(prefix+"state", "1 for the state that a breaker is in.", "name", "group", "state")
		buffered    = c.gauge(prefix+"buffered_calls", "Calls in a breaker's window.", "name", "group", "kind")
		slow        = c.gauge(prefix+"slow_calls", "Slow calls in a breaker's window.", "name", "group", "kind")
		failureRate = c.gauge(prefix+"failure_rate", "The percentage of calls that failed, or -1 if there are too few.", "name", "group")
		slowRate    = c.gauge(prefix+"slow_call_rate", "The percentage of calls that were slow, or -1 if there are too few.", "name", "group")
		refused     = c.counter(prefix+"not_permitted_calls_total", "Calls that a breaker has refused.", "name", "group", "kind")
		longest     = c.gauge(prefix+"calls_seconds_max", "The longest recent call.", "name", "group", "kind")
		calls       = prometheus.NewDesc(prefix+"calls_seconds", "Calls, by how a breaker counted them.", []string{"name", "group", "kind"}, nil)
	)
	c.descs = append(c.descs, calls)
	return func(to sink, s resilience.CommandStats) {
		name, group, b, ever := series.Label(s.Instance), series.Label(s.Group), s.Breaker, s.Lifetime
		for _, status := range []string{"closed", "open", "half_open", "forced_open", "metrics_only", "disabled"} {
			state(to, oneIf(strings.EqualFold(status, b.Status())), name, group, status)
		}
		buffered(to, float64(b.Calls-b.Failed), name, group, "successful")
		buffered(to, float64(b.Failed), name, group, "failed")
		slow(to, float64(b.Slow-b.SlowFailed), name, group, "successful")
		slow(to, float64(b.SlowFailed), name, group, "failed")
		failureRate(to, float64(b.FailureRate), name, group)
		slowRate(to, float64(b.SlowRate), name, group)
		refused(to, float64(ever.Outcomes[resilience.ShortCircuited]), name, group, "not_permitted")
		for kind, t := range map[string]resilience.Timing{"successful": ever.Successful, "failed": ever.Failed, "ignored": ever.Ignored} {
			to <- prometheus.MustNewConstSummary(calls, uint64(t.Calls), t.Sum.Seconds(), nil, name, group, kind)
			longest(to, t.Max.Seconds(), name, group, kind)
		}
	}
}

func timeLimiterMetrics(c *collector) func(sink, resilience.CommandStats) {
	calls := c.counter("resilience4j_timelimiter_calls_total", "Calls that ran, by how they ended.", "name", "group", "kind")
	return func(to sink, s resilience.CommandStats) {
		n := s.Lifetime.Outcomes
		calls(to, float64(n[resilience.Success]), s.Instance, s.Group, "successful")
		calls(to, float64(n[resilience.Failure]+n[resilience.Invalid]), s.Instance, s.Group, "failed")
		calls(to, float64(n[resilience.Timeout]), s.Instance, s.Group, "timeout")
	}
}

// noGroup is Spring Cloud's label for what belongs to no group.
const noGroup = "none"

func limitMetrics(c *collector) func(sink, resilience.Stats) {
	const prefix = "resilience4j_bulkhead_"
	var (
		retries = c.counter("resilience4j_retry_calls_total", "Calls, by how they ended and whether they were retried.", "name", "group", "kind")
		permits = c.gauge("resilience4j_ratelimiter_available_permissions", "Permits left in this period.", "name", "group")
		waiting = c.gauge("resilience4j_ratelimiter_waiting_threads", "Calls waiting for a permit.", "name", "group")

		slots     = c.gauge(prefix+"max_allowed_concurrent_calls", "Calls that may run at once.", "name", "group")
		freeSlots = c.gauge(prefix+"available_concurrent_calls", "Further calls that may start.", "name", "group")

		maxThreads  = c.gauge(prefix+"max_thread_pool_size", "Calls that may run at once.", "name", "group")
		coreThreads = c.gauge(prefix+"core_thread_pool_size", "Calls that may run before any is queued.", "name", "group")
		threads     = c.gauge(prefix+"thread_pool_size", "Calls that are running, and idle goroutines.", "name", "group")
		active      = c.gauge(prefix+"active_thread_count", "Calls that are running.", "name", "group")
		freeThreads = c.gauge(prefix+"available_thread_count", "Further calls that may start.", "name", "group")
		capacity    = c.gauge(prefix+"queue_capacity", "Calls that may wait for a slot.", "name", "group")
		depth       = c.gauge(prefix+"queue_depth", "Calls waiting for a slot.", "name", "group")
	)
	return func(to sink, stats resilience.Stats) {
		seen := firstUse{}
		for _, r := range stats.Retries {
			if seen.first("retry", r.Name) {
				retries(to, float64(r.Succeeded), r.Name, noGroup, "successful_without_retry")
				retries(to, float64(r.SucceededAfterRetry), r.Name, noGroup, "successful_with_retry")
				retries(to, float64(r.Failed), r.Name, noGroup, "failed_without_retry")
				retries(to, float64(r.FailedAfterRetry), r.Name, noGroup, "failed_with_retry")
			}
		}
		for _, l := range stats.RateLimits {
			if seen.first("ratelimiter", l.Name) {
				permits(to, float64(l.Available), l.Name, noGroup)
				waiting(to, float64(l.Waiting), l.Name, noGroup)
			}
		}
		// Both of Resilience4j's bulkheads are one thing here, which has the series of both.
		for _, p := range stats.Bulkheads {
			if !seen.first("bulkhead", p.Name) {
				continue
			}
			limit, free := float64(p.Limit), float64(max(p.Limit-p.Active, 0))
			slots(to, limit, p.Name, noGroup)
			freeSlots(to, free, p.Name, noGroup)
			maxThreads(to, limit, p.Name, noGroup)
			coreThreads(to, limit, p.Name, noGroup)
			threads(to, float64(p.Active+p.Idle), p.Name, noGroup)
			active(to, float64(p.Active), p.Name, noGroup)
			freeThreads(to, free, p.Name, noGroup)
			capacity(to, float64(max(p.Settings.MaxQueueSize, 0)), p.Name, noGroup)
			depth(to, float64(p.Queued), p.Name, noGroup)
		}
	}
}
