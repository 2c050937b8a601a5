// Package shed is HTTP middleware that keeps an overloaded server useful. It
// has nothing to tune.
//
// A server that is sent more than it can do builds a queue, and once the wait
// passes its callers' patience it works only on answers that nobody gets. A
// [Shedder] refuses nothing until it sees just that: a route that used to be
// quick now answers everyone slowly, and most of its time goes to callers who
// give up. It then admits as many requests at once as keeps the wait to a third
// of their patience, and refuses the rest with 503, Retry-After and
// [httpapi.Overloaded]. It stops when the load falls, or if admitting less turns
// out not to help.
//
// Routes are told apart by method and path, and each is judged alone. The wait
// for a processor, which all of them share, is judged in the same way.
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
	tickEvery = 25 * time.Millisecond
	// The clock stops after this long with no request.
	restAfter = time.Second
	resting   = 0
	// A tick this late means that the process was stopped, and what it finds on
	// waking says nothing about its load.
	stalledAfter = 250 * time.Millisecond
	maxGrace     = time.Second
)

// Options holds the collaborators of a [Shedder].
type Options struct {
	// Logger is told when shedding starts and stops. Nil is silent.
	Logger *slog.Logger
}

// A Shedder watches the requests of one server. It is safe for concurrent use,
// and needs no closing: its only timer stops a second after the last request.
type Shedder struct {
	log    *slog.Logger
	epoch  time.Time
	routes routes
	cpu    cpu

	refused, wasted atomic.Uint64

	stirred atomic.Bool  // a request has come or gone since the last tick
	due     atomic.Int64 // the time of the next, or resting

	mu              sync.Mutex // held by a tick
	timer           *time.Timer
	lastStir, grace time.Duration
}

// New returns a Shedder that refuses nothing yet.
func New(opts Options) *Shedder {
	s := &Shedder{log: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)), epoch: time.Now()}
	s.timer = time.AfterFunc(time.Hour, s.tick)
	s.timer.Stop()
	s.routes.init()
	s.cpu.init(goScheduler{}, runtime.GOMAXPROCS(0))
	return s
}

// Wrap returns next behind the Shedder. Whatever must always answer, such as a
// health check, belongs outside it.
//
// A caller has given up when its request's context ends, or when the time in its
// [httpapi.TimeoutHeader] has passed. Put [httpapi.Deadline] outside, so that
// a download which began in time is not taken for a late answer.
func (s *Shedder) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := caller{request: r, route: s.routes.find(r), arrived: s.now()}
		s.stir(c.arrived)
		if c.told, _ = httpapi.Timeout(r.Header); c.told > 0 {
			deadline, ok := r.Context().Deadline()
			c.timed = ok && deadline.Sub(s.epoch) <= c.arrived+c.told
		}
		if s.cpu.queueing.Load() {
			s.queue(w, c, next)
		} else {
			s.serve(w, c, c.arrived, next)
		}
	})
}

// A caller is whoever waits for the answer to a request.
type caller struct {
	request *http.Request
	route   *lane
	arrived time.Duration
	told    time.Duration // zero if it named no deadline
	timed   bool          // the context has a deadline, and so knows better than told
	hungUp  bool          // though the context may not know yet
}

// gone reports whether the caller has stopped waiting.
func (c caller) gone(now time.Duration) bool {
	return c.hungUp || c.request.Context().Err() != nil || !c.timed && c.told > 0 && now-c.arrived >= c.told
}

// waited returns how much of took the caller can have sat through.
func (c caller) waited(took time.Duration) time.Duration {
	if c.told > 0 {
		return min(took, c.told)
	}
	return took
}

// serve runs next if the request's route has room, and reports whether the work
// was wasted.
func (s *Shedder) serve(w http.ResponseWriter, c caller, now time.Duration, next http.Handler) (wasted bool) {
	v, ok := c.route.enter(now)
	if !ok {
		s.refuse(w)
		return false
	}
	defer v.leave()
	next.ServeHTTP(w, c.request)

	end := s.now()
	looked := s.cpu.look(&c)
	wasted = c.gone(end)
	if looked {
		s.cpu.saw(c, wasted)
	}
	if wasted {
		s.wasted.Add(1)
	}
	// Waste is put down to whichever took longer, the handler or the wait for it.
	if !wasted {
		v.record(c, end-now, false)
	} else if end-now >= now-c.arrived {
		v.record(c, end-c.arrived, true)
	}
	s.stir(end)
	return wasted
}

