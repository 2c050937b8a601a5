package resilience_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/resilience"
)

type userKey struct{}

// squares collapses look-ups of squares, and knows none for a negative number.
type squares struct {
	*resilience.Collapser[int, int]
	set *resilience.Set

	mu      sync.Mutex
	batches []string
}

func newSquares(t *testing.T, spec resilience.CollapserSpec[int, int]) *squares {
	t.Helper()
	s := &squares{set: emptySet(t)}
	if spec.Batch == nil {
		spec.Batch = func(ctx context.Context, keys []int) (map[int]int, error) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.batches = append(s.batches, fmt.Sprint(ctx.Value(userKey{}), keys))
			values := map[int]int{}
			for _, k := range keys {
				if k >= 0 {
					values[k] = k * k
				}
			}
			return values, nil
		}
	}
	var err error
	if s.Collapser, err = resilience.NewCollapser(define(t, s.set, resilience.Spec{Name: "squares"}).Circuit(), spec); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *squares) ask(ctx context.Context, t *testing.T, keys ...int) {
	for _, key := range keys {
		go func() {
			if value, err := s.Do(ctx, key); key < 0 {
				wantIs(t, err, resilience.ErrNoResult)
			} else {
				want(t, "square", value, key*key)
			}
		}()
		time.Sleep(time.Millisecond)
	}
}

func (s *squares) wantBatches(t *testing.T, batches string) {
	t.Helper()
	time.Sleep(time.Second)
	s.mu.Lock()
	defer s.mu.Unlock()
	want(t, "batches", fmt.Sprint(s.batches), batches)
	s.batches = nil
}

func requestOf(t *testing.T, user string) context.Context {
	return resilience.WithRequestScope(context.WithValue(t.Context(), userKey{}, user+":"))
}

func TestCollapserBatchesAndChangesLive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSquares(t, resilience.CollapserSpec[int, int]{})
		s.ask(t.Context(), t, 3, 1, 3, -2)
		s.wantBatches(t, "[<nil> [3 1 -2]]")
		update(t, s.set, resilience.Config{Collapsers: map[string]resilience.CollapserSettings{"squares": {MaxBatch: 2}}})
		s.ask(t.Context(), t, 1, 2, 3, 4, 5)
		s.wantBatches(t, "[<nil> [1 2] <nil> [3 4] <nil> [5]]")
		stats := s.set.Stats()
		c := stats.Collapsers[0]
		want(t, "counts", [...]int64{c.Batched, c.Batches, int64(c.BatchSize.Max), stats.Commands[0].Collapsed}, [...]int64{8, 4, 3, 8})
	})
}

func TestCollapserScopes(t *testing.T) {
	for global, batches := range map[bool]string{false: "[ann:[1 2] bob:[3]]", true: "[<nil> [1 2 3]]"} {
		synctest.Test(t, func(t *testing.T) {
			s := newSquares(t, resilience.CollapserSpec[int, int]{Global: global})
			ann := requestOf(t, "ann")
			s.ask(ann, t, 1, 2)
			s.ask(requestOf(t, "bob"), t, 3)
			s.wantBatches(t, batches)
			s.ask(ann, t, 2)
			s.wantBatches(t, "[]")
		})
	}
}

func TestBatchFailureReachesEveryCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spec := resilience.CollapserSpec[int, int]{Batch: func(context.Context, []int) (map[int]int, error) { panic(errBoom) }}
		s := newSquares(t, spec)
		var wg sync.WaitGroup
		for key := range 3 {
			wg.Go(func() {
				_, err := s.Do(t.Context(), key)
				wantIs(t, err, errBoom)
			})
		}
		wg.Wait()
		want(t, "failures", s.set.Stats().Commands[0].Errors, 1)

		spec.Fallback = func(_ context.Context, keys []int, _ error) (map[int]int, error) {
			return map[int]int{keys[0]: -1}, nil
		}
		value, _ := newSquares(t, spec).Do(t.Context(), 5)
		want(t, "fallback", value, -1)
	})
}

func TestBatchIsCancelledOnlyWhenAllHaveLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, cancelled := time.Now(), make(chan time.Duration)
		s := newSquares(t, resilience.CollapserSpec[int, int]{Batch: func(ctx context.Context, _ []int) (map[int]int, error) {
			<-ctx.Done()
			cancelled <- time.Since(start)
			return nil, ctx.Err()
		}})
		request := requestOf(t, "ann")
		for key, timeLimit := range []time.Duration{5 * time.Millisecond, 300 * time.Millisecond} {
			go func() {
				ctx, cancel := context.WithTimeout(request, timeLimit)
				defer cancel()
				_, err := s.Do(ctx, key)
				wantIs(t, err, context.DeadlineExceeded)
			}()
			synctest.Wait()
		}
		want(t, "cancelled after", <-cancelled, 300*time.Millisecond)
	})
}
