package dashboard

import (
	"cmp"
	"iter"
	"slices"

	"github.com/virga/virga/internal/telemetry"
)

const (
	stateClosed   = "closed"
	stateOpen     = "open"
	stateHalfOpen = "half-open"

	// maxSeries bounds the circuits, and the links, of the whole fleet.
	maxSeries = 20_000
	// The shares of failing calls from which traffic needs attention, and is grave.
	troubleShare = 0.05
	graveShare   = 0.5
)

// A circuit is one command of a service, over the instances that report it.
type circuit struct {
	traffic
	Service  string `json:"service"`
	Name     string `json:"name"`
	Target   string `json:"target,omitempty"`
	Hosts    int    `json:"hosts"`
	Open     int    `json:"open"`
	HalfOpen int    `json:"halfOpen"`
	Forced   bool   `json:"forced,omitempty"`
	Causes   string `json:"causes,omitempty"`
	// Wait is the mean. P99 is the worst instance's.
	Wait    float32          `json:"wait"`
	P99     telemetry.Millis `json:"p99"`
	History *series          `json:"history,omitempty"` // only in a view

	// outside means that an instance that does not report its calls holds it.
	outside bool
	level   level
	now     flow
	samples []sample
}

func (c *circuit) tripped() bool { return c.Open+c.HalfOpen > 0 }

// A link is the calls from one service to another.
type link struct {
	traffic
	From  string `json:"from"`
	To    string `json:"to"`
	Level level  `json:"level"`
	Open  bool   `json:"open,omitempty"`

	now flow
}

// reports yields the members that have one.
func reports(members []*member) iter.Seq2[*member, *report] {
	return func(yield func(*member, *report) bool) {
		for _, m := range members {
			if m.report != nil && !yield(m, m.report) {
				return
			}
		}
	}
}

// addTraffic sums up circuits and links, and returns their histories extended.
func (s *snapshot) addTraffic(members []*member, oldCircuits, oldLinks histories) (circuits, links histories) {
	sums := sums{circuits: map[pair]*circuit{}, links: map[pair]*link{}, served: map[string]flow{}}
	for m, r := range reports(members) {
		sums.add(m.Service, r, s.byName)
	}

	circuits, links = make(histories, len(sums.circuits)), make(histories, len(sums.links))
	for key, c := range sums.circuits {
		c.samples = oldCircuits.extend(key, sample{c.now, c.tripped()}, points)
		mean := recent(c.samples)
		c.add(mean)
		c.Wait, c.Causes, c.level = rounded(mean.wait()), mean.causes(), c.severity(c.tripped())
		if l := sums.links[pair{c.Service, c.Target}]; l != nil && c.tripped() {
			l.Open = true
		}
		s.Totals.Open += one(c.tripped())
		circuits[key], s.circuits = c.samples, append(s.circuits, c)
	}
	for key, l := range sums.links {
		links[key] = oldLinks.extend(key, sample{flow: l.now}, smoothing)
		mean := recent(links[key])
		l.add(mean)
		l.Level = l.severity(l.Open)
		s.Totals.add(mean)
		if callee := s.byName[l.To]; callee != nil {
			callee.add(mean)
		}
		s.links = append(s.links, l)
	}
	for name, now := range sums.served {
		key, svc := pair{name: name}, s.byName[name]
		links[key] = oldLinks.extend(key, sample{flow: now}, smoothing)
		svc.served.add(recent(links[key]))
		if !svc.Called {
			svc.traffic = svc.served
		}
	}

	// Names, not rates, order the rest, so that rows stay where they are.
	slices.SortFunc(s.circuits, func(a, b *circuit) int {
		return cmp.Or(one(b.tripped())-one(a.tripped()), worstFirst(a.level, b.level), cmp.Compare(a.Service, b.Service), cmp.Compare(a.Name, b.Name))
	})
	slices.SortFunc(s.links, func(a, b *link) int {
		return cmp.Or(worstFirst(a.Level, b.Level), cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To))
	})
	return circuits, links
}

func (t traffic) severity(open bool) level {
	switch {
	case open, t.Failing > 0 && t.Failing >= graveShare*t.Rate:
		return bad
	case t.Failing > 0 && t.Failing >= troubleShare*t.Rate:
		return warn
	}
	return ok
}

type sums struct {
	circuits map[pair]*circuit
	links    map[pair]*link
	served   map[string]flow
}

func (s sums) add(from string, r *report, registered map[string]*service) {
	if r.Served.Requests > 0 && !isServer(from) {
		served := s.served[from]
		served.add(r.servedFlow, 1)
		s.served[from] = served
	}
	callees := make(map[string]bool, len(r.Services))
	for i, called := range r.Services {
		callees[called.Name] = true
		if called.Calls > 0 {
			s.addToLink(from, called.Name, r.serviceFlows[i])
		}
	}
	for i, reported := range r.Circuits {
		key := pair{from, reported.Name}
		c := s.circuits[key]
		if c == nil {
			if len(s.circuits) == maxSeries {
				continue
			}
			c = &circuit{Service: from, Name: reported.Name}
			s.circuits[key] = c
		}
		target := targetOf(reported, callees)
		if r.source != fromState { // and so lists no callees
			c.outside = true
			target = targetOf(reported, registered)
			if target != "" {
				s.addToLink(from, target, r.circuitFlows[i])
			}
		}
		c.Target = cmp.Or(c.Target, target)
		c.Hosts++
		c.Open += one(reported.State == stateOpen)
		c.HalfOpen += one(reported.State == stateHalfOpen)
		c.Forced = c.Forced || reported.Forced && reported.State == stateOpen
		c.P99 = max(c.P99, reported.Latency.P99)
		c.now.add(r.circuitFlows[i], 1)
	}
}

func (s sums) addToLink(from, to string, f flow) {
	l := s.links[pair{from, to}]
	if l == nil {
		if len(s.links) == maxSeries {
			return
		}
		l = &link{From: from, To: to}
		s.links[pair{from, to}] = l
	}
	l.now.add(f, 1)
}

// A series is a circuit's history, as the page draws it.
type series struct {
	Rate    []float32 `json:"rate"`
	Failing []float32 `json:"failing"`
	Wait    []float32 `json:"wait"`
	Open    []int     `json:"open"`
}

// withHistory returns the circuit as a view has it.
func (c circuit) withHistory() circuit {
	h := &series{}
	for _, s := range c.samples {
		h.Rate, h.Failing = append(h.Rate, rounded(s.calls)), append(h.Failing, rounded(s.failing()))
		h.Wait, h.Open = append(h.Wait, rounded(s.wait())), append(h.Open, one(s.open))
	}
	c.History = h
	return c
}
