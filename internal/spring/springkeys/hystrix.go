package springkeys

import (
	"slices"
	"time"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/resilience"
)

const commandTimeout = "execution.isolation.thread.timeoutInMilliseconds"

// Hystrix reads hystrix.* and virga.breaker.*.
func Hystrix(r *Reader) resilience.Config {
	return resilience.Config{
		Commands: hystrixEach(r, hystrixCommand,
			r.Names("hystrix.command", "execution.isolation", "execution.timeout", "fallback.enabled", "fallback.isolation",
				"circuitBreaker", "requestCache", "metrics.rollingStats", "metrics.rollingPercentile", "threadPoolKeyOverride"),
			r.Names("virga.breaker", "kind", "failureThreshold", "halfOpenOneIn")),
		Pools: hystrixEach(r, hystrixPool,
			r.Names("hystrix.threadpool", "coreSize", "maximumSize", "allowMaximumSizeToDivergeFromCoreSize",
				"keepAliveTimeMinutes", "maxQueueSize", "queueSizeRejectionThreshold", "metrics.rollingStats")),
		Collapsers: hystrixEach(r, hystrixCollapser,
			r.Names("hystrix.collapser", "maxRequestsInBatch", "timerDelayInMilliseconds", "requestCache", "metrics.rollingStats")),
		Stream: resilience.StreamSettings{
			Interval: Or(r, 0, hystrixDuration(time.Millisecond, 10*time.Millisecond), "hystrix.stream.dashboard.intervalInMilliseconds"),
			MaxConnections: Or(r, 0, Int(1, resilience.MaxCount),
				"hystrix.config.stream.maxConcurrentConnections", "hystrix.stream.maxConcurrentConnections"),
		},
	}
}

// hystrixName is every spelling of one name. Those of flags and variables come
// first, so USERSGET in the environment beats Users#get(String) in a file.
type hystrixName []string

func (n hystrixName) under(prefix string) func(property string) []string {
	return func(property string) []string {
		keys := make([]string, len(n))
		for i, name := range n {
			keys[i] = prefix + "." + name + "." + property
		}
		return keys
	}
}

func hystrixEach[S any](r *Reader, read func(*Reader, hystrixName) S, found ...[]string) map[string]S {
	var order []string
	spellings := map[string]hystrixName{}
	for _, name := range append(slices.Concat(found...), resilience.Default) {
		key := names.FoldCommand(name)
		if spellings[key] == nil {
			order = append(order, key)
		}
		spellings[key] = append(spellings[key], name)
	}
	settings := make(map[string]S, len(order))
	for _, key := range order {
		settings[key] = read(r, spellings[key])
	}
	return settings
}

func hystrixCommand(r *Reader, name hystrixName) resilience.Settings {
	key, ours := name.under("hystrix.command"), name.under("virga.breaker")
	count, millis := Int(1, resilience.MaxCount), hystrixDuration(time.Millisecond, time.Millisecond)
	isolation := OneOf(map[string]resilience.Isolation{"THREAD": resilience.Thread, "SEMAPHORE": resilience.Semaphore})
	kind := OneOf(map[string]resilience.BreakerKind{"hystrix": resilience.Hystrix, "native": resilience.Native})
	s := resilience.Settings{
		Isolation:             Or(r, "", isolation, key("execution.isolation.strategy")...),
		Timeout:               Or(r, 0, millis, key(commandTimeout)...),
		TimeoutEnabled:        Opt(r, Bool, key("execution.timeout.enabled")...),
		InterruptOnTimeout:    Opt(r, Bool, key("execution.isolation.thread.interruptOnTimeout")...),
		MaxConcurrent:         Or(r, 0, count, key("execution.isolation.semaphore.maxConcurrentRequests")...),
		FallbackEnabled:       Opt(r, Bool, key("fallback.enabled")...),
		FallbackMaxConcurrent: Or(r, 0, count, key("fallback.isolation.semaphore.maxConcurrentRequests")...),
		CacheEnabled:          Opt(r, Bool, key("requestCache.enabled")...),
		LatencyEnabled:        Opt(r, Bool, key("metrics.rollingPercentile.enabled")...),
		Breaker: resilience.BreakerSettings{
			Enabled:          Opt(r, Bool, key("circuitBreaker.enabled")...),
			ErrorPercent:     Or(r, 0, Int(1, 100), key("circuitBreaker.errorThresholdPercentage")...),
			SleepWindow:      Or(r, 0, millis, key("circuitBreaker.sleepWindowInMilliseconds")...),
			ForceOpen:        Opt(r, Bool, key("circuitBreaker.forceOpen")...),
			ForceClosed:      Opt(r, Bool, key("circuitBreaker.forceClosed")...),
			Kind:             Or(r, "", kind, ours("kind")...),
			FailureThreshold: Or(r, 0, count, ours("failureThreshold")...),
			HalfOpenOneIn:    Or(r, 0, count, ours("halfOpenOneIn")...),
		},
	}
	// A volume of 0 is legal and means 1; in the settings it would mean unset.
	if volume, ok := Get(r, Int(0, resilience.MaxCount), key("circuitBreaker.requestVolumeThreshold")...); ok {
		s.Breaker.RequestVolume = max(volume, 1)
	}
	// Hystrix has no default form of this key: it would put everything in one pool.
	if names.FoldCommand(name[0]) != resilience.Default {
		s.Pool = Or(r, "", Text, key("threadPoolKeyOverride")...)
	}
	s.Breaker.Window, s.Breaker.Buckets = hystrixWindow(r, key, "metrics.rollingStats")
	s.LatencyWindow, s.LatencyBuckets = hystrixWindow(r, key, "metrics.rollingPercentile")
	return s
}

