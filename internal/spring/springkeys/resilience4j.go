package springkeys

import (
	"cmp"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/resilience"
)

const (
	cloudBreaker  = "spring.cloud.circuitbreaker.resilience4j."
	cloudBulkhead = "spring.cloud.circuitbreaker.bulkhead.resilience4j.enabled"
)

// Commands reads the settings of commands, in Hystrix's keys and in Resilience4j's.
func Commands(r *Reader) resilience.Config {
	c := Hystrix(r)
	c.Instances, c.DefaultInstance = resilience4j(r)
	return c
}

// instances holds what the modules say of each folded name. The default has no name.
type instances map[string]*instanceSettings

type instanceSettings struct {
	resilience.Settings
	name string // as first spelt
}

func (all instances) at(name string) *instanceSettings {
	key := names.FoldCommand(name)
	if all[key] == nil {
		all[key] = &instanceSettings{name: name}
	}
	return all[key]
}

// resilience4j reads resilience4j.* and the keys of Spring Cloud CircuitBreaker.
func resilience4j(r *Reader) (named map[string]resilience.Settings, fallback resilience.Settings) {
	all := instances{}
	// Without Spring Cloud CircuitBreaker, a config applies only through an instance.
	configsApply := Or(r, true, Bool, cloudBreaker+"enabled")
	for _, e := range breakerModule.entries(r, configsApply) {
		all.at(e.name).Breaker = e.breaker()
	}
	for _, e := range timeLimiterModule.entries(r, configsApply) {
		s := all.at(e.name)
		s.Timeout = Or(r, time.Second, positiveMillis, e.keys("timeout-duration")...)
		s.InterruptOnTimeout = new(Or(r, true, Bool, e.keys("cancel-running-future")...))
	}
	// Spring Cloud CircuitBreaker neither retries nor limits rates.
	for _, e := range retryModule.entries(r, false) {
		all.at(e.name).Retry = e.retry()
	}
	for _, e := range rateLimiterModule.entries(r, false) {
		all.at(e.name).RateLimit = e.rateLimit()
	}
	all.readBulkheads(r, Or(r, true, Bool, cloudBulkhead) && configsApply)
	all.readSwitches(r)

	fallback = all.at("").Settings
	delete(all, "")
	for _, s := range all {
		if named == nil {
			named = map[string]resilience.Settings{}
		}
		named[s.name] = s.Settings
	}
	return named, fallback
}

// readBulkheads gives each name the first of its bulkheads in Spring Cloud's order.
func (all instances) readBulkheads(r *Reader, configsApply bool) {
	pools, semaphores := threadPoolModule.entries(r, configsApply), bulkheadModule.entries(r, configsApply)
	ranked := slices.Concat(pools, semaphores)
	if Or(r, false, Bool, cloudBreaker+"enable-semaphore-default-bulkhead") {
		ranked = slices.Concat(semaphores, pools)
	}
	ranked = slices.Concat(onlyInstances(pools), onlyInstances(semaphores), ranked)
	perGroup := Or(r, false, Bool, "spring.cloud.openfeign.circuitbreaker.group.enabled", "feign.circuitbreaker.group.enabled")
	for _, e := range ranked {
		s := all.at(e.name)
		if s.Bulkhead != nil {
			continue
		}
		if e.module == threadPoolModule {
			s.Bulkhead = e.threadPool()
		} else {
			s.Bulkhead = e.bulkhead()
		}
		s.Bulkhead.Name, s.Bulkhead.PerGroup = e.name, perGroup
	}
}

func onlyInstances(all []entry) []entry {
	return slices.DeleteFunc(slices.Clone(all), func(e entry) bool { return !e.isInstance })
}

// readSwitches reads the keys that turn off time limiters and threads.
func (all instances) readSwitches(r *Reader) {
	// Spring's time limiter needs the thread pool.
	inline := Or(r, false, Bool, cloudBreaker+"disable-thread-pool")
	if inline {
		all.at("").Isolation = resilience.Semaphore
	}
	if Or(r, false, Bool, cloudBreaker+"disable-time-limiter") || inline {
		all.at("").TimeoutEnabled = new(false)
	}
	for _, name := range r.Names(cloudBreaker + "disable-time-limiter-map") {
		if disabled, ok := Get(r, Bool, cloudBreaker+"disable-time-limiter-map."+name); ok {
			all.at(name).TimeoutEnabled = new(!disabled)
		}
	}
	// A method's name matches in both forms, and health always names the open circuits.
	r.Accept("spring.cloud.openfeign.circuitbreaker.alphanumeric-ids.enabled", "feign.circuitbreaker.alphanumeric-ids.enabled",
		"management.health.circuitbreakers.enabled")
}

var (
	positiveMillis = hystrixDuration(time.Millisecond, time.Millisecond)
	anyMillis      = hystrixDuration(time.Millisecond, 0)
	positiveCount  = Int(1, resilience.MaxCount)
)

