package timing_test

import (
	"math"
	"testing"
	"time"

	"github.com/virga/virga/internal/timing"
)

func TestBackoffStaysInRangeAndIsSpread(t *testing.T) {
	const s = time.Second
	for _, c := range []struct {
		backoff   timing.Backoff
		failures  int
		low, high time.Duration
	}{
		{timing.Backoff{First: s, Max: 10 * s}, 0, 0, 0},
		{timing.Backoff{First: s, Max: 10 * s}, 1, s, s},
		{timing.Backoff{First: s, Max: 10 * s}, 4, 8 * s, 8 * s},
		{timing.Backoff{First: s, Max: 10 * s}, math.MaxInt, 10 * s, 10 * s},
		{timing.Backoff{Max: 10 * s}, math.MaxInt, 0, 0},
		{timing.Backoff{First: 4 * s, Max: 10 * s, Multiplier: 1.5}, 3, 9 * s, 9 * s},
		{timing.Backoff{First: s, Max: 10 * s, Jitter: -0.5}, 9, 5 * s, 10 * s},
		{timing.Backoff{First: s, Max: 10 * s, Jitter: 0.5}, 4, 8 * s, 10 * s},
		{timing.Backoff{First: s, Max: math.MaxInt64, Jitter: 0.5}, 99, math.MaxInt64, math.MaxInt64},
	} {
		low, high := time.Duration(math.MaxInt64), time.Duration(0)
		for range 1000 {
			delay := c.backoff.Delay(c.failures)
			low, high = min(low, delay), max(high, delay)
		}
		if low < c.low || high > c.high || high-low < (c.high-c.low)/2 {
			t.Errorf("%+v after %d failures: %v to %v, want %v to %v", c.backoff, c.failures, low, high, c.low, c.high)
		}
	}
}
