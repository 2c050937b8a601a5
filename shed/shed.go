// Package shed keeps an overloaded server useful. It has nothing to tune.
// [Shedder.Wrap] is HTTP middleware, and [Shedder.Do] admits any other work.
//
// A server that receives more than it can serve builds a queue. Once the wait
// passes its clients' timeout, it works only on responses that nobody reads. A
// [Shedder] acts when most of a route's time goes to clients that give up, and
// the duration of its requests grows with the number in flight. It then tries a
// concurrency limit. If that reduces the latency, it keeps the latency at a third
// of the timeout, and refuses the excess with 503, Retry-After and
// [httpapi.Overloaded] until the load falls. Requests that are simply long, such
// as streams and long polls, are left alone.
//
// A route is a method and a path, and each has its own limit. So has the wait
// for a processor, which all routes share.
package shed

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/transport/pathshape"
)

const (
	tickInterval = 25 * time.Millisecond
	// The timer stops after this long with no request.
	idleAfter    = time.Second
	timerStopped = 0
	// A tick this late means that the process was stopped. The backlog that it
	// finds when it resumes says nothing about its load.
	minPause = 250 * time.Millisecond
	maxGrace = time.Second
)

// ErrOverloaded means that [Shedder.Do] refused the work, and did none of it.
var ErrOverloaded = errors.New("shed: overloaded")

// errExpired means that the client gave up before its work started.
var errExpired = errors.New("shed: expired")

// Options holds the collaborators of a [Shedder].
type Options struct {
	// Logger is told when shedding starts and stops. Nil is silent.
	Logger *slog.Logger
	// BeforeRefusal, if set, may add headers to an HTTP refusal, such as those of CORS.
	BeforeRefusal func(http.ResponseWriter, *http.Request)
}

// A Shedder watches the requests of one server. It is safe for concurrent use,
// and needs no closing: its only timer stops a second after the last request.
type Shedder struct {
	log           *slog.Logger
	beforeRefusal func(http.ResponseWriter, *http.Request)
	epoch         time.Time
	routes        routes
	cpu           cpu

	refused, wasted atomic.Uint64

	active   atomic.Bool  // a request has started or finished since the last tick
	nextTick atomic.Int64 // a time, or timerStopped

	mu                     sync.Mutex // held by a tick
	timer                  *time.Timer
	lastActive, graceUntil time.Duration
}

// New returns a Shedder that refuses nothing yet.
func New(opts Options) *Shedder {
	s := &Shedder{log: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)), beforeRefusal: opts.BeforeRefusal, epoch: time.Now()}
	s.timer = time.AfterFunc(time.Hour, s.tick)
	s.timer.Stop()
	s.routes.init()
	s.cpu.init(goScheduler{}, runtime.GOMAXPROCS(0))
	return s
}

// Do calls work on the calling goroutine and returns nil, unless the work is shed.
// Then it returns [ErrOverloaded], or ctx.Err() if ctx ended while the work was
// waiting to start.
//
// Each route has its own limit; for gRPC, use the method's name. The client has
// given up when ctx ends, and the deadline of ctx is taken as its timeout.
func (s *Shedder) Do(ctx context.Context, route string, work func()) error {
	var space [pathshape.MaxBytes]byte
	name := space[:copy(space[:], route)]
	r := request{ctx: ctx, route: s.routes.find(name), arrived: s.now()}
	if deadline, ok := ctx.Deadline(); ok {
		r.timeout, r.hasDeadline = max(deadline.Sub(s.epoch)-r.arrived, time.Nanosecond), true
	}
	err := s.do(r, work)
	if errors.Is(err, errExpired) {
		return ctx.Err()
	}
	return err
}

// Wrap returns next behind the Shedder. Whatever must always answer, such as a
// health check, belongs outside it.
//
// A client has given up when its request's context ends, or when the time in its
// [httpapi.TimeoutHeader] has passed. Put [httpapi.Deadline] outside, so that
// a download which began in time is not counted as a late response.
func (s *Shedder) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		var space [pathshape.MaxBytes]byte
		name := pathshape.Append(space[:0], req.Method, req.URL.Path) // the router runs only after the decision
		r := request{ctx: req.Context(), http: req, route: s.routes.find(name), arrived: s.now()}
		r.timeout, _ = httpapi.Timeout(req.Header)
		if r.timeout > 0 {
			deadline, ok := r.ctx.Deadline()
			r.hasDeadline = ok && deadline.Sub(s.epoch) <= r.arrived+r.timeout
		}
		err := s.do(r, func() { next.ServeHTTP(w, req) })
		switch {
		case err == nil:
		case errors.Is(err, errExpired):
			httpapi.Refuse(w, httpapi.Expired)
		default:
			if s.beforeRefusal != nil {
				s.beforeRefusal(w, req)
			}
			w.Header().Set("Retry-After", "1")
			httpapi.Refuse(w, httpapi.Overloaded)
		}
	})
}

// A request is one piece of work, with what is known about its client.
type request struct {
	ctx         context.Context
	http        *http.Request // nil for other work
	route       *group
	arrived     time.Duration
	timeout     time.Duration // zero if unknown
	hasDeadline bool          // the context enforces timeout, and may lift it when the response begins
	hungUp      bool          // the client has disconnected, though the context may not show it yet
}

// abandoned reports whether the client has stopped waiting.
func (r request) abandoned(now time.Duration) bool {
	return r.hungUp || r.ctx.Err() != nil || !r.hasDeadline && r.timeout > 0 && now-r.arrived >= r.timeout
}

// do calls work, or returns ErrOverloaded or errExpired.
func (s *Shedder) do(r request, work func()) error {
	s.markActive(r.arrived)
	if s.cpu.queueing.Load() {
		return s.queueAndServe(r, work)
	}
	_, err := s.serve(r, r.arrived, work)
	return err
}

