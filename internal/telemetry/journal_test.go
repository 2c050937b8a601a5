package telemetry

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"

	"github.com/virga/virga/client"
)

func count(calls []Call, command, outcome, breaker string) (entries int, total int64) {
	for _, c := range calls {
		if c.Command == command && c.Outcome == outcome && c.Breaker == breaker {
			entries, total = entries+1, total+c.Count
		}
	}
	return entries, total
}

func TestAFloodPushesOutOnlyItsOwnKind(t *testing.T) {
	var j journal
	now := time.Now()
	add := func(n int, gap time.Duration, command, outcome, breaker string) {
		for range n {
			now = now.Add(gap)
			j.add(Call{Service: "users", Command: command, Outcome: outcome, Breaker: breaker, Start: now}, nil)
		}
	}
	add(1, 0, "Quiet", Failed, "closed")
	add(19, 0, "Get", TimedOut, "closed")
	for range 500 { // an hour of an open circuit and its failed trials
		add(20, time.Millisecond, "Get", ShortCircuited, "open")
		add(1, 5*time.Second, "Get", TimedOut, "open")
		add(5, 0, "Noisy", Failed, "closed")
	}
	calls, _ := j.since(0)
	quiet, _ := count(calls, "Quiet", Failed, "closed")
	openers, _ := count(calls, "Get", TimedOut, "closed")
	runs, refused := count(calls, "Get", ShortCircuited, "open")
	if len(calls) != maxCalls || quiet != 1 || openers != 19 || runs != 1 || refused != 10000 {
		t.Errorf("%d entries: %d quiet, %d openers, %d short circuits in %d", len(calls), quiet, openers, refused, runs)
	}
}

func TestAPollerThatMergesByIDMissesNothing(t *testing.T) {
	var (
		j    journal
		seq  uint64
		seen = map[uint64]int64{}
		rng  = rand.New(rand.NewPCG(1, 2))
		now  = time.Now()
	)
	for range 300 {
		for range rng.IntN(20) {
			now = now.Add(time.Duration(rng.IntN(300)) * time.Millisecond)
			j.add(Call{Command: fmt.Sprint(rng.IntN(80)), Outcome: []string{Failed, Rejected}[rng.IntN(2)], Start: now}, nil)
		}
		var changed []Call
		changed, seq = j.since(seq)
		for _, c := range changed {
			seen[c.ID] = c.Count
		}
		all, _ := j.since(0)
		for i, c := range all {
			if seen[c.ID] != c.Count || i > 0 && c.Start.After(all[i-1].Start) || i >= maxCalls {
				t.Fatalf("entry %d, %+v, was seen with a count of %d", i, c, seen[c.ID])
			}
		}
		if again, _ := j.since(seq); len(again) > 0 {
			t.Fatalf("%d calls came twice", len(again))
		}
	}
	if all, _ := j.since(seq + 1); len(all) != maxCalls {
		t.Errorf("a seq from before a restart got %d calls", len(all))
	}
}

func TestOnlyTheServicesTroubleIsRecorded(t *testing.T) {
	two := func(first client.Outcome, hedge bool) []client.Attempt {
		return []client.Attempt{{Instance: "a:1", Outcome: first}, {Instance: "b:1", Outcome: client.Answered, Status: 200, Hedge: hedge}}
	}
	for name, c := range map[string]struct {
		call client.Call
		want string
	}{
		"success":     {client.Call{Status: 200}, ""},
		"raw 404":     {client.Call{Status: 404}, ""},
		"caller left": {client.Call{Err: &client.Error{Err: context.Canceled}}, ""},
		"hedged":      {client.Call{Status: 200, Attempts: two(client.Canceled, true)}, ""},
		"retried":     {client.Call{Status: 200, Attempts: two(client.NotSent, false)}, Retried},
		"raw 500":     {client.Call{Status: 500}, Failed},
		"undecodable": {client.Call{Status: 200, Err: &client.Error{Err: errors.New("decoding")}}, Failed},
		"no instance": {client.Call{Err: &client.Error{Err: client.ErrNoInstance}}, NoInstance},
	} {
		var r Recorder
		r.CallEnd(t.Context(), c.call)
		var got string
		if calls, _ := r.journal.since(0); len(calls) > 0 {
			got = calls[0].Outcome
		}
		if got != c.want {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}
}

var success = client.Call{Status: http.StatusOK, Attempts: make([]client.Attempt, 1)}

func TestASuccessAllocatesNothing(t *testing.T) {
	var r Recorder
	if n := testing.AllocsPerRun(100, func() { r.CallEnd(t.Context(), success) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkRecordSuccess(b *testing.B) {
	var r Recorder
	for ctx := b.Context(); b.Loop(); {
		r.CallEnd(ctx, success)
	}
}

func TestEachOfTheLatestCallsIsFoundByItsTrace(t *testing.T) {
	var j journal
	now := time.Now()
	for i := range maxTraced + 10 {
		j.add(Call{Service: "users", Outcome: []string{TimedOut, ShortCircuited}[i%2], Start: now, TraceID: fmt.Sprint(i)}, nil)
	}
	for id, want := range map[int]int{9: 0, 10: 1, 11: 1, maxTraced + 9: 1} {
		if calls := j.traced([]string{fmt.Sprint(id)}); len(calls) != want || want == 1 && calls[0].Count != 1 {
			t.Errorf("trace %d has %+v", id, calls)
		}
	}
}
