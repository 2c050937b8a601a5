package lazyctx_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/internal/timing/lazyctx"
)

func TestMain(m *testing.M) { testkit.Main(m) }

type counter struct{ atomic.Int64 }

func (c *counter) Ended() { c.Add(1) }

type key struct{}

// A twin is a context of any kind, and a standard one that must behave alike.
type twin struct {
	got, want context.Context
	cancel    func()
	told      *counter // if followed
}

func (p twin) derive(r *rand.Rand, id int) twin {
	c := twin{cancel: func() {}}
	due := time.Now().Add(time.Duration(1+r.IntN(20))*time.Second + time.Duration(id))
	var got, want context.CancelFunc
	switch r.IntN(6) {
	case 0:
		c.got, c.want = context.WithValue(p.got, key{}, id), context.WithValue(p.want, key{}, id)
		if id%2 == 0 {
			c.got = lazyctx.SeeThrough(c.got, p.got)
		}
		return c
	case 1:
		c.got, c.want = lazyctx.Values{Context: p.got}, p.want
		return c
	case 2:
		c.got, got = context.WithCancel(p.got)
		c.want, want = context.WithCancel(p.want)
	case 3, 4:
		own := &lazyctx.Context{Parent: p.got}
		c.got, got = own, func() { _ = own.Err(); own.Cancel(context.Canceled) }
		c.want, want = context.WithCancel(p.want)
	default:
		own := &lazyctx.Liftable{Context: lazyctx.Context{Parent: p.got}, Due: due}
		c.got, got = own, own.End
		c.want, want = context.WithDeadline(p.want, due)
	}
	c.cancel = func() { got(); want() }
	return c
}

func TestAnyTreeEndsAsAStandardOneDoes(t *testing.T) {
	for seed := range uint64(300) {
		synctest.Test(t, func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 5))
			root, cancel := context.WithCancel(t.Context())
			defer cancel()
			tree := []twin{{got: root, want: root, cancel: func() {}}}
			for step := range 60 {
				switch c := &tree[r.IntN(len(tree))]; r.IntN(12) {
				case 0:
					c.cancel()
				case 1:
					time.Sleep(time.Second)
				case 2:
					c.got.Done()
				case 3:
					if c.told = new(counter); !new(lazyctx.Link).Start(c.got, c.told) {
						c.told.Ended()
					}
				default:
					tree = append(tree, c.derive(r, step))
				}
				synctest.Wait()
				for i, c := range tree {
					// Before Err, which would bring a context up to date.
					if ended := c.want.Err() != nil; c.told != nil && (c.told.Load() == 1) != ended {
						t.Fatalf("seed %d, step %d: the follower of %d was told %d times", seed, step, i, c.told.Load())
					}
				}
				for i, c := range tree {
					if c.got.Err() != c.want.Err() || c.got.Value(key{}) != c.want.Value(key{}) { //nolint:errorlint // the very same
						t.Fatalf("seed %d, step %d: %d has %v; want %v", seed, step, i, c.got.Err(), c.want.Err())
					}
				}
			}
			cancel()
			for _, c := range tree {
				<-c.got.Done()
			}
		})
	}
}

func TestALiftedDeadlineLeavesTheParents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		parent, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		c := &lazyctx.Liftable{Context: lazyctx.Context{Parent: parent}, Due: start.Add(time.Second)}
		done := c.Done()
		c.Lift()
		<-done
		if deadline, _ := c.Deadline(); time.Since(start) != time.Minute || !deadline.Equal(time.Now()) {
			t.Errorf("ended after %v, with a deadline of %v", time.Since(start), deadline.Sub(start))
		}
	})
}

func TestDerivingThroughAWrapperStartsNoGoroutine(t *testing.T) {
	c := &lazyctx.Liftable{Context: lazyctx.Context{Parent: t.Context()}, Due: time.Now().Add(time.Hour)}
	defer c.End()
	before := runtime.NumGoroutine()
	for range 100 {
		_, cancel := context.WithCancel(context.WithValue(c, key{}, 1))
		defer cancel()
	}
	if started := runtime.NumGoroutine() - before; started > 10 {
		t.Errorf("%d goroutines were started", started)
	}
}

func TestFollowingAllocatesNothing(t *testing.T) {
	outer := &lazyctx.Context{Parent: context.Background()}
	var (
		inner context.Context = &lazyctx.Context{Parent: lazyctx.Values{Context: outer}}
		link  lazyctx.Link
		told  counter
	)
	allocations := testing.AllocsPerRun(100, func() {
		if !link.Start(inner, &told) || !link.Stop() {
			t.Error("the context has ended")
		}
	})
	if outer.Cancel(context.Canceled); allocations > 0 || told.Load() > 0 {
		t.Errorf("%v allocations, and told %d times after Stop", allocations, told.Load())
	}
}

func TestAFollowerIsToldUnlessStopSaysOtherwise(t *testing.T) {
	for range 2000 {
		outer := &lazyctx.Context{Parent: context.Background()}
		inner := &lazyctx.Context{Parent: outer}
		var (
			all            sync.WaitGroup
			told, expected counter
		)
		for range 3 {
			all.Go(func() {
				if link := new(lazyctx.Link); link.Start(inner, &told) && !link.Stop() {
					expected.Ended()
				}
			})
		}
		all.Go(func() {
			if <-inner.Done(); !errors.Is(inner.Err(), context.DeadlineExceeded) {
				t.Errorf("got %v", inner.Err())
			}
		})
		outer.Cancel(context.DeadlineExceeded)
		if all.Wait(); told.Load() != expected.Load() {
			t.Fatalf("told %d times; want %d", told.Load(), expected.Load())
		}
	}
}

func TestAStoppedLinkKeepsNothingInMemory(t *testing.T) {
	for _, wrapped := range []bool{false, true} {
		var link lazyctx.Link
		request := func() weak.Pointer[lazyctx.Context] {
			own := &lazyctx.Context{Parent: context.Background()}
			var ctx context.Context = own
			if wrapped {
				ctx = context.WithValue(ctx, key{}, 1)
			}
			link.Start(ctx, new(counter))
			link.Stop()
			return weak.Make(own)
		}()
		if runtime.GC(); request.Value() != nil {
			t.Errorf("wrapped=%t: the context is still there", wrapped)
		}
		runtime.KeepAlive(&link)
	}
}