// serve calls work if the request's route is under its limit, and reports whether
// the work was wasted.
func (s *Shedder) serve(r request, now time.Duration, work func()) (wasted bool, err error) {
	a, ok := r.route.admit(now)
	if !ok && a.limiter.onTrial() {
		s.cpu.scheduler.await(r.ctx, a.limiter.trialEnded)
		now = s.now()
		r.checkSocket()
		if r.abandoned(now) {
			return true, s.expire()
		}
	}
	if !ok && r.route.limiter.Load() != a.limiter { // the limit has ended
		return s.serve(r, now, work)
	}
	if !ok {
		return false, s.refuse()
	}
	defer a.release()
	work()

	end := s.now()
	sampled := s.cpu.checkClient(&r)
	wasted = r.abandoned(end)
	if sampled {
		s.cpu.observe(r, wasted)
	}
	if wasted {
		s.wasted.Add(1)
	}
	// Waste is charged to whichever took longer, the handler or the wait for it.
	if !wasted {
		a.record(r, end-now, false)
	} else if end-now >= now-r.arrived {
		a.record(r, end-r.arrived, true)
	}
	s.markActive(end)
	return wasted, nil
}

// queueAndServe calls serve after a wait in the queue for the processors.
func (s *Shedder) queueAndServe(r request, work func()) error {
	if r.route.refuses() {
		return s.refuse()
	}
	a, ok := s.cpu.group.admit(r.arrived)
	if !ok {
		return s.refuse()
	}
	s.cpu.gate.pass(r.ctx)
	a.release()
	s.cpu.lastConcurrency.Store(a.concurrency)
	r.checkSocket()

	now := s.now()
	wait := now - r.arrived
	switch {
	case r.abandoned(now):
		a.record(r, wait, true)
		return s.expire()
	case a.group.overdue(wait):
		return s.refuse()
	}
	wasted, err := s.serve(r, now, work)
	if !wasted || s.now()-now < wait {
		a.record(r, wait, wasted)
	}
	return err
}

func (s *Shedder) refuse() error {
	s.refused.Add(1)
	return ErrOverloaded
}

func (s *Shedder) expire() error {
	s.wasted.Add(1)
	return errExpired
}

func (s *Shedder) now() time.Duration { return time.Since(s.epoch) }

// markActive restarts the timer if it is stopped or overdue. It is overdue when
// it is itself waiting for a processor.
func (s *Shedder) markActive(now time.Duration) {
	if !s.active.Load() {
		s.active.Store(true)
	}
	if due := time.Duration(s.nextTick.Load()); due == timerStopped || now > due+tickInterval {
		s.tick()
	}
}

// tick makes every decision, so that a request only has to record its outcome.
func (s *Shedder) tick() {
	for _, c := range s.update() {
		if c.limit > 0 {
			s.log.Warn("overloaded: shedding load", "route", c.route, "limit", c.limit, "timeout", c.timeout.Round(time.Millisecond))
		} else {
			s.log.Info("no longer shedding load", "route", c.route, "reason", c.reason)
		}
	}
}

func (s *Shedder) update() (changes []change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, due := s.now(), time.Duration(s.nextTick.Load())
	if now < due {
		return nil
	}
	if late := now - due; due != timerStopped && late >= minPause {
		s.graceUntil = now + min(late, maxGrace)
	}
	wasActive := s.active.Swap(false)
	if wasActive {
		s.lastActive = now
	}

	process, limited := processState{resumed: now < s.graceUntil}, false
	if l := s.cpu.group.limiter.Load(); l != nil {
		// A handler that is preempted waits for a processor again after the gate.
		process.maxCPUWait = 4 * l.timeout
	}
	for g := range s.groups {
		c, changed := g.update(now, process)
		if changed {
			changes = append(changes, c)
		}
		limited = limited || g.limiter.Load() != nil
	}
	s.routes.sweep(now)
	s.cpu.update(now, s.now)

	if limited || s.cpu.queueing.Load() || now-s.lastActive < idleAfter {
		s.nextTick.Store(int64(now + tickInterval))
		s.timer.Reset(tickInterval)
	} else {
		s.nextTick.Store(timerStopped)
	}
	return changes
}

func (s *Shedder) groups(yield func(*group) bool) {
	if !yield(&s.cpu.group) || !yield(&s.routes.others) {
		return
	}
	for _, g := range *s.routes.known.Load() {
		if !yield(g) {
			return
		}
	}
}

// Stats is a snapshot of a [Shedder].
type Stats struct {
	// Refused counts the requests that were refused as overloaded, and Wasted
	// those that were admitted and whose clients gave up, since the start.
	Refused, Wasted uint64
	// Limits lists what is being shed now, sorted by route. It is empty on a
	// healthy server.
	Limits []Limit
}

// A Limit is how many requests a route may have in flight at once.
type Limit struct {
	// Route is a method and a path with * for its identifiers, or a name given to
	// Do; or "cpu" for the wait for a processor; or "other" for the routes beyond
	// the first 128.
	Route           string
	Limit, InFlight int
}

// Stats returns the counts so far, and the limits in force.
func (s *Shedder) Stats() Stats {
	stats := Stats{Refused: s.refused.Load(), Wasted: s.wasted.Load()}
	for g := range s.groups {
		if l := g.limiter.Load(); l != nil && !l.onTrial() {
			stats.Limits = append(stats.Limits, Limit{g.name, int(l.limit.Load()), int(g.inFlight.Load())})
		}
	}
	slices.SortFunc(stats.Limits, func(a, b Limit) int { return cmp.Compare(a.Route, b.Route) })
	return stats
}
