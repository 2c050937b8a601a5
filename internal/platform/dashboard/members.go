package dashboard

import (
	"cmp"
	"slices"
	"time"

	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/internal/telemetry"
	"github.com/virga/virga/registry"
)

// missedFor is how long an instance is still shown after the registry has dropped it.
const missedFor = 15 * time.Minute

// A member is an instance or a server, and what it has said.
type member struct {
	registry.Instance
	// among is how many instances its service had while it last answered.
	among int
	// left is when the registry dropped it, or zero. crashed means that it did not ask for that.
	left    time.Time
	crashed bool

	knowledge
}

// knowledge is what a session has learned of a member.
type knowledge struct {
	contact contact
	// report is the latest, or nil if the instance no longer gives one.
	report  *report
	failure *failure
	heard   time.Time // when it last gave a report
	missed  bool      // the latest request got no answer
	// staying means that its last word, as a virga service, was not that it is stopping.
	staying bool
	due     time.Time
	asking  bool
}

type memberKey struct{ service, id, addr string }

func (m *member) key() memberKey { return memberKey{m.Service, m.ID, m.Addr()} }

func (m *member) gone() bool { return !m.left.IsZero() }

// cutOff reports whether the member may have been unable to renew its lease.
func (m *member) cutOff() bool {
	return m.failure != nil && m.failure.silent || m.report != nil && m.report.Health.Components["registry"].Status == telemetry.Unreachable
}

// enrol brings the members in line with the registry.
func (c *collector) enrol() {
	c.members = slices.DeleteFunc(c.members, func(m *member) bool { return m.gone() && time.Since(m.left) > missedFor })
	listed, version := c.listing.since(c.version)
	if listed == nil {
		return
	}
	for _, server := range c.settings.Servers {
		listed[server.instance.Service] = append(slices.Clip(listed[server.instance.Service]), server.instance)
	}
	before, unlisted := c.members, make(map[memberKey]*member, len(c.members))
	for _, m := range before {
		unlisted[m.key()] = m
	}
	c.version, c.members = version, nil
	counts := make(map[string]int, len(listed))
	for service, instances := range listed {
		counts[service] = len(instances)
		for _, inst := range instances {
			inst.Service, inst.ID = service, cmp.Or(inst.ID, inst.Addr())
			key := memberKey{service, inst.ID, inst.Addr()}
			m := unlisted[key]
			delete(unlisted, key)
			if m == nil || m.gone() {
				m = &member{}
			}
			if !m.Equal(inst) {
				m.Instance, m.due = inst, time.Time{}
			}
			if !m.cutOff() {
				m.among = len(instances)
			}
			c.members = append(c.members, m)
		}
	}
	for _, m := range before {
		if unlisted[m.key()] == m && c.isMissed(m, counts[m.Service]) {
			c.members = append(c.members, m)
			counts[m.Service]++
		}
	}
	slices.SortFunc(c.members, func(a, b *member) int {
		return cmp.Or(cmp.Compare(a.Service, b.Service), cmp.Compare(a.ID, b.ID))
	})
}

// isMissed marks m as gone, and reports whether it should still be shown beside so many
// others: if it was its service's last instance, or crashed and has not been replaced.
func (c *collector) isMissed(m *member, others int) bool {
	if !m.gone() {
		m.left, m.crashed = time.Now(), m.staying && m.cutOff()
		m.report, m.failure = nil, nil
	}
	return (others == 0 || m.crashed && others < m.among) && !c.asker.ignored[names.Fold(m.Service)]
}
