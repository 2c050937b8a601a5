package resilience

import (
	"context"
	"sync"

	"github.com/virga/virga/internal/timing/lazyctx"
)

// WithRequestScope returns a context in which [Command.Cached] remembers
// results and a [Collapser] forms batches of its own. Call it once for each
// incoming request.
func WithRequestScope(ctx context.Context) context.Context {
	return &requestScope{Values: lazyctx.Values{Context: ctx}}
}

type requestScope struct {
	lazyctx.Values
	mu      sync.Mutex
	entries map[any]any // a cacheKey[K, T] maps to a *cacheEntry[T]
}

type scopeKey struct{}

func (s *requestScope) Value(key any) any {
	if key == (scopeKey{}) {
		return s
	}
	return s.Context.Value(key)
}

// scopeOf returns nil outside a request scope.
func scopeOf(ctx context.Context) *requestScope {
	s, _ := ctx.Value(scopeKey{}).(*requestScope)
	return s
}

// cacheKey has T so that commands of different types on one Circuit never see
// each other's entries.
type cacheKey[K comparable, T any] struct {
	owner any
	key   K
}

type cacheEntry[T any] struct {
	done  chan struct{}
	valid bool
	value T
	err   error
}

// Cached is Do, but runs at most once per key within a request scope: later
// and concurrent calls get the first one's result, whether it is a value, a fallback's
// value or an error. They share it, so treat it as read-only. The result of a
// call whose own context ended is not kept. Outside a request scope, Cached is
// Do.
func (c Command[T]) Cached(ctx context.Context, key string, work Work[T], fallback Fallback[T]) (T, error) {
	do := func() (T, error) { return c.Do(ctx, work, fallback) }
	scope := scopeOf(ctx)
	if scope == nil || !*c.circuit.plan.Load().CacheEnabled {
		return do()
	}
	start := clock()
	value, hit, err := once(ctx, scope, cacheKey[string, T]{c.circuit, key}, do)
	if hit {
		now := clock()
		c.circuit.finish(c.circuit.begin(ctx), now, &result{outcome: FromCache, cause: err, total: now - start})
	}
	return value, err
}

// Forget drops key from the request's cache, as is needed after a write.
func (c Command[T]) Forget(ctx context.Context, key string) {
	if scope := scopeOf(ctx); scope != nil {
		scope.mu.Lock()
		defer scope.mu.Unlock()
		delete(scope.entries, cacheKey[string, T]{c.circuit, key})
	}
}

// once returns the scope's result for key, calling do if there is none. If ctx
// ends while it waits for another caller's result, it also calls do, which
// knows what to answer to a context that has ended.
func once[K comparable, T any](ctx context.Context, s *requestScope, key cacheKey[K, T], do func() (T, error)) (value T, hit bool, err error) {
	for {
		entry, found := entryFor(s, key)
		if !found {
			entry.fill(ctx, s, key, do)
			return entry.value, false, entry.err
		}
		select {
		case <-entry.done:
			if entry.valid {
				return entry.value, true, entry.err
			}
		case <-ctx.Done():
			value, err = do()
			return value, false, err
		}
	}
}

func entryFor[K comparable, T any](s *requestScope, key cacheKey[K, T]) (entry *cacheEntry[T], found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry, found = s.entries[key].(*cacheEntry[T])
	if !found {
		if s.entries == nil {
			s.entries = map[any]any{}
		}
		entry = &cacheEntry[T]{done: make(chan struct{})}
		s.entries[key] = entry
	}
	return entry, found
}

func (e *cacheEntry[T]) fill(ctx context.Context, s *requestScope, key any, do func() (T, error)) {
	defer func() {
		s.mu.Lock()
		if !e.valid && s.entries[key] == e {
			delete(s.entries, key)
		}
		s.mu.Unlock()
		close(e.done)
	}()
	e.value, e.err = do()
	e.valid = ctx.Err() == nil
}
