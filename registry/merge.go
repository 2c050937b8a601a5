package registry

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"
)

// mergeWait is how long a first list waits for the slower registries, if another
// has something to offer.
const mergeWait = 250 * time.Millisecond

// A member is one of a cache's registries.
type member struct {
	Watcher
	outages outages
}

// followAll keeps the feed's state equal to the merged lists of its registries until ctx
// ends. Each has a feed of its own, so the outage of one changes nothing about the others.
func (f *feed[T]) followAll(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	reported := make(chan struct{}, 1)
	var parts []*feed[T]
	for _, m := range f.members {
		src := f.source
		src.members, src.changed = []*member{m}, nil
		part := newFeed(f.key, src, f.opts)
		part.reported = func() {
			select {
			case reported <- struct{}{}:
			default:
			}
		}
		parts = append(parts, part)
		running.Go(func() { part.follow(ctx) })
	}
	for timeout := time.After(mergeWait); ; {
		select {
		case <-ctx.Done():
			return
		case <-timeout:
			timeout = nil
		case <-reported:
		}
		f.combine(parts, timeout != nil)
	}
}

// combine publishes what the parts know. mayWait means that the first list may still
// wait for all of them.
func (f *feed[T]) combine(parts []*feed[T], mayWait bool) {
	var (
		lists   [][]T
		errs    []error
		pending bool
	)
	for _, part := range parts {
		state := part.state.Load()
		lists = append(lists, state.items)
		if err := part.failure.Load(); err != nil {
			errs = append(errs, *err)
		} else if !state.known {
			pending = true
		}
	}
	items, err := f.merge(lists), errors.Join(errs...)
	if err != nil {
		f.failure.Store(&err)
	} else {
		f.failure.Store(nil)
	}
	switch known := f.state.Load().known; {
	case !known && pending && (mayWait || len(items) == 0):
	case !known && len(items) == 0 && err != nil: // the registry that failed may have some
		f.publish(feedState[T]{err: err})
	default:
		f.accept(items)
	}
}

func mergeNames(lists [][]string) []string {
	all := slices.Concat(lists...)
	slices.Sort(all)
	return slices.Compact(all)
}

// mergeInstances makes one instance of those that several registries have at an address.
func mergeInstances(lists [][]Instance) (all []Instance) {
	type address struct {
		host string
		port int
	}
	position := map[address]int{}
	for _, list := range lists {
		earlier := len(all)
		for _, inst := range list {
			at := address{inst.Host, inst.Port}
			if i, seen := position[at]; !seen || i >= earlier {
				position[at], all = len(all), append(all, inst)
			} else {
				all[i] = mergeInstance(all[i], inst)
			}
		}
	}
	return all
}

// mergeInstance adds to first what only the other says. A registry may be late to learn
// that an instance is stopping, so any other status replaces Up.
func mergeInstance(first, other Instance) Instance {
	if first.Status == Up {
		first.Status = other.Status
	}
	first.Zone, first.Weight = cmp.Or(first.Zone, other.Zone), cmp.Or(first.Weight, other.Weight)
	if len(other.Metadata) > 0 {
		metadata := maps.Clone(other.Metadata)
		maps.Copy(metadata, first.Metadata)
		first.Metadata = metadata
	}
	return first
}
