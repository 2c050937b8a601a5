package kubernetes

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/internal/test/kubetest"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service"
)

const discover = "--spring.cloud.kubernetes.discovery.enabled=true"

func app(name string, handler http.HandlerFunc) service.App {
	return service.App{
		Name: name, Modules: []service.Module{Module()}, Defaults: map[string]string{"server.port": "0", "ribbon.ReadTimeout": "30000"},
		Build: func(*service.Service) (http.Handler, error) { return handler, nil },
	}
}

// launchPod runs an instance of ledger on port 8080 of the address.
func launchPod(t *testing.T, ip string, handler http.HandlerFunc, flags ...string) kubetest.Instance {
	flags = append(flags, "--server.address="+ip, "--server.port=8080")
	return kubetest.Launch(t, app("ledger", handler), "", []string{"KUBERNETES_SERVICE_HOST=127.0.0.1"}, flags...)
}

func launchCaller(t *testing.T, ns kubetest.Namespace, flags ...string) kubetest.Instance {
	return kubetest.Launch(t, app("caller", http.NotFound), "", ns.Kubeconfig(""), append(flags, discover)...)
}

func call(t *testing.T, caller kubetest.Instance, method, path string) (status int, body string) {
	req, _ := http.NewRequestWithContext(t.Context(), method, "http://ledger/"+path, nil)
	return testkit.Answer(caller.Client().RoundTrip(req))
}

