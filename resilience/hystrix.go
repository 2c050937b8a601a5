package resilience

import (
	"slices"
	"sync"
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
	// hystrix-go wakes one goroutine and starts another for each event, which
	// costs far less when events come together. So successes that follow closely
	// on one another wait up to hystrixDelay, or until there are hystrixBatch.
	hystrixDelay = 5 * time.Millisecond
	hystrixBatch = 256
)

// hystrixJudge lets hystrix-go's circuit decide. It reports only the outcomes
// that count, because hystrix-go takes a short-circuit for an error and lets a
// cancellation dilute the error rate.
type hystrixJudge struct {
	circuit  *hystrix.CircuitBreaker
	open     bool
	nextPoll instant

	lock     sync.Locker     // the Breaker's
	waiting  []time.Duration // what each success took that is yet to be reported
	last     instant         // of the latest success
	reminder *time.Timer

	// hystrix-go keeps the slice it is given, and only reads it.
	events [SemaphoreRejected + 1][]string
}

func configureHystrix(j *hystrixJudge, lock sync.Locker, name string, s Settings) *hystrixJudge {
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
		j = &hystrixJudge{lock: lock, events: [...][]string{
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
	if o == Success {
		busy := now-j.last < hystrixDelay
		if j.last = now; busy && len(j.waiting) < hystrixBatch {
			j.postpone(took)
			return true
		}
	}
	if !j.flush(now) {
		return false
	}
	return o == Success && j.open || j.send(o, now, took) // flush may have found it open
}

func (j *hystrixJudge) send(o Outcome, now instant, took time.Duration) bool {
	return j.circuit.ReportEvent(j.events[o], epoch.Add(now-took), took) == nil
}

func (j *hystrixJudge) postpone(took time.Duration) {
	switch j.waiting = append(j.waiting, took); {
	case j.reminder == nil:
		j.reminder = time.AfterFunc(hystrixDelay, j.remind)
	case len(j.waiting) == 1:
		j.reminder.Reset(hystrixDelay)
	}
}

func (j *hystrixJudge) remind() {
	j.lock.Lock()
	defer j.lock.Unlock()
	// If the queue is full, the rest goes with the next event that cannot wait.
	j.flush(clock())
}

// flush reports the waiting successes, and whether there was room for all.
func (j *hystrixJudge) flush(now instant) bool {
	if len(j.waiting) == 0 {
		return true
	}
	sent := len(j.waiting)
	// They are dropped if the circuit has opened since, for they would close it.
	if j.circuit.IsOpen() {
		j.open = true
	} else {
		for sent = 0; sent < len(j.waiting) && j.send(Success, now, j.waiting[sent]); {
			sent++
		}
	}
	j.waiting = slices.Delete(j.waiting, 0, sent)
	return len(j.waiting) == 0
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
	j.send(Success, now, took)
	j.open = false
}
