package registry

import (
	"time"

	"github.com/virga/virga/internal/timing"
)

// backoff returns the delay after the given number of consecutive failures.
func backoff(failures int) time.Duration {
	return timing.Backoff{First: 100 * time.Millisecond, Max: 1600 * time.Millisecond, Jitter: -0.5}.Delay(failures)
}
