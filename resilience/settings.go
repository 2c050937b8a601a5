package resilience

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// Limits on settings. Validate refuses anything larger.
const (
	// MaxCount bounds every concurrency limit, size and threshold.
	MaxCount = 1<<31 - 1
	// MaxBuckets bounds the number of buckets in a rolling window.
	MaxBuckets = 1000
	// MaxDuration bounds every timeout and window.
	MaxDuration = 365 * 24 * time.Hour
)

const defaultLimit = 1000

// Isolation says where a command's work runs.
type Isolation string

const (
	// Thread runs the work on a goroutine of a bounded pool, so the caller
	// leaves at the timeout even if the work ignores its context.
	Thread Isolation = "THREAD"
	// Semaphore runs the work on the caller's goroutine. The timeout cancels
	// the work's context, and the caller waits until the work returns.
	Semaphore Isolation = "SEMAPHORE"
)

// BreakerKind names an implementation of the circuit breaker.
type BreakerKind string

const (
	// Hystrix is hystrix-go's circuit, which is shared with every user of the
	// same name in the process.
	Hystrix BreakerKind = "hystrix"
	// Native is this package's breaker. It allocates nothing, starts no
	// goroutine, and works inside a testing/synctest bubble.
	Native BreakerKind = "native"
)

// Settings is one layer of a command's settings. A field left at its zero
// value is taken from the layer below; see [Spec] for the order.
type Settings struct {
	// Isolation is Thread by default.
	Isolation Isolation
	// Timeout bounds the work, including any wait in its pool's queue. The
	// default is one second.
	Timeout time.Duration
	// TimeoutEnabled is true by default.
	TimeoutEnabled *bool
	// InterruptOnTimeout is true by default. If false, work under Thread
	// isolation gets a context with no deadline that outlives the caller.
	InterruptOnTimeout *bool
	// MaxConcurrent limits calls under Semaphore isolation (default 1000).
	// Under Thread isolation the pool's size is the limit.
	MaxConcurrent int
	// Pool names the pool for Thread isolation. The default is the group.
	Pool string
	// FallbackEnabled is true by default.
	FallbackEnabled *bool
	// FallbackMaxConcurrent limits fallbacks running at once (default 1000).
	FallbackMaxConcurrent int
	// CacheEnabled is true by default. If false, [Command.Cached] always runs.
	CacheEnabled *bool
	// LatencyEnabled, true by default, keeps latency percentiles over
	// LatencyWindow (one minute) in LatencyBuckets (6) steps.
	LatencyEnabled *bool
	LatencyWindow  time.Duration
	LatencyBuckets int

	Breaker BreakerSettings
	// Bulkhead, RateLimit and Retry are off by default. Each is taken whole from the
	// first layer that has it. Retry applies only to [Command.Repeatable] work.
	Bulkhead  *Bulkhead
	RateLimit *RateLimit
	Retry     *Retry
}

// BreakerSettings is one layer of a breaker's settings. A field left at its
// zero value is taken from the layer below.
type BreakerSettings struct {
	// Enabled is true by default.
	Enabled *bool
	// Kind is by default Hystrix for a command under Thread isolation and
	// Native otherwise. Settings that hystrix-go cannot honour (a Window other
	// than ten seconds, FailureThreshold, HalfOpenOneIn, Sliding) always select Native.
	Kind BreakerKind
	// The circuit opens when Window holds at least RequestVolume calls
	// (default 20) of which at least ErrorPercent (default 50) failed.
	RequestVolume int
	ErrorPercent  int
	// FailureThreshold, if set, replaces that rule: the circuit opens on this
	// many failures within Window, however many calls succeeded.
	FailureThreshold int
	// Window (default ten seconds) is how long a call counts, for the breaker
	// and in statistics. It advances in Buckets steps (default 10).
	Window  time.Duration
	Buckets int
	// SleepWindow is how long the circuit stays open before it turns
	// half-open. The default is five seconds.
	SleepWindow time.Duration
	// HalfOpenOneIn, if set, makes a half-open circuit admit one call in this
	// many until one succeeds. By default it admits one trial at a time, and a
	// failed trial opens it again.
	HalfOpenOneIn int
	// Sliding, if set, replaces the rules above for opening and closing. It is taken
	// whole from the first layer that has it, unless a higher layer sets one of those rules.
	Sliding *SlidingWindow
	// ForceOpen refuses every call and ForceClosed admits every call.
	// ForceOpen wins.
	ForceOpen   *bool
	ForceClosed *bool
}

// PoolSettings is one layer of a pool's settings. A field left at its zero
// value is taken from the layer below.
type PoolSettings struct {
	// CoreSize is how many calls run at once. The default is 1000.
	CoreSize int
	// MaximumSize raises that limit if AllowMaximumSize is true.
	MaximumSize      int
	AllowMaximumSize *bool
	// MaxQueueSize is how many calls may wait for a slot. By default, or if
	// it is negative, none may.
	MaxQueueSize int
	// QueueRejectionThreshold caps the queue further. As in Hystrix it is 5
	// by default, so a longer queue needs both fields.
	QueueRejectionThreshold int
	// KeepAlive is how long an idle goroutine is kept (default one minute).
	KeepAlive time.Duration
	// Window and Buckets configure the pool's statistics (ten seconds, 10).
	Window  time.Duration
	Buckets int
}

