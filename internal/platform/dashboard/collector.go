package dashboard

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/virga/virga/registry"
)

const (
	// maxAsking is high enough that a zone of silent instances holds up no others.
	maxAsking = 512
	// warmUp is how many beats the first snapshot gives the instances to answer.
	warmUp = 4
)

// A member is a registered instance and what it has said.
type member struct {
	registry.Instance
	contact contact
	// report is the latest, or nil if the instance no longer gives one.
	report  *report
	failure *failure
	heard   time.Time // when it last gave a report
	missed  int       // requests in a row that got no answer
	due     time.Time
	asking  bool
}

type memberKey struct{ service, id, addr string }

// A collector asks the members for their state. All but its requests run on the
// goroutine of run.
type collector struct {
	settings Settings
	listing  *listing
	asker    *asker
	journal  *journal // outlasts sessions, as do the instances' own

	version  int
	members  []*member // by service and id
	cursor   int
	asking   int
	circuits histories
	links    histories
}

func newCollector(s Settings, l *listing, a *asker) *collector {
	return &collector{settings: s, listing: l, asker: a, journal: newJournal()}
}

// beat is how often requests are started.
func (c *collector) beat() time.Duration { return min(c.settings.Interval, time.Second) / 20 }

// run collects from a clean slate until ctx ends or publish returns false.
func (c *collector) run(ctx context.Context, publish func(*snapshot) bool) {
	ctx, cancel := context.WithCancel(ctx)
	var requests sync.WaitGroup
	defer func() {
		cancel()
		requests.Wait()
		c.asker.transport.CloseIdleConnections()
		*c = collector{settings: c.settings, listing: c.listing, asker: c.asker, journal: c.journal}
	}()

	type answered struct {
		*member
		answer
	}
	answers := make(chan answered, maxAsking)
	beat := c.beat()
	ticker := time.NewTicker(beat)
	defer ticker.Stop()
	limiter := rate.NewLimiter(rate.Limit(c.settings.Rate), 1+int(2*beat.Seconds()*float64(c.settings.Rate)))
	for next := time.Now().Add(warmUp * beat); ; {
		select {
		case a := <-answers:
			c.record(a.member, a.answer)
		case <-ticker.C:
			now := time.Now()
			c.enrol()
			for _, m := range c.takeDue(now, limiter) {
				instance, contact := m.Instance, m.contact
				requests.Go(func() { answers <- answered{m, c.asker.ask(ctx, instance, contact)} })
			}
			if now.Before(next) {
				continue
			}
			next = next.Add(c.settings.Interval)
			if next.Before(now) {
				next = now.Add(c.settings.Interval)
			}
			if !publish(c.summarise(now)) {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// enrol brings the members in line with the registry.
func (c *collector) enrol() {
	listed, version := c.listing.since(c.version)
	if listed == nil {
		return
	}
	known := make(map[memberKey]*member, len(c.members))
	for _, m := range c.members {
		known[memberKey{m.Service, m.ID, m.Addr()}] = m
	}
	c.version, c.members = version, nil
	for service, instances := range listed {
		for _, inst := range instances {
			inst.Service, inst.ID = service, cmp.Or(inst.ID, inst.Addr())
			m := known[memberKey{service, inst.ID, inst.Addr()}]
			if m == nil {
				m = &member{}
			}
			if !m.Equal(inst) {
				m.Instance, m.due = inst, time.Time{}
			}
			c.members = append(c.members, m)
		}
	}
	slices.SortFunc(c.members, func(a, b *member) int {
		return cmp.Or(cmp.Compare(a.Service, b.Service), cmp.Compare(a.ID, b.ID))
	})
}

// takeDue returns the members to ask now. It goes on from where the limits last
// stopped it, so that each gets its turn.
func (c *collector) takeDue(now time.Time, limiter *rate.Limiter) (due []*member) {
	for range c.members {
		c.cursor %= len(c.members)
		if m := c.members[c.cursor]; !m.asking && !now.Before(m.due) {
			if c.asking == maxAsking || !limiter.AllowN(now, 1) {
				break
			}
			m.asking, m.due = true, now.Add(c.settings.Interval-c.beat()/2)
			c.asking++
			due = append(due, m)
		}
		c.cursor++
	}
	return due
}

func (c *collector) record(m *member, a answer) {
	c.asking--
	m.asking, m.contact = false, a.contact
	m.due = m.due.Add(time.Duration(a.rest()) * c.settings.Interval)
	if a.report != nil {
		a.report.measure(m.report)
		c.journal.add(m.Instance, a.report)
		m.report, m.failure, m.heard, m.missed = a.report, nil, a.report.received, 0
		return
	}
	// One lost answer is not news.
	m.missed++
	if m.missed > 1 || m.report == nil {
		m.report, m.failure = nil, a.failure
	}
}
