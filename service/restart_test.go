package service_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/internal/test/consultest"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/service"
)

// onEachRegistry runs test with the keys that name a fresh registry.
func onEachRegistry(t *testing.T, test func(t *testing.T, keys ...string)) {
	t.Run("Eureka", func(t *testing.T) {
		t.Parallel()
		test(t, "--eureka.client.service-url.defaultZone="+launch(t, servers.Registry()).URL()+"/eureka/")
	})
	t.Run("Consul", func(t *testing.T) {
		t.Parallel()
		agent := consultest.Start(t, consultest.Options{})
		test(t, "--spring.cloud.consul.host=127.0.0.1", fmt.Sprint("--spring.cloud.consul.port=", agent.Port))
	})
}

func launchCaller(t *testing.T, keys ...string) instance {
	app := ledger(http.NotFoundHandler())
	app.Name = "caller"
	return launch(t, app, keys...)
}

func awaitUp(t *testing.T, caller instance, want int) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprint(want, " healthy instances"), func() bool {
		instances, _ := caller.Discovery().Instances(t.Context(), "ledger")
		up := 0
		for _, inst := range instances {
			if inst.Status == registry.Up {
				up++
			}
		}
		return up == want
	})
}

func TestRollingRestartFailsNoCallAndRunsNoneTwice(t *testing.T) {
	testkit.Slow(t, "restarts servers")
	onEachRegistry(t, func(t *testing.T, keys ...string) {
		var executions sync.Map
		app := ledger(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if _, again := executions.LoadOrStore(r.URL.Path, nil); again {
				t.Errorf("%s %s ran twice", r.Method, r.URL.Path)
			}
			if strings.HasSuffix(r.URL.Path, "7") { // one call in ten is slow
				<-time.After(time.Second)
			}
		}))
		app.Defaults = nil
		fleet := []instance{launch(t, app, keys...), launch(t, app, keys...), launch(t, app, keys...)}
		// With no retry, a call that reaches a stopped instance is not papered over.
		caller := launchCaller(t, append(keys, "--ribbon.MaxAutoRetriesNextServer=0", "--ribbon.ReadTimeout=30000")...)
		awaitUp(t, caller, 3)

		var calls sync.WaitGroup
		var sent atomic.Int64
		load, stopLoad := context.WithTimeout(t.Context(), 2*testkit.MaxWait)
		calls.Go(func() {
			for tick := time.Tick(10 * time.Millisecond); load.Err() == nil; <-tick {
				n := sent.Add(1)
				calls.Go(func() {
					method := []string{http.MethodGet, http.MethodPost, http.MethodPost}[n%3]
					req, _ := http.NewRequestWithContext(t.Context(), method, fmt.Sprint("http://ledger/", n), nil)
					if status, body := testkit.Answer(caller.Client().RoundTrip(req)); status != http.StatusOK {
						t.Errorf("%s %d: %d %s", method, n, status, body)
					}
				})
			}
		})
		defer calls.Wait()
		defer stopLoad()
		for _, old := range fleet {
			before := sent.Load()
			testkit.Eventually(t, "more load", func() bool { return sent.Load() > before+30 })
			if err := old.stop(); err != nil {
				t.Error(err)
			}
			launch(t, app, append(keys, "--virga.shutdown.linger=0")...)
			awaitUp(t, caller, 3)
		}
	})
}

func TestHealthDrivesTheRegisteredStatus(t *testing.T) {
	onEachRegistry(t, func(t *testing.T, keys ...string) {
		var broken atomic.Bool
		broken.Store(true)
		app := ledger(nil)
		app.Build = func(svc *service.Service) (http.Handler, error) {
			svc.AddHealthCheck("db", func(context.Context) error {
				if broken.Load() {
					return errors.New("no database")
				}
				return nil
			})
			return text("ok"), nil
		}
		keys = append(keys, "--virga.health.interval=20", "--spring.cloud.consul.discovery.health-check-interval=1s")
		provider, caller := launch(t, app, keys...), launchCaller(t, keys...)
		provider.awaitLog(t, "status=DOWN")
		awaitUp(t, caller, 0)
		broken.Store(false)
		awaitUp(t, caller, 1)

		provider.expect(t, `POST /actuator/serviceregistry {"status":"OUT_OF_SERVICE"}`, 204, "")
		awaitUp(t, caller, 0)
		provider.expect(t, "GET /actuator/serviceregistry", 200, "OUT_OF_SERVICE")
		provider.expect(t, `POST /actuator/serviceregistry {"status":"SLEEPY"}`, 400, "OUT_OF_SERVICE")
		provider.expect(t, `POST /actuator/serviceregistry {"status":"UP"}`, 204, "")
		awaitUp(t, caller, 1)
	})
}

