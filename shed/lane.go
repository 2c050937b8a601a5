package shed

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A caller who leaves sooner than this has not been kept waiting.
	minPatience = 25 * time.Millisecond
	// No verdict rests on fewer requests, or on a shorter time.
	minRequests = 8
	minWindow   = 50 * time.Millisecond
	// A lane remembers its quickest pace for between one and two of these.
	paceMemory = time.Minute

	fewestAnswers, mostAnswers = 4, 32
)

// A lane is the requests that may be waiting for one thing: those of a route, or
// those in line for a processor.
type lane struct {
	name     string
	pureWait bool // its time is known to be a queue's, and none of it work
	inFlight atomic.Int64
	episode  atomic.Pointer[episode] // nil unless the lane is being shed

	answered atomic.Uint64
	answers  [mostAnswers]struct{ took, company atomic.Int64 } // the latest, by answered

	mu    sync.Mutex
	waste tally // since the window opened

	// The rest belongs to the tick.
	seen     uint64 // answered at the last tick
	lastUsed time.Duration
	excused  time.Duration // no episode starts before this
	pace     pace
	opened   time.Duration // the window
	useful   float64       // seconds spent on answers since then
	suspect  suspicion     // zero unless a recent window looked like overload
}

// A suspicion is what a second window has to bear out.
type suspicion struct {
	at       time.Duration
	inFlight int64
	patience time.Duration
}

// A visit is one request's stay in a lane.
type visit struct {
	lane    *lane
	episode *episode
	start   time.Duration
	company int64 // in flight when it came, itself included
}

// enter admits a request unless the lane is being shed and is full.
func (l *lane) enter(now time.Duration) (visit, bool) {
	e := l.episode.Load()
	if e == nil {
		return visit{l, nil, now, l.inFlight.Add(1)}, true
	}
	company, ok := e.admit(l.inFlight.Load())
	if ok {
		l.inFlight.Add(1)
		e.admissions.Add(1)
	}
	return visit{l, e, now, company}, ok
}

// refuses reports whether enter would refuse, and counts that as a refusal.
func (l *lane) refuses() bool {
	e := l.episode.Load()
	if e == nil {
		return false
	}
	_, ok := e.admit(l.inFlight.Load())
	if ok {
		e.inFlight.Add(-1)
	}
	return !ok
}

// overdue reports whether a request that has waited so long, and has not been
// started, should make way for fresher ones.
func (l *lane) overdue(wait time.Duration) bool {
	e := l.episode.Load()
	return e != nil && wait > 2*time.Duration(e.aim.Load())
}

func (v visit) leave() {
	v.lane.inFlight.Add(-1)
	if v.episode != nil {
		v.episode.inFlight.Add(-1)
	}
}

// record notes how long the visit took, and whether that was for nothing.
func (v visit) record(c caller, took time.Duration, wasted bool) {
	l := v.lane
	if wasted {
		if took = c.waited(took); took < minPatience {
			return
		}
		l.mu.Lock()
		l.waste.add(took)
		l.mu.Unlock()
	} else {
		slot := &l.answers[(l.answered.Add(1)-1)%mostAnswers]
		slot.took.Store(int64(took))
		slot.company.Store(v.company)
	}
	if v.episode != nil {
		v.episode.record(v, took, wasted)
	}
}

// A change is the start of an episode, or with no limit its end.
type change struct {
	route, reason string
	limit         int64
	patience      time.Duration
}

// Circumstances are what the whole server knows that bears on a lane.
type circumstances struct {
	// stalled means that the process has just been stopped for a while.
	stalled bool
	// starved is zero unless the processors are overloaded, and then the longest
	// wait that may be put down to them.
	starved time.Duration
}

// review starts, steers or ends the lane's episode.
func (l *lane) review(now time.Duration, given circumstances) (c change, changed bool) {
	answered, inFlight := l.answered.Load(), l.inFlight.Load()
	fresh := answered - l.seen
	if l.seen = answered; fresh > 0 || inFlight > 0 || l.lastUsed == 0 {
		l.lastUsed = now
	}
	if e := l.episode.Load(); e != nil {
		l.closeWindow(now)
		reason := e.review(now, inFlight)
		if reason == "" {
			return c, false
		}
		if e.unqueued > 0 {
			l.pace = pace{e.unqueued, e.unqueued, now}
		}
		l.episode.Store(nil)
		return change{route: l.name, reason: reason}, true
	}

	if fresh > 0 {
		latest := l.latest(max(int64(fresh), fewestAnswers))
		l.useful += float64(fresh) * latest.mean.Seconds()
		if answered >= fewestAnswers {
			l.pace.note(now, latest.median)
		}
	}
	e := l.judge(now, inFlight, given)
	if e == nil {
		return c, false
	}
	l.episode.Store(e)
	return change{route: l.name, limit: e.limit.Load(), patience: e.patience}, true
}