// queue is serve after a wait for the processor.
func (s *Shedder) queue(w http.ResponseWriter, c caller, next http.Handler) {
	if c.route.refuses() {
		s.refuse(w)
		return
	}
	v, ok := s.cpu.lane.enter(c.arrived)
	if !ok {
		s.refuse(w)
		return
	}
	s.cpu.turnstile.pass(c.request.Context())
	v.leave()
	c.ask()

	now := s.now()
	wait := now - c.arrived
	switch {
	case c.gone(now):
		s.wasted.Add(1)
		v.record(c, wait, true)
		httpapi.Refuse(w, httpapi.Expired)
	case v.lane.overdue(wait):
		s.refuse(w)
	default:
		if wasted := s.serve(w, c, now, next); !wasted || s.now()-now < wait {
			v.record(c, wait, wasted)
		}
	}
}

func (s *Shedder) refuse(w http.ResponseWriter) {
	s.refused.Add(1)
	w.Header().Set("Retry-After", "1")
	httpapi.Refuse(w, httpapi.Overloaded)
}

func (s *Shedder) now() time.Duration { return time.Since(s.epoch) }

// stir keeps the clock going: it wakes it from rest, and stands in for a timer
// that is itself stuck in the scheduler's queue.
func (s *Shedder) stir(now time.Duration) {
	if !s.stirred.Load() {
		s.stirred.Store(true)
	}
	if due := time.Duration(s.due.Load()); due == resting || now > due+tickEvery {
		s.tick()
	}
}

// tick makes every decision, so that a request has only to count itself.
func (s *Shedder) tick() {
	for _, c := range s.review() {
		if c.limit > 0 {
			s.log.Warn("overloaded: shedding load", "route", c.route, "limit", c.limit, "patience", c.patience.Round(time.Millisecond))
		} else {
			s.log.Info("no longer shedding load", "route", c.route, "reason", c.reason)
		}
	}
}

func (s *Shedder) review() (changes []change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, due := s.now(), time.Duration(s.due.Load())
	if now < due {
		return nil
	}
	if late := now - due; due != resting && late >= stalledAfter {
		s.grace = now + min(late, maxGrace)
	}
	if s.stirred.Swap(false) {
		s.lastStir = now
	}

	given, limited := circumstances{stalled: now < s.grace}, false
	if e := s.cpu.lane.episode.Load(); e != nil {
		// A handler that is preempted goes on waiting after the turnstile.
		given.starved = 4 * e.patience
	}
	for l := range s.lanes {
		if c, changed := l.review(now, given); changed {
			changes = append(changes, c)
		}
		limited = limited || l.episode.Load() != nil
	}
	s.routes.sweep(now)
	s.cpu.review(now, s.now)

	if limited || s.cpu.queueing.Load() || now-s.lastStir < restAfter {
		s.due.Store(int64(now + tickEvery))
		s.timer.Reset(tickEvery)
	} else {
		s.due.Store(resting)
	}
	return changes
}

func (s *Shedder) lanes(yield func(*lane) bool) {
	if !yield(&s.cpu.lane) || !yield(&s.routes.others) {
		return
	}
	for _, l := range *s.routes.known.Load() {
		if !yield(l) {
			return
		}
	}
}

// Stats is a snapshot of a [Shedder].
type Stats struct {
	// Refused counts the requests that were refused as overloaded, and Wasted
	// those that were let in and whose callers gave up, since the start.
	Refused, Wasted uint64
	// Limits lists what is being shed now, sorted by route. It is empty on a
	// healthy server.
	Limits []Limit
}

// A Limit is how many requests a route may have in hand at once.
type Limit struct {
	// Route is a method and a path with * for its identifiers; or "cpu" for the
	// wait for a processor; or "other" for the routes beyond the first 128.
	Route           string
	Limit, InFlight int
}

// Stats returns the counts so far, and the limits in force.
func (s *Shedder) Stats() Stats {
	stats := Stats{Refused: s.refused.Load(), Wasted: s.wasted.Load()}
	for l := range s.lanes {
		if e := l.episode.Load(); e != nil {
			stats.Limits = append(stats.Limits, Limit{l.name, int(e.limit.Load()), int(l.inFlight.Load())})
		}
	}
	slices.SortFunc(stats.Limits, func(a, b Limit) int { return cmp.Compare(a.Route, b.Route) })
	return stats
}
