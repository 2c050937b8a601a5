package telemetry

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/virga/virga/client"
)

const (
	// maxCalls bounds the entries of a journal.
	maxCalls = 100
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

	entries := j.kinds[k]
	if len(entries) > 0 && notAttempted(&c) {
		if last := entries[len(entries)-1]; last.Service == c.Service && c.Start.Sub(last.Start) < runGap {
			c.ID, c.Count, c.First = last.ID, last.Count+1, cmp.Or(last.First, last.Start)
			c.Fallback = last.Fallback // a gateway reports its fallback later
			*last = entry{c, j.seq, failure}
			return
		}
	}
	if j.kinds == nil {
		j.kinds = map[kind][]*entry{}
	}
	j.kinds[k] = append(entries, &entry{c, j.seq, failure})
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
