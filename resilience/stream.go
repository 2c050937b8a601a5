package resilience

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
)

const (
	// streamBacklog is how far a cold stream's work may run ahead of its reader.
	streamBacklog = 1024
	// maxReplay bounds what a hot stream keeps for its readers.
	maxReplay = 1 << 20
)

var errStreamEnded = errors.New("resilience: the stream has ended")

// StreamWork is work with many results. It passes each to emit, and should
// return when emit returns an error: the call has then ended.
type StreamWork[T any] func(ctx context.Context, emit func(T) error) error

// StreamFallback continues a stream whose work failed, after whatever the work
// had emitted. A nil StreamFallback means none.
type StreamFallback[T any] func(ctx context.Context, cause error, emit func(T) error) error

// Stream returns a cold stream: nothing runs until it is ranged over, and each
// range is a call of its own. An error, as from Do, comes last. Leaving the
// loop cancels the call.
//
// The timeout covers all of the work, except time spent waiting for a reader
// that is 1024 results behind.
func (c Command[T]) Stream(ctx context.Context, work StreamWork[T], fallback StreamFallback[T]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		f := &feed[T]{}
		defer f.enter(ended) // second, so that the work sees a cancellation
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		f.start(ctx, c.circuit, work, fallback)
		f.read(yield)
	}
}

// Observe returns a hot stream: the call starts now, and each range over the
// stream, at any time, sees every result from the first. An error, as from Do,
// comes last. Cancel ctx to cancel the call. Work may emit 2^20 results.
func (c Command[T]) Observe(ctx context.Context, work StreamWork[T], fallback StreamFallback[T]) iter.Seq2[T, error] {
	f := &feed[T]{replay: true}
	f.start(ctx, c.circuit, work, fallback)
	return f.read
}

type phase uint8

const (
	working phase = iota
	fallingBack
	ended
)

// feed carries a stream's results from its call to its readers.
type feed[T any] struct {
	replay bool

	mu      sync.Mutex
	changed sync.Cond
	phase   phase
	emitted [ended]int64
	values  []T
	err     error
}

func (f *feed[T]) start(ctx context.Context, c *Circuit, work StreamWork[T], fallback StreamFallback[T]) {
	f.changed.L = &f.mu
	var rescue Fallback[struct{}]
	if fallback != nil {
		rescue = func(ctx context.Context, cause error) (struct{}, error) {
			f.enter(fallingBack)
			return struct{}{}, fallback(ctx, cause, f.emitter(ctx, fallingBack))
		}
	}
	// An emit that waits for a reader must notice that the caller has gone.
	stop := context.AfterFunc(ctx, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.changed.Broadcast()
	})
	go func() {
		var err error
		defer func() {
			stop()
			f.mu.Lock()
			defer f.mu.Unlock()
			f.phase, f.err = ended, err
			c.meter.count(counts{emits: f.emitted[working], fallbackEmits: f.emitted[fallingBack]})
			f.changed.Broadcast()
		}()
		c.protect(&err, func() error {
			_, err := For[struct{}](c).Do(ctx, func(ctx context.Context) (struct{}, error) {
				return struct{}{}, work(ctx, f.emitter(ctx, working))
			}, rescue)
			return err
		})
	}()
}

func (f *feed[T]) enter(p phase) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.phase = max(f.phase, p)
	f.changed.Broadcast()
}

func (f *feed[T]) emitter(ctx context.Context, p phase) func(T) error {
	// A fallback may run after the caller's deadline.
	refusal := func() error {
		if err := ctx.Err(); err != nil && (p == working || errors.Is(err, context.Canceled)) {
			return err
		}
		if f.phase != p {
			return errStreamEnded
		}
		return nil
	}
	full := func() bool { return !f.replay && len(f.values) >= streamBacklog }
	return func(value T) error {
		f.mu.Lock()
		defer f.mu.Unlock()
		if full() && p == working {
			defer Pause(ctx)()
		}
		for full() && refusal() == nil {
			f.changed.Wait()
		}
		if err := refusal(); err != nil {
			return err
		}
		if f.replay && f.emitted[p] == maxReplay {
			return fmt.Errorf("resilience: a hot stream holds at most %d results", maxReplay)
		}
		f.values = append(f.values, value)
		f.emitted[p]++
		f.changed.Broadcast()
		return nil
	}
}

func (f *feed[T]) read(yield func(T, error) bool) {
	for seen := 0; ; {
		values, err := f.next(seen)
		if len(values) == 0 {
			if err != nil {
				var zero T
				yield(zero, err)
			}
			return
		}
		for _, value := range values {
			if !yield(value, nil) {
				return
			}
		}
		if f.replay {
			seen += len(values)
		}
	}
}

// next waits for the values after seen, and returns none at the end.
func (f *feed[T]) next(seen int) ([]T, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for len(f.values) == seen && f.phase != ended {
		f.changed.Wait()
	}
	values := f.values[seen:]
	if !f.replay {
		f.values = nil
		f.changed.Broadcast()
	}
	return values, f.err
}
