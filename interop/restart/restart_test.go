// Package restart stops a Go instance while Feign calls it, with every cache on
// its default.
package restart

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/virga/virga/internal/platform"
	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/internal/test/consultest"
	"github.com/virga/virga/internal/test/spring"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service"
)

// A fleet is a registry, a Java caller and the Go services that it calls.
type fleet struct {
	caller spring.Generation
	// registry starts one, and returns the keys that name it to Java and Go.
	registry func(*testing.T) []string
	// idle is the time from the caller's start to its first call.
	idle time.Duration
	// watch is how long calls go on after the signal. The instance must stop in it.
	watch time.Duration
}

func TestStoppingOneOfTwoInstancesCostsFeignNoCall(t *testing.T) {
	// Eureka's client fetches as it starts and then every 30 s. After this pause,
	// the signal comes just after one fetch and the LoadBalancer fills its cache just
	// before the next, which is the worst case.
	const worstCase = 22 * time.Second
	// The fleets mostly wait, so they all run at once, whatever -parallel is.
	var running sync.WaitGroup
	for name, f := range map[string]fleet{
		"boot3 with virga's Eureka":  {spring.Boot3, virgaEureka, worstCase, 75 * time.Second},
		"boot4 with virga's Eureka":  {spring.Boot4, virgaEureka, worstCase, 75 * time.Second},
		"boot4 with Spring's Eureka": {spring.Boot4, springEureka, 0, 105 * time.Second},
		"boot3 with Consul":          {spring.Boot3, consul, 0, 45 * time.Second},
	} {
		running.Go(func() { t.Run(name, f.run) })
	}
	running.Wait()
}

func (f fleet) run(t *testing.T) {
	keys := f.registry(t)
	periods := map[string]time.Duration{"steady": 100 * time.Millisecond, "sparse": 4 * time.Second}
	leaving := map[string]*platform.Member{}
	for name := range periods {
		leaving[name] = startProvider(t, name, "leaving", keys)
		startProvider(t, name, "staying", keys)
	}
	caller := f.caller.Start(t, "app", append(keys, "spring.application.name=caller",
		"eureka.client.register-with-eureka=false", "spring.cloud.consul.discovery.register=false")...)
	time.Sleep(f.idle)

	var calling sync.WaitGroup
	for name, period := range periods {
		calling.Go(func() { f.stopUnderLoad(t, caller.URL+"/"+name, period, leaving[name]) })
	}
	calling.Wait()
}

// stopUnderLoad calls url once in each period, and meanwhile stops the instance.
func (f fleet) stopUnderLoad(t *testing.T, url string, period time.Duration, leaving *platform.Member) {
	const warmUp = 9 * time.Second
	signal := time.Now().Add(warmUp)
	stopped := make(chan error, 1)
	time.AfterFunc(warmUp, func() { stopped <- leaving.Stop(t.Context()) })

	var calls, failed int
	var last time.Time // of a call to the instance
	for tick := time.Tick(period); time.Since(signal) < f.watch; <-tick {
		calls++
		switch status, body := testkit.Answer(http.Get(url)); {
		case status != http.StatusOK:
			failed++
		case body == "leaving":
			last = time.Now()
		}
	}
	t.Logf("%s: %d of %d calls failed; the instance got its last %v after the signal", leaving.Name(), failed, calls, last.Sub(signal).Round(time.Second))
	if failed > 0 || last.Before(signal) {
		t.Errorf("%s: want no failure, and calls after the signal", leaving.Name())
	}
	select {
	case err := <-stopped:
		if err != nil {
			t.Error(err)
		}
	default:
		t.Errorf("%s still runs %v after the signal", leaving.Name(), f.watch)
	}
}

// startProvider starts an instance that always gives one answer, and waits until
// it is registered.
func startProvider(t *testing.T, name, answer string, keys []string) *platform.Member {
	log := new(testkit.Log)
	m := start(t, log, service.App{Name: name, Build: func(*service.Service) (http.Handler, error) {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, answer) }), nil
	}}, append(keys, "eureka.client.fetch-registry=false")...)
	testkit.Eventually(t, name+" to register", func() bool { return strings.Contains(log.String(), "msg=registered") })
	return m
}

func start(t *testing.T, log io.Writer, app service.App, keys ...string) *platform.Member {
	flags := []string{"--server.port=0"}
	for _, key := range keys {
		flags = append(flags, "--"+key)
	}
	m, err := platform.Start(t.Context(), app, flags, log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.Kill)
	return m
}

func eurekaAt(url string) []string {
	return []string{"eureka.client.service-url.defaultZone=" + url + "/eureka/", "spring.cloud.consul.enabled=false"}
}

func virgaEureka(t *testing.T) []string {
	return eurekaAt(start(t, io.Discard, servers.Registry()).URL())
}

func springEureka(t *testing.T) []string {
	server := spring.Boot3.Start(t, "registry", "eureka.client.register-with-eureka=false", "eureka.client.fetch-registry=false",
		"eureka.instance.hostname=127.0.0.1", "eureka.client.service-url.defaultZone=http://127.0.0.1:${server.port}/eureka/")
	return eurekaAt(server.URL)
}

func consul(t *testing.T) []string {
	agent := consultest.Start(t, consultest.Options{})
	return []string{"spring.cloud.consul.host=127.0.0.1", fmt.Sprint("spring.cloud.consul.port=", agent.Port), "eureka.client.enabled=false"}
}
