package dashboard

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/virga/virga/internal/telemetry"
	"github.com/virga/virga/registry"
)

// lookupLife is how long a trace is looked for after a viewer last asked for it.
const lookupLife = 15 * time.Second

// traceID matches a trace id, by itself or in a traceparent.
var traceID = regexp.MustCompile(`^(?:[0-9a-f]{2}-)?([0-9a-f]{32})(?:-[0-9a-f]{16}-[0-9a-f]{2})?$`)

// lookups are the traces that viewers are looking for. The ids go along with the
// requests that instances get anyway. It is safe for concurrent use.
type lookups struct {
	mu    sync.Mutex
	asked map[string]time.Time
}

// want adds id, unless the limit is reached. It then has to wait for its turn.
func (l *lookups) want(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.asked == nil {
		l.asked = map[string]time.Time{}
	}
	if _, known := l.asked[id]; known || len(l.asked) < telemetry.MaxLookups {
		l.asked[id] = time.Now()
	}
}

func (l *lookups) wanted() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.asked, func(_ string, asked time.Time) bool { return time.Since(asked) > lookupLife })
	return slices.Collect(maps.Keys(l.asked))
}

// keepTraced takes the traced calls out of r, and keeps them while they are wanted.
func (c *collector) keepTraced(inst registry.Instance, r *report) {
	for _, reported := range r.Traced {
		if calls := c.found[reported.TraceID]; calls != nil && len(calls) < maxRows {
			made := newCall(inst, r, reported)
			calls[made.Key] = made
		}
	}
	r.Traced = nil
}

// followLookups returns the wanted traces, and forgets the calls of all others.
func (c *collector) followLookups() []string {
	ids := c.lookups.wanted()
	found := make(map[string]map[string]*call, len(ids))
	for _, id := range ids {
		if found[id] = c.found[id]; found[id] == nil {
			found[id] = map[string]*call{}
		}
	}
	c.found = found
	return ids
}

// A trace is what a lookup has found.
type trace struct {
	// Searching means that some instance has yet to answer.
	Searching bool `json:"searching"`

	calls []*call
}

func (c *collector) traces() map[string]trace {
	traces := make(map[string]trace, len(c.found))
	for id, calls := range c.found {
		traces[id] = trace{calls: slices.Collect(maps.Values(calls)), Searching: slices.ContainsFunc(c.members, func(m *member) bool {
			return m.report == nil && m.failure == nil && !m.gone() || m.report != nil && m.report.source == fromState && !slices.Contains(m.report.lookedUp, id)
		})}
	}
	return traces
}

// trace returns the calls that the instances or the journal hold, the first first.
func (s *snapshot) trace(id string) trace {
	t, begun := s.traces[id]
	t.Searching, t.calls = t.Searching || !begun, slices.Clone(t.calls)
	for _, k := range s.kinds {
		for _, c := range k.calls {
			if c.Trace == id && !slices.ContainsFunc(t.calls, func(found *call) bool { return found.Key == c.Key }) {
				t.calls = append(t.calls, c)
			}
		}
	}
	slices.SortFunc(t.calls, func(a, b *call) int { return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Key, b.Key)) })
	return t
}
