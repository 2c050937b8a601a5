package dashboard

import (
	"context"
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

// A collector asks the members for their state. All but its requests run on the
// goroutine of run.
type collector struct {
	settings Settings
	listing  *listing
	asker    *asker
	journal  *journal // outlasts sessions, as do the instances' own
	lookups  *lookups
	failures func() []Failure // may be nil

	version int
	members []*member // by service and id

	// The rest lasts for one session.
	found    map[string]map[string]*call // by trace id and key
	cursor   int
	asking   int
	circuits histories
	links    histories
}

func newCollector(s Settings, l *listing, a *asker) *collector {
	return &collector{settings: s, listing: l, asker: a, journal: newJournal(), lookups: new(lookups)}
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
		c.found, c.asking, c.circuits, c.links = nil, 0, nil, nil
		for _, m := range c.members {
			m.knowledge = knowledge{}
		}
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
			traces := c.followLookups()
			for _, m := range c.takeDue(now, limiter) {
				instance, contact := m.Instance, m.contact
				requests.Go(func() { answers <- answered{m, c.asker.ask(ctx, instance, contact, traces)} })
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

// takeDue returns the members to ask now. It goes on from where the limits last
// stopped it, so that each gets its turn.
func (c *collector) takeDue(now time.Time, limiter *rate.Limiter) (due []*member) {
	for range c.members {
		c.cursor %= len(c.members)
		if m := c.members[c.cursor]; !m.asking && !m.gone() && !now.Before(m.due) {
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
	switch r := a.report; {
	case m.gone():
	case r != nil:
		r.measure(m.report)
		c.journal.add(m.Instance, r)
		c.keepTraced(m.Instance, r)
		m.report, m.failure, m.heard, m.missed = r, nil, r.received, false
		m.staying = r.source == fromState && r.Health.Status != registry.OutOfService.String()
	case m.report != nil && !m.missed && !a.failure.late:
		m.missed = true // one lost connection is not news, so it is asked again without a rest
		return
	default:
		m.report, m.failure = nil, a.failure
	}
	rest := a.rest()
	if isServer(m.Service) { // an answer of any kind shows that it runs
		rest = min(rest, 1)
	}
	m.due = m.due.Add(time.Duration(rest) * c.settings.Interval)
}
