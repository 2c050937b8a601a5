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
	// circuit. Only plain hystrix.Do uses it.
	hystrixMaxTickets = 10_000
	// hystrix-go wakes one goroutine and starts another for each event, which
	// costs far less when events come together. So successes that follow closely
	// on one another wait up to hystrixDelay, or until there are hystrixBatch.
	hystrixDelay = 5 * time.Millisecond
	hystrixBatch = 256
)

// hystrixBackend lets hystrix-go's circuit decide. It reports only the outcomes
// that count, because hystrix-go counts a short-circuit as an error and lets a
// cancellation dilute the error rate. The Breaker calls it with its lock held.
type hystrixBackend struct {
	circuit  *hystrix.CircuitBreaker
	open     bool
	nextPoll instant

	lock       sync.Locker     // the Breaker's
	waiting    []time.Duration // the durations of the successes not yet reported
	last       instant         // of the latest success
	flushTimer *time.Timer

	// hystrix-go keeps the slice it is given, and only reads it.
	events [SemaphoreRejected + 1][]string
}

func configureHystrix(h *hystrixBackend, lock sync.Locker, name string, s Settings) *hystrixBackend {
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
	if h == nil {
		h = &hystrixBackend{lock: lock, events: [...][]string{
			Success:           {"success"},
			Failure:           {"failure"},
			Timeout:           {"timeout"},
			PoolRejected:      {"rejected"},
			SemaphoreRejected: {"rejected"},
		}}
	}
	h.circuit, _, _ = hystrix.GetCircuit(name) // its error is always nil
	h.nextPoll = 0
	return h
}

// report passes on a counted outcome. It returns false if hystrix-go's queue is full.
func (h *hystrixBackend) report(o Outcome, now instant, took time.Duration) bool {
	if o == Success {
		frequent := now-h.last < hystrixDelay
		h.last = now
		if frequent && len(h.waiting) < hystrixBatch {
			h.postpone(took)
			return true
		}
	}
	if !h.flush(now) {
		return false
	}
	return o == Success && h.open || h.send(o, now, took) // flush may have found it open
}

func (h *hystrixBackend) send(o Outcome, now instant, took time.Duration) bool {
	return h.circuit.ReportEvent(h.events[o], epoch.Add(now-took), took) == nil
}

func (h *hystrixBackend) postpone(took time.Duration) {
	h.waiting = append(h.waiting, took)
	switch {
	case h.flushTimer == nil:
		h.flushTimer = time.AfterFunc(hystrixDelay, h.flushOnTimer)
	case len(h.waiting) == 1:
		h.flushTimer.Reset(hystrixDelay)
	}
}

func (h *hystrixBackend) flushOnTimer() {
	h.lock.Lock()
	defer h.lock.Unlock()
	// If the queue is full, the rest goes with the next event that cannot wait.
	h.flush(clock())
}

// flush reports the waiting successes, and whether there was room for all.
func (h *hystrixBackend) flush(now instant) bool {
	if len(h.waiting) == 0 {
		return true
	}
	sent := len(h.waiting)
	// They are dropped if the circuit has opened since, because they would close it.
	if h.circuit.IsOpen() {
		h.open = true
	} else {
		for sent = 0; sent < len(h.waiting) && h.send(Success, now, h.waiting[sent]); {
			sent++
		}
	}
	h.waiting = slices.Delete(h.waiting, 0, sent)
	return len(h.waiting) == 0
}

// poll reports whether the circuit is open, and whether another of its users has
// closed it since the last poll. With force, it does not reuse a recent answer.
func (h *hystrixBackend) poll(now instant, force bool) (open, recovered bool) {
	wasOpen := h.open
	if force || now >= h.nextPoll {
		h.open, h.nextPoll = h.circuit.IsOpen(), now+hystrixPoll
	}
	return h.open, wasOpen && !h.open
}

// claimTrial asks for the trial call of a half-open circuit.
func (h *hystrixBackend) claimTrial() bool { return h.circuit.AllowRequest() }

// close reports a successful trial, which closes the circuit and clears its
// counts even if the event itself finds the queue full.
func (h *hystrixBackend) close(now instant, took time.Duration) {
	h.send(Success, now, took)
	h.open = false
}