func (e entry) breaker() resilience.BreakerSettings {
	r, w := e.r, resilience.DefaultSlidingWindow()
	Set(r, &w.Calls, Int(1, resilience.MaxWindowCalls), e.keys("sliding-window-size")...)
	if Or(r, false, OneOf(map[string]bool{"COUNT_BASED": false, "TIME_BASED": true}), e.keys("sliding-window-type")...) {
		w.Calls, w.Period = 0, time.Duration(w.Calls)*time.Second
	}
	Set(r, &w.MinimumCalls, positiveCount, e.keys("minimum-number-of-calls")...)
	Set(r, &w.FailurePercent, threshold, e.keys("failure-rate-threshold")...)
	Set(r, &w.SlowPercent, threshold, e.keys("slow-call-rate-threshold")...)
	Set(r, &w.SlowCall, hystrixDuration(time.Millisecond, 1), e.keys("slow-call-duration-threshold")...)
	Set(r, &w.Trials, positiveCount, e.keys("permitted-number-of-calls-in-half-open-state")...)
	Set(r, &w.AutoHalfOpen, Bool, e.keys("automatic-transition-from-open-to-half-open-enabled")...)
	Set(r, &w.MaxHalfOpen, anyMillis, e.keys("max-wait-duration-in-half-open-state")...)
	Set(r, &w.CloseAfterMax, OneOf(map[string]bool{"OPEN": false, "CLOSED": true}), e.keys("transition-to-state-after-wait-duration")...)
	if level, ok := e.from("wait-duration-in-open-state"); ok {
		// Resilience4j inherits a breaker's wait whole.
		level.prefixes = level.prefixes[:1]
		w.Wait = level.backoff(positiveMillis, "wait-duration-in-open-state", "exponential-max-wait-duration-in-open-state")
	}
	w.Classify = classifier(e.exceptions("record-exceptions"), e.exceptions("ignore-exceptions"))
	r.Accept(e.keys("register-health-indicator")...)
	r.AcceptIf(e.keys("allow-health-indicator-to-fail"), "false")
	s := resilience.BreakerSettings{Sliding: &w}
	e.readInitialState(&s)
	return s
}

func threshold(p configcenter.Property) (float64, error) {
	percent, err := Float(0, 100)(p)
	if err == nil && (percent == 0 || math.IsNaN(percent)) {
		err = p.Errorf("%g is not above 0", percent)
	}
	return percent, err
}

// readInitialState takes the states that a breaker stays in. It leaves OPEN and HALF_OPEN unread.
func (e entry) readInitialState(s *resilience.BreakerSettings) {
	state, ok := Get(e.r, OneOf(map[string]resilience.Mode{
		"CLOSED": resilience.Automatic, "OPEN": resilience.Automatic, "HALF_OPEN": resilience.Automatic,
		"FORCED_OPEN": resilience.ForcedOpen, "METRICS_ONLY": resilience.ForcedClosed, "DISABLED": resilience.Disabled,
	}), e.keys("initial-state")...)
	if !ok {
		return
	}
	s.Enabled, s.ForceOpen, s.ForceClosed = new(state != resilience.Disabled), new(state == resilience.ForcedOpen), new(state == resilience.ForcedClosed)
	if p, _ := e.r.Lookup(e.keys("initial-state")...); state == resilience.Automatic && names.Fold(p.Value) != "closed" {
		e.r.unmark(p)
	}
}

// backoff reads a wait that e's first level sets. As in Resilience4j, the maximum needs
// an explicit multiplier, and with both kinds of variation so does the random factor.
func (e entry) backoff(parse Parser[time.Duration], waitKey, maxKey string) resilience.Backoff {
	r := e.r
	b := resilience.Backoff{First: Or(r, 0, parse, e.keys(waitKey)...)}
	grows, varies := Or(r, false, Bool, e.keys("enable-exponential-backoff")...), Or(r, false, Bool, e.keys("enable-randomized-wait")...)
	explicit := true
	if grows {
		b.Multiplier = 1.5
		explicit = Set(r, &b.Multiplier, Float(0.01, 1000), e.keys("exponential-backoff-multiplier")...)
	}
	if varies {
		b.Jitter = 0.5
		explicit = explicit && Set(r, &b.Jitter, Float(0, 1), e.keys("randomized-wait-factor")[0])
	}
	if grows && explicit {
		Set(r, &b.Max, positiveMillis, e.keys(maxKey)...)
	}
	return b
}

func (e entry) retry() *resilience.Retry {
	retry := &resilience.Retry{
		Name:     e.name,
		Attempts: Or(e.r, 3, Int(1, resilience.MaxAttempts), e.keys("max-attempts")...),
		Wait:     resilience.Backoff{First: 500 * time.Millisecond},
		On:       retriable(e.exceptions("retry-exceptions"), e.exceptions("ignore-exceptions")),
	}
	if level, ok := e.from("wait-duration"); ok {
		retry.Wait = level.backoff(anyMillis, "wait-duration", "exponential-max-wait-duration")
	}
	return retry
}

func (e entry) rateLimit() *resilience.RateLimit {
	return &resilience.RateLimit{
		Name:    e.name,
		Calls:   Or(e.r, 50, positiveCount, e.keys("limit-for-period")...),
		Period:  Or(e.r, 500*time.Nanosecond, hystrixDuration(time.Millisecond, 1), e.keys("limit-refresh-period")...),
		MaxWait: Or(e.r, 5*time.Second, anyMillis, e.keys("timeout-duration")...),
	}
}

func (e entry) bulkhead() *resilience.Bulkhead {
	b := &resilience.Bulkhead{
		MaxConcurrent: Or(e.r, 25, positiveCount, e.keys("max-concurrent-calls")...),
		MaxWait:       Or(e.r, 0, anyMillis, e.keys("max-wait-duration")...),
	}
	if b.MaxWait > 0 {
		b.Queue = resilience.MaxCount
	}
	return b
}

func (e entry) threadPool() *resilience.Bulkhead {
	size := Int(0, resilience.MaxCount) // 0 means unset
	core := Or(e.r, 0, size, e.keys("core-thread-pool-size")...)
	return &resilience.Bulkhead{
		MaxConcurrent: cmp.Or(Or(e.r, 0, size, e.keys("max-thread-pool-size")...), max(core, runtime.GOMAXPROCS(0))),
		Queue:         Or(e.r, 100, size, e.keys("queue-capacity")...),
		KeepAlive:     Or(e.r, 0, anyMillis, e.keys("keep-alive-duration")...),
	}
}
