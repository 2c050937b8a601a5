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

// A distribution draws a duration.
type distribution func(*rand.Rand) time.Duration

func uniform(low, high time.Duration) distribution {
	return func(r *rand.Rand) time.Duration { return low + time.Duration(r.Float64()*float64(high-low)) }
}

func fixed(d time.Duration) distribution { return uniform(d, d) }

func exponential(mean time.Duration) distribution {
	return func(r *rand.Rand) time.Duration { return time.Duration(r.ExpFloat64() * float64(mean)) }
}

// either draws from a with the given probability, and otherwise from b.
func either(probability float64, a, b distribution) distribution {
	return func(r *rand.Rand) time.Duration {
		if r.Float64() < probability {
			return a(r)
		}
		return b(r)
	}
}

// sleeping returns a flow whose handler only sleeps, so that it has no bottleneck.
func (w *world) sleeping(duration, timeout distribution, style style) *flow {
	f := w.flow(&flow{path: "/wait", timeouts: timeout, style: style})
	f.work = func(ctx context.Context, _ http.ResponseWriter) { pause(ctx, f.sample(duration)) }
	return f
}

// wantDelayAtMost checks how long requests waited for the trial of a limit.
func (f *flow) wantDelayAtMost(limit time.Duration) {
	f.w.t.Helper()
	for _, c := range f.calls {
		if c.delay > limit {
			f.w.t.Fatalf("a call at %v was delayed by %v", c.start, c.delay)
		}
	}
}

func TestRequestsThatWaitIndependentlyAreLeftAlone(t *testing.T) {
	for name, test := range map[string]struct {
		perSecond         float64
		duration, timeout distribution
	}{
		"streams that most viewers close":    {30, fixed(2 * second), either(0.6, uniform(1500*ms, 1990*ms), fixed(time.Minute))},
		"streams that either side ends":      {30, uniform(1500*ms, 4*second), uniform(second, 3500*ms)},
		"sockets that only clients close":    {30, fixed(time.Hour), exponential(3 * second)},
		"long polls":                         {30, uniform(500*ms, 3*second), fixed(1500 * ms)},
		"long polls with news at random":     {30, exponential(2 * second), fixed(1500 * ms)},
		"long polls among quick requests":    {100, either(0.8, fixed(2*ms), fixed(1500*ms)), fixed(second)},
		"a dependency that is suddenly slow": {100, fixed(300 * ms), either(0.7, fixed(280*ms), fixed(time.Minute))},
	} {
		for _, quickCalls := range []int{0, 6} {
			t.Run(fmt.Sprint(name, "/after ", quickCalls, " quick calls"), func(t *testing.T) {
				simulate(t, func(w *world) {
					w.sleeping(fixed(ms), fixed(second), hangsUp).closed(quickCalls, 0, 0)
					f := w.sleeping(test.duration, test.timeout, hangsUp).open(test.perSecond, 200*ms, 17*second)
					w.wantNoShedding()
					f.wantDelayAtMost(0)
				})
			})
		}
	}
}

// randomDistribution returns one whose durations are of about the given size.
func randomDistribution(r *rand.Rand, size time.Duration) distribution {
	d := uniform(size/2, 2*size)(r)
	switch r.IntN(5) {
	case 0:
		return fixed(d)
	case 1:
		return uniform(d*4/5, d*6/5)
	case 2:
		return uniform(uniform(0, d)(r), 2*d)
	case 3:
		return exponential(d)
	default:
		return either(r.Float64(), randomDistribution(r, size/time.Duration(1+r.IntN(50))), randomDistribution(r, size))
	}
}

// randomArrivals starts the calls of f: at a steady rate, at one that rises or
// falls, in bursts, or from a fixed number of clients.
func randomArrivals(r *rand.Rand, f *flow, perSecond float64, from, to time.Duration) {
	const steps = 8
	step, shape := (to-from)/steps, r.IntN(5)
	for i := range steps {
		at := from + time.Duration(i)*step
		switch shape {
		case 0:
			f.open(perSecond, at, at+step)
		case 1:
			f.open(perSecond*float64(i+1)/4, at, at+step)
		case 2:
			f.open(perSecond*float64(steps-i)/4, at, at+step)
		case 3:
			f.open(perSecond*10, at, at+step/10)
		default:
			f.closed(int(perSecond*step.Seconds()/steps), at, min(to, at+2*step))
		}
	}
}

func TestRandomWorkloadsWithNoBottleneckAreNeverRefused(t *testing.T) {
	testkit.Slow(t, "simulates many requests")
	for i := range uint64(60) {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			simulate(t, func(w *world) {
				r := rand.New(rand.NewPCG(w.seed, 1000+i))
				size := uniform(200*ms, 3*second)(r)
				perSecond := float64(10+r.IntN(150)) / size.Seconds()
				timeout, style := randomDistribution(r, size), []style{declares, hangsUp}[r.IntN(2)]
				// The route suddenly becomes slower.
				before := w.sleeping(randomDistribution(r, size/time.Duration(2+r.IntN(10))), timeout, style)
				after := w.sleeping(randomDistribution(r, size*3/2), timeout, style)
				change := uniform(0, 3*size)(r)
				before.open(perSecond, 0, change)
				randomArrivals(r, after, perSecond, change, change+12*size)
				w.wantNoShedding()
			})
		})
	}
}

// This looks exactly like a growing queue, so only the trial of a limit shows that
// it is none.
func TestADependencyThatSlowsSteadilyPastTheTimeoutIsNotRefused(t *testing.T) {
	for _, final := range []time.Duration{510 * ms, 700 * ms, 2 * second} {
		for _, quickShare := range []float64{0, 0.2} {
			t.Run(fmt.Sprint(final, "/", quickShare), func(t *testing.T) {
				simulate(t, func(w *world) {
					duration := either(quickShare, fixed(ms), func(r *rand.Rand) time.Duration {
						d := min(10*ms+w.now()/4, final)
						return uniform(d*9/10, d*11/10)(r)
					})
					w.sleeping(duration, fixed(500*ms), declares).open(200, 0, 12*second)
					patient := w.sleeping(duration, fixed(time.Minute), hangsUp).open(20, 0, 12*second)
					w.wantNoShedding(patient)
					patient.wantDelayAtMost(3 * second)
				})
			})
		}
	}
}
