package shed

import (
	"container/list"
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/internal/socket"
)

const (
	// The scheduler is crowded when a goroutine waits this long to run.
	crowdedAfter = 20 * time.Millisecond
	looksPerTick = 4
	// A look that finds its request too late counts two up, and any other one
	// down. At this count, requests start to queue.
	enoughLate = 6
)

// cpu deals with the queue that middleware cannot see. When the processors are
// the bottleneck, a request waits in the scheduler before it is even read; then
// it runs at once, and ends before net/http has noticed that its caller left.
//
// So while the scheduler is crowded, a few requests look whether their callers
// are still there. If many are not, all requests go through a turnstile. That
// moves the queue into a lane, where it is judged like any other.
type cpu struct {
	scheduler scheduler
	lane      lane
	turnstile turnstile
	queueing  atomic.Bool

	looks, late atomic.Int64
	lag         atomic.Int64 // of the scheduler
	probed      atomic.Int64 // the lag that the last probe found
	probing     atomic.Bool

	// The rest belongs to the tick.
	probeStart, needed time.Duration
}

// A scheduler is Go's, or in tests a model of it.
type scheduler interface {
	// yield waits until all that is ready to run has had a turn.
	yield()
	// await waits for turn and then yields, unless ctx ends first.
	await(ctx context.Context, turn <-chan struct{})
	// nap lets the goroutine that watches the connection of ctx run.
	nap(ctx context.Context)
}

type goScheduler struct{}

func (goScheduler) yield() { runtime.Gosched() }

func (goScheduler) await(ctx context.Context, turn <-chan struct{}) {
	select {
	case <-turn:
		runtime.Gosched()
	case <-ctx.Done():
	}
}

// Unlike a yield, a sleep ends at the front of the scheduler's queue. It is as
// long as one read of a socket, so that as a rule nothing else runs meanwhile.
func (goScheduler) nap(context.Context) { time.Sleep(5 * time.Microsecond) }

func (c *cpu) init(s scheduler, processors int) {
	c.lane.name, c.lane.pureWait, c.scheduler = "cpu", true, s
	c.turnstile.width, c.turnstile.scheduler = 2*processors, s
}

// look finds out whether the caller of a finished request is still there, if that
// is called for, and reports whether it did. Where the kernel cannot be asked, it
// brings the request's context up to date.
func (c *cpu) look(who *caller) bool {
	sampled := c.looks.Load() > 0 && c.looks.Add(-1) >= 0
	if !sampled && !c.queueing.Load() {
		return false
	}
	// net/http watches a connection only once the body has been read, so the
	// turnstile told nothing of a request that has one.
	sampled = sampled || who.request.ContentLength != 0
	if !who.ask() && sampled {
		c.scheduler.nap(who.request.Context())
	}
	return sampled
}

// ask has the kernel say whether the caller has hung up, and reports whether it could.
func (c *caller) ask() (ok bool) {
	c.hungUp, ok = socket.HungUp(c.request)
	return ok
}

// saw takes in what a look found.
func (c *cpu) saw(who caller, gone bool) {
	if gone || who.told >= minPatience && who.told < 2*time.Duration(c.lag.Load()) {
		c.late.Add(2)
	} else if c.late.Load() > 0 {
		c.late.Add(-1)
	}
}

func (c *cpu) review(now time.Duration, clock func() time.Duration) {
	lag := time.Duration(c.probed.Load())
	if c.probing.CompareAndSwap(false, true) {
		c.probeStart = now
		go func() {
			c.scheduler.yield()
			c.probed.Store(int64(clock() - now))
			c.probing.Store(false)
		}()
	} else {
		lag = max(lag, now-c.probeStart)
	}
	c.lag.Store(int64(lag))

	switch {
	case c.queueing.Load():
		if c.late.Store(0); c.lane.episode.Load() != nil || c.lane.suspect.inFlight > 0 || c.lane.inFlight.Load() > 0 && c.growing() {
			c.needed = now
		}
		c.queueing.Store(now-c.needed < calmAfter)
	case c.late.Load() >= enoughLate:
		// Those already in the scheduler's queue have waited for longer than it seems.
		c.needed, c.lane.excused = now, now+min(lag, maxGrace)
		c.looks.Store(0)
		c.queueing.Store(true)
	case lag >= crowdedAfter:
		c.looks.Store(looksPerTick)
	default:
		c.looks.Store(0)
		c.late.Store(0)
	}
}

// growing reports whether the line is much longer than when those now leaving it
// came, so that it is too soon to tell how they will fare.
func (c *cpu) growing() bool {
	return float64(c.lane.inFlight.Load()) > 1.25*c.lane.latest(mostAnswers).company+minRequests
}

// A turnstile lets requests through in order, as fast as the scheduler has time
// for them: each of the few inside it goes to the back of the scheduler's queue,
// behind the requests yet to be read. With a processor idle, that takes no time.
type turnstile struct {
	width     int
	scheduler scheduler

	mu      sync.Mutex
	inside  int
	waiting list.List // of chan struct{}
}

// pass returns when it is the request's turn, or when ctx ends.
func (t *turnstile) pass(ctx context.Context) {
	turn := make(chan struct{})
	t.mu.Lock()
	place := t.waiting.PushBack(turn)
	t.advance()
	t.mu.Unlock()

	t.scheduler.await(ctx, turn)

	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case <-turn:
		t.inside--
		t.advance()
	default:
		t.waiting.Remove(place)
	}
}

// advance lets in an eighth of a long line at once. Were it a fixed number, other
// work that kept the scheduler busy would cap the server's throughput.
func (t *turnstile) advance() {
	for t.waiting.Len() > 0 && t.inside < max(t.width, t.waiting.Len()/8) {
		t.inside++
		close(t.waiting.Remove(t.waiting.Front()).(chan struct{}))
	}
}
