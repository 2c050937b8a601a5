package resilience

import (
	"time"

	"github.com/afex/hystrix-go/hystrix"
)

const (
	// hystrixWindow is fixed in hystrix-go.
	hystrixWindow = 10 * time.Second
	// hystrixPoll is how long an answer of IsOpen is reused. Each one walks
	// three maps under locks, to read counts that lag anyway.
	hystrixPoll = 500 * time.Microsecond
	// hystrixMaxTickets bounds the channel that hystrix-go fills for each
	// circuit. Only plain hystrix.Do draws on it.
	hystrixMaxTickets = 10_000
)

// hystrixJudge lets hystrix-go's circuit decide. It reports only the outcomes
// that count, because hystrix-go takes a short-circuit for an error and lets a
// cancellation dilute the error rate.
type hystrixJudge struct {
	circuit  *hystrix.CircuitBreaker
	open     bool
	nextPoll instant

	// hystrix-go keeps the slice it is given, and only reads it.
	events [SemaphoreRejected + 1][]string
}

func configureHystrix(j *hystrixJudge, name string, s Settings) *hystrixJudge {
	timeout := s.Timeout
	if !*s.TimeoutEnabled {
		timeout = MaxDuration
	}
	// A zero would mean hystrix-go's default, so every field is positive.
	hystrix.ConfigureCommand(name, hystrix.CommandConfig{
		Timeout:                int(min(max(timeout.Milliseconds(), 1), MaxCount)),
		MaxConcurrentRequests:  min(s.MaxConcurrent, hystrixMaxTickets),
		RequestVolumeThreshold: s.Breaker.RequestVolume,
		SleepWindow:            int(min(max(s.Breaker.SleepWindow.Milliseconds(), 1), MaxCount)),
		ErrorPercentThreshold:  s.Breaker.ErrorPercent,
	})
	if j == nil {
		j = &hystrixJudge{events: [...][]string{
			Success:           {"success"},
			Failure:           {"failure"},
			Timeout:           {"timeout"},
			PoolRejected:      {"rejected"},
			SemaphoreRejected: {"rejected"},
		}}
	}
	j.circuit, _, _ = hystrix.GetCircuit(name) // its error is always nil
	j.nextPoll = 0
	return j
}

func (j *hystrixJudge) report(o Outcome, now instant, took time.Duration) bool {
	return j.circuit.ReportEvent(j.events[o], epoch.Add(now-took), took) == nil
}

func (j *hystrixJudge) verdict(now instant, due bool) verdict {
	wasOpen := j.open
	if due || now >= j.nextPoll {
		j.open, j.nextPoll = j.circuit.IsOpen(), now+hystrixPoll
	}
	switch {
	case j.open:
		return unhealthy
	case wasOpen:
		return recovered
	}
	return unchanged
}

func (j *hystrixJudge) claimTrial() bool { return j.circuit.AllowRequest() }

// close reports a successful trial, which closes the circuit and clears its
// counts even if the event itself finds the queue full.
func (j *hystrixJudge) close(now instant, took time.Duration) {
	j.report(Success, now, took)
	j.open = false
}
