package kitsd_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-kit/kit/endpoint"
	"github.com/go-kit/kit/sd"
	kitconsul "github.com/go-kit/kit/sd/consul"
	kitlb "github.com/go-kit/kit/sd/lb"
	"github.com/go-kit/log"
	"github.com/hashicorp/consul/api"

	"github.com/virga/virga/internal/test/consultest"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/lb"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/kitsd"
	"github.com/virga/virga/registry/static"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func ledger(port int) registry.Instance {
	return registry.Instance{ID: fmt.Sprint("ledger-", port), Service: "ledger", Host: "127.0.0.1", Port: port}
}

func newCache(t *testing.T, w registry.Watcher) *registry.Cache {
	cache := registry.NewCache(w, registry.CacheOptions{})
	t.Cleanup(cache.Close)
	return cache
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func echo(addr string) (endpoint.Endpoint, io.Closer, error) {
	return func(context.Context, any) (any, error) { return addr, nil }, nil, nil
}

func TestGoKitCodeRegistersAndFinds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down, v6 := ledger(2), ledger(3)
		down.Status, v6.Host = registry.Down, "::1"
		driver := static.New(down, v6)
		instancer := kitsd.NewInstancer(t.Context(), newCache(t, driver), "LEDGER")
		defer instancer.Stop()
		endpointer := sd.NewEndpointer(instancer, echo, log.NewNopLogger())
		defer endpointer.Close()
		expect := func(when, want string) {
			t.Helper()
			synctest.Wait()
			endpoints, err := endpointer.Endpoints()
			var got []any
			for _, e := range endpoints {
				addr, _ := e(t.Context(), nil)
				got = append(got, addr)
			}
			if fmt.Sprint(got) != want || err != nil {
				t.Errorf("%s: %v, %v; want %s", when, got, err, want)
			}
		}
		expect("at first", "[[::1]:3]")

		registrar := kitsd.NewRegistrar(driver, ledger(1), registry.RegistrationOptions{})
		for range 2 {
			registrar.Register()
			registrar.Register()
			expect("registered", "[127.0.0.1:1 [::1]:3]")
			driver.Set("ledger", []registry.Instance{v6})
			time.Sleep(registry.DefaultRenewInterval)
			expect("after the registry lost it", "[127.0.0.1:1 [::1]:3]")
			registrar.Deregister()
			registrar.Deregister()
			expect("deregistered", "[[::1]:3]")
		}
		instancer.Stop()
	})
}

// manual is an instancer whose events the test sends.
type manual struct {
	first    sd.Event
	listener chan<- sd.Event
	stops    int
}

func (m *manual) Register(c chan<- sd.Event) { m.listener = c; c <- m.first }
func (m *manual) Deregister(chan<- sd.Event) {}
func (m *manual) Stop()                      { m.stops++ }

func TestFailuresCrossTheBridgeBothWays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outage := errors.New("outage")
		backend := &manual{first: sd.Event{Instances: []string{"::1:21905", "not an address", "https://127.0.0.1", "127.0.0.1:443"}}}
		var broken atomic.Bool
		broken.Store(true)
		watcher := kitsd.NewWatcher(func(string) (sd.Instancer, error) {
			if broken.Load() {
				return nil, outage
			}
			return backend, nil
		})
		instancer := kitsd.NewInstancer(t.Context(), newCache(t, watcher), "ledger")
		events := make(chan sd.Event, 8)
		instancer.Register(events)
		if e := <-events; !errors.Is(e.Err, outage) {
			t.Errorf("first event %+v, want the outage", e)
		}
		broken.Store(false)
		if e := <-events; e.Err != nil || !slices.Equal(e.Instances, []string{"127.0.0.1:443", "[::1]:21905"}) {
			t.Errorf("second event %+v", e)
		}

		_, version, err := watcher.Watch(t.Context(), "Ledger", 0)
		must(t, err)
		backend.listener <- sd.Event{Err: outage}
		backend.listener <- backend.first
		time.Sleep(time.Minute)
		if _, _, err := watcher.Watch(t.Context(), "ledger", version); !errors.Is(err, outage) {
			t.Errorf("a watch across a past outage: %v", err)
		}
		backend.listener <- sd.Event{Instances: []string{"not an address"}}
		time.Sleep(time.Minute)
		if _, _, err := watcher.Watch(t.Context(), "ledger", 0); err == nil || !strings.Contains(err.Error(), "not an address") {
			t.Errorf("with no usable address: %v", err)
		}
		if len(events) != 0 {
			t.Errorf("the last good set was replaced by %+v", <-events)
		}

		watcher.Close()
		watcher.Close()
		if _, _, err := watcher.Watch(t.Context(), "ledger", 0); !errors.Is(err, registry.ErrClosed) || backend.stops != 1 {
			t.Errorf("after Close: %v, stopped %d times", err, backend.stops)
		}
	})
}

