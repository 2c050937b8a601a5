package shed

import "time"

// A window sums up the requests that finished in one period.
type window struct {
	opened              time.Duration
	answered, abandoned durations
	concurrencies       int64 // the sum over all of them
	maxAbandoned        int32 // the highest concurrency of an abandoned one
}

func (w *window) add(s sample) {
	w.concurrencies += int64(s.concurrency)
	if s.abandoned {
		w.abandoned.add(s.duration)
		w.maxAbandoned = max(w.maxAbandoned, s.concurrency)
	} else {
		w.answered.add(s.duration)
	}
}

func (w *window) count() int { return w.answered.count + w.abandoned.count }

// concurrency returns the mean number in flight that the requests found.
func (w *window) concurrency() float64 { return float64(w.concurrencies) / float64(w.count()) }

// timeout estimates how long clients wait before they give up.
func (w *window) timeout() time.Duration { return w.abandoned.weightedMean() }

// timedOut reports whether the clients that gave up had waited about as long as a
// response takes. A client that leaves much sooner is no evidence of overload.
func (w *window) timedOut() bool { return w.timeout() >= w.answered.mean()/5*4 }

// bypassed reports whether many requests were answered quickly while the others
// timed out. A limit would refuse more of the former than it would save of the latter.
func (w *window) bypassed() bool {
	return w.answered.count > w.abandoned.count/4 && w.answered.mean() < w.timeout()/2
}

// durations accumulates the means of some durations.
type durations struct {
	count            int
	seconds, squares float64
}

func (d *durations) add(duration time.Duration) {
	seconds := duration.Seconds()
	d.count++
	d.seconds += seconds
	d.squares += seconds * seconds
}

func (d *durations) mean() time.Duration { return quotient(d.seconds, float64(d.count)) }

// weightedMean weighs each duration by its length, so that many short ones change
// it little.
func (d *durations) weightedMean() time.Duration { return quotient(d.squares, d.seconds) }

func quotient(seconds, by float64) time.Duration {
	if by == 0 {
		return 0
	}
	return time.Duration(seconds / by * float64(time.Second))
}
