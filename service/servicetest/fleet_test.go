package servicetest_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/client"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/resilience"
	"github.com/virga/virga/service"
	"github.com/virga/virga/service/servicetest"
)

func TestMain(m *testing.M) { testkit.Main(m) }

type ledgerSettings struct {
	Fee   int
	Motto string
}

func (s ledgerSettings) Validate() error {
	if s.Fee < 0 {
		return errors.New("a fee cannot be negative")
	}
	return nil
}

// ledger answers with its settings.
func ledger() service.App {
	return service.App{Name: "ledger", Defaults: map[string]string{"server.port": "1"}, Build: func(svc *service.Service) (http.Handler, error) {
		live, err := configcenter.Bind(svc.Config(), "ledger", ledgerSettings{Fee: 1})
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, "fee %d%s", live.Get().Fee, live.Get().Motto)
		}), err
	}}
}

// call sends a request by the service's name.
func call(t *testing.T, fleet *servicetest.Fleet, method, url string) (int, error) {
	req, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	if err != nil {
		return 0, err
	}
	resp, err := fleet.Client().RoundTrip(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return resp.StatusCode, err
}

func mustCall(t *testing.T, fleet *servicetest.Fleet, url string) {
	t.Helper()
	if status, err := call(t, fleet, http.MethodGet, url); status != http.StatusOK {
		t.Fatalf("GET %s = %d, %v", url, status, err)
	}
}

func expect(t *testing.T, inst *servicetest.Instance, path string, wantStatus int, want string) {
	t.Helper()
	if status, body := inst.Get(path); status != wantStatus || !strings.Contains(body, want) {
		t.Errorf("GET %s = %d %q, want %d %q", path, status, body, wantStatus, want)
	}
}

func configure(t *testing.T, fleet *servicetest.Fleet, name string, keys ...string) {
	t.Helper()
	if err := fleet.Configure(name, keys...); err != nil {
		t.Fatal(err)
	}
}

func listed(t *testing.T, fleet *servicetest.Fleet, inst *servicetest.Instance) bool {
	t.Helper()
	_, body := fleet.Registry().Get("/eureka/apps")
	return strings.Contains(body, strings.TrimPrefix(inst.URL(), "http://"))
}

func TestEachNewInstanceIsCalledAtOnce(t *testing.T) {
	t.Parallel()
	fleet := servicetest.New(t)
	configure(t, fleet, servicetest.All, "ribbon.NFLoadBalancerRuleClassName=RoundRobinRule")
	if _, err := call(t, fleet, http.MethodGet, "http://ledger/"); !errors.Is(err, client.ErrNoInstance) {
		t.Fatalf("with no instance: %v", err)
	}
	for n := 1; n <= 6; n++ {
		newest := fleet.Start(ledger())
		for range n {
			mustCall(t, fleet, "http://ledger/")
		}
		if newest.Requests() != 1 {
			t.Fatalf("instance %d got %d of the next %[1]d calls", n, newest.Requests())
		}
	}
}

func TestGatewayRoutesAtOnce(t *testing.T) {
	t.Parallel()
	fleet := servicetest.New(t)
	fleet.Start(ledger())
	expect(t, fleet.Gateway(), "/ledger/", 200, "fee 1")
	for n := range 5 {
		name := fmt.Sprint("ledger-", n)
		fleet.Start(ledger(), "spring.application.name="+name, fmt.Sprint("ledger.fee=", n))
		expect(t, fleet.Gateway(), "/"+name+"/", 200, fmt.Sprint("fee ", n))
	}

	configure(t, fleet, "gateway", "zuul.ignored-services=*",
		"zuul.routes.z.path=/books/old/**", "zuul.routes.z.service-id=ledger-3",
		"zuul.routes.a.path=/books/**", "zuul.routes.a.service-id=late")
	fleet.Start(ledger(), "spring.application.name=late")
	expect(t, fleet.Gateway(), "/books/old/", 200, "fee 3")
	expect(t, fleet.Gateway(), "/books/", 200, "fee 1")
	expect(t, fleet.Gateway(), "/ledger/", 404, "")
}

func TestFaults(t *testing.T) {
	t.Parallel()
	fleet := servicetest.New(t)
	inst := fleet.Start(ledger())
	inst.Fail(503)
	expect(t, inst, "/", 503, "injected_fault")
	expect(t, inst, "/actuator/health", 200, "UP")

	inst.Slow(time.Hour)
	var held sync.WaitGroup
	held.Go(func() { expect(t, inst, "/", 200, "fee 1") })
	testkit.Eventually(t, "the request", func() bool { return inst.Requests() == 2 })
	inst.Heal()
	held.Wait()

	inst.Fail(500)
	inst.Restart()
	expect(t, inst, "/", 200, "fee 1")
}

func TestKillIsACrash(t *testing.T) {
	t.Parallel()
	fleet := servicetest.New(t)
	inst := fleet.Start(ledger())
	url := inst.URL()
	inst.Slow(time.Hour)
	fleet.Client()
	failed := make(chan error)
	go func() {
		_, err := call(t, fleet, http.MethodPost, "http://ledger/")
		failed <- err
	}()
	testkit.Eventually(t, "the request", func() bool { return inst.Requests() == 1 })
	inst.Kill()
	var callErr *client.Error
	if err := <-failed; !errors.As(err, &callErr) || callErr.Attempts[0].Outcome != client.Broken {
		t.Errorf("the call in flight ended with %v, want a broken connection", err)
	}
	if _, err := call(t, fleet, http.MethodGet, "http://ledger/"); !errors.As(err, &callErr) || callErr.Attempts[0].Outcome != client.NotSent {
		t.Errorf("the next call ended with %v, want a refused connection", err)
	}
	if !listed(t, fleet, inst) || strings.Contains(inst.Log(), "stopping") {
		t.Errorf("the instance took its leave:\n%s", inst.Log())
	}

	inst.Kill()
	inst.Stop()
	inst.Restart()
	mustCall(t, fleet, "http://ledger/")
	if inst.URL() != url {
		t.Logf("moved from %s to %s", url, inst.URL())
	}
}

func TestRestartMovesOffATakenPort(t *testing.T) {
	t.Parallel()
	fleet := servicetest.New(t)
	inst := fleet.Start(ledger())
	old := inst.URL()
	inst.Restart()
	if inst.URL() != old {
		t.Errorf("moved from %s to %s for no reason", old, inst.URL())
	}
	inst.Stop()
	fleet.Start(ledger(), "server.port="+old[strings.LastIndex(old, ":")+1:], "ledger.fee=9")
	inst.Restart()
	expect(t, inst, "/", 200, "fee 1")
}

func TestRollingRestartFailsNoCall(t *testing.T) {
	testkit.Slow(t, "restarts servers")
	t.Parallel()
	fleet := servicetest.New(t)
	instances := fleet.StartN(2, ledger())
	fleet.Client()
	var done atomic.Bool
	var calls atomic.Int64
	var callers sync.WaitGroup
	for range 2 {
		callers.Go(func() {
			for tick := time.Tick(2 * time.Millisecond); !done.Load(); <-tick {
				calls.Add(1)
				if status, err := call(t, fleet, http.MethodPost, "http://ledger/"); status != 200 {
					t.Errorf("POST = %d, %v", status, err)
				}
			}
		})
	}
	for _, inst := range instances {
		before := inst.Requests()
		testkit.Eventually(t, "traffic", func() bool { return inst.Requests() > before })
		inst.Stop()
		if listed(t, fleet, inst) {
			t.Error("a stopped instance is still registered")
		}
		inst.Restart()
	}
	done.Store(true)
	callers.Wait()
	if got := instances[0].Requests() + instances[1].Requests(); got != int(calls.Load()) {
		t.Errorf("%d calls arrived %d times", calls.Load(), got)
	}
}

func TestConfigure(t *testing.T) {
	t.Parallel()
	fleet := servicetest.New(t)
	configure(t, fleet, servicetest.All, "ledger.fee=2")
	instances := fleet.StartN(3, ledger())
	all := func(want string) {
		t.Helper()
		for _, inst := range instances {
			if _, body := inst.Get("/"); body != want {
				t.Errorf("got %q, want %q", body, want)
			}
		}
	}
	all("fee 2")
	const motto = " 早安: \"a=b\" #\\\n00417 "
	configure(t, fleet, "ledger", "ledger.fee=3", "ledger.motto="+motto)
	all("fee 3" + motto)
	configure(t, fleet, "other", "ledger.fee=7")
	configure(t, fleet, "ledger", "ledger.motto")
	all("fee 3")

	for want, keys := range map[string][]string{
		"ledger#3: ":                 {"ledger.fee=-1", "ledger.motto=lost"},
		"a fee cannot be negative":   {"ledger.fee=-1"},
		"ribbon.ReadTimeout":         {"ribbon.ReadTimeout=banana"},
		"also set in command line":   {"ledger.fee=4", "server.address=127.0.0.2"},
		"neither key=value nor a ke": {"ledger.fee: 4"},
	} {
		if err := fleet.Configure("ledger", keys...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", keys, err, want)
		}
		all("fee 3")
	}
	if err := fleet.Configure("../ledger", "a=b"); err == nil {
		t.Error("a path was taken for a name")
	}

	instances[0].Kill()
	configure(t, fleet, "ledger", "ledger.fee")
	instances[0].Restart()
	all("fee 2")
}

func TestBus(t *testing.T) {
	t.Parallel()
	if servicetest.New(t).Start(ledger()).Service().Bus() != nil {
		t.Error("a bus that was not asked for")
	}
	instances := servicetest.New(t, servicetest.WithBus()).StartN(2, ledger())
	report, err := instances[0].Service().Bus().Collect(t.Context(), "", bus.Expect{Instances: 2, Quiet: time.Millisecond})
	if err != nil || len(report.Acks) != 2 {
		t.Errorf("got %+v, %v; want two answers", report, err)
	}
}

func TestFleetsShareNoBreaker(t *testing.T) {
	t.Parallel()
	sick, well := servicetest.New(t), servicetest.New(t)
	sick.Start(ledger()).Fail(500)
	well.Start(ledger())
	testkit.Eventually(t, "an open circuit", func() bool {
		_, err := call(t, sick, http.MethodGet, "http://ledger/")
		return errors.Is(err, resilience.ErrOpen)
	})
	for range 5 {
		mustCall(t, well, "http://ledger/")
	}
}

func TestServersCanBeTakenAway(t *testing.T) {
	t.Parallel()
	fleet := servicetest.New(t)
	first := fleet.Start(ledger())
	mustCall(t, fleet, "http://ledger/")

	fleet.Registry().Kill()
	second := fleet.Start(ledger())
	mustCall(t, fleet, "http://ledger/")
	fleet.Registry().Restart()
	if !listed(t, fleet, first) || !listed(t, fleet, second) {
		t.Error("the registry has not refilled")
	}

	fleet.ConfigServer().Fail(503)
	if err := fleet.Configure("ledger", "ledger.fee=2"); err == nil {
		t.Error("a change went through a failing config server")
	}
	fleet.ConfigServer().Heal()
	configure(t, fleet, "ledger", "ledger.motto=!")
	expect(t, first, "/", 200, "fee 1!")
}

// A spy stands in for a test whose log, failure or end is to be observed.
type spy struct {
	testing.TB
	mu       sync.Mutex
	log      strings.Builder
	cleanups []func()
}

func (s *spy) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(p)
}
func (s *spy) Output() io.Writer                 { return s }
func (s *spy) Cleanup(fn func())                 { s.cleanups = append(s.cleanups, fn) }
func (s *spy) Errorf(format string, args ...any) { fmt.Fprintf(s, "FAIL "+format+"\n", args...) }
func (s *spy) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	runtime.Goexit()
}

