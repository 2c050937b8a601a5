package telemetry

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/virga/virga/client"
)

const (
	// maxCalls bounds the entries of a journal.
	maxCalls = 100
	// maxTraced is how many of the latest calls can be found by their trace id.
	maxTraced = 2000
	// runGap is the longest pause within a run of calls that share an entry.
	runGap = 10 * time.Second
)

// A journal keeps recent calls. When it is full, it evicts the oldest entry of the most
// numerous kind. A flood of one kind therefore evicts neither the calls that opened the
// circuit nor the one failure of a rarely used command.
type journal struct {
	mu    sync.Mutex
	kinds map[kind][]*entry // each with the oldest first
	size  int
	seq   uint64
	// latest holds each call that has a trace id, whatever becomes of it in kinds.
	latest []*entry
}

type circuit struct{ group, command string }

type kind struct {
	circuit
	outcome, breaker, fallback string
	own                        bool // a command of the program's own
}

type entry struct {
	Call
	seq uint64
	// failure identifies the call to a gateway, which falls back after it.
	failure *client.Error
}

func kindOf(c *Call) kind {
	return kind{circuit{c.Group, c.Command}, c.Outcome, c.Breaker, c.Fallback, c.Service == ""}
}

func notAttempted(c *Call) bool {
	return c.Outcome == ShortCircuited || c.Outcome == Rejected || c.Outcome == NoInstance
}

func (j *journal) add(c Call, failure *client.Error) {
	k := kindOf(&c)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.seq++
	c.ID, c.Count = j.seq, 1

	e := &entry{c, j.seq, failure}
	if c.TraceID != "" {
		if len(j.latest) == maxTraced {
			j.latest[0], j.latest = nil, j.latest[1:]
		}
		j.latest = append(j.latest, e)
	}

	entries := j.kinds[k]
	if len(entries) > 0 && notAttempted(&c) {
		if last := entries[len(entries)-1]; last.Service == c.Service && c.Start.Sub(last.Start) < runGap {
			e.ID, e.Count, e.First = last.ID, last.Count+1, cmp.Or(last.First, last.Start)
			e.Fallback = last.Fallback // a gateway reports its fallback later
			entries[len(entries)-1] = e
			return
		}
	}
	if j.kinds == nil {
		j.kinds = map[kind][]*entry{}
	}
	j.kinds[k] = append(entries, e)
	j.size++
	if j.size > maxCalls {
		j.evict()
	}
}

func (j *journal) evict() {
	var (
		victim kind
		most   []*entry
	)
	for k, entries := range j.kinds {
		if len(entries) > len(most) || len(entries) == len(most) && entries[0].seq < most[0].seq {
			victim, most = k, entries
		}
	}
	j.size--
	if len(most) == 1 {
		delete(j.kinds, victim)
	} else {
		j.kinds[victim] = slices.Delete(most, 0, 1)
	}
}

// dropOwn removes the entries that were recorded for c while it seemed to be one of the
// program's own commands.
func (j *journal) dropOwn(c circuit) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for k, entries := range j.kinds {
		if k.own && k.circuit == c {
			j.size -= len(entries)
			delete(j.kinds, k)
		}
	}
	j.latest = slices.DeleteFunc(j.latest, func(e *entry) bool { return e.Service == "" && circuit{e.Group, e.Command} == c })
}

// fellBack notes that a fallback answered for the call that ended in failure.
func (j *journal) fellBack(failure *client.Error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for k, entries := range j.kinds {
		if k.command != failure.Command {
			continue
		}
		for _, e := range slices.Backward(entries) {
			if e.failure == failure {
				j.seq++
				e.Fallback, e.seq = FallbackAnswered, j.seq
				return
			}
		}
	}
}

// since returns the calls that have changed after seq, and the seq for the next
// request. A seq higher than the current one is from before a restart, and gets all the
// calls.
func (j *journal) since(seq uint64) (calls []Call, next uint64) {
	j.mu.Lock()
	next = j.seq
	if seq > next {
		seq = 0
	}
	for _, entries := range j.kinds {
		for _, e := range entries {
			if e.seq > seq {
				calls = append(calls, e.Call)
			}
		}
	}
	j.mu.Unlock()
	slices.SortFunc(calls, func(a, b Call) int { return cmp.Or(b.Start.Compare(a.Start), cmp.Compare(b.ID, a.ID)) })
	return calls, next
}

// traced returns the calls of the traces, each by itself and not as part of a run.
func (j *journal) traced(ids []string) (calls []Call) {
	if len(ids) == 0 {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	seen := map[*entry]bool{}
	for _, entries := range slices.AppendSeq([][]*entry{j.latest}, maps.Values(j.kinds)) {
		for _, e := range entries {
			if len(calls) < maxCalls && slices.Contains(ids, e.TraceID) && !seen[e] {
				c := e.Call
				c.Count, c.First = 1, time.Time{}
				seen[e], calls = true, append(calls, c)
			}
		}
	}
	return calls
}
