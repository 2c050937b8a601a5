package resilience

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"time"
)

// stallLimit is how long a viewer may refuse data before it is disconnected.
const stallLimit = 10 * time.Second

// StreamSettings configure [Set.StreamHandler].
type StreamSettings struct {
	// Interval is the time between snapshots. The default is 500 ms.
	Interval time.Duration
	// MaxConnections is how many viewers are served at once (default 5).
	MaxConnections int
}

// StreamHandler serves hystrix.stream: the Set's statistics as server-sent
// events, in the form that the Hystrix dashboard and Turbine read. Viewers past
// the limit get 503. Each viewer takes its own snapshots and writes them with
// no lock held, so one that stalls delays nothing else.
//
// A stream ends when its request's context does or the Set is closed. The
// handler checks no credentials.
func (s *Set) StreamHandler() http.Handler { return http.HandlerFunc(s.serveStream) }

func (s *Set) streamSettings() StreamSettings {
	s.mu.Lock()
	defer s.mu.Unlock()
	return StreamSettings{
		Interval:       cmp.Or(s.streamConfig.Interval, 500*time.Millisecond),
		MaxConnections: cmp.Or(s.streamConfig.MaxConnections, 5),
	}
}

func (s *Set) serveStream(w http.ResponseWriter, r *http.Request) {
	if _, ok := acquire(&s.viewers, s.streamSettings().MaxConnections); !ok {
		http.Error(w, "hystrix.stream has too many viewers", http.StatusServiceUnavailable)
		return
	}
	defer s.viewers.Add(-1)
	w.Header().Set("Content-Type", "text/event-stream;charset=UTF-8")
	w.Header().Set("Cache-Control", "no-cache, no-store, max-age=0, must-revalidate")
	if r.Method == http.MethodHead {
		return
	}

	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(s.lifetime, cancel)()
	control := http.NewResponseController(w)
	// Not every writer has deadlines; one without them is served anyway.
	defer func() { _ = control.SetWriteDeadline(time.Now().Add(stallLimit)) }()
	var buf bytes.Buffer
	for {
		buf.Reset()
		if err := writeEvents(&buf, s.Stats(), time.Now()); err != nil {
			return
		}
		_ = control.SetWriteDeadline(time.Now().Add(stallLimit))
		if _, err := w.Write(buf.Bytes()); err != nil || control.Flush() != nil {
			return
		}
		_ = control.SetWriteDeadline(time.Time{})
		select {
		case <-ctx.Done():
			return
		case <-time.After(s.streamSettings().Interval):
		}
	}
}

type fields = map[string]any

func writeEvents(buf *bytes.Buffer, stats Stats, now time.Time) error {
	var events []fields
	for _, c := range stats.Commands {
		events = append(events, commandFields(c))
	}
	for _, p := range stats.Pools {
		events = append(events, poolFields(p))
	}
	for _, c := range stats.Collapsers {
		events = append(events, collapserFields(c))
	}
	buf.WriteString("ping: \n\n")
	encoder := json.NewEncoder(buf)
	for _, event := range events {
		event["currentTime"], event["reportingHosts"] = now.UnixMilli(), 1
		buf.WriteString("data: ")
		if err := encoder.Encode(event); err != nil {
			return err
		}
		buf.WriteByte('\n')
	}
	return nil
}

