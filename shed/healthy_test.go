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

func TestABurstThatFinishesInTimeIsNotShed(t *testing.T) {
	for name, build := range map[string]func(*world) (*flow, float64){
		"pool": pooled(10, 10*ms, 1100*ms, false), "cpu": computing(2*ms, 1100*ms, false),
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				f, _ := build(w)
				w.flow(f).open(20, 0, 5*second).closed(1000, 0, 0).closed(1000, 3*second, 0)
				w.wantNoShedding(f)
			})
		})
	}
}

func TestAClosedLoopAtFullCapacityIsNotShed(t *testing.T) {
	for name, build := range map[string]func(*world) (*flow, float64){
		"pool": pooled(10, 10*ms, 1500*ms, false), "cpu": computing(2*ms, 1500*ms, false),
	} {
		for _, callers := range []int{32, 200, 1000} {
			t.Run(fmt.Sprint(name, "/", callers), func(t *testing.T) {
				simulate(t, func(w *world) {
					f, capacity := build(w)
					w.flow(f).open(20, 0, second).closed(callers, second, 5*second)
					w.wantNoShedding(f)
					f.wantGoodput(0.97, capacity, 2*second, 5*second)
				})
			})
		}
	}
}

// layouts runs a scenario with routes apart, and again with one path for all,
// which takes away the help of telling them apart.
func layouts(t *testing.T, scenario func(w *world, path func(string) string)) {
	t.Run("own routes", func(t *testing.T) {
		simulate(t, func(w *world) { scenario(w, func(path string) string { return path }) })
	})
	t.Run("one route", func(t *testing.T) {
		simulate(t, func(w *world) { scenario(w, func(string) string { return "/rpc" }) })
	})
}

func TestAHungRouteDoesNotGetOthersShed(t *testing.T) {
	layouts(t, func(w *world, path func(string) string) {
		const end = 8 * second
		quick := w.flow(&flow{path: path("/ping"), work: takes(ms), timeout: 1500 * ms}).open(50, 0, end)
		slow := w.flow(&flow{path: path("/report"), work: takes(second), timeout: 1500 * ms}).open(50, 0, end)
		for _, style := range []style{declares, hangsUp} {
			w.flow(&flow{path: path("/stock"), work: takes(5 * ms), timeout: 1500 * ms, style: style}).open(200, 0, 2*second)
			w.flow(&flow{path: path("/stock"), work: hang, timeout: 1500 * ms, style: style}).open(200, 2*second, end)
		}
		w.wantNoShedding(quick, slow)
	})
}

func TestLongLivedRequestsAreNotShed(t *testing.T) {
	testkit.Slow(t, "simulates many requests")
	layouts(t, func(w *world, path func(string) string) {
		const end = 40 * second
		quick := w.flow(&flow{path: path("/ping"), work: takes(2 * ms), timeout: second}).open(10, 0, end)

		// Polls that end with news, with the server's timeout, or with the caller's.
		for _, timeout := range []time.Duration{2 * second, 8 * second, time.Minute} {
			poll := w.flow(&flow{path: path("/poll"), timeout: timeout, style: hangsUp})
			poll.work = func(ctx context.Context, _ http.ResponseWriter) {
				pause(ctx, min(poll.between(0, 30*second), 10*second))
			}
			poll.closed(100, 0, end)
		}
		// Streams and sockets always end with their caller leaving.
		for _, stay := range []time.Duration{300 * ms, 5 * second, 20 * second} {
			w.flow(&flow{path: path("/events"), work: hang, timeout: stay, style: hangsUp}).open(10, 0, end).closed(200, second, 0)
		}
		w.flow(&flow{path: path("/events"), work: takes(0), timeout: second}).open(1, 0, end)

		upload := w.flow(&flow{path: path("/files"), timeout: 6 * second, style: hangsUp, body: true})
		upload.work = func(ctx context.Context, _ http.ResponseWriter) { pause(ctx, upload.between(10*ms, 10*second)) }
		upload.open(20, 0, end)

		download := w.flow(&flow{path: path("/files"), timeout: 200 * ms, style: onlyDeclares})
		download.work = func(ctx context.Context, rw http.ResponseWriter) {
			rw.WriteHeader(http.StatusOK)
			pause(ctx, w.now()/10)
		}
		download.open(20, 0, end)
		w.wantNoShedding(quick, download)
	})
}

func TestADependencyThatSlowsButAnswersInTimeIsNotShed(t *testing.T) {
	for name, slowness := range map[string]func(now time.Duration) time.Duration{
		"at once":    func(now time.Duration) time.Duration { return 5*ms + min(now/(2*second), 1)*900*ms },
		"by degrees": func(now time.Duration) time.Duration { return min(5*ms+now/4, 900*ms) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				work := func(ctx context.Context, _ http.ResponseWriter) { pause(ctx, slowness(w.now())) }
				f := w.flow(&flow{path: "/quote", work: work, timeout: second}).open(300, 0, 6*second)
				// Some callers always give up.
				w.flow(&flow{path: "/quote", work: work, timeout: 400 * ms, style: hangsUp}).open(30, 0, 6*second)
				w.wantNoShedding(f)
			})
		})
	}
}

