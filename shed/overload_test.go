package shed_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"

	"github.com/virga/virga/internal/test/testkit"
)

// A bottleneck sets a server up, and returns a flow to it and its capacity.
type bottleneck struct {
	name  string
	build func(*world) (*flow, float64)
}

func pooled(size int, serviceTime, timeout time.Duration, deaf bool) func(*world) (*flow, float64) {
	return func(*world) (*flow, float64) {
		p := newPool(size, serviceTime)
		p.deaf = deaf
		return &flow{path: "/orders/7", work: p.work, timeout: timeout}, p.capacity()
	}
}

func computing(cost, timeout time.Duration, body bool) func(*world) (*flow, float64) {
	return func(w *world) (*flow, float64) {
		cpu := w.useProcessors(2)
		return &flow{path: "/render", work: cpu.computes(cost), timeout: timeout, body: body}, 2 / cost.Seconds()
	}
}

var bottlenecks = []bottleneck{
	{"pool", pooled(4, 20*ms, 500*ms, false)},
	{"pool that ignores contexts", pooled(4, 20*ms, 500*ms, true)},
	{"pool with clients with short timeouts", pooled(2, 10*ms, 100*ms, false)},
	{"small slow pool", pooled(2, 100*ms, second, false)},
	{"wide pool with little slack", pooled(32, 200*ms, 600*ms, false)},
	{"cpu", computing(10*ms, 500*ms, false)},
	{"cpu with bodies", computing(10*ms, 500*ms, true)},
	{"cpu preempted", computing(40*ms, second, false)},
	{"cpu preempted often", computing(100*ms, 1500*ms, false)},
}

// eachOverload runs a scenario for every bottleneck and style of caller.
func eachOverload(t *testing.T, scenario func(w *world, f *flow, capacity float64)) {
	for _, b := range bottlenecks {
		for _, style := range []style{declares, hangsUp, onlyDeclares} {
			t.Run(b.name+"/"+style.name, func(t *testing.T) {
				simulate(t, func(w *world) {
					f, capacity := b.build(w)
					f.style = style
					scenario(w, w.flow(f), capacity)
				})
			})
		}
	}
}

// settled is how long the queue takes to form, be noticed and be cleared. A small
// server takes longer to gather its evidence.
func (f *flow) settled(capacity float64) time.Duration {
	return 6*f.timeout + time.Duration(160/capacity*float64(second))
}

func TestWithoutSheddingGoodputCollapses(t *testing.T) {
	eachOverload(t, func(w *world, f *flow, capacity float64) {
		w.unshed = true
		end := 5 * f.timeout
		f.open(3*capacity, 0, end)
		w.finish()
		if share := f.goodput(end/2, end) / capacity; share > 0.2 {
			w.t.Errorf("goodput is %.0f%% of capacity, so this is no test of shedding", 100*share)
		}
	})
}

func TestGoodputHoldsFromAColdStart(t *testing.T) {
	testkit.Slow(t, "simulates many requests")
	eachOverload(t, func(w *world, f *flow, capacity float64) {
		end := f.settled(capacity) + measured(capacity)
		f.open(3*capacity, 0, end)
		w.finish()
		f.wantGoodput(0.9, capacity, f.settled(capacity), end)
	})
}

func TestGoodputHoldsAfterAStepAndAllIsAnsweredOnceLoadFalls(t *testing.T) {
	testkit.Slow(t, "simulates many requests")
	eachOverload(t, func(w *world, f *flow, capacity float64) {
		const step = 2 * second
		fall := step + f.settled(capacity) + measured(capacity)
		f.open(capacity/3, 0, step).open(3*capacity, step, fall).open(capacity/3, fall, fall+8*second)
		w.sleepUntil(fall + 7*second)
		if limits := w.shedder.Stats().Limits; len(limits) > 0 {
			w.t.Errorf("still limited: %v", limits)
		}
		w.finish()
		f.wantGoodput(0.9, capacity, step+f.settled(capacity), fall)
		f.wantAllAnswered(fall + 2*second)
	})
}

func TestGoodputHoldsAtOtherLoads(t *testing.T) {
	testkit.Slow(t, "simulates many requests")
	for _, b := range []bottleneck{bottlenecks[0], bottlenecks[5]} {
		for _, load := range []float64{1.3, 10} {
			t.Run(fmt.Sprint(b.name, "/", load), func(t *testing.T) {
				simulate(t, func(w *world) {
					f, capacity := b.build(w)
					w.flow(f).open(load*capacity, 0, 8*second)
					w.finish()
					f.wantGoodput(0.9, capacity, 5*second, 8*second)
				})
			})
		}
	}
}

func TestSheddingEndsThoughTheServerStaysBusy(t *testing.T) {
	simulate(t, func(w *world) {
		p := newPool(2, 10*ms)
		f := w.flow(&flow{path: "/orders", work: p.work, timeout: 200 * ms}).open(600, 0, 3*second).open(160, 3*second, 15*second)
		w.finish()
		for _, c := range f.calls {
			if c.refused && c.start > 8*second {
				w.t.Fatalf("a call at %v was refused", c.start)
			}
		}
	})
}

func TestTheLimitFollowsAChangeOfCapacity(t *testing.T) {
	simulate(t, func(w *world) {
		p := newPool(4, 20*ms)
		f := w.flow(&flow{path: "/orders", work: p.work, timeout: 500 * ms}).open(600, 0, 15*second)
		w.sleepUntil(4 * second)
		p.time.Store(int64(80 * ms))
		w.sleepUntil(10 * second)
		p.time.Store(int64(10 * ms))
		w.finish()
		f.wantGoodput(0.95, 50, 7*second, 10*second)
		f.wantGoodput(0.95, 400, 11*second, 15*second)
	})
}

