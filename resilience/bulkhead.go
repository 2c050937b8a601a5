package resilience

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// A Bulkhead limits concurrent calls under either isolation. It takes the place of
// the command's pool and of its MaxConcurrent.
type Bulkhead struct {
	// Name, if set, makes the commands of a [Set] that give it share their slots. With no
	// name, those of a group share them if PerGroup is set.
	Name     string
	PerGroup bool
	// MaxConcurrent is how many calls run at once.
	MaxConcurrent int
	// Queue is how many more may wait for a slot, and MaxWait for how long. Zero
	// means as long as the command's timeout, which starts once the call has a slot.
	Queue   int
	MaxWait time.Duration
	// KeepAlive is how long an idle goroutine is kept (default one minute).
	KeepAlive time.Duration
}

func (b *Bulkhead) validate() error {
	if b == nil {
		return nil
	}
	return errors.Join(
		between("MaxConcurrent", b.MaxConcurrent, 1, MaxCount),
		within("Queue", b.Queue, MaxCount),
		within("MaxWait", b.MaxWait, MaxDuration),
		within("KeepAlive", b.KeepAlive, MaxDuration),
	)
}

func (b *Bulkhead) pool() PoolSettings {
	return PoolSettings{CoreSize: b.MaxConcurrent, MaxQueueSize: b.Queue, QueueRejectionThreshold: b.Queue, KeepAlive: b.KeepAlive}
}

// await occupies a slot, waiting in the queue for up to limit. It reports false if
// there is no room, or no slot came in time.
func (p *pool) await(ctx context.Context, limit time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.active < p.limit {
		p.occupy(clock())
		return true
	}
	if p.queue.Len() < p.queueLimit {
		turn, timer := make(chan struct{}, 1), time.NewTimer(limit)
		defer timer.Stop()
		place := p.queue.PushBack(turn)
		p.mu.Unlock()
		select {
		case <-turn:
			p.mu.Lock()
			return true
		case <-timer.C:
		case <-ctx.Done():
		}
		p.mu.Lock()
		if len(turn) > 0 {
			return true
		}
		p.queue.Remove(place)
	}
	p.counts.at(clock()).rejected++
	return false
}

// admit waits for the call's rate limit and bulkhead, and then restarts its clock: those
// waits say nothing of the dependency. If it reports false, the call has ended.
func (e *execution) admit() bool {
	p, outcome := e.plan, Refused
	var err error
	if p.limiter != nil {
		err = p.limiter.acquire(e.caller)
	}
	if err == nil && p.Bulkhead != nil && !p.pool.await(e.caller, cmp.Or(p.Bulkhead.MaxWait, p.timeout, MaxDuration)) {
		outcome, err = PoolRejected, ErrRejected
	}
	e.start = clock()
	e.end = e.start
	switch {
	case err == nil:
		return true
	case e.caller.Err() != nil:
		e.endByCaller(nil)
	default:
		e.outcome, e.cause = outcome, err
	}
	e.record()
	return false
}
