package resilience

import (
	"cmp"
	"container/list"
	"slices"
	"sync"
	"time"
)

// pool bounds the work of the commands that share it. It keeps idle goroutines
// because their stacks have already grown to what the work needs.
type pool struct {
	name string
	code PoolSettings // guarded by the Set's lock

	mu         sync.Mutex
	settings   PoolSettings
	limit      int
	queueLimit int
	reuse      bool
	active     int
	queue      list.List // of *execution, or in a bulkhead of the channels that await made
	idle       []*worker // most recently used last
	// unneeded is the fewest idle workers since the last sweep.
	unneeded int
	sweeper  *time.Timer

	largest            int
	started, completed int64
	counts             window[poolCounts, *poolCounts]
}

type poolCounts struct {
	executed, rejected int64
	maxActive          int
}

func (c *poolCounts) Add(other *poolCounts) {
	c.executed += other.executed
	c.rejected += other.rejected
	c.maxActive = max(c.maxActive, other.maxActive)
}

type worker struct {
	pool   *pool
	next   chan *execution // nil tells it to exit
	exited chan struct{}
}

func (p *pool) configure(s PoolSettings) {
	limit := cmp.Or(s.CoreSize, defaultLimit)
	if s.MaximumSize > 0 && s.AllowMaximumSize != nil && *s.AllowMaximumSize {
		limit = max(s.CoreSize, s.MaximumSize)
	}
	s = s.over(PoolSettings{
		CoreSize: limit, MaximumSize: limit, AllowMaximumSize: new(false),
		MaxQueueSize: -1, QueueRejectionThreshold: 5,
		KeepAlive: time.Minute, Window: defaultWindow, Buckets: defaultBuckets,
	})
	now := clock()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sweeper != nil && s.KeepAlive != p.settings.KeepAlive && p.sweeper.Stop() {
		p.sweeper.Reset(s.KeepAlive)
	}
	p.settings, p.limit, p.queueLimit = s, limit, min(s.MaxQueueSize, s.QueueRejectionThreshold)
	p.counts.resize(now, s.Window, s.Buckets)
	p.drain()
}

// submit starts or queues e, or reports that there is no room.
func (p *pool) submit(e *execution) bool {
	p.mu.Lock()
	switch admitted := e.plan.Bulkhead != nil; {
	case admitted || p.active < e.limit(p.limit):
		if !admitted {
			p.occupy(e.start)
		}
		w := p.takeIdle()
		p.mu.Unlock()
		p.dispatch(w, e)
		return true
	case p.queue.Len() < p.queueLimit:
		if !e.settled.Load() {
			e.queued = p.queue.PushBack(e)
		}
		p.mu.Unlock()
		return true
	}
	p.counts.at(e.start).rejected++
	p.mu.Unlock()
	return false
}

// enter occupies a slot for work that needs no goroutine, if one is free.
func (p *pool) enter(e *execution) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.active >= e.limit(p.limit) {
		return false
	}
	p.occupy(e.start)
	return true
}

func (p *pool) occupy(now instant) {
	p.active++
	p.started++
	p.largest = max(p.largest, p.active)
	counts := p.counts.at(now)
	counts.executed++
	counts.maxActive = max(counts.maxActive, p.active)
}

// takeIdle returns an idle worker, if there is one.
func (p *pool) takeIdle() *worker {
	last := len(p.idle) - 1
	if last < 0 {
		return nil
	}
	w := p.idle[last]
	p.idle[last] = nil
	p.idle, p.unneeded = p.idle[:last], min(p.unneeded, last)
	return w
}

// dispatch runs e on w, or on a new worker if w is nil. It never blocks, because
// an idle worker's channel is empty.
func (p *pool) dispatch(w *worker, e *execution) {
	if w == nil {
		go (&worker{pool: p}).run(e)
	} else {
		w.next <- e
	}
}

// drain starts as many queued calls as there are free slots.
func (p *pool) drain() {
	for p.queue.Len() > 0 && p.active < p.limit {
		p.occupy(clock())
		switch next := p.queue.Remove(p.queue.Front()).(type) {
		case *execution:
			next.queued = nil
			p.dispatch(p.takeIdle(), next)
		case chan struct{}:
			next <- struct{}{}
		}
	}
}

// withdraw frees the place in the queue of a call that has ended.
func (p *pool) withdraw(e *execution) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e.queued != nil {
		p.queue.Remove(e.queued)
		e.queued = nil
	}
}

func (w *worker) run(e *execution) {
	for e != nil {
		parked := false
		e.serve(func(exiting bool) {
			if exiting {
				w.pool.free(nil)
			} else {
				parked = w.pool.free(w)
			}
		})
		if !parked {
			return
		}
		e = <-w.next
	}
	close(w.exited)
}

// free gives up a slot, and reports whether w, which may be nil, is to wait for
// more work.
func (p *pool) free(w *worker) (parked bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.active--
	p.completed++
	parked = p.reuse && w != nil
	if parked {
		if w.next == nil {
			w.next, w.exited = make(chan *execution, 1), make(chan struct{})
		}
		p.idle = append(p.idle, w)
		if p.sweeper == nil {
			p.sweeper = time.AfterFunc(p.settings.KeepAlive, p.sweep)
		}
	}
	p.drain()
	return parked
}

// sweep stops the workers that have been idle since the last sweep.
func (p *pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.idle[:p.unneeded] {
		w.next <- nil
	}
	p.idle = slices.Delete(p.idle, 0, p.unneeded)
	p.unneeded = len(p.idle)
	if p.unneeded == 0 {
		p.sweeper = nil
		return
	}
	p.sweeper.Reset(p.settings.KeepAlive)
}

func (p *pool) close() {
	p.mu.Lock()
	idle := p.idle
	p.reuse, p.idle, p.unneeded = false, nil, 0
	if p.sweeper != nil {
		p.sweeper.Stop()
	}
	p.mu.Unlock()
	for _, w := range idle {
		w.next <- nil
		<-w.exited
	}
}