func TestGoKitsOwnConsulBackendAsADriver(t *testing.T) {
	agent := consultest.Start(t, consultest.Options{})
	client := kitconsul.NewClient(agent.API)
	watcher := kitsd.NewWatcher(func(service string) (sd.Instancer, error) {
		return kitconsul.NewInstancer(client, log.NewNopLogger(), service, nil, true), nil
	})
	defer watcher.Close()
	registrar := kitsd.FromRegistrar(func(inst registry.Instance) (sd.Registrar, error) {
		r := &api.AgentServiceRegistration{ID: inst.ID, Name: inst.Service, Address: inst.Host, Port: inst.Port}
		return kitconsul.NewRegistrar(client, r, log.NewNopLogger()), nil
	})
	cache := newCache(t, watcher)
	await := func(want int) {
		t.Helper()
		testkit.Eventually(t, fmt.Sprint(want, " instances"), func() bool {
			instances, err := cache.Instances(t.Context(), "ledger")
			return err == nil && len(instances) == want && (want == 0 || instances[0].Addr() == "127.0.0.1:8001")
		})
	}
	registration := registry.Announce(registrar, ledger(8001), registry.RegistrationOptions{RenewInterval: 10 * time.Millisecond})
	await(1)
	registration.SetStatus(registry.Down)
	await(0)
	registration.SetStatus(registry.Up)
	await(1)
	must(t, registration.Close(t.Context()))
	await(0)
	if err := registrar.Renew(t.Context(), ledger(8001)); !errors.Is(err, registry.ErrNotRegistered) {
		t.Errorf("Renew after Close: %v", err)
	}
}

type statusError int

func (e statusError) Error() string   { return http.StatusText(int(e)) }
func (e statusError) StatusCode() int { return int(e) }

type closerFunc func()

func (f closerFunc) Close() error { f(); return nil }

func TestBalancerLearnsFromGoKitCalls(t *testing.T) {
	for status, want := range map[int]int{http.StatusServiceUnavailable: 5, http.StatusNotFound: 30} {
		synctest.Test(t, func(t *testing.T) {
			factory := func(addr string) (endpoint.Endpoint, io.Closer, error) {
				switch addr {
				case ledger(1).Addr():
					return func(context.Context, any) (any, error) { return nil, statusError(status) }, nil, nil
				case ledger(4).Addr():
					return nil, nil, errors.New("unusable")
				}
				return echo(addr)
			}
			cache := newCache(t, static.New(ledger(1), ledger(2), ledger(3), ledger(4)))
			b, err := kitsd.NewBalancer(t.Context(), cache, "ledger", factory, lb.Settings{}, lb.Options{})
			must(t, err)
			defer b.Close()
			call, failed := kitlb.Retry(1, time.Second, b), 0
			for range 90 {
				if _, err := call(t.Context(), nil); err != nil {
					failed++
				}
			}
			if failed != want {
				t.Errorf("with one of three answering %d, %d calls failed, want %d", status, failed, want)
			}
		})
	}
}

func TestEndpointIsClosedOnceAfterItsLastCall(t *testing.T) {
	var open atomic.Int32
	factory := func(string) (endpoint.Endpoint, io.Closer, error) {
		var closed atomic.Bool
		open.Add(1)
		return func(context.Context, any) (any, error) {
			if time.Sleep(100 * time.Microsecond); closed.Load() {
				return nil, errors.New("closed during a call")
			}
			return nil, nil
		}, closerFunc(func() { closed.Store(true); open.Add(-1) }), nil
	}
	driver := static.New(ledger(1))
	b, err := kitsd.NewBalancer(t.Context(), newCache(t, driver), "ledger", factory, lb.Settings{}, lb.Options{})
	must(t, err)
	call, err := b.Endpoint()
	must(t, err)
	var wg sync.WaitGroup
	for worker := range 4 {
		wg.Go(func() {
			for i := range 200 {
				driver.Set("ledger", []registry.Instance{ledger(1 + worker + i%5)})
				if _, err := call(t.Context(), nil); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	b.Close()
	b.Close()
	_, callErr := call(t.Context(), nil)
	if _, err := b.Endpoint(); !errors.Is(err, kitlb.ErrNoEndpoints) || !errors.Is(callErr, kitlb.ErrNoEndpoints) || open.Load() != 0 {
		t.Errorf("after Close: %v, %v, %d endpoints open", err, callErr, open.Load())
	}
}

func TestGoKitBalancerAsARule(t *testing.T) {
	random := func(e sd.Endpointer) kitlb.Balancer { return kitlb.NewRandom(e, 1) }
	for _, build := range []func(sd.Endpointer) kitlb.Balancer{kitlb.NewRoundRobin, random} {
		b, err := lb.New(lb.Settings{Custom: kitsd.FromBalancer(build)}, lb.Options{})
		must(t, err)
		b.SetInstances([]registry.Instance{ledger(1), ledger(2), ledger(3)})
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				for range 100 {
					pick, err := b.Pick(lb.Request{Tried: []string{ledger(1).Addr()}})
					if pick.Release(); err != nil {
						t.Error(err)
					}
				}
			})
		}
		wg.Wait()
		if s := b.Stats(); s[0].Picks != 0 || s[1].Picks < 150 || s[2].Picks < 150 {
			t.Errorf("picks: %+v", s)
		}
	}
}
