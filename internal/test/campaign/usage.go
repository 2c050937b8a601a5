//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const usageMessage = "usage"

// A usage is what processes hold. The heap is measured after a collection.
type usage struct{ Goroutines, Sockets, HeapKiB int }

// slack is by how much each process may end above its start: a pooled connection
// or two with their goroutines, and the bounded records of recent trouble. The
// runtime also keeps a descriptor for each goroutine of its busiest moment, which
// for a gateway that thaws under this load comes to most of a megabyte.
var slack = usage{Goroutines: 6, Sockets: 2, HeapKiB: 3 << 10}

// idleFor is longer than any pool keeps an unused connection.
const idleFor = 150 * time.Second

// usages sums each part, because clients do not return to the node they left.
func (f *fleet) usages(ctx context.Context) (map[part]usage, error) {
	f.http.CloseIdleConnections()
	if err := sleep(ctx, 500*time.Millisecond); err != nil {
		return nil, err
	}
	sums := map[part]usage{}
	for _, m := range f.all(parts...) {
		if m.isConsul {
			continue
		}
		if err := m.signal(printUsage); err != nil {
			return nil, fmt.Errorf("%s: %w", m.name, err)
		}
		select {
		case u := <-m.usages:
			sum := sums[m.part]
			sums[m.part] = usage{sum.Goroutines + u.Goroutines, sum.Sockets + u.Sockets, sum.HeapKiB + u.HeapKiB}
		case <-time.After(maxWait):
			return nil, fmt.Errorf("%s does not report its usage", m.name)
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return sums, nil
}

// growth names the parts that hold more than they did.
func growth(before, after map[part]usage) (grown []part, err error) {
	for _, p := range parts {
		was, is, n := before[p], after[p], sizes[p]
		if is.Goroutines > was.Goroutines+n*slack.Goroutines || is.Sockets > was.Sockets+n*slack.Sockets || is.HeapKiB > was.HeapKiB+n*slack.HeapKiB {
			grown, err = append(grown, p), errors.Join(err, fmt.Errorf("%s went from %+v to %+v", p, was, is))
		}
	}
	return grown, err
}

// checkLeaks waits for an idle fleet to hold no more than before. If it does not, the
// log gets the goroutines of those at fault.
func (f *fleet) checkLeaks(ctx context.Context, before map[part]usage) (after map[part]usage, err error) {
	var grown []part
	_, err = await(ctx, idleFor, func() (err error) {
		if after, err = f.usages(ctx); err == nil {
			grown, err = growth(before, after)
		}
		return err
	})
	for _, m := range f.all(grown...) {
		_ = m.signal(printStacks)
		_ = sleep(ctx, 200*time.Millisecond)
	}
	return after, err
}
