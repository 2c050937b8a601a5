package outbound

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// sweepEvery is how long a connection that its instance has closed may go
// unnoticed while no call wants it.
const sweepEvery = time.Second

// idleConns are the connections that wait for another exchange. Nothing reads
// from them, and a timer runs only while there are any.
type idleConns struct {
	timeout time.Duration
	// generation counts the calls of closeAll. A connection of an earlier one is not kept.
	generation atomic.Uint64

	mu         sync.Mutex
	byEndpoint map[endpoint]*[]*conn // the longest idle first
	sweeper    *time.Timer
}

// take returns the connection to an endpoint that was used last, or nil.
func (p *idleConns) take(to endpoint, now time.Time) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	conns := p.byEndpoint[to]
	if conns == nil || len(*conns) == 0 {
		return nil
	}
	last := len(*conns) - 1
	c := (*conns)[last]
	if now.Sub(c.idleSince) >= p.timeout {
		return nil // the sweep is late
	}
	(*conns)[last], *conns = nil, (*conns)[:last]
	return c
}

// put keeps c, or closes it.
func (p *idleConns) put(c *conn) {
	c.idleSince = time.Now()
	if !p.add(c) {
		c.close()
	}
}

func (p *idleConns) add(c *conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.generation != p.generation.Load() {
		return false
	}
	if p.sweeper == nil {
		p.byEndpoint, p.sweeper = map[endpoint]*[]*conn{}, time.AfterFunc(min(p.timeout, sweepEvery), p.sweep)
	}
	conns := p.byEndpoint[c.to]
	if conns == nil {
		conns = new([]*conn)
		p.byEndpoint[c.to] = conns
	}
	if len(*conns) >= maxIdlePerInstance {
		return false
	}
	*conns = append(*conns, c)
	return true
}

// sweep closes the connections that are past the timeout or stale.
func (p *idleConns) sweep() {
	var unwanted []*conn
	now, next := time.Now(), min(p.timeout, sweepEvery)
	p.mu.Lock()
	for to, conns := range p.byEndpoint {
		*conns = slices.DeleteFunc(*conns, func(c *conn) bool {
			idle := now.Sub(c.idleSince)
			if idle >= p.timeout || idle >= sweepEvery && c.stale() {
				unwanted = append(unwanted, c)
				return true
			}
			next = min(next, p.timeout-idle)
			return false
		})
		if len(*conns) == 0 {
			delete(p.byEndpoint, to)
		}
	}
	if len(p.byEndpoint) == 0 {
		p.stop()
	} else {
		// Connections that expire close together share a sweep.
		p.sweeper.Reset(max(next, min(p.timeout, sweepEvery)/8))
	}
	p.mu.Unlock()
	for _, c := range unwanted {
		c.close()
	}
}

// stop empties the pool. p.mu is held.
func (p *idleConns) stop() {
	if p.sweeper != nil {
		p.sweeper.Stop()
	}
	p.byEndpoint, p.sweeper = nil, nil
}

// closeAll closes the idle connections, and the others once they become so.
func (p *idleConns) closeAll() {
	p.mu.Lock()
	byEndpoint := p.byEndpoint
	p.generation.Add(1)
	p.stop()
	p.mu.Unlock()
	for _, conns := range byEndpoint {
		for _, c := range *conns {
			c.close()
		}
	}
}