func TestLoopbackIsNotRegisteredWithARemoteRegistry(t *testing.T) {
	// The start fails before anything is dialled.
	for _, key := range []string{
		"--eureka.client.service-url.defaultZone=http://ops:hunter2@192.0.2.1:8761/eureka/",
		"--spring.cloud.consul.host=192.0.2.1",
	} {
		svc, err := service.New(t.Context(), "ledger", isolated(t, t.Output(), key)...)
		if err == nil {
			svc.Close()
			t.Fatalf("%s: the service started", key)
		}
		if text := err.Error(); !strings.Contains(text, "server.address") || strings.Contains(text, "hunter2") {
			t.Errorf("%s: %v", key, err)
		}
	}
}

func TestShutdownFinishesWorkInFlightOrSaysThatItCouldNot(t *testing.T) {
	for timeout, wantStatus := range map[string]int{"1m": 200, "50ms": 0} {
		began, release := make(chan struct{}), make(chan struct{})
		var order []string
		svc := launch(t, ledger(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			close(began)
			select {
			case <-release:
			case <-r.Context().Done():
			}
		})), "--spring.lifecycle.timeout-per-shutdown-phase="+timeout)
		svc.OnClose(func() { order = append(order, "close") })
		svc.OnDrain(func() {
			if order = append(order, "drain"); wantStatus == 200 {
				close(release)
			}
		})
		got := make(chan int)
		go func() {
			status, _ := send(t, http.MethodPost, svc.URL(), "")
			got <- status
		}()
		<-began
		err := svc.stop()
		if status := <-got; status != wantStatus || (err == nil) != (wantStatus == 200) || fmt.Sprint(order) != "[drain close]" {
			t.Errorf("with %s to drain: status %d, Run = %v, hooks %v", timeout, status, err, order)
		}
	}
}

func TestAnOnDrainFunctionThatBlocksDoesNotPreventTheStop(t *testing.T) {
	t.Parallel()
	svc := launch(t, ledger(text("")), "--spring.lifecycle.timeout-per-shutdown-phase=10ms")
	svc.OnDrain(func() { <-t.Context().Done() })
	svc.expect(t, "GET /", 200, "")
	if err := svc.stop(); err == nil || !strings.Contains(err.Error(), "OnDrain") {
		t.Errorf("Run = %v", err)
	}
}

func TestAnOnDrainFunctionThatPanicsIsLogged(t *testing.T) {
	svc := launch(t, ledger(text("")))
	svc.OnDrain(func() { panic("broken hook") })
	svc.expect(t, "GET /", 200, "")
	if err := svc.stop(); err != nil {
		t.Error(err)
	}
	svc.awaitLog(t, "broken hook")
}

func TestHowLongAnIdleServiceLingers(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	const pod, quick = "KUBERNETES_SERVICE_HOST=127.0.0.1", 4 * time.Second
	for name, tt := range map[string]struct {
		environ, linger string
		ctrlC           bool
		least           time.Duration // zero means that it must be quick
	}{
		"on loopback":            {},
		"with a linger":          {linger: "1500ms", least: 1500 * time.Millisecond},
		"in a pod":               {environ: pod, least: 5 * time.Second},
		"in a pod, with none":    {environ: pod, linger: "0"},
		"in a pod, after Ctrl-C": {environ: pod, ctrlC: true},
	} {
		t.Run(name, func(t *testing.T) {
			if tt.ctrlC && runtime.GOOS == "windows" {
				t.Skip("a process cannot interrupt itself")
			}
			t.Parallel()
			opts := append(isolated(t, t.Output(), "--virga.shutdown.linger="+tt.linger), service.WithEnviron(tt.environ))
			svc, err := service.New(t.Context(), "ledger", opts...)
			if err != nil {
				t.Fatal(err)
			}
			ctx, stop := context.WithCancel(t.Context())
			stop()
			if tt.ctrlC {
				ctx, stop = signal.NotifyContext(t.Context(), os.Interrupt)
				defer stop()
				self, _ := os.FindProcess(os.Getpid())
				if err := self.Signal(os.Interrupt); err != nil {
					t.Fatal(err)
				}
			}
			began := time.Now()
			var served time.Duration
			svc.OnDrain(func() { served = time.Since(began) })
			if err := svc.Run(ctx, text("ok")); err != nil {
				t.Fatal(err)
			}
			if served < tt.least || tt.least == 0 && served > quick {
				t.Errorf("it served on for %v", served)
			}
		})
	}
}