// CollapserSettings is one layer of a collapser's settings. A field left at
// its zero value is taken from the layer below.
type CollapserSettings struct {
	// MaxBatch is the most keys in one batch. By default there is no limit.
	MaxBatch int
	// Delay is how long a batch collects keys. The default is 10 ms.
	Delay time.Duration
	// CacheEnabled, true by default, remembers each key's value for the rest
	// of the request.
	CacheEnabled *bool
	// Window and Buckets configure the collapser's statistics (ten seconds, 10).
	Window  time.Duration
	Buckets int
}

func builtinSettings() Settings {
	return Settings{
		Isolation:             Thread,
		Timeout:               time.Second,
		TimeoutEnabled:        new(true),
		InterruptOnTimeout:    new(true),
		MaxConcurrent:         defaultLimit,
		FallbackEnabled:       new(true),
		FallbackMaxConcurrent: defaultLimit,
		CacheEnabled:          new(true),
		LatencyEnabled:        new(true),
		LatencyWindow:         time.Minute,
		LatencyBuckets:        6,
		Breaker: BreakerSettings{
			Enabled:       new(true),
			RequestVolume: 20,
			ErrorPercent:  50,
			Window:        defaultWindow,
			Buckets:       defaultBuckets,
			SleepWindow:   5 * time.Second,
			ForceOpen:     new(false),
			ForceClosed:   new(false),
		},
	}
}

// kind returns the kind that supports s, which must be complete.
func (s BreakerSettings) kind(preferred BreakerKind) BreakerKind {
	if s.Window != hystrixWindow || s.FailureThreshold > 0 || s.HalfOpenOneIn > 0 || s.Sliding != nil {
		return Native
	}
	return cmp.Or(s.Kind, preferred)
}

// mode returns what s, which must be complete, asks for.
func (s BreakerSettings) mode() Mode {
	switch {
	case !*s.Enabled:
		return Disabled
	case *s.ForceOpen:
		return ForcedOpen
	case *s.ForceClosed:
		return ForcedClosed
	}
	return Automatic
}

// orCopy is cmp.Or with a copy, so that no merged layer shares a value with
// the caller who supplied it.
func orCopy[T any](upper, lower *T) *T {
	if b := cmp.Or(upper, lower); b != nil {
		return new(*b)
	}
	return nil
}

func (s Settings) over(lower Settings) Settings {
	return Settings{
		Isolation:             cmp.Or(s.Isolation, lower.Isolation),
		Timeout:               cmp.Or(s.Timeout, lower.Timeout),
		TimeoutEnabled:        orCopy(s.TimeoutEnabled, lower.TimeoutEnabled),
		InterruptOnTimeout:    orCopy(s.InterruptOnTimeout, lower.InterruptOnTimeout),
		MaxConcurrent:         cmp.Or(s.MaxConcurrent, lower.MaxConcurrent),
		Pool:                  cmp.Or(s.Pool, lower.Pool),
		FallbackEnabled:       orCopy(s.FallbackEnabled, lower.FallbackEnabled),
		FallbackMaxConcurrent: cmp.Or(s.FallbackMaxConcurrent, lower.FallbackMaxConcurrent),
		CacheEnabled:          orCopy(s.CacheEnabled, lower.CacheEnabled),
		LatencyEnabled:        orCopy(s.LatencyEnabled, lower.LatencyEnabled),
		LatencyWindow:         cmp.Or(s.LatencyWindow, lower.LatencyWindow),
		LatencyBuckets:        cmp.Or(s.LatencyBuckets, lower.LatencyBuckets),
		Breaker:               s.Breaker.over(lower.Breaker),
		Bulkhead:              orCopy(s.Bulkhead, lower.Bulkhead),
		RateLimit:             orCopy(s.RateLimit, lower.RateLimit),
		Retry:                 orCopy(s.Retry, lower.Retry),
	}
}

func (s BreakerSettings) over(lower BreakerSettings) BreakerSettings {
	if s.RequestVolume > 0 || s.ErrorPercent > 0 || s.FailureThreshold > 0 || s.SleepWindow > 0 || s.HalfOpenOneIn > 0 {
		lower.Sliding = nil
	}
	return BreakerSettings{
		Sliding:          orCopy(s.Sliding, lower.Sliding),
		Enabled:          orCopy(s.Enabled, lower.Enabled),
		Kind:             cmp.Or(s.Kind, lower.Kind),
		RequestVolume:    cmp.Or(s.RequestVolume, lower.RequestVolume),
		ErrorPercent:     cmp.Or(s.ErrorPercent, lower.ErrorPercent),
		FailureThreshold: cmp.Or(s.FailureThreshold, lower.FailureThreshold),
		Window:           cmp.Or(s.Window, lower.Window),
		Buckets:          cmp.Or(s.Buckets, lower.Buckets),
		SleepWindow:      cmp.Or(s.SleepWindow, lower.SleepWindow),
		HalfOpenOneIn:    cmp.Or(s.HalfOpenOneIn, lower.HalfOpenOneIn),
		ForceOpen:        orCopy(s.ForceOpen, lower.ForceOpen),
		ForceClosed:      orCopy(s.ForceClosed, lower.ForceClosed),
	}
}

