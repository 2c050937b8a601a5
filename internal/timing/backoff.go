package timing

import (
	"cmp"
	"math"
	"math/rand/v2"
	"time"
)

// A Backoff gives the delays between retries, which grow exponentially.
type Backoff struct {
	// First is the delay after one failure. No delay is longer than Max.
	First, Max time.Duration
	// Multiplier is the growth after each further failure. Zero means 2.
	Multiplier float64
	// Jitter is the fraction given to [Jitter] for each delay. A negative one also
	// spreads the delays that have reached Max.
	Jitter float64
}

// Delay returns the time to wait after the given number of consecutive failures.
// It is zero if there were none.
func (b Backoff) Delay(failures int) time.Duration {
	if failures <= 0 || b.First <= 0 {
		return 0
	}
	delay := b.Max
	if grown := float64(b.First) * math.Pow(cmp.Or(b.Multiplier, 2), float64(failures-1)); grown < float64(b.Max) {
		delay = time.Duration(grown)
	}
	return delay + min(Jitter(delay, b.Jitter)-delay, b.Max-delay)
}

// Jitter lengthens d by a random amount, up to the given fraction of it, or
// shortens d if the fraction is negative. This keeps clients that failed together
// from retrying together.
func Jitter(d time.Duration, fraction float64) time.Duration {
	return d + time.Duration(float64(d)*fraction*rand.Float64())
}