func TestAProviderSlowerThanItsCallersWaitIsNotShed(t *testing.T) {
	simulate(t, func(w *world) {
		w.flow(&flow{path: "/get/11", work: takes(ms), timeout: 3 * second}).open(100, 0, 2*second)
		w.flow(&flow{path: "/get/11", work: takes(5300 * ms), timeout: 3 * second}).open(100, 2*second, 20*second)
		patient := w.flow(&flow{path: "/get/11", work: takes(5300 * ms), timeout: 6 * second}).open(10, 2*second, 20*second)
		w.wantNoShedding(patient)
	})
}

func TestPausesAreNotOverload(t *testing.T) {
	for _, length := range []time.Duration{20 * ms, 200 * ms, 600 * ms, 5 * second} {
		for _, style := range []style{declares, hangsUp} {
			for _, b := range []bottleneck{bottlenecks[0], bottlenecks[5]} {
				t.Run(fmt.Sprint(length, "/", style.name, "/", b.name), func(t *testing.T) {
					simulate(t, func(w *world) {
						f, capacity := b.build(w)
						f.style = style
						period := length + 4*second
						w.flow(f).open(capacity/2, 0, second+2*period)
						for i := range time.Duration(2) {
							w.sleepUntil(second + i*period + ms/3)
							w.freeze(length)
						}
						w.wantNoShedding()
						f.wantAllAnswered(second + 2*period - 500*ms)
					})
				})
			}
		}
	}
}

func TestANoisyMachineIsNotOverload(t *testing.T) {
	simulate(t, func(w *world) {
		const end = 10 * second
		cpu := w.useProcessors(2)
		f := w.flow(&flow{path: "/render", work: cpu.computes(2 * ms), timeout: second}).open(300, 0, end)
		for range 2 {
			w.running.Go(func() {
				for w.now() < end {
					time.Sleep(f.between(0, 300*ms))
					cpu.run(f.between(0, 200*ms))
				}
			})
		}
		w.wantNoShedding(f)
	})
}

func TestOtherWorkInTheProcessDoesNotCapThroughput(t *testing.T) {
	simulate(t, func(w *world) {
		const end = 6 * second
		cpu := w.useProcessors(2)
		for range 8 {
			w.running.Go(func() {
				for w.now() < end {
					cpu.run(10 * ms)
				}
			})
		}
		f := w.flow(&flow{path: "/ping", work: cpu.computes(overhead), timeout: second}).open(500, 0, end)
		w.flow(&flow{path: "/ping", work: cpu.computes(overhead), timeout: 30 * ms}).open(1500, second, 2*second)
		if w.sleepUntil(2 * second); !w.shedder.Queueing() {
			w.t.Error("the clients with short timeouts were to start the gate")
		}
		w.wantNoShedding(f)
	})
}

func TestAnUntrustedClientCannotStartShedding(t *testing.T) {
	testkit.Slow(t, "simulates many requests")
	const end = 4 * second
	servers := map[string]func(*world) *flow{
		"idle": func(w *world) *flow {
			f := w.flow(&flow{path: "/orders", timeout: 2 * second})
			f.work = func(ctx context.Context, _ http.ResponseWriter) { pause(ctx, f.between(50*ms, 150*ms)) }
			return f.open(20, 0, end)
		},
		"deaf": func(w *world) *flow {
			work := func(context.Context, http.ResponseWriter) { time.Sleep(100 * ms) }
			return w.flow(&flow{path: "/orders", work: work, timeout: 2 * second}).open(20, 0, end)
		},
		"busy pool": func(w *world) *flow {
			f, _ := pooled(4, 20*ms, 2*second, false)(w)
			return w.flow(f).open(20, 0, second).closed(60, second, end)
		},
		"busy cpu": func(w *world) *flow {
			f, _ := computing(10*ms, 2*second, false)(w)
			return w.flow(f).open(20, 0, second).closed(60, second, end)
		},
	}
	for name, build := range servers {
		for _, timeout := range []time.Duration{ms, 30 * ms, 90 * ms} {
			for _, style := range []style{declares, hangsUp} {
				t.Run(fmt.Sprint(name, "/", timeout, "/", style.name), func(t *testing.T) {
					simulate(t, func(w *world) {
						f := build(w)
						rate := 1000.0
						if w.cpu != nil {
							rate = 100 // more would be an overload in earnest
						}
						w.flow(&flow{path: f.path, work: f.work, timeout: timeout, style: style}).open(rate, 1500*ms, end)
						w.wantNoShedding(f)
					})
				})
			}
		}
	}
}

func TestMadeUpPathsTakeBoundedMemoryAndAreForgotten(t *testing.T) {
	simulate(t, func(w *world) {
		w.flow(&flow{paths: word(2), work: takes(0), timeout: second}).open(1000, 0, second)
		f := w.flow(&flow{paths: func(*rand.Rand) string { return "/ping" }, work: takes(ms), timeout: second}).open(5, 2*second, 70*second)
		if w.sleepUntil(2 * second); w.shedder.Routes() != 128 {
			w.t.Errorf("%d routes are known, want 128", w.shedder.Routes())
		}
		if w.wantNoShedding(f); w.shedder.Routes() != 1 {
			w.t.Errorf("%d routes are still known, want 1", w.shedder.Routes())
		}
	})
}
