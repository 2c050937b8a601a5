package demo

import (
	"slices"
	"time"
)

// The kinds of Event.
const (
	Start     = "start"
	Fallback  = "fallback"
	End       = "end"
	Cancelled = "cancelled"
)

// An Event is something that a service logged, by its own clock.
type Event struct {
	Millis  int64  `json:"ms"` // since the caller began
	Service string `json:"service"`
	Kind    string `json:"event"`
	// Instance counts from 1 where a service has several, and is otherwise 0.
	Instance int `json:"-"`

	at time.Time
}

// A Result is what happened in one scenario.
type Result struct {
	Name   string  `json:"name"`
	Events []Event `json:"events"`
	// Answer is what the customer got, in a word or two.
	Answer string `json:"-"`
}

// A Span is one execution of a request by a service.
type Span struct {
	Service  string
	Instance int
	From, To int64
	// Outcome is End, Cancelled, or Fallback for an end that followed one.
	Outcome string
}

// Spans pairs each start with the end that follows it, in order of starting.
// Executions in one instance all take the same time, so they end in that order.
func (r Result) Spans() []Span {
	var spans []Span
	var open []int
	for _, e := range r.Events {
		if e.Kind == Start {
			open = append(open, len(spans))
			spans = append(spans, Span{Service: e.Service, Instance: e.Instance, From: e.Millis, To: e.Millis})
			continue
		}
		i := slices.IndexFunc(open, func(i int) bool { return spans[i].Service == e.Service && spans[i].Instance == e.Instance })
		if i < 0 {
			continue
		}
		span := &spans[open[i]]
		span.To = e.Millis
		if span.Outcome == "" {
			span.Outcome = e.Kind
		}
		if e.Kind != Fallback {
			open = slices.Delete(open, i, i+1)
		}
	}
	return spans
}

// A Cost summarizes a scenario. Times are in milliseconds.
type Cost struct {
	Wait       int64 `json:"wait"`       // by the caller
	Executions int   `json:"executions"` // by the provider, as are the rest
	Spent      int64 `json:"spent"`
	Wasted     int64 `json:"wasted"` // the part of Spent after the caller stopped waiting
}

// Cost adds up the scenario's spans.
func (r Result) Cost() (c Cost) {
	spans := r.Spans()
	for _, s := range spans {
		if s.Service == Caller {
			c.Wait = s.To
		}
	}
	for _, s := range spans {
		if s.Service == Provider {
			c.Executions++
			c.Spent += s.To - s.From
			c.Wasted += max(0, s.To-max(s.From, c.Wait))
		}
	}
	return c
}
