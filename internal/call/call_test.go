package call_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/internal/call"
	"github.com/virga/virga/internal/timing"
	"github.com/virga/virga/lb"
	"github.com/virga/virga/registry"
)

// A step is what one attempt of the fake protocol does.
type step struct {
	takes  time.Duration
	result call.Result
}

// fake is a protocol that follows a script, and logs the instance and start of
// each attempt.
type fake struct {
	script  []step
	stopped bool // no probe is answered
	start   time.Time

	log       []string
	discarded int
}

func (f *fake) Prepare(ctx context.Context, try call.Try) call.Attempt {
	f.log = append(f.log, fmt.Sprint(try.Pick.Instance().Host, "@", time.Since(f.start)))
	return &attempt{f, ctx, try, len(f.log), f.script[len(f.log)-1]}
}

func (f *fake) Probe(lb.Pick) bool {
	if f.stopped {
		time.Sleep(call.ProbeTimeout)
	}
	return !f.stopped
}

type attempt struct {
	fake   *fake
	ctx    context.Context
	try    call.Try
	number int
	step
}

func (a *attempt) Send() call.Result {
	defer a.try.Release()
	a.result.Start = time.Now()
	if !timing.Sleep(a.ctx, a.takes) {
		return call.Result{}
	}
	return a.result
}

func (*attempt) Reclaim() bool { return true }

func (a *attempt) Discard() { a.fake.discarded++ }

func TestRun(t *testing.T) {
	var (
		good        = step{result: call.Result{Answered: true}}
		slow        = step{3 * time.Second, good.result}
		broken      = step{result: call.Result{Retryable: true, Sent: true}}
		unreachable = step{result: call.Result{Retryable: true, Unreachable: true}}
		overloaded  = step{result: call.Result{Answered: true, Retryable: true, Overloaded: true}}
		limited     = step{result: call.Result{Answered: true, Retryable: true, RetryAfter: time.Second, RateLimited: true}}
	)
	write := func(c *call.Call) { c.Repeatable, c.Hedgeable = false, false }
	stay := func(c *call.Call) { c.Settings.SameInstance = 1 }
	noBudget := func(c *call.Call) { c.Settings.BudgetMinimum = 0 }
	hedge := func(c *call.Call) { c.Settings.Hedge, c.Settings.HedgeDelay = true, time.Second }
	deadline := func(c *call.Call) { c.CallerDeadline = c.Start.Add(4 * time.Second) }
	frozen := func(c *call.Call) {
		deadline(c)
		c.Protocol.(*fake).stopped = true
	}
	for _, tt := range []struct {
		name   string
		change func(*call.Call)
		script []step
		want   string
	}{
		{"a good answer", stay, []step{good}, "a@0s"},
		{"a broken read", func(*call.Call) {}, []step{broken, good}, "a@0s b@0s"},
		{"a broken write", write, []step{broken}, "a@0s"},
		{"an unsent write", write, []step{unreachable, good}, "a@0s b@0s"},
		{"backoff", stay, []step{broken, broken, good}, "a@0s a@100ms b@100ms"},
		{"backoff for a restart", stay, []step{unreachable, good}, "a@0s a@100ms"},
		{"an overloaded instance", stay, []step{overloaded, good}, "a@0s b@0s"},
		{"a rate limit", write, []step{limited, good}, "a@0s b@1s"},
		{"no budget", noBudget, []step{broken}, "a@0s retry budget spent"},
		{"a free retry", noBudget, []step{unreachable, good}, "a@0s b@0s"},
		{"a hedge", hedge, []step{slow, good}, "a@0s b@1s"},
		{"a slow instance", deadline, []step{slow}, "a@0s"},
		{"a stopped instance", frozen, []step{slow, good}, "a@0s b@2s"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				balancer, err := lb.New(lb.Settings{Custom: func(lb.Request, lb.Candidates) int { return 0 }}, lb.Options{})
				if err != nil {
					t.Fatal(err)
				}
				balancer.SetInstances([]registry.Instance{{ID: "a", Host: "a", Port: 1}, {ID: "b", Host: "b", Port: 1}})
				f := &fake{script: tt.script, start: time.Now()}
				c := &call.Call{
					Target: call.NewTarget(balancer), Protocol: f, Start: f.start, Repeatable: true, Hedgeable: true,
					Settings: &call.Settings{
						Listed: 2, ReadTimeout: 5 * time.Second, NextInstance: 1, BudgetMinimum: 10,
						Backoff: 100 * time.Millisecond, MaxBackoff: 100 * time.Millisecond,
					},
				}
				tt.change(c)
				ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
				defer cancel()

				last, err := c.Run(ctx)
				if got := strings.TrimSpace(strings.Join(f.log, " ") + " " + c.GaveUp); err != nil || got != tt.want {
					t.Fatalf("got %q, error %v; want %q", got, err, tt.want)
				}
				if n := len(tt.script); last.(*attempt).number != n || f.discarded != n-1 {
					t.Errorf("returned attempt %d of %d, and discarded %d", last.(*attempt).number, n, f.discarded)
				}
				for _, instance := range balancer.Stats() {
					if instance.Active != 0 {
						t.Errorf("a pick was not released: %+v", instance)
					}
				}
			})
		})
	}
}
