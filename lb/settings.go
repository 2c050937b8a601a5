package lb

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/virga/virga/registry"
)

// Settings say how a Balancer chooses. The zero value is ready to use: the
// PeakEWMA rule, with ejection and slow start.
type Settings struct {
	// Rule names a built-in rule. Empty means PeakEWMA.
	Rule Rule
	// Custom, if set, is used in place of Rule.
	Custom Chooser `json:"-"`

	// Zone is the caller's zone, compared without regard to case. Calls stay in
	// it for as long as it has an instance that works.
	Zone string
	// ZoneOnly forbids leaving Zone even then.
	ZoneOnly bool
	// Require limits every call to the instances with all of this metadata.
	Require map[string]string
	Canary  Canary
	Subset  Subset

	Ejection Ejection
	// SlowStart is the time over which PeakEWMA raises a new or restored
	// instance from a tenth of its share to all of it. Zero means 10 s, and a
	// negative value turns it off.
	SlowStart time.Duration
	// ActiveLimit is the number of calls in flight at which
	// AvailabilityFiltering and ZoneAvoidance skip an instance. Zero means
	// no limit.
	ActiveLimit int
}

// A Canary sends a share of the calls to some instances and the rest to the
// others. When either side has no instance that works, the other takes over.
type Canary struct {
	// Metadata marks the canaries, such as version=2. Empty means no split.
	Metadata map[string]string
	// Percent is their share, from 0 to 100. Requests with the same Key stay on
	// the same side.
	Percent float64
}

// A Subset keeps a caller's calls on a few of a service's many instances, so that
// it needs fewer connections. Another instance takes the place of one that fails.
type Subset struct {
	// Size is the number of instances. Zero means all.
	Size int
	// Key, such as the caller's ID, decides which they are. Empty means at random.
	Key string
}

// Ejection says when an instance that keeps failing is left out, under any rule.
type Ejection struct {
	Disabled bool
	// Failures in a row eject an instance. Zero means 5.
	Failures int
	// Duration is the length of a first ejection. An instance that fails again
	// on its return is ejected at once, for twice as long. Zero means 5 s.
	Duration time.Duration
	// MaxDuration ends the doubling. Zero means 30 s, or Duration if longer.
	MaxDuration time.Duration
	// MaxPercent bounds the share of instances that are out at one time. The
	// last instance is never ejected. Zero means 50.
	MaxPercent int
}

// Options are a Balancer's collaborators. All are optional.
type Options struct {
	// Logger logs ejections. If it is nil, nothing is logged.
	Logger *slog.Logger
	Hooks  Hooks
}

// Hooks are called with no lock held, on the goroutine whose call to the
// Balancer detected the change. They must not block.
type Hooks struct {
	// Ejected reports that an instance is left out for up to d.
	Ejected func(inst registry.Instance, d time.Duration)
	// Restored reports that an ejected instance is picked again. It is not
	// called for one that leaves the set while ejected.
	Restored func(inst registry.Instance)
}

// Validate reports the first setting that is out of range.
func (s Settings) Validate() error {
	e := s.Ejection
	switch {
	case s.Rule != "" && s.Rule.chooser() == nil:
		return unknownRule(string(s.Rule))
	case s.ZoneOnly && s.Zone == "":
		return errors.New("lb: calls are limited to the caller's zone, but no zone is set")
	case !(s.Canary.Percent >= 0 && s.Canary.Percent <= 100):
		return fmt.Errorf("lb: canary percentage %v is not between 0 and 100", s.Canary.Percent)
	case s.Canary.Percent > 0 && len(s.Canary.Metadata) == 0:
		return fmt.Errorf("lb: canary percentage is %v, but no metadata says which instances are canaries", s.Canary.Percent)
	case s.ActiveLimit < 0:
		return fmt.Errorf("lb: active limit %d is negative", s.ActiveLimit)
	case s.Subset.Size < 0:
		return fmt.Errorf("lb: subset size %d is negative", s.Subset.Size)
	case e.Failures < 0:
		return fmt.Errorf("lb: ejection failure count %d is negative", e.Failures)
	case e.Duration < 0 || e.MaxDuration < 0:
		return fmt.Errorf("lb: ejection duration %v is negative", min(e.Duration, e.MaxDuration))
	case e.MaxDuration > 0 && e.MaxDuration < e.Duration:
		return fmt.Errorf("lb: maximum ejection %v is shorter than the first, %v", e.MaxDuration, e.Duration)
	case e.MaxPercent < 0 || e.MaxPercent > 100:
		return fmt.Errorf("lb: ejection percentage %d is not between 0 and 100", e.MaxPercent)
	}
	return nil
}

// resolved returns a private copy with the defaults filled in.
func (s Settings) resolved() Settings {
	s.Rule = cmp.Or(s.Rule, PeakEWMA)
	s.SlowStart = cmp.Or(s.SlowStart, 10*time.Second)
	s.Require = maps.Clone(s.Require)
	s.Canary.Metadata = maps.Clone(s.Canary.Metadata)
	e := &s.Ejection
	e.Failures = cmp.Or(e.Failures, 5)
	e.Duration = cmp.Or(e.Duration, 5*time.Second)
	e.MaxDuration = cmp.Or(e.MaxDuration, max(30*time.Second, e.Duration))
	e.MaxPercent = cmp.Or(e.MaxPercent, 50)
	return s
}