func (s *spy) Helper()                  {}
func (s *spy) Context() context.Context { return context.Background() }

func (s *spy) finish() {
	for _, fn := range s.cleanups {
		fn()
	}
}

// spyOn runs a whole test, and returns its log.
func spyOn(t *testing.T, test func(*servicetest.Fleet), opts ...servicetest.Option) *strings.Builder {
	s := &spy{TB: t}
	var running sync.WaitGroup
	running.Go(func() { test(servicetest.New(s, opts...)) })
	running.Wait()
	s.finish()
	return &s.log
}

func TestMistakesFailTheTest(t *testing.T) {
	t.Parallel()
	for want, test := range map[string]func(*servicetest.Fleet){
		"start ledger#1: ":          func(f *servicetest.Fleet) { f.Start(ledger(), "ledger.fee=-1") },
		`write "ledger.fee" as key`: func(f *servicetest.Fleet) { f.Start(ledger(), "ledger.fee") },
		"no Build function":         func(f *servicetest.Fleet) { f.Start(service.App{Name: "empty"}) },
		"cannot fail with status 2": func(f *servicetest.Fleet) { f.Start(ledger()).Fail(200) },
		"GET / from ledger#1": func(f *servicetest.Fleet) {
			inst := f.Start(ledger())
			inst.Kill()
			inst.Get("/")
		},
	} {
		if _, failure, _ := strings.Cut(spyOn(t, test).String(), "FAIL "); !strings.Contains(failure, want) {
			t.Errorf("failed with %q, want %q", failure, want)
		}
	}
	log := spyOn(t, func(f *servicetest.Fleet) { f.Start(ledger()) }, servicetest.WithConfigDir("no-such-folder")).String()
	if !strings.Contains(log, "FAIL") || !strings.Contains(log, "no-such-folder") {
		t.Errorf("with a missing folder: %s", log)
	}
}

