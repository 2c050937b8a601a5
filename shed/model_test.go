package shed_test

import (
	"context"
	"flag"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/shed"
)

func TestMain(m *testing.M) { testkit.Main(m) }

var seeds = flag.Int("seeds", 1, "how many seeds to run each scenario with")

const (
	ms     = time.Millisecond
	second = time.Second
)

// A world is a server and its callers on a simulated clock.
type world struct {
	t       *testing.T
	shedder *shed.Shedder
	start   time.Time
	seed    uint64
	flows   uint64
	running sync.WaitGroup
	// cpu, if set, is what a request needs before it can be read.
	cpu *processors
	// unshed takes the Shedder out.
	unshed bool
	thaw   atomic.Int64 // nothing runs before this time
}

// simulate runs a scenario once for each seed.
func simulate(t *testing.T, scenario func(*world)) {
	t.Helper()
	t.Parallel()
	for seed := range uint64(*seeds) {
		synctest.Test(t, func(t *testing.T) {
			w := &world{t: t, shedder: shed.New(shed.Options{Logger: logger(t)}), start: time.Now(), seed: seed}
			scenario(w)
			if t.Failed() {
				t.Logf("seed %d", seed)
			}
		})
	}
}

func logger(t *testing.T) *slog.Logger { return slog.New(slog.NewTextHandler(t.Output(), nil)) }

func (w *world) now() time.Duration { return time.Since(w.start) }

func (w *world) sleepUntil(at time.Duration) { time.Sleep(at - w.now()) }

// freeze stops the server's process for a while.
func (w *world) freeze(d time.Duration) {
	w.thaw.Store(int64(w.now() + d))
	w.shedder.Freeze(d)
}

func (w *world) awaitThaw() { w.sleepUntil(time.Duration(w.thaw.Load())) }

// finish waits for every call to end, and for the Shedder to come to rest.
func (w *world) finish() {
	w.running.Wait()
	time.Sleep(10 * second)
	if limits := w.shedder.Stats().Limits; len(limits) > 0 || w.shedder.Queueing() {
		w.t.Errorf("an idle server has the limits %v, or still queues", limits)
	}
}

// wantNoShedding is the test of a healthy server.
func (w *world) wantNoShedding(healthy ...*flow) {
	w.t.Helper()
	w.finish()
	if refused := w.shedder.Stats().Refused; refused > 0 {
		w.t.Errorf("%d requests were refused", refused)
	}
	for _, f := range healthy {
		f.wantAllAnswered(0)
	}
}

// A style is how clients show that they have a timeout.
type style struct {
	name            string
	header, hangsUp bool
}

var (
	declares = style{"deadline header", true, true}
	hangsUp  = style{"hanging up", false, true}
	// This one keeps its connection, and throws a late answer away.
	onlyDeclares = style{"header alone", true, false}
)

// A flow is a kind of call, and the record of how those calls went.
type flow struct {
	path     string
	paths    func(*rand.Rand) string // in place of path
	work     func(context.Context, http.ResponseWriter)
	timeout  time.Duration
	timeouts distribution // in place of timeout
	style    style
	body     bool

	w      *world
	mu     sync.Mutex
	random *rand.Rand
	calls  []call
}

type call struct {
	start, end    time.Duration
	good, refused bool
	delay         time.Duration // before its handler started
}

func (w *world) flow(f *flow) *flow {
	w.flows++
	f.w, f.random = w, rand.New(rand.NewPCG(w.seed, w.flows))
	if f.style.name == "" {
		f.style = declares
	}
	return f
}

func (f *flow) sample(d distribution) time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	return d(f.random)
}

// between returns a random duration.
func (f *flow) between(low, high time.Duration) time.Duration { return f.sample(uniform(low, high)) }

// open makes calls at random, at a rate that takes no notice of the answers.
func (f *flow) open(perSecond float64, from, to time.Duration) *flow {
	f.w.running.Go(func() {
		for f.w.sleepUntil(from); f.w.now() < to; {
			f.w.running.Go(f.call)
			time.Sleep(f.sample(exponential(time.Duration(float64(second) / perSecond))))
		}
	})
	return f
}

// closed has callers who each make one call after another, and at least one.
func (f *flow) closed(callers int, from, to time.Duration) *flow {
	for range callers {
		f.w.running.Go(func() {
			f.w.sleepUntil(from)
			for f.call(); f.w.now() < to; f.call() {
				time.Sleep(ms / 10)
			}
		})
	}
	return f
}

// checkKey holds what the server does when it checks a connection.
type checkKey struct{}

