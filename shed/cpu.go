package shed

import (
	"container/list"
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/internal/transport/socket"
)

const (
	// The scheduler is congested when a goroutine waits this long to run.
	congestedLag   = 20 * time.Millisecond
	samplesPerTick = 4
	// A sampled request adds two to a score if it was too late for its client, and
	// otherwise subtracts one. At this score, requests start to queue.
	maxLateScore = 6
)

// cpu handles the queue that middleware cannot see. When the processors are the
// bottleneck, a request waits in the scheduler before it is even read. Then it
// runs at once, and finishes before net/http has noticed that its client left.
//
// So while the scheduler is congested, a sample of requests check whether their
// clients are still connected. If many are not, all requests pass through a gate.
// That moves the queue into a group, which is limited like a route.
type cpu struct {
	scheduler scheduler
	group     group
	gate      gate
	queueing  atomic.Bool

	samplesLeft, lateScore atomic.Int64
	lag                    atomic.Int64 // of the scheduler
	probedLag              atomic.Int64 // the result of the last probe
	probing                atomic.Bool
	lastConcurrency        atomic.Int64 // that the last request to pass the gate had found

	// Only the tick uses the rest.
	probeStart, lastNeeded time.Duration
}

// A scheduler is Go's, or in tests a model of it.
type scheduler interface {
	// yield waits until all that is ready to run has had a turn.
	yield()
	// await waits for turn and then yields, unless ctx ends first.
	await(ctx context.Context, turn <-chan struct{})
	// sleep lets the goroutine that watches the connection of ctx run.
	sleep(ctx context.Context)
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
func (goScheduler) sleep(context.Context) { time.Sleep(5 * time.Microsecond) }

func (c *cpu) init(s scheduler, processors int) {
	c.group.name, c.group.isQueue, c.scheduler = "cpu", true, s
	c.gate.width, c.gate.scheduler = 2*processors, s
}

// checkClient finds out whether the client of a finished request is still
// connected, if the scheduler is congested. It reports whether the request is a
// sample. Where the kernel cannot be asked, it lets net/http update the context.
func (c *cpu) checkClient(r *request) (sampled bool) {
	if c.samplesLeft.Load() > 0 {
		sampled = c.samplesLeft.Add(-1) >= 0
	}
	if !sampled && !c.queueing.Load() {
		return false
	}
	// net/http watches a connection only after the body has been read, so the
	// gate learned nothing about a request that has one.
	sampled = sampled || r.http != nil && r.http.ContentLength != 0
	checked := r.checkSocket()
	if !checked && sampled {
		c.scheduler.sleep(r.ctx)
	}
	return sampled
}

// checkSocket asks the kernel whether the client has disconnected, and reports
// whether it could.
func (r *request) checkSocket() (ok bool) {
	if r.http != nil {
		r.hungUp, ok = socket.HungUp(r.http)
	}
	return ok
}

// observe scores a sampled request.
func (c *cpu) observe(r request, abandoned bool) {
	if abandoned || r.timeout >= minTimeout && r.timeout < 2*time.Duration(c.lag.Load()) {
		c.lateScore.Add(2)
	} else if c.lateScore.Load() > 0 {
		c.lateScore.Add(-1)
	}
}

// update measures the scheduler's lag, and turns the gate on or off.
func (c *cpu) update(now time.Duration, clock func() time.Duration) {
	lag := time.Duration(c.probedLag.Load())
	wasProbing := c.probing.Swap(true)
	if wasProbing {
		lag = max(lag, now-c.probeStart)
	} else {
		c.probeStart = now
		go func() {
			c.scheduler.yield()
			c.probedLag.Store(int64(clock() - now))
			c.probing.Store(false)
		}()
	}
	c.lag.Store(int64(lag))

	switch {
	case c.queueing.Load():
		c.lateScore.Store(0)
		if c.group.limiter.Load() != nil || c.group.warning.inFlight > 0 || c.growing() {
			c.lastNeeded = now
		}
		c.queueing.Store(now-c.lastNeeded < calmPeriod)
	case c.lateScore.Load() >= maxLateScore:
		// Requests already in the scheduler's queue have waited longer than they seem to.
		c.lastNeeded, c.group.graceUntil = now, now+min(lag, maxGrace)
		c.samplesLeft.Store(0)
		c.queueing.Store(true)
	case lag >= congestedLag:
		c.samplesLeft.Store(samplesPerTick)
	default:
		c.samplesLeft.Store(0)
		c.lateScore.Store(0)
	}
}

// growing reports whether the queue is much longer than when the requests now
// leaving it arrived. If so, it is too soon to tell whether it causes timeouts.
func (c *cpu) growing() bool {
	return c.group.inFlight.Load() > c.lastConcurrency.Load()*5/4+minRequests
}

// A gate lets requests through in order, as fast as the scheduler has time
// for them: each of the few inside it goes to the back of the scheduler's queue,
// behind the requests yet to be read. With a processor idle, that takes no time.
type gate struct {
	width     int
	scheduler scheduler

	mu      sync.Mutex
	inside  int
	waiting list.List // of chan struct{}
}

// pass returns when it is the request's turn, or when ctx ends.
func (g *gate) pass(ctx context.Context) {
	turn := make(chan struct{})
	g.mu.Lock()
	place := g.waiting.PushBack(turn)
	g.advance()
	g.mu.Unlock()

	g.scheduler.await(ctx, turn)

	g.mu.Lock()
	defer g.mu.Unlock()
	select {
	case <-turn:
		g.inside--
		g.advance()
	default:
		g.waiting.Remove(place)
	}
}

// advance lets in an eighth of a long queue at once. With a fixed number, other
// work that kept the scheduler busy would cap the server's throughput.
func (g *gate) advance() {
	for g.waiting.Len() > 0 && g.inside < max(g.width, g.waiting.Len()/8) {
		g.inside++
		close(g.waiting.Remove(g.waiting.Front()).(chan struct{}))
	}
}