func TestSheddingOutlastsAStall(t *testing.T) {
	simulate(t, func(w *world) {
		p := newPool(4, 20*ms)
		f := w.flow(&flow{path: "/orders", work: p.work, timeout: 500 * ms}).open(600, 0, 12*second)
		w.sleepUntil(4 * second)
		p.time.Store(int64(time.Hour))
		w.sleepUntil(6 * second)
		p.time.Store(int64(20 * ms))
		w.finish()
		f.wantGoodput(0.95, 200, 9*second, 12*second)
	})
}

func TestGoodputHoldsWhenSomeRequestsBypassTheQueue(t *testing.T) {
	simulate(t, func(w *world) {
		p := newPool(4, 20*ms)
		f := w.flow(&flow{path: "/orders", work: p.work, timeout: 500 * ms}).open(600, 0, 7*second)
		w.flow(&flow{path: "/orders", work: takes(ms), timeout: 500 * ms}).open(60, 0, 7*second)
		w.finish()
		f.wantGoodput(0.95, p.capacity(), 4*second, 7*second)
	})
}

func TestGoodputHoldsForRandomPools(t *testing.T) {
	testkit.Slow(t, "simulates many requests")
	for i := range uint64(20) {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			simulate(t, func(w *world) {
				r := rand.New(rand.NewPCG(w.seed, 1000+i))
				const timeout = 500 * ms
				size, mean := 2+r.IntN(15), uniform(20*ms, 80*ms)(r)
				p, serviceTime := newPool(size, mean), []distribution{fixed(mean), uniform(mean/2, mean*3/2), exponential(mean)}[r.IntN(3)]
				f := w.flow(&flow{path: "/orders", timeout: timeout})
				f.work = func(ctx context.Context, _ http.ResponseWriter) {
					select {
					case p.places <- struct{}{}:
						time.Sleep(f.sample(serviceTime))
						<-p.places
					case <-ctx.Done():
					}
				}
				step, capacity := uniform(0, 2*second)(r), p.capacity()
				settled := step + f.settled(capacity)
				f.open(capacity/2, 0, step).open((1.5+3*r.Float64())*capacity, step, settled+measured(capacity))
				w.finish()
				f.wantGoodput(0.8, capacity, settled, settled+measured(capacity))
			})
		})
	}
}

func TestAnOverloadedRouteIsShedAlone(t *testing.T) {
	simulate(t, func(w *world) {
		const end = 6 * second
		p := newPool(4, 20*ms)
		busy := w.flow(&flow{work: p.work, timeout: 500 * ms, paths: func(r *rand.Rand) string {
			return fmt.Sprintf("/orders/%d/lines", r.IntN(1e6))
		}}).open(600, 0, end)
		quick := w.flow(&flow{path: "/ping", work: takes(ms), timeout: 500 * ms}).open(200, 0, end)
		slow := w.flow(&flow{path: "/report", work: takes(second), timeout: 2 * second}).open(50, 0, end)
		w.flow(&flow{path: "/stuck", work: hang, timeout: second}).open(200, 0, end)

		w.sleepUntil(4 * second)
		if limits := w.shedder.Stats().Limits; len(limits) != 1 || limits[0].Route != "GET /orders/*/lines" {
			w.t.Errorf("limits = %v", limits)
		}
		w.finish()
		busy.wantGoodput(0.95, p.capacity(), 3*second, end)
		quick.wantAllAnswered(0)
		slow.wantAllAnswered(0)
	})
}

func word(letters int) func(*rand.Rand) string {
	return func(r *rand.Rand) string {
		path := []byte("/users/")
		for range letters {
			path = append(path, byte('a'+r.IntN(26)))
		}
		return string(path)
	}
}

func TestGoodputHoldsOverManyPaths(t *testing.T) {
	testkit.Slow(t, "simulates many requests")
	for name, test := range map[string]struct {
		bottleneck
		letters int
	}{"endless paths to a pool": {bottlenecks[0], 8}, "a few dozen routes that compute": {bottlenecks[5], 1}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				f, capacity := test.build(w)
				f.paths = word(test.letters)
				w.flow(f).open(3*capacity, 0, 7*second)
				w.finish()
				f.wantGoodput(0.95, capacity, 4*second, 7*second)
			})
		})
	}
}

func TestStreamsOnAnOverloadedRouteDoNotHoldItsPlaces(t *testing.T) {
	simulate(t, func(w *world) {
		p := newPool(4, 20*ms)
		w.flow(&flow{path: "/graphql", work: hang, timeout: time.Minute, style: hangsUp}).closed(200, 0, 0)
		f := w.flow(&flow{path: "/graphql", work: p.work, timeout: 500 * ms}).open(600, 0, 9*second)
		w.finish()
		f.wantGoodput(0.95, p.capacity(), 6*second, 9*second)
	})
}

func TestAnUntrustedClientCannotDeepenShedding(t *testing.T) {
	simulate(t, func(w *world) {
		p := newPool(4, 20*ms)
		f := w.flow(&flow{path: "/orders", work: p.work, timeout: 500 * ms}).open(600, 0, 8*second)
		w.flow(&flow{path: "/orders", work: p.work, timeout: 30 * ms}).open(600, 3*second, 8*second)
		w.finish()
		f.wantGoodput(0.9, p.capacity(), 4*second, 8*second)
	})
}

// measured is long enough for a few hundred answers.
func measured(capacity float64) time.Duration { return time.Duration(400 / capacity * float64(second)) }