func (f *flow) call() {
	w, timeout := f.w, f.timeout
	if f.timeouts != nil {
		timeout = f.sample(f.timeouts)
	}
	r := &http.Request{Method: http.MethodGet, URL: &url.URL{Path: f.path}, Header: http.Header{}}
	if f.paths != nil {
		f.mu.Lock()
		r.URL.Path = f.paths(f.random)
		f.mu.Unlock()
	}
	if f.body {
		r.Method, r.ContentLength = http.MethodPost, 1
	}
	if f.style.header {
		httpapi.SetTimeout(r.Header, timeout)
	}
	ctx, hangUp := context.WithCancel(context.Background())
	defer hangUp()
	c := call{start: w.now()}
	ctx = context.WithValue(ctx, checkKey{}, func() {
		if f.style.hangsUp && w.now() >= c.start+timeout {
			hangUp()
		}
	})
	var handler http.Handler = http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		c.delay = w.now() - c.start
		f.work(r.Context(), rw)
		w.awaitThaw()
	})
	if !w.unshed {
		handler = w.shedder.Wrap(handler)
	}

	if f.style.hangsUp && w.cpu == nil {
		defer time.AfterFunc(timeout, func() { w.awaitThaw(); hangUp() }).Stop()
	} else if f.style.hangsUp && !f.body {
		// It takes a processor to notice, and the request must have been read.
		read := make(chan struct{})
		markRead := sync.OnceFunc(func() { close(read) })
		defer markRead()
		defer time.AfterFunc(timeout, func() {
			if <-read; ctx.Err() == nil {
				w.cpu.run(0)
				hangUp()
			}
		}).Stop()
		inner := handler
		handler = http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) { markRead(); inner.ServeHTTP(rw, r) })
	}
	w.awaitThaw()
	if w.cpu != nil {
		w.cpu.acquire()
		time.Sleep(overhead)
		defer w.cpu.release()
	}
	answer := &timedWriter{w: w}
	httpapi.Deadline(handler).ServeHTTP(answer, r.WithContext(ctx))
	answer.WriteHeader(http.StatusOK)

	c.end, c.refused = answer.at, answer.Code == http.StatusServiceUnavailable
	c.good = answer.Code == http.StatusOK && c.end-c.start < timeout
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls = append(f.calls, c)
}

// A timedWriter notes when the answer began.
type timedWriter struct {
	httptest.ResponseRecorder
	w  *world
	at time.Duration
}

func (t *timedWriter) WriteHeader(status int) {
	if t.Code == 0 {
		t.at, t.Code = t.w.now(), status
	}
}

func (t *timedWriter) Write(p []byte) (int, error) { return len(p), nil }

// goodput is the rate of answers that came in time, between two moments.
func (f *flow) goodput(from, to time.Duration) float64 {
	good := 0
	for _, c := range f.calls {
		if c.good && from <= c.end && c.end < to {
			good++
		}
	}
	return float64(good) / (to - from).Seconds()
}

func (f *flow) wantGoodput(share, capacity float64, from, to time.Duration) {
	f.w.t.Helper()
	got := f.goodput(from, to) / capacity
	f.w.t.Logf("goodput from %v to %v: %.0f%%", from, to, 100*got)
	if got < share {
		f.w.t.Errorf("goodput from %v to %v is %.0f%% of capacity, want %.0f%%", from, to, 100*got, 100*share)
	}
}

func (f *flow) wantAllAnswered(from time.Duration) {
	f.w.t.Helper()
	var all, late, refused int
	for _, c := range f.calls {
		if c.start < from {
			continue
		}
		if all++; c.refused {
			refused++
		} else if !c.good {
			late++
		}
	}
	if all == 0 || late+refused > 0 {
		f.w.t.Errorf("of %d calls to %s from %v, %d were refused and %d late", all, f.path, from, refused, late)
	}
}

// pause takes d, unless the caller leaves first.
func pause(ctx context.Context, d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}

// takes is work that waits for nothing but the clock.
func takes(d time.Duration) func(context.Context, http.ResponseWriter) {
	return func(ctx context.Context, _ http.ResponseWriter) { pause(ctx, d) }
}

func hang(ctx context.Context, _ http.ResponseWriter) { <-ctx.Done() }

// A pool serves a few requests at once, in order of arrival.
type pool struct {
	places chan struct{}
	time   atomic.Int64
	deaf   bool // it ignores the context
}

func newPool(size int, serviceTime time.Duration) *pool {
	p := &pool{places: make(chan struct{}, size)}
	p.time.Store(int64(serviceTime))
	return p
}

func (p *pool) capacity() float64 {
	return float64(cap(p.places)) / time.Duration(p.time.Load()).Seconds()
}

func (p *pool) work(ctx context.Context, _ http.ResponseWriter) {
	if p.deaf {
		ctx = context.WithoutCancel(ctx)
	}
	select {
	case p.places <- struct{}{}:
		pause(ctx, time.Duration(p.time.Load()))
		<-p.places
	case <-ctx.Done():
	}
}

// overhead is the processor time that it takes to read and answer a request.
const overhead = 50 * time.Microsecond

// processors model Go's scheduler as one queue. A request keeps its processor
// from when it is read until it ends or waits.
type processors struct{ busy chan struct{} }

func (w *world) useProcessors(n int) *processors {
	p := &processors{busy: make(chan struct{}, n)}
	w.cpu = p
	w.shedder.UseScheduler(shed.Model{
		Yield: func() { p.run(0) },
		Await: func(ctx context.Context, turn <-chan struct{}) {
			p.release()
			defer p.acquire()
			select {
			case <-turn:
			case <-ctx.Done():
			}
		},
		Sleep: func(ctx context.Context) { ctx.Value(checkKey{}).(func())() },
	}, n)
	return p
}

func (p *processors) acquire() { p.busy <- struct{}{} }
func (p *processors) release() { <-p.busy }

func (p *processors) run(d time.Duration) {
	p.acquire()
	time.Sleep(d)
	p.release()
}

// computes is work that keeps its processor until it is preempted.
func (p *processors) computes(d time.Duration) func(context.Context, http.ResponseWriter) {
	const slice = 10 * ms
	return func(context.Context, http.ResponseWriter) {
		left := d - overhead
		for ; left > slice; left -= slice {
			time.Sleep(slice)
			p.release()
			p.acquire()
		}
		time.Sleep(left)
	}
}
