package resilience

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// ErrNoResult means that a batch's result has no entry for the key asked for.
var ErrNoResult = errors.New("the batch has no result for this key")

// CollapserSpec declares a [Collapser].
type CollapserSpec[K comparable, V any] struct {
	// Name selects the Config's entry. The default is the command's name.
	Name string
	// Settings rank below that entry and above the Config's [Default] entry.
	Settings CollapserSettings
	// Global lets one batch serve several requests. Its context then carries
	// no request's values, so that one user's credentials never fetch
	// another's data. Calls outside any request scope are always batched this way.
	Global bool
	// Batch fetches distinct keys, given in order of arrival.
	Batch func(ctx context.Context, keys []K) (map[K]V, error)
	// Fallback, if not nil, supplies the results of a batch that failed.
	Fallback func(ctx context.Context, keys []K, cause error) (map[K]V, error)
}

// Collapser turns calls for single keys, made at about the same time, into one
// call of a command. It is safe for concurrent use.
type Collapser[K comparable, V any] struct {
	spec    CollapserSpec[K, V]
	command Command[map[K]V]
	state   *collapserState

	mu      sync.Mutex
	forming map[*requestScope]*batch[K, V] // under nil, the global one
}

type batch[K comparable, V any] struct {
	scope  *requestScope
	ctx    context.Context
	cancel context.CancelFunc
	timer  *time.Timer

	// Guarded by the Collapser's lock.
	keys    []K
	has     map[K]bool
	waiters int

	done   chan struct{}
	values map[K]V
	err    error
}

// NewCollapser returns a collapser whose batches run through c.
func NewCollapser[K comparable, V any](c *Circuit, spec CollapserSpec[K, V]) (*Collapser[K, V], error) {
	if spec.Name == "" {
		spec.Name = c.name
	}
	if spec.Batch == nil {
		return nil, fmt.Errorf("resilience: collapser %s needs a Batch function", spec.Name)
	}
	if err := spec.Settings.Validate(); err != nil {
		return nil, fmt.Errorf("resilience: collapser %s: %w", spec.Name, err)
	}
	return &Collapser[K, V]{
		spec:    spec,
		command: For[map[K]V](c),
		state:   c.set.defineCollapser(spec.Name, spec.Settings),
		forming: map[*requestScope]*batch[K, V]{},
	}, nil
}

// Do adds key to the batch being formed and waits for its value. The batch's
// error reaches all who wait for it. A caller may leave without harming the
// others; when the last one has left, the batch is cancelled.
func (c *Collapser[K, V]) Do(ctx context.Context, key K) (V, error) {
	scope := scopeOf(ctx)
	do := func() (V, error) { return c.wait(ctx, scope, key) }
	if scope == nil || !*c.state.settings.Load().CacheEnabled {
		return do()
	}
	value, hit, err := once(ctx, scope, cacheKey[K, V]{c, key}, do)
	if hit {
		c.state.count(func(n *collapserCounts) { n.fromCache++ })
	}
	return value, err
}

func (c *Collapser[K, V]) wait(ctx context.Context, scope *requestScope, key K) (value V, err error) {
	if err := ctx.Err(); err != nil {
		return value, err
	}
	if c.spec.Global {
		scope = nil
	}
	b := c.join(ctx, scope, key)
	select {
	case <-b.done:
	case <-ctx.Done():
		c.leave(b)
		return value, ctx.Err()
	}
	if b.err != nil {
		return value, b.err
	}
	value, ok := b.values[key]
	if !ok {
		return value, fmt.Errorf("%s: %w", c.spec.Name, ErrNoResult)
	}
	return value, nil
}

func (c *Collapser[K, V]) join(ctx context.Context, scope *requestScope, key K) *batch[K, V] {
	settings := c.state.settings.Load()
	c.mu.Lock()
	defer c.mu.Unlock()
	b := c.forming[scope]
	if b == nil {
		b = &batch[K, V]{scope: scope, has: map[K]bool{}, done: make(chan struct{})}
		if scope == nil {
			ctx = context.Background()
		}
		b.ctx, b.cancel = context.WithCancel(context.WithoutCancel(ctx))
		b.timer = time.AfterFunc(settings.Delay, func() { c.run(b) })
		c.forming[scope] = b
	}
	b.waiters++
	if !b.has[key] {
		b.has[key], b.keys = true, append(b.keys, key)
	}
	if len(b.keys) >= settings.MaxBatch {
		c.seal(b)
		if b.timer.Stop() {
			go c.run(b)
		}
	}
	return b
}

// seal stops b from taking more keys.
func (c *Collapser[K, V]) seal(b *batch[K, V]) {
	if c.forming[b.scope] == b {
		delete(c.forming, b.scope)
	}
}

func (c *Collapser[K, V]) leave(b *batch[K, V]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b.waiters--
	if b.waiters == 0 {
		c.seal(b)
		b.timer.Stop()
		b.cancel()
	}
}

func (c *Collapser[K, V]) run(b *batch[K, V]) {
	defer close(b.done)
	defer b.cancel()
	c.mu.Lock()
	c.seal(b)
	c.mu.Unlock()

	size := int64(len(b.keys))
	c.state.count(func(n *collapserCounts) { n.sizes.observe(size) })
	circuit := c.command.circuit
	circuit.meter.count(counts{collapsed: size})

	var fallback Fallback[map[K]V]
	if c.spec.Fallback != nil {
		fallback = func(ctx context.Context, cause error) (map[K]V, error) { return c.spec.Fallback(ctx, b.keys, cause) }
	}
	circuit.protect(&b.err, func() (err error) {
		b.values, err = c.command.Do(b.ctx, func(ctx context.Context) (map[K]V, error) {
			// Batch may sort its keys, and still be running while the fallback runs.
			return c.spec.Batch(ctx, slices.Clone(b.keys))
		}, fallback)
		return err
	})
}

// collapserState is what collapsers of one name share, whatever their types.
type collapserState struct {
	name     string
	code     CollapserSettings // guarded by the Set's lock
	settings atomic.Pointer[CollapserSettings]

	mu     sync.Mutex
	counts window[collapserCounts, *collapserCounts]
}

type collapserCounts struct {
	fromCache int64
	sizes     histogram
}

func (c *collapserCounts) Add(other *collapserCounts) {
	c.fromCache += other.fromCache
	c.sizes.Add(&other.sizes)
}

func (s *Set) defineCollapser(name string, code CollapserSettings) *collapserState {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.collapsers[name]
	if c == nil {
		c = &collapserState{name: name}
		s.collapsers[name] = c
	}
	c.code = code.over(CollapserSettings{})
	c.configure(s.collapserConfig)
	return c
}

func (c *collapserState) configure(config layers[CollapserSettings]) {
	s := config.named(c.name).over(c.code).over(config[Default]).over(CollapserSettings{
		MaxBatch: MaxCount, Delay: 10 * time.Millisecond, CacheEnabled: new(true),
		Window: defaultWindow, Buckets: defaultBuckets,
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counts.resize(clock(), s.Window, s.Buckets)
	c.settings.Store(&s)
}

func (c *collapserState) count(change func(*collapserCounts)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(c.counts.at(clock()))
}

func (c *collapserState) stats() CollapserStats {
	var n collapserCounts
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counts.sum(clock(), &n)
	return CollapserStats{
		Name: c.name, Settings: c.settings.Load().over(CollapserSettings{}),
		Batched: n.sizes.sum, Batches: n.sizes.count, FromCache: n.fromCache,
		BatchSize: distribution(&n.sizes, 1),
	}
}