func TestAPollingCallerKeepsAServiceUpUntilItIsClosed(t *testing.T) {
	t.Parallel()
	eureka := launch(t, servers.Registry())
	app := ledger(text("ok"))
	app.Defaults = nil
	svc := launch(t, app, "--eureka.client.service-url.defaultZone="+eureka.URL()+"/eureka/")
	svc.awaitLog(t, "msg=registered")
	eureka.expect(t, "GET /eureka/apps", 200, "LEDGER")
	svc.expect(t, "GET /1", 200, "ok")

	stopped := make(chan error)
	go func() { stopped <- svc.stop() }()
	svc.awaitLog(t, "serving until the caches")
	eureka.expect(t, "GET /eureka/apps/ledger", 404, "")
	svc.expect(t, "GET /2", 200, "ok")
	svc.Close()
	if err := <-stopped; !errors.Is(err, http.ErrServerClosed) {
		t.Errorf("Run = %v", err)
	}
}

// launchGateway returns a gateway with one automatic route for each service.
func launchGateway(t *testing.T, keys ...string) instance {
	return launch(t, servers.Gateway(), append(keys, "--virga.shutdown.linger=0")...)
}

func TestANewGatewayNeverDeniesAServiceAfterTheRegistryRestarts(t *testing.T) {
	testkit.Slow(t, "restarts servers")
	t.Parallel()
	port := fmt.Sprint("--server.port=", testkit.FreePort(t))
	first := launch(t, servers.Registry(), port)
	zone := "--eureka.client.service-url.defaultZone=" + first.URL() + "/eureka/"
	// Its next heartbeat is too late for the test, and it watches no service.
	launch(t, ledger(text("ok")), zone, "--eureka.client.fetch-registry=false",
		"--eureka.instance.lease-renewal-interval-in-seconds=600").awaitLog(t, "msg=registered")
	launchGateway(t, zone).expect(t, "GET /nothing/1", 404, "no_route")

	first.Close()
	launch(t, servers.Registry(), port)
	gateway := launchGateway(t, zone)
	testkit.Eventually(t, "the service to be routed", func() bool {
		status, body := send(t, http.MethodGet, gateway.URL()+"/ledger/1", "")
		if status == http.StatusNotFound {
			t.Fatalf("the gateway answered %s", body)
		}
		return status == http.StatusOK
	})
	gateway.expect(t, "GET /java-service/1", 503, "unavailable")
}

func TestAGatewayWithoutItsRegistryAnswers503(t *testing.T) {
	t.Parallel()
	port := testkit.FreePort(t)
	zone := fmt.Sprintf("--eureka.client.service-url.defaultZone=http://127.0.0.1:%d/eureka/", port)
	var gateway instance
	for _, keys := range [][]string{{"--spring.cloud.consul.host=127.0.0.1", fmt.Sprint("--spring.cloud.consul.port=", testkit.FreePort(t))}, {zone}} {
		gateway = launchGateway(t, append(keys, "--zuul.ignoredServices=secret*", "--zuul.ignoredPatterns=/*/admin")...)
		gateway.expect(t, "GET /ledger/1", 503, "unavailable")
		for _, path := range []string{"/", "/secrets/1", "/ledger/admin"} { // no list could route these
			gateway.expect(t, "GET "+path, 404, "no_route")
		}
		gateway.expect(t, "GET /health", 200, "UP")
	}
	launch(t, servers.Registry(), fmt.Sprint("--server.port=", port), "--eureka.server.wait-time-in-ms-when-sync-empty=0")
	testkit.Eventually(t, "404 once there is a list", func() bool {
		status, _ := send(t, http.MethodGet, gateway.URL()+"/ledger/1", "")
		return status == http.StatusNotFound
	})
}
