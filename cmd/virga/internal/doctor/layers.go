package doctor

import (
	"cmp"
	"fmt"
	"time"

	"github.com/virga/virga/internal/spring/check"
	"github.com/virga/virga/internal/spring/names"
)

// usualAttempts is what two layers make with nothing set: one retry in each.
const usualAttempts = 2 * 2

// compareLayers checks each call to an application against the calls that the
// application makes in its turn.
func compareLayers(exams []*exam) {
	type id struct{ name, profile string }
	byID := map[id]*exam{}
	for _, e := range exams {
		byID[id{names.Fold(e.name), e.profile}] = e
	}
	for _, outer := range exams {
		for _, call := range outer.calls {
			name := names.Fold(call.Service)
			inner := cmp.Or(byID[id{name, outer.profile}], byID[id{name, "default"}], byID[id{name, ""}])
			if inner == nil || inner.app == outer.app || !call.Known() {
				continue
			}
			chain{outer, inner, call}.check()
		}
	}
}

// A chain is a call from outer to inner.
type chain struct {
	outer, inner *exam
	call         check.Call
}

func (c chain) check() {
	var most, longest check.Call
	for _, next := range c.inner.calls {
		// Shared keys give every service settings for calls to itself.
		if !next.Known() || next.Assumed || names.Fold(next.Service) == names.Fold(c.inner.name) {
			continue
		}
		if next.Attempts > most.Attempts {
			most = next
		}
		if (next.TimeoutFrom.Key != "" || next.From.Read.Key != "") && slowest(next) > slowest(longest) {
			longest = next
		}
	}
	if most.Attempts > 1 && c.call.Attempts > 1 && most.Attempts*c.call.Attempts > usualAttempts {
		c.reportMultipliedRetries(most)
	}
	if given := min(c.call.Read, c.call.Timeout); slowest(longest) > given {
		c.reportLongerBudget(longest, given)
	}
}

// slowest is how long a call takes when every instance is slow.
func slowest(c check.Call) time.Duration {
	return c.Admission + min(c.Timeout, c.Read*time.Duration(c.Attempts)+c.Waits)
}

func target(c check.Call) string { return cmp.Or(c.Service, "any service that it calls") }

func (c chain) reportMultipliedRetries(next check.Call) {
	blamed, at := c.inner, next.RetriesFrom()
	if c.call.Attempts > next.Attempts {
		blamed, at = c.outer, c.call.RetriesFrom()
	}
	blamed.add(check.At(at, check.Warning,
		fmt.Sprintf("retries multiply across layers: %d attempts from %s to %s × %d from there = up to %d requests to %s for one, until the retry budgets are spent",
			c.call.Attempts, c.outer.name, c.inner.name, next.Attempts, c.call.Attempts*next.Attempts, target(next)),
		"retry in one layer: set retryable=false on the route, or spring.cloud.loadbalancer.retry.enabled=false in the other"))
}

func (c chain) reportLongerBudget(next check.Call, given time.Duration) {
	at, level := next.TimeoutFrom, check.Warning
	if at.Key == "" || slowest(next) < next.Timeout && next.From.Read.Key != "" {
		at = next.From.Read
	}
	if next.Service == "" && c.inner.app.shared[at.Source] {
		level = check.Note // nothing says that it calls anything
	}
	limit := c.call.From.Read
	if c.call.Timeout < c.call.Read {
		limit = c.call.TimeoutFrom
	}
	c.inner.add(check.At(at, level,
		fmt.Sprintf("the inner budget is longer than the outer one: a call to %s may take %s, but %s waits only %s (%s) for an answer, so a late retry or fallback reaches nobody",
			cmp.Or(next.Service, "another service"), check.Millis(slowest(next)), c.outer.name, check.Millis(given), cmp.Or(limit.Origin(), "the default")),
		fmt.Sprintf("set the inner command timeout below %s, or let %s wait longer than %s", check.Millis(given), c.outer.name, check.Millis(slowest(next)))))
}
