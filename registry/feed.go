package registry

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/virga/virga/internal/timing"
)

// A registry that answers at once with no change, again and again, is asked only
// every idlePause once it has done so idleBurst times.
const (
	idleBurst = 5
	idlePause = 250 * time.Millisecond
)

// A source describes one kind of list that a registry can be asked for.
type source[T any] struct {
	members []*member // the registries to ask
	fetch   func(context.Context, Watcher, Version) ([]T, Version, error)
	merge   func(lists [][]T) []T
	id      func(T) string
	equal   func(a, b T) bool
	// trusted reports whether a list that was fetched after an outage can be taken as
	// complete. now and before are its lengths after and before the outage.
	trusted func(now, before int) bool
	changed func(key string, items []T) // may be nil
}

// A feedState is one immutable answer.
type feedState[T any] struct {
	known      bool
	items      []T
	err        error // only while nothing is known
	superseded chan struct{}
}

// A feed follows one list in the registry.
type feed[T any] struct {
	source[T]
	key    string
	opts   CacheOptions
	stop   context.CancelFunc
	member *member // the one that follow asks
	// reported is called after each answer or failure.
	reported func()
	state    atomic.Pointer[feedState[T]]
	failure  atomic.Pointer[error] // nil while the registry answers

	subscribers int // guarded by Cache.mu

	// Owned by follow.
	part      part
	live      []T       // the registry's last answer
	held      []T       // lost in an outage, and not seen since
	before    int       // how many there were when the outage began
	heldUntil time.Time // when the held ones are dropped
}

func newFeed[T any](key string, src source[T], opts CacheOptions) *feed[T] {
	f := &feed[T]{source: src, key: key, opts: opts, member: src.members[0], reported: func() {}}
	f.state.Store(&feedState[T]{superseded: make(chan struct{})})
	return f
}

// follow keeps the feed's state current until ctx ends.
func (f *feed[T]) follow(ctx context.Context) {
	var (
		version        Version
		failures, idle int
	)
	for {
		asked := time.Now()
		items, next, err := f.next(ctx, version)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			f.fail(err, asked)
			f.reported()
			version, failures = 0, failures+1
			timing.Sleep(ctx, backoff(failures))
			continue
		}
		if f.member.outages.answered(&f.part) {
			f.opts.Logger.Info("the registry answers again")
		}
		if failures > 0 {
			f.recover()
		}
		version, failures = next, 0
		news := f.accept(items)
		f.reported()
		if news || time.Since(asked) >= idlePause {
			idle = 0
		} else {
			idle++
		}
		if idle >= idleBurst {
			timing.Sleep(ctx, idlePause)
			idle = idleBurst - 1
		}
	}
}

// next waits for the registry's next answer, or for the end of the grace
// period, when it repeats the last one.
func (f *feed[T]) next(ctx context.Context, since Version) ([]T, Version, error) {
	if len(f.held) == 0 || since == 0 {
		return f.fetch(ctx, f.member.Watcher, since)
	}
	ctx, cancel := context.WithDeadline(ctx, f.heldUntil)
	defer cancel()
	items, next, err := f.fetch(ctx, f.member.Watcher, since)
	if err != nil && ctx.Err() != nil {
		return f.live, since, nil
	}
	return items, next, err
}

func (f *feed[T]) fail(err error, asked time.Time) {
	f.failure.Store(&err)
	if f.member.outages.failed(&f.part, asked, err) {
		next := "will keep trying"
		if f.state.Load().known {
			next = "keeping the last good list"
		}
		f.opts.Logger.Warn("cannot read the registry; "+next, "service", cmp.Or(f.key, "*"), "error", err)
	}
	if hook := f.opts.Hooks.Failed; hook != nil {
		hook(f.key, err)
	}
	if !f.state.Load().known {
		f.publish(feedState[T]{err: err})
	}
}

// recover starts the grace period.
func (f *feed[T]) recover() {
	f.failure.Store(nil)
	if hook := f.opts.Hooks.Recovered; hook != nil {
		hook(f.key)
	}
	if d, ok := f.member.Watcher.(Durable); ok && d.Durable() {
		return
	}
	f.held = slices.Clone(f.state.Load().items)
	f.before = len(f.held)
	f.heldUntil = time.Now().Add(f.opts.Grace)
}

// accept publishes an answer, with whatever is still held, if it has changed.
func (f *feed[T]) accept(items []T) (news bool) {
	f.live = items
	if len(f.held) > 0 {
		f.release()
		items = slices.Concat(items, f.held)
	}
	if old := f.state.Load(); old.known && slices.EqualFunc(old.items, items, f.equal) {
		return false
	}
	f.publish(feedState[T]{known: true, items: items})
	if f.changed != nil {
		f.changed(f.key, items)
	}
	return true
}

// release stops holding what has returned, or everything once the registry can
// be trusted again.
func (f *feed[T]) release() {
	if f.trusted(len(f.live), f.before) || !time.Now().Before(f.heldUntil) {
		f.held = nil
		return
	}
	returned := make(map[string]bool, len(f.live))
	for _, item := range f.live {
		returned[f.id(item)] = true
	}
	f.held = slices.DeleteFunc(f.held, func(item T) bool { return returned[f.id(item)] })
}

func (f *feed[T]) publish(state feedState[T]) {
	state.superseded = make(chan struct{})
	close(f.state.Swap(&state).superseded)
}
