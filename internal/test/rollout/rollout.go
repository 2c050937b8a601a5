// Package rollout holds the tests that a fleet must pass however its instances are found.
package rollout

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service"
)

// A Platform says how a caller finds the service "ledger". Its instances are numbered from zero.
type Platform struct {
	Modules []service.Module
	// Caller and Provider give the flags of the two sides.
	Caller   []string
	Provider func(n int) []string
	// Started and Stopping, if set, list and unlist an instance that does not do so itself.
	Started, Stopping func(n int)
}

// Launch runs app on loopback, with no configuration but flags, until stop is called or
// the test ends.
func Launch(t *testing.T, app service.App, flags ...string) (svc *service.Service, stop func()) {
	t.Helper()
	log := &testkit.Log{}
	app.Defaults = map[string]string{"server.port": "0"}
	svc, err := app.New(t.Context(), service.WithArgs(flags...), service.WithEnviron(), service.WithDir(""),
		service.WithLogOutput(log), service.WithCircuitPrefix(t.TempDir()))
	if err != nil {
		t.Fatal(err)
	}
	handler := http.NotFoundHandler()
	if app.Build != nil {
		if handler, err = app.Build(svc); err != nil {
			svc.Close()
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	ended := make(chan error, 1)
	go func() { ended <- svc.Run(ctx, handler) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() {
		if stop(); t.Failed() {
			t.Logf("log of %s:\n%s", svc.Addr(), log)
		}
	})
	return svc, stop
}

func (p Platform) provide(t *testing.T, n int, handler http.HandlerFunc, flags ...string) (stop func()) {
	t.Helper()
	app := service.App{Name: "ledger", Modules: p.Modules, Build: func(*service.Service) (http.Handler, error) { return handler, nil }}
	_, stop = Launch(t, app, slices.Concat(p.Provider(n), flags)...)
	if p.Started != nil {
		p.Started(n)
	}
	return stop
}

const noLinger = "--virga.shutdown.linger=0"

func (p Platform) caller(t *testing.T, flags ...string) *service.Service {
	t.Helper()
	svc, _ := Launch(t, service.App{Name: "caller", Modules: p.Modules}, slices.Concat(p.Caller, flags, []string{noLinger, "--ribbon.ReadTimeout=30000"})...)
	return svc
}

func call(t *testing.T, caller *service.Service, method, path string) (status int, body string) {
	req, _ := http.NewRequestWithContext(t.Context(), method, "http://ledger/"+path, nil)
	return testkit.Answer(caller.Client().RoundTrip(req))
}

// awaitInstances waits until the caller balances over n instances.
func awaitInstances(t *testing.T, caller *service.Service, n int) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprint(n, " instances"), func() bool {
		call(t, caller, http.MethodGet, "ping")
		stats := caller.Client().Stats()
		return len(stats) == 1 && len(stats[0].Instances) == n
	})
}

// SickInstance checks that one failing instance of three fails no call, and soon gets none.
func SickInstance(t *testing.T, p Platform) {
	var refused atomic.Int64
	for n := range 3 {
		p.provide(t, n, func(w http.ResponseWriter, r *http.Request) {
			if n == 1 && r.URL.Path != "/ping" {
				refused.Add(1)
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		}, noLinger)
	}
	caller := p.caller(t)
	awaitInstances(t, caller, 3)
	for range 300 {
		if status, body := call(t, caller, http.MethodGet, "work"); status != http.StatusOK {
			t.Fatalf("answer = %d %s", status, body)
		}
	}
	if got := refused.Load(); got > 15 {
		t.Errorf("the sick instance got %d of 300 calls", got)
	}
}

// RollingRestart replaces three instances under load. It checks that no call fails or
// runs twice, even without retries.
func RollingRestart(t *testing.T, p Platform) {
	testkit.Slow(t, "restarts servers")
	var executions sync.Map
	handler := func(_ http.ResponseWriter, r *http.Request) {
		if _, again := executions.LoadOrStore(r.URL.Path, nil); again && r.URL.Path != "/ping" {
			t.Errorf("%s %s ran twice", r.Method, r.URL.Path)
		}
		if strings.HasSuffix(r.URL.Path, "7") { // one call in ten is slow
			<-time.After(200 * time.Millisecond)
		}
	}
	fleet := []func(){p.provide(t, 0, handler), p.provide(t, 1, handler), p.provide(t, 2, handler)}
	caller := p.caller(t, "--ribbon.MaxAutoRetriesNextServer=0")
	awaitInstances(t, caller, 3)

	var calls sync.WaitGroup
	var sent atomic.Int64
	load, stopLoad := context.WithTimeout(t.Context(), 2*testkit.MaxWait)
	defer calls.Wait()
	defer stopLoad()
	calls.Go(func() {
		for tick := time.Tick(10 * time.Millisecond); load.Err() == nil; <-tick {
			n := sent.Add(1)
			calls.Go(func() {
				method := []string{http.MethodGet, http.MethodPost}[n%2]
				if status, body := call(t, caller, method, fmt.Sprint(n)); status != http.StatusOK {
					t.Errorf("%s %d: %d %s", method, n, status, body)
				}
			})
		}
	})
	for n, stop := range fleet {
		before := sent.Load()
		testkit.Eventually(t, "more load", func() bool { return sent.Load() > before+30 })
		if p.Stopping != nil {
			p.Stopping(n)
		}
		stop()
		p.provide(t, len(fleet)+n, handler, noLinger)
		awaitInstances(t, caller, 3)
	}
}
