package dashboard

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/virga/virga/internal/telemetry"
	"github.com/virga/virga/internal/telemetry/errtext"
	"github.com/virga/virga/registry"
)

const (
	maxKinds   = 400
	maxPerKind = 50
	remembered = time.Hour
	// lull is how long a kind of call may pause and still be going on.
	lull = 15 * time.Second
)

// A call is one that went wrong, or a run of them that were turned away alike.
type call struct {
	Key  string `json:"key"`
	Kind string `json:"kind"`
	At   int64  `json:"at"`
	// Count is the length of the run, or in a list of kinds the number of calls
	// held. More then means that older ones have been dropped.
	Count int64 `json:"count"`
	More  bool  `json:"more,omitempty"`

	Service  string `json:"service"`
	Instance string `json:"instance"`
	Target   string `json:"target,omitempty"`
	Command  string `json:"command,omitempty"`
	Request  string `json:"request,omitempty"`

	Result string `json:"result"`
	Why    string `json:"why"`
	// Before is why calls were failing before a circuit opened.
	Before   string           `json:"before,omitempty"`
	Error    string           `json:"error,omitempty"`
	Trace    string           `json:"trace,omitempty"`
	Duration telemetry.Millis `json:"duration"`
	Deadline telemetry.Millis `json:"deadline"`
	Attempts []attempt        `json:"attempts"`

	barred bool
}

// The values of call.Result, the worst first.
var results = []string{"failed", "fallback", "recovered"}

type attempt struct {
	Addr     string           `json:"addr"`
	From     telemetry.Millis `json:"from"`
	Duration telemetry.Millis `json:"duration"`
	Outcome  string           `json:"outcome"`
	Level    level            `json:"level"`
	// Role is first, retry or hedge.
	Role string `json:"role"`
}

// A kind holds calls that went wrong in the same way. Keeping some of each kind
// stops a flood of one from hiding the others.
type kind struct {
	calls   []*call // the newest first; replaced, never changed
	began   int64   // of the current spell
	trimmed bool
}

// A journal merges the calls that instances report.
type journal struct {
	kinds  map[string]*kind
	kindOf map[string]string // by the key of a call
}

func newJournal() *journal { return &journal{kinds: map[string]*kind{}, kindOf: map[string]string{}} }

// add takes the calls out of r.
func (j *journal) add(inst registry.Instance, r *report) {
	for _, reported := range slices.Backward(r.Calls) {
		c := newCall(inst, r, reported)
		j.remove(c.Key) // an entry that has changed comes again
		k := j.kinds[c.Kind]
		if k == nil {
			k = &kind{}
			j.kinds[c.Kind] = k
		}
		if k.began == 0 || len(k.calls) > 0 && c.At-k.calls[0].At > lull.Milliseconds() {
			k.began = c.At
		}
		at, _ := slices.BinarySearchFunc(k.calls, c.At, func(c *call, at int64) int { return cmp.Compare(at, c.At) })
		k.calls, j.kindOf[c.Key] = slices.Concat(k.calls[:at], []*call{c}, k.calls[at:]), c.Kind
		if len(k.calls) > maxPerKind {
			delete(j.kindOf, k.calls[maxPerKind].Key)
			k.calls, k.trimmed = k.calls[:maxPerKind], true
		}
	}
	r.Calls = nil
}

func (j *journal) remove(key string) {
	if k := j.kinds[j.kindOf[key]]; k != nil {
		k.calls = slices.DeleteFunc(slices.Clone(k.calls), func(c *call) bool { return c.Key == key })
		delete(j.kindOf, key)
	}
}

// list forgets what is too old or too much, and returns the rest. Kinds that
// are going on come first, in an order that holds for as long as they do.
func (j *journal) list(now time.Time) []kind {
	maps.DeleteFunc(j.kinds, func(_ string, k *kind) bool { return len(k.calls) == 0 })
	age := func(k *kind) time.Duration { return now.Sub(time.UnixMilli(k.calls[0].At)) }
	sorted := slices.SortedFunc(maps.Values(j.kinds), func(a, b *kind) int {
		first, second := a.calls[0], b.calls[0]
		if age(a) < lull && age(b) < lull {
			return cmp.Or(cmp.Compare(slices.Index(results, first.Result), slices.Index(results, second.Result)),
				cmp.Compare(b.began, a.began), cmp.Compare(first.Kind, second.Kind))
		}
		return cmp.Or(cmp.Compare(second.At, first.At), cmp.Compare(first.Kind, second.Kind))
	})
	var kept []kind
	for i, k := range sorted {
		if i < maxKinds && age(k) < remembered {
			kept = append(kept, *k)
			continue
		}
		delete(j.kinds, k.calls[0].Kind)
		for _, c := range k.calls {
			delete(j.kindOf, c.Key)
		}
	}
	return kept
}

func newCall(inst registry.Instance, r *report, c telemetry.Call) *call {
	made := &call{
		Key: digest(inst.Service, inst.ID, r.Started.UnixNano(), c.ID), At: r.local(c.Start), Count: c.Count,
		Service: inst.Service, Instance: errtext.Text(inst.ID), Target: strings.ToLower(c.Service), Command: c.Command,
		Request: strings.TrimSpace(c.Method + " " + c.Route),
		Result:  "failed", Why: sentence(cmp.Or(c.Cause, c.Outcome)), Trace: c.TraceID,
		Duration: c.Duration, Deadline: c.Deadline, Attempts: []attempt{},
		barred: c.Outcome == telemetry.ShortCircuited,
	}
	switch {
	case c.Outcome == telemetry.Retried:
		made.Result = "recovered"
	case c.Fallback == telemetry.FallbackAnswered:
		made.Result = "fallback"
	case c.Fallback == telemetry.FallbackFailed:
		made.Why += " The fallback failed too."
	}
	var ends []string
	for i, a := range c.Attempts {
		made.Attempts, made.Error = append(made.Attempts, newAttempt(a, i == 0)), cmp.Or(a.Error, made.Error)
		ends = append(ends, made.Attempts[len(made.Attempts)-1].Outcome)
	}
	made.Error = cmp.Or(c.FallbackError, made.Error)
	made.Kind = digest(made.Service, made.Target, c.Command, made.Request, c.Outcome, c.Status, c.Fallback, ends)
	return made
}

func newAttempt(a telemetry.Attempt, first bool) attempt {
	made := attempt{Addr: a.Instance, From: a.Start, Duration: a.Duration, Outcome: a.Outcome, Level: bad, Role: "retry"}
	switch {
	case a.Hedge:
		made.Role = "hedge"
	case first:
		made.Role = "first"
	}
	switch {
	case a.Outcome == "canceled" || a.Outcome == "running":
		made.Level = unknown
	case a.Outcome == "answered" && a.Status < http.StatusInternalServerError:
		made.Level = ok
	}
	if a.Status != 0 {
		made.Outcome += " " + strconv.Itoa(a.Status)
	}
	return made
}

func digest(parts ...any) string {
	h := fnv.New64a()
	fmt.Fprintln(h, parts...)
	return strconv.FormatUint(h.Sum64(), 36)
}
