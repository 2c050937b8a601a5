package call

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/virga/virga/internal/call/budget"
	"github.com/virga/virga/internal/timing"
	"github.com/virga/virga/lb"
	"github.com/virga/virga/registry"
)

// ErrNoSource means that a service has no way to find instances.
var ErrNoSource = fmt.Errorf("%w: the service has no server list, and no registry is in use", lb.ErrNoInstance)

// A Target is the state that all calls to one service share. It is safe for
// concurrent use.
type Target struct {
	Balancer    *lb.Balancer
	RouteErrors RouteErrors
	// Retries and Hedges count those that were made, and Denied those that the
	// budget did not allow.
	Retries, Hedges, Denied atomic.Uint64

	budget    *budget.Budget
	latencies latencies
	probes    singleflight.Group
}

// Settings are those of a service at one time. Package client documents and
// validates them.
type Settings struct {
	// Subscription is nil unless the instances come from a registry. Listed is the
	// number of instances that the configuration lists.
	Subscription *registry.Subscription
	Listed       int
	// Alone means that there can be no more than one instance.
	Alone bool
	// Await, if set, is called when there is no instance although the registry has
	// answered or failed. It may wait for one to be added, until its context ends.
	Await func(context.Context)

	ConnectTimeout, ReadTimeout  time.Duration
	SameInstance, NextInstance   int
	Backoff, MaxBackoff          time.Duration
	BudgetPercent, BudgetMinimum int
	// Wait, if set, takes the place of Backoff. It gives the time from the end of the
	// nth attempt to the start of the next, whichever instance that goes to. MaxBackoff
	// must be no shorter.
	Wait func(n int) time.Duration

	Hedge           bool
	HedgeDelay      time.Duration
	HedgePercentile float64
}

// NewTarget returns a Target that picks its instances from b.
func NewTarget(b *lb.Balancer) *Target {
	return &Target{Balancer: b, budget: budget.New()}
}

// HedgeDelay returns how long a first attempt runs alone, or zero if calls are not
// being hedged.
func (t *Target) HedgeDelay(s *Settings) time.Duration {
	if !s.Hedge {
		return 0
	}
	return cmp.Or(s.HedgeDelay, t.latencies.percentile())
}

// ProbeTimeout is how long an instance has to answer a probe, and the least time
// between two probes of it.
const ProbeTimeout = 500 * time.Millisecond

// Stopped tells an instance that has stopped from one that is slow. It watches the
// instance of pick for up to [ProbeTimeout], and reports whether it answered neither
// a probe nor any call. It returns false if ctx ends first. Concurrent callers
// share one probe.
func (t *Target) Stopped(ctx context.Context, pick lb.Pick, p Protocol) bool {
	stopped := t.probes.DoChan(pick.Addr(), func() (any, error) {
		start := time.Now()
		if pick.Silence() >= ProbeTimeout && !p.Probe(pick) {
			return pick.Silence() >= time.Since(start), nil
		}
		timing.Sleep(ctx, ProbeTimeout-time.Since(start))
		return false, nil
	})
	select {
	case result := <-stopped:
		return result.Val.(bool)
	case <-ctx.Done():
		return false
	}
}

// AwaitRegistry waits for a subscription's first answer.
func AwaitRegistry(ctx context.Context, sub *registry.Subscription, timeout time.Duration) error {
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	switch err := sub.Wait(bounded); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case bounded.Err() != nil:
		return fmt.Errorf("%w: the registry has not answered yet", lb.ErrNoInstance)
	default:
		return fmt.Errorf("%w: the registry failed: %v", lb.ErrNoInstance, err) //nolint:errorlint // its timeouts are not the call's
	}
}
