package http1

import (
	"bufio"
	"errors"
	"slices"
	"sync"
	"time"
)

// pollInterval is the time between two polls of the running requests. Detecting a
// client's disconnect takes a goroutine that reads the connection. Most requests
// end before that matters, so only those that two polls find running get one.
const pollInterval = 5 * time.Millisecond

// A watch is the state of a conn that the poller shares.
type watch struct {
	mu      sync.Mutex
	running *response     // nil unless a request is running, and has no body left
	seen    bool          // by the last poll
	listed  bool          // with the poller
	ended   chan struct{} // set while a goroutine is reading
}

// beginWatch cancels the context of w's request if its client disconnects. Nothing else
// may read from the connection until endWatch.
func (c *conn) beginWatch(w *response) {
	c.watch.mu.Lock()
	listed := c.watch.listed
	c.watch.running, c.watch.seen, c.watch.listed = w, false, true
	c.watch.mu.Unlock()
	if !listed {
		c.server.poller.add(c)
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

// interruptRead makes the read in progress fail. wait must block until that read has
// returned.
func (c *conn) interruptRead(wait func()) {
	_ = c.socket.SetReadDeadline(time.Unix(1, 0))
	wait()
	_ = c.socket.SetReadDeadline(time.Time{})
}

// poll is called by the poller. It reports whether c needs no further polls.
func (c *conn) poll() (done bool) {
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

// awaitHangUp also returns, and cancels nothing, when a pipelined request arrives.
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

// A poller polls the connections that have recently had a request. Its timer runs
// only while there are any.
type poller struct {
	mu    sync.Mutex
	conns []*conn
	timer *time.Timer
}

func (l *poller) add(c *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conns = append(l.conns, c)
	switch {
	case l.timer == nil:
		l.timer = time.AfterFunc(pollInterval, l.pollAll)
	case len(l.conns) == 1:
		l.timer.Reset(pollInterval)
	}
}

func (l *poller) pollAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conns = slices.DeleteFunc(l.conns, (*conn).poll)
	if len(l.conns) > 0 {
		l.timer.Reset(pollInterval)
	}
}