func TestOneSickPodFailsNoCall(t *testing.T) {
	ns := server.Namespace(t)
	var refused atomic.Int64
	launchPod(t, "10.3.0.1", func(http.ResponseWriter, *http.Request) {})
	launchPod(t, "10.3.0.2", func(http.ResponseWriter, *http.Request) {})
	launchPod(t, "10.3.0.3", func(w http.ResponseWriter, _ *http.Request) {
		refused.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	addLedger(ns, "", httpPort)
	ns.Slice("ledger", "a", httpPort, readyAt("10.3.0.1"), readyAt("10.3.0.2"), readyAt("10.3.0.3"))
	caller := launchCaller(t, ns)
	for range 300 {
		if status, body := call(t, caller, http.MethodGet, "work"); status != http.StatusOK {
			t.Fatalf("answer = %d %s", status, body)
		}
	}
	if got := refused.Load(); got == 0 || got > 15 {
		t.Errorf("the sick pod got %d of 300 calls", got)
	}
}

// The pods get SIGTERM before their endpoints change, and the slices disagree for a
// while, as they can with the real controller.
func TestARollingUpdateFailsNoCallAndRunsNoneTwice(t *testing.T) {
	ns := server.Namespace(t)
	var executions sync.Map
	handler := func(_ http.ResponseWriter, r *http.Request) {
		if _, again := executions.LoadOrStore(r.URL.Path, nil); again {
			t.Errorf("%s %s ran twice", r.Method, r.URL.Path)
		}
		if strings.HasSuffix(r.URL.Path, "7") { // one call in ten is slow
			time.Sleep(300 * time.Millisecond)
		}
	}
	ip := func(generation, n int) string { return fmt.Sprintf("10.4.%d.%d", generation, n+1) }
	addLedger(ns, "", httpPort)
	var old []kubetest.Instance
	for n := range 3 {
		old = append(old, launchPod(t, ip(0, n), handler))
		ns.Slice("ledger", fmt.Sprint("old-", n), httpPort, readyAt(ip(0, n)))
	}
	// With no retry, a call that reaches a stopped pod fails.
	caller := launchCaller(t, ns, "--ribbon.MaxAutoRetriesNextServer=0")

	var calls, stopping sync.WaitGroup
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
	later := func() {
		before := sent.Load()
		testkit.Eventually(t, "more calls", func() bool { return sent.Load() > before+30 })
	}
	for n, pod := range old {
		slice := fmt.Sprint("new-", n)
		ns.Slice("ledger", slice, httpPort, kubetest.Endpoint(ip(1, n), kubetest.NotReady))
		later()
		launchPod(t, ip(1, n), handler)
		stopping.Go(func() {
			if err := pod.Stop(); err != nil {
				t.Error(err)
			}
		})
		later()
		// The old slice goes on saying that the pod is ready.
		ns.Slice("ledger", slice, httpPort, readyAt(ip(1, n)), kubetest.Endpoint(ip(0, n), kubetest.Draining))
	}
	stopping.Wait()
	later()
	for n := range old {
		ns.Delete("discovery.k8s.io/v1", "EndpointSlice", fmt.Sprint("old-", n))
		ns.Slice("ledger", fmt.Sprint("new-", n), httpPort, readyAt(ip(1, n)))
	}
	later()
}

func TestEurekaAndKubernetesTogether(t *testing.T) {
	ns := server.Namespace(t)
	eureka := "--eureka.client.service-url.defaultZone=" + kubetest.Launch(t, servers.Registry(), "", nil, "--server.port=0").URL() + "/eureka/"
	says := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
	}
	const byAddress = "--eureka.instance.prefer-ip-address=true"
	launchPod(t, "10.5.0.1", says("machine"), eureka, byAddress)
	launchPod(t, "10.5.0.2", says("both"), eureka, byAddress)
	launchPod(t, "10.5.0.3", says("pod"))
	addLedger(ns, "", httpPort)
	ns.Slice("ledger", "a", httpPort, readyAt("10.5.0.2"), readyAt("10.5.0.3"))

	caller := launchCaller(t, ns, eureka)
	awaitInstances := func(service, want string) {
		t.Helper()
		testkit.Eventually(t, want, func() bool {
			instances, _ := caller.Discovery().Instances(t.Context(), service)
			return describe(instances) == want
		})
	}
	answers := map[string]bool{}
	testkit.Eventually(t, "an answer from each", func() bool {
		if status, body := call(t, caller, http.MethodGet, ""); status == http.StatusOK {
			answers[body] = true
		}
		return len(answers) == 3
	})
	awaitInstances("ledger", "http://10.5.0.1:8080 UP, http://10.5.0.2:8080 UP, http://10.5.0.3:8080 UP")
	ns.Slice("ledger", "a", httpPort, kubetest.Endpoint("10.5.0.2", kubetest.Draining), readyAt("10.5.0.3"))
	awaitInstances("ledger", "http://10.5.0.1:8080 UP, http://10.5.0.2:8080 OUT_OF_SERVICE, http://10.5.0.3:8080 UP")
	testkit.Eventually(t, "the caller to register with Eureka", func() bool {
		instances, _ := caller.Discovery().Instances(t.Context(), "caller")
		return len(instances) == 1
	})
}

func TestTheGatewayRoutesOnlyToChosenServices(t *testing.T) {
	ns := server.Namespace(t)
	launchPod(t, "10.6.0.1", func(http.ResponseWriter, *http.Request) {})
	addLedger(ns, "labels: {expose: gateway}", httpPort)
	ns.Apply("{apiVersion: v1, kind: Service, metadata: {name: database}, spec: {ports: [%s]}}", httpPort)
	for _, name := range []string{"ledger", "database"} {
		ns.Slice(name, name, httpPort, readyAt("10.6.0.1"))
	}
	gateway := servers.Gateway()
	gateway.Modules = append(gateway.Modules, Module())
	err := gateway.Run(t.Context(), service.WithArgs(discover, "--server.port=0"), service.WithEnviron(ns.Kubeconfig("")...), service.WithDir(""), service.WithLogOutput(t.Output()))
	if err == nil || !strings.Contains(err.Error(), "service-labels") {
		t.Errorf("a gateway with a route to every Service: %v", err)
	}

	file := filepath.Join(t.TempDir(), "application.properties")
	choose := func(value string) {
		if err := os.WriteFile(file, []byte("spring.cloud.kubernetes.discovery.service-labels.expose="+value), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	choose("gateway")
	url := kubetest.Launch(t, gateway, "", ns.Kubeconfig(""), discover, "--server.port=0", "--spring.config.location="+file).URL()
	get := func(path string) int {
		status, _ := testkit.Answer((&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get(url + path))
		return status
	}
	testkit.Eventually(t, "the route", func() bool { return get("/ledger/") == http.StatusOK })
	if status := get("/database/"); status != http.StatusNotFound {
		t.Errorf("the database answers %d", status)
	}

	choose("other")
	fresh := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	if status, body := testkit.Answer(fresh.Post(url+"/actuator/refresh", "", nil)); status != http.StatusUnprocessableEntity || !strings.Contains(body, "restart") {
		t.Errorf("a change of the labels: %d %s", status, body)
	}
}