func TestTheEndOfATest(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	var svc *service.Service
	var working, closedEarly atomic.Bool
	var calling sync.WaitGroup
	log := spyOn(t, func(f *servicetest.Fleet) {
		inst := f.Start(service.App{Name: "stream", Build: func(s *service.Service) (http.Handler, error) {
			svc = s
			s.OnClose(func() { closedEarly.Store(working.Load()) })
			return http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				working.Store(true)
				defer working.Store(false)
				<-r.Context().Done()
				time.Sleep(20 * time.Millisecond)
			}), nil
		}})
		calling.Go(func() { inst.Get("/") })
		testkit.Eventually(t, "the handler", working.Load)
	})
	calling.Wait()
	svc.Logger().Error("too late")
	if text := log.String(); !strings.Contains(text, "stream#1 time=") || strings.Contains(text, "too late") {
		t.Errorf("log:\n%s", text)
	}
	if left, _ := os.ReadDir(temp); closedEarly.Load() || working.Load() || len(left) > 0 {
		t.Errorf("closed early: %v; still working: %v; files left: %v", closedEarly.Load(), working.Load(), left)
	}
}

func BenchmarkFleet(b *testing.B) {
	for _, c := range []struct {
		name      string
		instances int
		opts      []servicetest.Option
		gateway   bool
	}{
		{name: "1", instances: 1},
		{name: "1+bus", instances: 1, opts: []servicetest.Option{servicetest.WithBus()}},
		{name: "1+gateway", instances: 1, gateway: true},
		{name: "50", instances: 50},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				s := &spy{TB: b}
				fleet := servicetest.New(s, c.opts...)
				fleet.StartN(c.instances, ledger())
				if c.gateway {
					fleet.Gateway()
				}
				s.finish()
			}
		})
	}
}
