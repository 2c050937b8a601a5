package kubernetes

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/virga/virga/internal/timing"
	"github.com/virga/virga/internal/transport/kubeapi"
)

const minPause, maxPause = 100 * time.Millisecond, 400 * time.Millisecond

// pauseAfter returns the pause after a list of that length is published. Each list costs
// its subscribers time in proportion to its length, so long ones are published less often.
func pauseAfter(length int) time.Duration {
	return min(max(minPause, time.Duration(length)*80*time.Microsecond), maxPause)
}

// A signal says that a mirror has changed. It has a buffer of one.
type signal chan struct{}

func (s signal) notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// serve calls publish after changes, until ctx ends. publish returns the length of its
// list, or false if a mirror has yet to be filled.
func (s signal) serve(ctx context.Context, publish func() (length int, ok bool)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s:
		}
		if length, ok := publish(); ok {
			timing.Sleep(ctx, pauseAfter(length))
		}
	}
}

// A mirror is a live copy of the objects that a query selects.
type mirror[T kubeapi.Item] struct {
	query kubeapi.Query
	stop  context.CancelFunc

	mu    sync.Mutex
	items map[string]T // by key; nil until the first list
}

// startMirror follows q in the group, which fails if the mirror loses contact.
func startMirror[T kubeapi.Item](ctx context.Context, group *errgroup.Group, r *Registry, q kubeapi.Query, changed signal) *mirror[T] {
	ctx, stop := context.WithCancel(ctx)
	m := &mirror[T]{query: q, stop: stop}
	group.Go(func() error {
		defer stop()
		for {
			switch err := m.follow(ctx, r.client, changed); {
			case errors.Is(ctx.Err(), context.Canceled):
				return nil
			case errors.Is(err, kubeapi.ErrExpired):
				timing.Sleep(ctx, minPause)
			default:
				return r.explain(err, q.Namespace)
			}
		}
	})
	return m
}

func (m *mirror[T]) follow(ctx context.Context, client *kubeapi.Client, changed signal) error {
	list, version, err := kubeapi.List[T](ctx, client, m.query)
	if err != nil {
		return err
	}
	items := make(map[string]T, len(list))
	for _, item := range list {
		items[item.Key()] = item
	}
	m.mu.Lock()
	m.items = items
	m.mu.Unlock()
	changed.notify()

	return kubeapi.Watch(ctx, client, m.query, version, func(item T, deleted bool) error {
		m.mu.Lock()
		defer m.mu.Unlock()
		if deleted {
			delete(m.items, item.Key())
		} else {
			m.items[item.Key()] = item
		}
		changed.notify()
		return nil
	})
}

// all returns the objects in the order of their keys, and whether they have been listed.
func (m *mirror[T]) all() (items []T, listed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(m.items)) {
		items = append(items, m.items[key])
	}
	return items, m.items != nil
}

// get returns the object with the key, or the zero value.
func (m *mirror[T]) get(key string) T {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.items[key]
}

func (m *mirror[T]) listed() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.items != nil
}