// judge returns an episode when two windows close together have shown overload.
func (l *lane) judge(now time.Duration, inFlight int64, given circumstances) *episode {
	l.mu.Lock()
	waste := l.waste
	l.mu.Unlock()
	before, useful := l.suspect, l.useful
	ripe := now-l.opened >= max(minWindow, before.patience/4)
	excused := given.stalled || now < l.excused || inFlight < minRequests && given.starved == 0
	wasteful := waste.count > 0 && waste.seconds >= useful
	if !excused && (!ripe || wasteful && waste.count < minRequests) {
		return nil
	}
	stale := l.opened-before.at > 2*before.patience
	l.closeWindow(now)
	if excused || stale {
		before, l.suspect = suspicion{}, suspicion{}
	}
	if excused || !wasteful {
		return nil
	}

	// Most of the lane's time was wasted. A queue that grows steadily answers about
	// a third as many as it holds while its wait trebles.
	latest, patience := l.latest(max(inFlight/4, fewestAnswers)), waste.typical()
	var rate float64 // how many a second get through, by Little's law
	var pace time.Duration
	switch {
	case !waste.outwaited(latest.median) && useful > 0:
		return nil
	case l.pureWait || patience < given.starved:
		rate = float64(inFlight) / 3 / patience.Seconds() // answers may be few, so guess low
	case l.queued(latest, waste):
		rate, pace = min(latest.company, float64(inFlight))/latest.mean.Seconds(), l.pace.best()
	default:
		return nil
	}
	if before.patience == 0 || inFlight < before.inFlight*3/4 { // a backlog that shrinks needs no help
		l.suspect = suspicion{now, inFlight, patience}
		return nil
	}
	l.suspect = suspicion{}
	return newEpisode(now, patience, pace, rate, inFlight)
}

// queued reports whether a queue would explain the waste. It would not if a few
// requests are stuck while the rest are quick, or if the work is simply slow.
func (l *lane) queued(latest sample, waste tally) bool {
	patience := waste.typical()
	return waste.outwaited(latest.median) && latest.quickest >= patience/3 &&
		l.pace.known() && min(latest.median, patience) >= 2*l.pace.best()
}

func (l *lane) closeWindow(now time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waste, l.useful, l.opened = tally{}, 0, now
}

// A sample sums up some answers.
type sample struct {
	quickest, median, mean time.Duration
	company                float64 // mean
}

// latest sums up the last n answers, or as many as are kept.
func (l *lane) latest(n int64) (s sample) {
	var space [mostAnswers]time.Duration
	times := space[:min(uint64(n), l.seen, mostAnswers)]
	if len(times) == 0 {
		return s
	}
	for i := range times {
		slot := &l.answers[(l.seen-1-uint64(i))%mostAnswers]
		times[i] = time.Duration(slot.took.Load())
		s.mean += times[i] / time.Duration(len(times))
		s.company += float64(slot.company.Load()) / float64(len(times))
	}
	slices.Sort(times)
	s.quickest, s.median = times[0], times[len(times)/2]
	return s
}

// A tally adds up waits.
type tally struct {
	count            int
	seconds, squares float64
}

func (t *tally) add(wait time.Duration) {
	t.count++
	t.seconds += wait.Seconds()
	t.squares += wait.Seconds() * wait.Seconds()
}

// typical weighs each wait by its length, so that a flood of short ones moves it
// little.
func (t tally) typical() time.Duration { return quotient(t.squares, t.seconds) }

// outwaited reports whether callers who gave up after these waits had waited
// about as long as an answer takes. Those who leave sooner would have left
// anyway, or are out to make trouble.
func (t tally) outwaited(answer time.Duration) bool { return t.typical() >= answer/5*4 }

func (t tally) mean() time.Duration { return quotient(t.seconds, float64(t.count)) }

func quotient(seconds, by float64) time.Duration {
	if by == 0 {
		return 0
	}
	return time.Duration(seconds / by * float64(time.Second))
}

// A pace is the quickest that a lane has lately been.
type pace struct {
	current, previous time.Duration // zero if unknown
	since             time.Duration
}

func (p *pace) note(now, took time.Duration) {
	took = max(took, 1)
	switch {
	case !p.known() || now-p.since > 2*paceMemory:
		*p = pace{took, took, now}
	case now-p.since > paceMemory:
		*p = pace{took, p.current, now}
	default:
		p.current = min(p.current, took)
	}
}

func (p *pace) known() bool         { return p.current > 0 }
func (p *pace) best() time.Duration { return min(p.current, p.previous) }
