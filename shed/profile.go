package shed

import (
	"math"
	"math/bits"
	"time"
)

const (
	// A profile has one slot for each concurrency up to 64. Above that it has 32
	// slots for each doubling, and concurrencies above 130,000 share the last.
	slotBits     = 5
	profileSlots = 13 << slotBits

	// Each band of a queue's profile has at least this many samples.
	minBandSamples = 3
	// The share of pairs from two neighboring bands that must be in order, for
	// large bands and for small ones.
	minOrderedLarge, minOrderedSmall = 0.8, 0.95
)

// A sample is the outcome of one request.
type sample struct {
	start, duration time.Duration
	concurrency     int32 // requests in flight when it arrived, itself included
	abandoned       bool  // its client gave up
}

// A profile shows how the duration of a request depends on the concurrency at its
// arrival. It holds the latest sample for each concurrency.
//
// The number in flight rises by one at a time, so on its way up it replaces every
// sample that it passes. Old samples therefore need no expiry.
type profile [profileSlots]sample

func slot(concurrency int32) int {
	shift := max(bits.Len32(uint32(concurrency))-slotBits-1, 0)
	return min(shift<<slotBits+int(concurrency>>shift), profileSlots-1)
}

// add keeps the request that arrived last. Keeping the one that finished last
// would favor long requests wherever many share a slot.
func (p *profile) add(s sample) {
	if old := &p[slot(s.concurrency)]; s.start >= old.start {
		*old = s
	}
}

// A bottleneck is an estimate of what requests are queueing for.
type bottleneck struct {
	capacity    float64       // requests per second
	serviceTime time.Duration // of a request that does not wait; zero if unknown
}

// findQueue reports whether the profile, up to the given concurrency, is that of
// a queue that has grown past its clients' timeout.
//
// In a queue, the duration follows from the concurrency. Requests that took under
// half of the timeout found the fewest in flight, slower ones found more, and
// those that ran out of time found the most. When requests wait independently, as
// streams and long polls do, these three bands are mixed. A sudden slowdown
// separates two of them, but not all three.
func (p *profile) findQueue(timeout time.Duration, upTo int32) (bottleneck, bool) {
	var fast, slow, late band
	var unloaded durations
	for _, s := range p[:slot(upTo)+1] {
		switch {
		case s.concurrency == 0: // an empty slot
		case s.duration >= timeout || s.abandoned && s.duration >= timeout/5*4:
			late.add(s, slow.count)
		case s.abandoned: // too soon to show how long it would have taken
		case s.duration > timeout/2:
			slow.add(s, fast.count)
		case s.duration > timeout/8: // quicker ones may have bypassed the queue
			fast.add(s, 0)
		}
		if s.concurrency > 0 && !s.abandoned && unloaded.count < minBandSamples {
			unloaded.add(s.duration)
		}
	}
	if !slow.follows(fast) || !late.follows(slow) {
		return bottleneck{}, false
	}
	// Little's law gives the capacity. The slope between the bands is the better
	// estimate if some requests in flight, such as streams, are not in the queue.
	slope := (slow.concurrency() - fast.concurrency()) / (slow.mean() - fast.mean()).Seconds()
	return bottleneck{min(slope, slow.concurrency()/slow.mean().Seconds()), min(unloaded.mean(), timeout/2)}, true
}

// A band sums up the samples of a profile that are in one range of durations.
type band struct {
	durations
	concurrencies int64
	ordered       int // pairs in which a sample of the next faster band has the lower concurrency
}

// add takes samples by rising concurrency, with the size of the next faster band so far.
func (b *band) add(s sample, faster int) {
	b.durations.add(s.duration)
	b.concurrencies += int64(s.concurrency)
	b.ordered += faster
}

func (b *band) concurrency() float64 { return float64(b.concurrencies) / float64(b.count) }

// follows reports whether b lies at higher concurrencies than the next faster band.
// It is the Mann-Whitney U test: by chance half of the pairs would be in order, and
// the share must exceed that by three standard deviations.
func (b *band) follows(faster band) bool {
	if min(b.count, faster.count) < minBandSamples {
		return false
	}
	pairs := float64(b.count * faster.count)
	deviation := math.Sqrt(float64(b.count+faster.count+1) / 12 / pairs)
	return float64(b.ordered)/pairs >= min(max(0.5+3*deviation, minOrderedLarge), minOrderedSmall)
}
