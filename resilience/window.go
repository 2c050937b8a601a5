package resilience

import "time"

const (
	defaultWindow  = 10 * time.Second
	defaultBuckets = 10
)

// An instant is a reading of the monotonic clock, which costs half as much as
// time.Now. It is always positive: the epoch lies far enough back to precede
// the fake time of a synctest bubble.
type instant = time.Duration

var epoch = time.Now().Add(-60 * MaxDuration)

func clock() instant { return time.Since(epoch) }

type bucket[B any] interface {
	*B
	Add(other *B)
}

// window is a ring of buckets that covers the recent past. Its owner locks it.
type window[B any, P bucket[B]] struct {
	buckets []B
	width   time.Duration
	head    int
	headEnd instant
}

// resize changes the shape of the window and keeps what it holds.
func (w *window[B, P]) resize(now instant, length time.Duration, buckets int) {
	width := max(length/time.Duration(buckets), 1)
	if width == w.width && buckets == len(w.buckets) {
		return
	}
	next := window[B, P]{buckets: make([]B, buckets), width: width, headEnd: now + width}
	if w.buckets != nil {
		w.at(now)
		for i := range w.buckets {
			age := time.Duration(i) * w.width
			if back := age / width; back < time.Duration(buckets) {
				old := &w.buckets[(w.head-i+len(w.buckets))%len(w.buckets)]
				P(&next.buckets[(buckets-int(back))%buckets]).Add(old)
			}
		}
	}
	*w = next
}

// at returns the current bucket.
func (w *window[B, P]) at(now instant) *B {
	if now >= w.headEnd {
		w.advance(now)
	}
	return &w.buckets[w.head]
}

func (w *window[B, P]) advance(now instant) {
	steps := (now-w.headEnd)/w.width + 1
	w.headEnd += steps * w.width
	for range min(steps, time.Duration(len(w.buckets))) {
		w.head = (w.head + 1) % len(w.buckets)
		clear(w.buckets[w.head : w.head+1])
	}
}

// sum adds every bucket to total.
func (w *window[B, P]) sum(now instant, total P) {
	w.at(now)
	for i := range w.buckets {
		total.Add(&w.buckets[i])
	}
}
