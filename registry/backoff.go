package registry

import (
	"math/rand/v2"
	"time"
)

// backoff is the pause after so many failures in a row: 100 ms doubling to
// 1.6 s, less up to half, so that a fleet does not return in step.
func backoff(failures int) time.Duration {
	limit := 50 * time.Millisecond << min(failures, 5)
	return limit - rand.N(limit/2)
}
