package http1

import (
	"bufio"
	"errors"
	"slices"
	"sync"
	"time"
)

// Noticing that a caller has hung up takes a goroutine that reads its connection.
// Most requests end before that could matter, so only those get one that are
// found running on two rounds of the server's lookout, which are this far apart.
const roundEvery = 5 * time.Millisecond

// A watch is the state of a conn that the lookout shares.
type watch struct {
	mu      sync.Mutex
	running *response     // nil unless a request is running, and has no body left
	seen    bool          // on the last round
	listed  bool          // with the lookout
	ended   chan struct{} // set while a goroutine is reading
}

// beginWatch has the context of w's request ended if its caller hangs up. Nothing
// else may read from the connection until endWatch.
func (c *conn) beginWatch(w *response) {
	c.watch.mu.Lock()
	listed := c.watch.listed
	c.watch.running, c.watch.seen, c.watch.listed = w, false, true
	c.watch.mu.Unlock()
	if !listed {
		c.server.lookout.add(c)
	}
}

func (c *conn) endWatch() {
	c.watch.mu.Lock()
	ended := c.watch.ended
	c.watch.running, c.watch.ended = nil, nil
	c.watch.mu.Unlock()
	if ended != nil {
		c.interruptRead(func() { <-ended })
	}
}

// interruptRead fails the read that is under way, for whose end wait waits.
func (c *conn) interruptRead(wait func()) {
	_ = c.socket.SetReadDeadline(time.Unix(1, 0))
	wait()
	_ = c.socket.SetReadDeadline(time.Time{})
}

// visit is the lookout's, and reports whether it need not come again.
func (c *conn) visit() (done bool) {
	c.watch.mu.Lock()
	defer c.watch.mu.Unlock()
	if c.watch.running != nil {
		if !c.watch.seen {
			c.watch.seen = true
			return false
		}
		c.watch.ended = make(chan struct{})
		go c.awaitHangUp(c.watch.ended)
	}
	c.watch.listed = false
	return true
}

// awaitHangUp also ends, with no verdict, at more of a request that is sent ahead.
func (c *conn) awaitHangUp(ended chan<- struct{}) {
	defer close(ended)
	_, err := c.in.Peek(c.in.Buffered() + 1)
	c.watch.mu.Lock()
	w := c.watch.running
	c.watch.mu.Unlock()
	if w != nil && err != nil && !errors.Is(err, bufio.ErrBufferFull) {
		w.cancel()
	}
}

// A lookout visits the connections that have lately had a request. Its timer runs
// only while there are any.
type lookout struct {
	mu    sync.Mutex
	conns []*conn
	timer *time.Timer
}

func (l *lookout) add(c *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conns = append(l.conns, c)
	switch {
	case l.timer == nil:
		l.timer = time.AfterFunc(roundEvery, l.round)
	case len(l.conns) == 1:
		l.timer.Reset(roundEvery)
	}
}

func (l *lookout) round() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conns = slices.DeleteFunc(l.conns, (*conn).visit)
	if len(l.conns) > 0 {
		l.timer.Reset(roundEvery)
	}
}
