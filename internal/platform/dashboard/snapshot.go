package dashboard

import (
	"cmp"
	"slices"
	"time"
)

// A level says how well something is. Greater is worse.
type level uint8

const (
	ok level = iota
	unknown
	warn
	bad
)

func (l level) MarshalText() ([]byte, error) {
	return []byte([...]string{"ok", "unknown", "warn", "bad"}[l]), nil
}

// worstFirst orders what needs attention before what does not.
func worstFirst(a, b level) int { return cmp.Compare(max(b, unknown), max(a, unknown)) }

// A snapshot is the fleet at one moment. Its lists are in the order shown, and
// nothing in it changes once it is published.
type snapshot struct {
	frame
	services []*service
	servers  []*service
	byName   map[string]*service // both
	problems []problem
	circuits []*circuit
	links    []*link
	kinds    []kind
	traces   map[string]trace
	configs  []*config
	routes   []*route
}

// A frame is the part of a snapshot that every view has. Times are in
// milliseconds, as they are throughout.
type frame struct {
	At int64 `json:"at"`
	// Step is the time between samples, and Round that between requests to one
	// instance.
	Step     int64          `json:"step"`
	Round    int64          `json:"round"`
	Points   int            `json:"points"`
	Registry registryStatus `json:"registry"`
	Totals   totals         `json:"totals"`
}

type registryStatus struct {
	Known bool   `json:"known"`
	Error string `json:"error,omitempty"`
}

type totals struct {
	traffic
	Services     int `json:"services"`
	SickServices int `json:"sickServices"`
	Instances    int `json:"instances"`
	Up           int `json:"up"`
	// Pending instances have yet to be asked, and Limited ones tell nothing. Those
	// include the Ignored.
	Pending int `json:"pending"`
	Limited int `json:"limited"`
	Ignored int `json:"ignored"`
	// ClosedServers are nodes of the platform that refuse to tell their health.
	ClosedServers int `json:"closedServers"`
	Open          int `json:"open"`
	Misconfigured int `json:"misconfigured"`
	Problems      int `json:"problems"`
	Grave         int `json:"grave"`
}

// traffic is in calls per second. Called tells none from unknown.
type traffic struct {
	Called  bool    `json:"called"`
	Rate    float32 `json:"rate"`
	Failing float32 `json:"failing"`
}

func (t *traffic) add(f flow) {
	*t = traffic{Called: true, Rate: rounded(t.Rate + f.calls), Failing: rounded(t.Failing + f.failing())}
}

// summarise adds a sample to every history, and returns the fleet as it is now.
func (c *collector) summarise(now time.Time) *snapshot {
	step := c.settings.Interval
	round := max(step, time.Duration(len(c.members))*time.Second/time.Duration(c.settings.Rate))
	s := &snapshot{
		frame: frame{At: now.UnixMilli(), Step: step.Milliseconds(), Round: round.Milliseconds(), Points: points, Registry: c.listing.status()},
		kinds: c.journal.list(now), traces: c.traces(),
	}
	s.addServices(c.members)
	c.circuits, c.links = s.addTraffic(c.members, c.circuits, c.links)
	s.addConfigs(c.members)
	if c.failures != nil {
		s.addFailures(c.failures())
	}
	s.addProblems()
	s.addRoutes(c.members) // whose targets now have their levels
	slices.SortStableFunc(s.services, func(a, b *service) int { return worstFirst(a.Level, b.Level) })
	return s
}
