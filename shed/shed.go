// Package shed is HTTP middleware that keeps an overloaded server useful. It
// has nothing to tune.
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
	"log/slog"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/httpapi"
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

// Options holds the collaborators of a [Shedder].
type Options struct {
	// Logger is told when shedding starts and stops. Nil is silent.
	Logger *slog.Logger
	// BeforeRefusal, if set, may add headers to a refusal, such as those of CORS.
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

// Wrap returns next behind the Shedder. Whatever must always answer, such as a
// health check, belongs outside it.
//
// A client has given up when its request's context ends, or when the time in its
// [httpapi.TimeoutHeader] has passed. Put [httpapi.Deadline] outside, so that
// a download which began in time is not counted as a late response.
func (s *Shedder) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r := request{Request: req, route: s.routes.find(req), arrived: s.now()}
		s.markActive(r.arrived)
		r.timeout, _ = httpapi.Timeout(req.Header)
		if r.timeout > 0 {
			deadline, ok := req.Context().Deadline()
			r.hasDeadline = ok && deadline.Sub(s.epoch) <= r.arrived+r.timeout
		}
		if s.cpu.queueing.Load() {
			s.queueAndServe(w, r, next)
		} else {
			s.serve(w, r, r.arrived, next)
		}
	})
}

// A request is an HTTP request with what is known about its client.
type request struct {
	*http.Request
	route       *group
	arrived     time.Duration
	timeout     time.Duration // from the header, or zero
	hasDeadline bool          // the context enforces timeout, and lifts it when the response begins
	hungUp      bool          // the client has disconnected, though the context may not show it yet
}

// abandoned reports whether the client has stopped waiting.
func (r request) abandoned(now time.Duration) bool {
	return r.hungUp || r.Context().Err() != nil || !r.hasDeadline && r.timeout > 0 && now-r.arrived >= r.timeout
}

// serve runs next if the request's route is under its limit, and reports whether
// the work was wasted.
func (s *Shedder) serve(w http.ResponseWriter, r request, now time.Duration, next http.Handler) (wasted bool) {
	a, ok := r.route.admit(now)
	if !ok && a.limiter.onTrial() {
		s.cpu.scheduler.await(r.Context(), a.limiter.trialEnded)
		now = s.now()
		r.checkSocket()
		if r.abandoned(now) {
			s.expire(w)
			return true
		}
	}
	if !ok && r.route.limiter.Load() != a.limiter { // the limit has ended
		return s.serve(w, r, now, next)
	}
	if !ok {
		s.refuse(w, r)
		return false
	}
	defer a.release()
	next.ServeHTTP(w, r.Request)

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
	return wasted
}

// queueAndServe calls serve after a wait in the queue for the processors.
func (s *Shedder) queueAndServe(w http.ResponseWriter, r request, next http.Handler) {
	if r.route.refuses() {
		s.refuse(w, r)
		return
	}
	a, ok := s.cpu.group.admit(r.arrived)
	if !ok {
		s.refuse(w, r)
		return
	}
	s.cpu.gate.pass(r.Context())
	a.release()
	s.cpu.lastConcurrency.Store(a.concurrency)
	r.checkSocket()

	now := s.now()
	wait := now - r.arrived
	switch {
	case r.abandoned(now):
		a.record(r, wait, true)
		s.expire(w)
	case a.group.overdue(wait):
		s.refuse(w, r)
	default:
		wasted := s.serve(w, r, now, next)
		if !wasted || s.now()-now < wait {
			a.record(r, wait, wasted)
		}
	}
}

func (s *Shedder) refuse(w http.ResponseWriter, r request) {
	if s.beforeRefusal != nil {
		s.beforeRefusal(w, r.Request)
	}
	s.refused.Add(1)
	w.Header().Set("Retry-After", "1")
	httpapi.Refuse(w, httpapi.Overloaded)
}

// expire answers a request whose client gave up before its handler started.
func (s *Shedder) expire(w http.ResponseWriter) {
	s.wasted.Add(1)
	httpapi.Refuse(w, httpapi.Expired)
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
	// Route is a method and a path with * for its identifiers; or "cpu" for the
	// wait for a processor; or "other" for the routes beyond the first 128.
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
