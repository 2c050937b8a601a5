package demo

import (
	"context"
	"slices"
	"strings"
	"sync"
)

// An experiment runs the scenarios in turn, for a page that draws each as it
// finishes.
type experiment struct {
	scenarios []Scenario

	mu     sync.Mutex
	trials []trial
}

// A trial is the state of a scenario, as the dashboard shows it.
type trial struct {
	Name    string   `json:"name"`
	About   string   `json:"about"`
	Keys    []string `json:"keys"`
	Running bool     `json:"running,omitempty"`
	Error   string   `json:"error,omitempty"`
	Answer  string   `json:"answer,omitempty"`
	Spans   []bar    `json:"spans,omitempty"`
	Cost    Cost     `json:"cost,omitzero"`
}

type bar struct {
	Label   string `json:"label"`
	From    int64  `json:"from"`
	To      int64  `json:"to"`
	Outcome string `json:"outcome"`
	// Retry marks each of the provider's executions but the first.
	Retry bool `json:"retry,omitempty"`
}

func (e *experiment) plan(scenarios []Scenario) {
	e.scenarios = scenarios
	for _, s := range scenarios {
		e.trials = append(e.trials, trial{Name: s.Name, About: s.About, Keys: s.keyLines()})
	}
}

// run gives each scenario a registry and processes of its own, as the plain
// demo does, so that the shop and the experiment cannot call each other.
func (e *experiment) run(ctx context.Context, child []string) {
	for i, s := range e.scenarios {
		e.update(i, func(t *trial) { t.Running = true })
		result, err := Run(ctx, s, Options{Child: child, Warn: func(string) {}}, func(Event) {})
		if ctx.Err() != nil {
			return
		}
		e.update(i, func(t *trial) {
			t.Running = false
			if err != nil {
				t.Error = err.Error()
				return
			}
			t.Answer, t.Cost = result.Answer, result.Cost()
			tried := false
			for _, span := range result.Spans() {
				t.Spans = append(t.Spans, bar{label(span.Service, span.Instance), span.From, span.To, span.Outcome, tried && span.Service == Provider})
				tried = tried || span.Service == Provider
			}
		})
	}
}

func (e *experiment) update(i int, change func(*trial)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change(&e.trials[i])
}

func (e *experiment) status() []trial {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.trials)
}

// keyLines lists the scenario's keys under the instances that get them.
func (s Scenario) keyLines() (lines []string) {
	add := func(who string, keys []string) {
		lines = append(lines, who)
		for _, key := range keys {
			lines = append(lines, "  "+strings.TrimPrefix(key, "--"))
		}
	}
	add(Caller, s.CallerKeys)
	for i, keys := range s.Providers {
		add(label(Provider, s.instance(i)), keys)
	}
	return lines
}
