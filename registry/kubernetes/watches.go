package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/virga/virga/registry"
)

// idleTime is how long a watch outlives its last caller, who usually returns at once.
const idleTime = 2 * time.Second

var errInterrupted = errors.New("kubernetes: the watch was interrupted")

// watches turns streams from the API server into the blocking calls of package
// registry. It runs one stream for each key that is being asked for.
type watches[T any] struct {
	follow  func(ctx context.Context, key string, publish func([]T)) error
	ctx     context.Context // ends with close
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	byKey   map[string]*watch[T]
	version registry.Version // the latest that any watch was given
}

// A watch is the state of one stream. The mutex of watches guards it.
type watch[T any] struct {
	stop    context.CancelFunc
	callers int
	idle    *time.Timer

	// Versions up to before belong to earlier watches of the key.
	before, version registry.Version
	items           []T
	err             error         // why it has ended
	changed         chan struct{} // closed and replaced at each change
}

func newWatches[T any](follow func(context.Context, string, func([]T)) error) *watches[T] {
	ctx, cancel := context.WithCancel(context.Background())
	return &watches[T]{follow: follow, ctx: ctx, cancel: cancel, byKey: map[string]*watch[T]{}}
}

func (ws *watches[T]) close() {
	ws.mu.Lock()
	ws.cancel()
	ws.mu.Unlock()
	ws.running.Wait()
}

// await has the contract of [registry.Watcher.Watch].
func (ws *watches[T]) await(ctx context.Context, key string, since registry.Version) ([]T, registry.Version, error) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w := ws.byKey[key]
	switch {
	case ws.ctx.Err() != nil:
		return nil, 0, registry.ErrClosed
	case since == 0 && (w == nil || w.err != nil):
		w = ws.start(key)
	case since != 0 && (w == nil || since <= w.before):
		return nil, 0, errInterrupted
	}
	w.callers++
	defer func() {
		w.callers--
		w.idle.Reset(idleTime)
	}()
	for w.err == nil && w.version <= since && ctx.Err() == nil {
		changed := w.changed
		ws.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		ws.mu.Lock()
	}
	if err := cmp.Or(ctx.Err(), w.err); err != nil {
		return nil, 0, err
	}
	return w.items, w.version, nil
}

// start replaces the watch of key. The caller holds ws.mu.
func (ws *watches[T]) start(key string) *watch[T] {
	ctx, stop := context.WithCancel(ws.ctx)
	w := &watch[T]{stop: stop, before: ws.version, changed: make(chan struct{})}
	ws.byKey[key] = w
	w.idle = time.AfterFunc(idleTime, func() { ws.dropIfIdle(key, w) })
	update := func(items []T, err error) {
		ws.mu.Lock()
		defer ws.mu.Unlock()
		ws.version++
		w.items, w.err, w.version = items, err, ws.version
		close(w.changed)
		w.changed = make(chan struct{})
	}
	ws.running.Go(func() {
		defer stop()
		err := ws.follow(ctx, key, func(items []T) { update(items, nil) })
		update(nil, cmp.Or(err, registry.ErrClosed))
	})
	return w
}

func (ws *watches[T]) dropIfIdle(key string, w *watch[T]) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if w.callers == 0 && ws.byKey[key] == w {
		w.stop()
		delete(ws.byKey, key)
	}
}