func (s PoolSettings) over(lower PoolSettings) PoolSettings {
	return PoolSettings{
		CoreSize:                cmp.Or(s.CoreSize, lower.CoreSize),
		MaximumSize:             cmp.Or(s.MaximumSize, lower.MaximumSize),
		AllowMaximumSize:        orCopy(s.AllowMaximumSize, lower.AllowMaximumSize),
		MaxQueueSize:            cmp.Or(s.MaxQueueSize, lower.MaxQueueSize),
		QueueRejectionThreshold: cmp.Or(s.QueueRejectionThreshold, lower.QueueRejectionThreshold),
		KeepAlive:               cmp.Or(s.KeepAlive, lower.KeepAlive),
		Window:                  cmp.Or(s.Window, lower.Window),
		Buckets:                 cmp.Or(s.Buckets, lower.Buckets),
	}
}

func (s CollapserSettings) over(lower CollapserSettings) CollapserSettings {
	return CollapserSettings{
		MaxBatch:     cmp.Or(s.MaxBatch, lower.MaxBatch),
		Delay:        cmp.Or(s.Delay, lower.Delay),
		CacheEnabled: orCopy(s.CacheEnabled, lower.CacheEnabled),
		Window:       cmp.Or(s.Window, lower.Window),
		Buckets:      cmp.Or(s.Buckets, lower.Buckets),
	}
}

// Validate reports every field that is out of range.
func (s Settings) Validate() error {
	return errors.Join(
		oneOf("Isolation", s.Isolation, Thread, Semaphore),
		within("Timeout", s.Timeout, MaxDuration),
		within("MaxConcurrent", s.MaxConcurrent, MaxCount),
		within("FallbackMaxConcurrent", s.FallbackMaxConcurrent, MaxCount),
		within("LatencyWindow", s.LatencyWindow, MaxDuration),
		within("LatencyBuckets", s.LatencyBuckets, MaxBuckets),
		s.Breaker.Validate(),
		section("Bulkhead", s.Bulkhead.validate()),
		section("RateLimit", s.RateLimit.validate()),
		section("Retry", s.Retry.validate()),
	)
}

// Validate reports every field that is out of range.
func (s BreakerSettings) Validate() error {
	return errors.Join(
		oneOf("Kind", s.Kind, Hystrix, Native),
		within("RequestVolume", s.RequestVolume, MaxCount),
		within("ErrorPercent", s.ErrorPercent, 100),
		within("FailureThreshold", s.FailureThreshold, MaxCount),
		within("Window", s.Window, MaxDuration),
		within("Buckets", s.Buckets, MaxBuckets),
		within("SleepWindow", s.SleepWindow, MaxDuration),
		within("HalfOpenOneIn", s.HalfOpenOneIn, MaxCount),
		section("Sliding", s.Sliding.validate()),
	)
}

// Validate reports every field that is out of range.
func (s PoolSettings) Validate() error {
	return errors.Join(
		within("CoreSize", s.CoreSize, MaxCount),
		within("MaximumSize", s.MaximumSize, MaxCount),
		within("MaxQueueSize", max(s.MaxQueueSize, 0), MaxCount),
		within("QueueRejectionThreshold", s.QueueRejectionThreshold, MaxCount),
		within("KeepAlive", s.KeepAlive, MaxDuration),
		within("Window", s.Window, MaxDuration),
		within("Buckets", s.Buckets, MaxBuckets),
	)
}

// Validate reports every field that is out of range.
func (s CollapserSettings) Validate() error {
	return errors.Join(
		within("MaxBatch", s.MaxBatch, MaxCount),
		within("Delay", s.Delay, MaxDuration),
		within("Window", s.Window, MaxDuration),
		within("Buckets", s.Buckets, MaxBuckets),
	)
}

func within[N int | time.Duration](field string, value, most N) error {
	if value < 0 || value > most {
		return fmt.Errorf("%s is %v: want a positive value, at most %v", field, value, most)
	}
	return nil
}

func between[N int | float64 | time.Duration](field string, value, least, most N) error {
	if value >= least && value <= most {
		return nil
	}
	return fmt.Errorf("%s is %v: want from %v to %v", field, value, least, most)
}

func section(field string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", field, err)
}

func oneOf[S ~string](field string, value, a, b S) error {
	if value != "" && value != a && value != b {
		return fmt.Errorf("%s is %q: want %q or %q", field, value, a, b)
	}
	return nil
}