func hystrixPool(r *Reader, name hystrixName) resilience.PoolSettings {
	key, count := name.under("hystrix.threadpool"), Int(1, resilience.MaxCount)
	s := resilience.PoolSettings{
		MaximumSize:      Or(r, 0, count, key("maximumSize")...),
		AllowMaximumSize: Opt(r, Bool, key("allowMaximumSizeToDivergeFromCoreSize")...),
	}
	// Each of these may be 0, which in the settings would mean unset.
	if size, ok := Get(r, Int(-1, resilience.MaxCount), key("maxQueueSize")...); ok {
		s.MaxQueueSize = size
		if size == 0 {
			s.MaxQueueSize = -1
		}
	}
	if threshold, ok := Get(r, Int(0, resilience.MaxCount), key("queueSizeRejectionThreshold")...); ok {
		s.QueueRejectionThreshold = threshold
		if threshold == 0 {
			s.MaxQueueSize = -1
		}
	}
	if keepAlive, ok := Get(r, hystrixDuration(time.Minute, 0), key("keepAliveTimeMinutes")...); ok {
		s.KeepAlive = max(keepAlive, time.Second)
	}
	leastCore := 1
	if s.AllowMaximumSize != nil && *s.AllowMaximumSize && s.MaximumSize > 0 {
		leastCore = 0
	}
	if size, ok := Get(r, Int(leastCore, resilience.MaxCount), key("coreSize")...); ok {
		s.CoreSize = max(size, 1)
	}
	s.Window, s.Buckets = hystrixWindow(r, key, "metrics.rollingStats")
	return s
}

func hystrixCollapser(r *Reader, name hystrixName) resilience.CollapserSettings {
	key := name.under("hystrix.collapser")
	s := resilience.CollapserSettings{
		MaxBatch:     Or(r, 0, Int(1, resilience.MaxCount), key("maxRequestsInBatch")...),
		Delay:        Or(r, 0, hystrixDuration(time.Millisecond, time.Microsecond), key("timerDelayInMilliseconds")...),
		CacheEnabled: Opt(r, Bool, key("requestCache.enabled")...),
	}
	s.Window, s.Buckets = hystrixWindow(r, key, "metrics.rollingStats")
	return s
}

func hystrixWindow(r *Reader, key func(string) []string, window string) (length time.Duration, buckets int) {
	return Or(r, 0, hystrixDuration(time.Millisecond, time.Millisecond), key(window+".timeInMilliseconds")...),
		Or(r, 0, Int(1, resilience.MaxBuckets), key(window+".numBuckets")...)
}

// hystrixDuration caps what it reads, since people write a huge number for
// "never".
func hystrixDuration(unit, least time.Duration) Parser[time.Duration] {
	return func(p configcenter.Property) (time.Duration, error) {
		d, err := Duration(unit, least)(p)
		return min(d, resilience.MaxDuration), err
	}
}
