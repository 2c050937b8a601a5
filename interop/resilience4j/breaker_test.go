package resilience4j

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/resilience"
)

// A step starts a call, ends one of those that are running, or lets time pass.
type step struct {
	Op     string `json:"op"`
	Call   int    `json:"call"`
	Millis int64  `json:"millis"` // how long the call took, or the time that passes
}

// randomSteps alternates good and bad periods. Its times often fall exactly on a limit.
func randomSteps(rng *rand.Rand) []step {
	steps := make([]step, 600)
	var bad float64
	for i := range steps {
		if i%60 == 0 {
			bad = pick(rng, 0, 0.1, 0.5, 0.9)
		}
		s := step{Call: rng.IntN(100), Millis: 10}
		if rng.Float64() < bad {
			s.Millis = pick[int64](rng, 10, 100, 200, 301)
		}
		switch n := rng.IntN(100); {
		case n < 40:
			s.Op = "start"
		case n < 52:
			s.Op, s.Millis = "wait", pick[int64](rng, 1, 256, 512, 1024, 1024, 2048, 4096, 16384)
		case n < 56:
			s.Op = "ignore"
		case rng.Float64() < bad:
			s.Op = "fail"
		default:
			s.Op = "succeed"
		}
		steps[i] = s
	}
	return steps
}

// replay returns a line for each step, as Replay.java does.
func replay(t *testing.T, settings resilience.BreakerSettings, steps []step) (lines []string) {
	outcomes := map[string]resilience.Outcome{"succeed": resilience.Success, "fail": resilience.Failure, "ignore": resilience.Invalid}
	synctest.Test(t, func(t *testing.T) {
		b, err := resilience.NewBreaker("replay", settings, resilience.Options{})
		if err != nil {
			t.Fatal(err)
		}
		var running []resilience.Ticket
		for _, s := range steps {
			admitted, d := false, time.Duration(s.Millis)*time.Millisecond
			switch {
			case s.Op == "start":
				var ticket resilience.Ticket
				if ticket, admitted = b.Allow(); admitted {
					running = append(running, ticket)
				}
			case s.Op == "wait":
				time.Sleep(d)
			case len(running) > 0:
				i := s.Call % len(running)
				b.RecordDuration(running[i], outcomes[s.Op], d)
				running = slices.Delete(running, i, i+1)
			}
			m := b.Stats()
			lines = append(lines, fmt.Sprintf("%t %s calls=%d failed=%d slow=%d/%d refused=%d rates=%d/%d",
				admitted, m.Status(), m.Calls, m.Failed, m.Slow, m.SlowFailed, m.Refused, int(m.FailureRate), int(m.SlowRate)))
		}
	})
	return lines
}

func (w twins) compareBreakers(t *testing.T) {
	rng, changes := rand.New(rand.NewPCG(1, 2)), map[string]int{}
	for run := range 3 * instancesPerModule {
		name, steps := modules[0].instance(run%instancesPerModule), randomSteps(rng)
		settings := w.config.For(resilience.Spec{Name: name}).Breaker
		java, ours := fetchJSON[[]string](t, w.java+"/replay/"+name, steps), replay(t, settings, steps)
		state := "CLOSED"
		for i := range steps {
			if ours[i] != java[i] {
				t.Errorf("%s %+v, step %d %+v:\nafter %s\n ours %s\n Java %s", name, *settings.Sliding, i, steps[i], java[max(i-1, 0)], ours[i], java[i])
				break
			}
			if next := strings.Fields(java[i])[1]; next != state {
				changes[state+" to "+next]++
				state = next
			}
		}
	}
	t.Log(changes)
	for _, change := range []string{"CLOSED to OPEN", "OPEN to HALF_OPEN", "HALF_OPEN to OPEN", "HALF_OPEN to CLOSED"} {
		if changes[change] < 100 {
			t.Errorf("only %d changes from %s were compared", changes[change], change)
		}
	}
}