func commandFields(c CommandStats) fields {
	s, b := c.Settings, c.Settings.Breaker
	var poolOverride *string
	if s.Pool != c.Group {
		poolOverride = &s.Pool
	}
	return fields{
		"type":                 "HystrixCommand",
		"name":                 c.Name,
		"group":                c.Group,
		"threadPool":           s.Pool,
		"isCircuitBreakerOpen": c.State != Closed,
		"circuitBreakerState":  c.State.String(),
		"errorPercentage":      c.ErrorPercent,
		"errorCount":           c.Errors,
		"requestCount":         c.Requests,

		"currentConcurrentExecutionCount":    c.Running,
		"rollingMaxConcurrentExecutionCount": c.MaxRunning,

		"rollingCountSuccess":            c.Outcomes[Success],
		"rollingCountFailure":            c.Outcomes[Failure],
		"rollingCountTimeout":            c.Outcomes[Timeout],
		"rollingCountShortCircuited":     c.Outcomes[ShortCircuited],
		"rollingCountThreadPoolRejected": c.Outcomes[PoolRejected],
		"rollingCountSemaphoreRejected":  c.Outcomes[SemaphoreRejected],
		"rollingCountBadRequests":        c.Outcomes[Invalid],
		"rollingCountResponsesFromCache": c.Outcomes[FromCache],
		"rollingCountExceptionsThrown":   c.Thrown,
		"rollingCountCollapsedRequests":  c.Collapsed,
		"rollingCountEmit":               c.Emits,
		"rollingCountFallbackEmit":       c.FallbackEmits,
		"rollingCountFallbackSuccess":    c.Fallbacks[FallbackSuccess],
		"rollingCountFallbackFailure":    c.Fallbacks[FallbackFailure],
		"rollingCountFallbackRejection":  c.Fallbacks[FallbackRejected],
		"rollingCountFallbackMissing":    c.Fallbacks[FallbackMissing],

		"latencyExecute_mean": c.Execution.Mean.Milliseconds(),
		"latencyExecute":      percentiles(c.Execution, time.Millisecond),
		"latencyTotal_mean":   c.Total.Mean.Milliseconds(),
		"latencyTotal":        percentiles(c.Total, time.Millisecond),

		"propertyValue_circuitBreakerRequestVolumeThreshold":             b.RequestVolume,
		"propertyValue_circuitBreakerSleepWindowInMilliseconds":          b.SleepWindow.Milliseconds(),
		"propertyValue_circuitBreakerErrorThresholdPercentage":           b.ErrorPercent,
		"propertyValue_circuitBreakerForceOpen":                          b.ForceOpen,
		"propertyValue_circuitBreakerForceClosed":                        b.ForceClosed,
		"propertyValue_circuitBreakerEnabled":                            b.Enabled,
		"propertyValue_executionIsolationStrategy":                       s.Isolation,
		"propertyValue_executionIsolationThreadTimeoutInMilliseconds":    s.Timeout.Milliseconds(),
		"propertyValue_executionTimeoutInMilliseconds":                   s.Timeout.Milliseconds(),
		"propertyValue_executionIsolationThreadInterruptOnTimeout":       s.InterruptOnTimeout,
		"propertyValue_executionIsolationThreadPoolKeyOverride":          poolOverride,
		"propertyValue_executionIsolationSemaphoreMaxConcurrentRequests": s.MaxConcurrent,
		"propertyValue_fallbackIsolationSemaphoreMaxConcurrentRequests":  s.FallbackMaxConcurrent,
		"propertyValue_metricsRollingStatisticalWindowInMilliseconds":    b.Window.Milliseconds(),
		"propertyValue_requestCacheEnabled":                              s.CacheEnabled,
		"propertyValue_requestLogEnabled":                                false, // there is no request log
	}
}

func poolFields(p PoolStats) fields {
	return fields{
		"type":                          "HystrixThreadPool",
		"name":                          p.Name,
		"currentActiveCount":            p.Active,
		"currentCompletedTaskCount":     p.Completed,
		"currentCorePoolSize":           p.Settings.CoreSize,
		"currentLargestPoolSize":        p.Largest,
		"currentMaximumPoolSize":        p.Limit,
		"currentPoolSize":               p.Active + p.Idle,
		"currentQueueSize":              p.Queued,
		"currentTaskCount":              p.Started + int64(p.Queued),
		"rollingCountThreadsExecuted":   p.Executed,
		"rollingMaxActiveThreads":       p.MaxActive,
		"rollingCountCommandRejections": p.Rejected,

		"propertyValue_queueSizeRejectionThreshold":                   p.Settings.QueueRejectionThreshold,
		"propertyValue_metricsRollingStatisticalWindowInMilliseconds": p.Settings.Window.Milliseconds(),
	}
}

func collapserFields(c CollapserStats) fields {
	return fields{
		"type":                           "HystrixCollapser",
		"name":                           c.Name,
		"rollingCountRequestsBatched":    c.Batched,
		"rollingCountBatches":            c.Batches,
		"rollingCountResponsesFromCache": c.FromCache,
		"batchSize_mean":                 c.BatchSize.Mean,
		"batchSize":                      percentiles(c.BatchSize, 1),

		"propertyValue_requestCacheEnabled":      c.Settings.CacheEnabled,
		"propertyValue_maxRequestsInBatch":       c.Settings.MaxBatch,
		"propertyValue_timerDelayInMilliseconds": c.Settings.Delay.Milliseconds(),
	}
}

func percentiles[N ~int | ~int64](d Distribution[N], unit N) map[string]N {
	return map[string]N{
		"0": d.Min / unit, "25": d.P25 / unit, "50": d.P50 / unit, "75": d.P75 / unit, "90": d.P90 / unit,
		"95": d.P95 / unit, "99": d.P99 / unit, "99.5": d.P995 / unit, "100": d.Max / unit,
	}
}
