package shed

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// An episode ends after this long with at most one refusal to so many
	// admissions. Chance alone brings a few.
	calmAfter, rareRefusals = 3 * time.Second, 20
	// It also ends after this many cuts in a row that shortened no wait. While
	// nothing at all is answered a limit loses nothing, so it gets more.
	maxIdleCuts, maxIdleCutsUnanswered = 2, 30
)

// Why an episode ended.
const (
	loadFell = "the load has fallen"
	noHelp   = "admitting less did not help"
)

// An episode is a time during which a lane is limited. It steers the limit so
// that an answer takes as long as its aim: by Little's law the two are in
// proportion for as long as there is a queue. If they prove not to be, there is
// none.
type episode struct {
	limit, aim atomic.Int64
	inFlight   atomic.Int64 // of those that it admitted
	// draining means that requests from before the episode count against the
	// limit. They stop counting once they stop ending: those left are streams.
	draining             atomic.Bool
	admissions, refusals atomic.Uint64

	mu      sync.Mutex
	cut     time.Duration // requests from before this say nothing about the limit
	answers tally
	waste   tally
	company int64 // summed over answers and waste

	// The rest belongs to the tick.
	patience, pace time.Duration
	opened         time.Duration // the window, at its first request's end
	heard          time.Duration // the last request's end, of any age
	calm           mark          // since when refusals have been rare
	refused        uint64        // refusals before the window
	backlog        int64
	backlogAt      time.Duration
	beforeCut      time.Duration // the wait that the last window's cut was to shorten
	idleCuts       int
	uncut          float64       // the limit before those cuts
	unqueued       time.Duration // how long an answer proved to take with no queue, if it did
}

// A mark is an episode's counts at one moment.
type mark struct {
	at                time.Duration
	admitted, refused uint64
}

func newEpisode(now, patience, pace time.Duration, rate float64, backlog int64) *episode {
	e := &episode{patience: patience, pace: pace, heard: now, calm: mark{at: now}, backlog: backlog, backlogAt: now, beforeCut: patience}
	aim := e.aimFor(patience)
	e.aim.Store(int64(aim))
	e.setLimit(rate * aim.Seconds())
	e.uncut = float64(e.limit.Load())
	e.draining.Store(true)
	return e
}

// aimFor leaves callers a wide margin, and yet keeps enough of a queue that
// whatever it waits for is never idle.
func (e *episode) aimFor(patience time.Duration) time.Duration {
	return max(patience/3, e.pace*3/2, minPatience)
}

func (e *episode) setLimit(limit float64) {
	e.limit.Store(int64(math.Ceil(min(max(limit, 1), math.MaxInt32))))
}

// admit takes a place, given how many requests the whole lane has, and returns
// how many then count against the limit.
func (e *episode) admit(all int64) (company int64, ok bool) {
	if company = e.inFlight.Add(1); e.draining.Load() {
		company = max(company, all+1)
	}
	if company > e.limit.Load() {
		e.inFlight.Add(-1)
		e.refusals.Add(1)
		return 0, false
	}
	return company, true
}

func (e *episode) record(v visit, took time.Duration, wasted bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if v.start < e.cut {
		return
	}
	if e.company += v.company; wasted {
		e.waste.add(took)
	} else {
		e.answers.add(took)
	}
}

// review steers the limit, and returns why the episode is over, if it is.
func (e *episode) review(now time.Duration, inFlight int64) (reason string) {
	admitted, refused := e.admissions.Load(), e.refusals.Load()
	if refused-e.calm.refused > (admitted-e.calm.admitted)/rareRefusals {
		e.calm = mark{now, admitted, refused}
	} else if now-e.calm.at >= calmAfter {
		return loadFell
	}
	if e.draining.Load() && now-e.backlogAt >= e.patience {
		backlog := inFlight - e.inFlight.Load()
		e.draining.Store(backlog > 0 && e.backlog-backlog > e.limit.Load()/4)
		e.backlog, e.backlogAt, e.heard = backlog, now, now
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	count, aim := e.answers.count+e.waste.count, time.Duration(e.aim.Load())
	if count == 0 {
		if e.opened = now; now-e.heard > calmAfter+2*e.patience {
			return noHelp // every place is held by a request that does not end
		}
		return ""
	}
	if age := now - e.opened; age < max(aim, minWindow) || count < minRequests && age < 2*e.patience {
		return ""
	}
	reason = e.steer(now, aim)
	e.answers, e.waste, e.company = tally{}, tally{}, 0
	e.opened, e.heard, e.refused = now, now, refused
	return reason
}

// steer acts on one window.
func (e *episode) steer(now, aim time.Duration) (reason string) {
	wait, limit := max(e.answers.mean(), 1), float64(e.limit.Load())
	company := float64(e.company) / float64(e.answers.count+e.waste.count)
	wasting := e.waste.seconds > e.answers.seconds/4 && e.waste.outwaited(wait)
	if wasting {
		wait = e.waste.typical()
		e.patience, e.pace = min(e.patience, wait), min(e.pace, wait/2)
		aim = e.aimFor(e.patience)
		e.aim.Store(int64(aim))
	}
	if !wasting && wait <= aim*5/4 {
		if e.beforeCut, e.idleCuts = 0, 0; wait < aim && e.refused != e.refusals.Load() {
			e.setLimit(min(max(company*float64(aim)/float64(wait), limit), 2*limit))
		}
		return ""
	}

	if e.idleCuts++; e.beforeCut == 0 || wait < e.beforeCut*9/10 {
		e.idleCuts, e.uncut = 0, limit
	}
	if e.idleCuts < maxIdleCuts || e.answers.count == 0 && e.idleCuts < maxIdleCutsUnanswered {
		e.setLimit(min(limit, company) * min(max(float64(aim)/float64(wait), 1.0/3), 0.8))
		e.cut, e.beforeCut = now, wait
		return ""
	}

	// There is no queue: the work itself has become slower.
	if e.unqueued = e.answers.mean(); wasting {
		return noHelp
	}
	e.pace, e.patience = wait, max(e.patience, wait)
	e.aim.Store(int64(e.aimFor(e.patience)))
	e.setLimit(e.uncut)
	e.beforeCut, e.idleCuts = 0, 0
	return ""
}
