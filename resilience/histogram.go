package resilience

import (
	"math"
	"math/bits"
)

// Each power of two is split into 1<<subBits bins, so the middle of a bin is
// within about 6% of any value in it. The last bin takes all above 2^32.
const (
	subBits = 3
	bins    = (32 - subBits + 1) << subBits
)

// histogram summarises non-negative values in constant space.
type histogram struct {
	count, sum, least, most int64
	bins                    [bins]uint32
}

func (h *histogram) observe(v int64) {
	if h.count == 0 || v < h.least {
		h.least = v
	}
	h.most = max(h.most, v)
	h.count++
	h.sum += v
	shift := max(bits.Len64(uint64(v))-subBits-1, 0)
	h.bins[min(shift<<subBits+int(v>>shift), bins-1)]++
}

func (h *histogram) Add(other *histogram) {
	if other.count == 0 {
		return
	}
	if h.count == 0 || other.least < h.least {
		h.least = other.least
	}
	h.most = max(h.most, other.most)
	h.count += other.count
	h.sum += other.sum
	for i, n := range &other.bins {
		h.bins[i] += n
	}
}

func (h *histogram) percentile(p float64) int64 {
	rank := int64(math.Ceil(p / 100 * float64(h.count)))
	if rank <= 1 {
		return h.least
	}
	if rank < h.count {
		for i, n := range &h.bins {
			rank -= int64(n)
			if rank <= 0 {
				shift := max(i>>subBits-1, 0)
				middle := int64(i-shift<<subBits)<<shift + int64(1)<<shift/2
				return min(max(middle, h.least), h.most)
			}
		}
	}
	return h.most
}

// Distribution summarises recent values. Mean, Min and Max are exact, and the
// percentiles are within about 6%.
type Distribution[N ~int | ~int64] struct {
	Mean, Min, P25, P50, P75, P90, P95, P99, P995, Max N
}

func distribution[N ~int | ~int64](h *histogram, unit N) Distribution[N] {
	at := func(p float64) N { return N(h.percentile(p)) * unit }
	return Distribution[N]{
		Mean: N(h.sum/max(h.count, 1)) * unit,
		Min:  at(0), P25: at(25), P50: at(50), P75: at(75), P90: at(90),
		P95: at(95), P99: at(99), P995: at(99.5), Max: at(100),
	}
}
