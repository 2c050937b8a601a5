package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/virga/virga/gateway"
	"github.com/virga/virga/internal/test/consultest"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/service"
)

func TestInstanceThatFailsItsHealthCheckGetsNoCall(t *testing.T) {
	t.Run("Eureka", func(t *testing.T) {
		sickInstanceGetsNoCall(t, eurekaURLKey+start(t, "virga registry").URL()+"/eureka/")
	})
	t.Run("Consul", func(t *testing.T) {
		sickInstanceGetsNoCall(t, onConsul(consultest.Start(t, consultest.Options{}))...)
	})
}

func sickInstanceGetsNoCall(t *testing.T, registryFlags ...string) {
	args := append([]string{"--server.port=0", "--virga.health.interval=100ms", "--virga.lb.slow-start=0"}, registryFlags...)
	newService := func(name string) *service.Service {
		svc, err := service.New(t.Context(), name, service.WithDir(""), service.WithEnviron(), service.WithLogOutput(io.Discard),
			service.WithCircuitPrefix(rand.Text()),
			service.WithArgs(args...))
		if err != nil {
			t.Fatal(err)
		}
		return svc
	}
	var sick atomic.Bool
	var calls [2]atomic.Int32
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for i := range calls {
		svc := newService("ledger")
		svc.AddHealthCheck("disk", func(context.Context) error {
			if i == 0 && sick.Load() {
				return errors.New("full")
			}
			return nil
		})
		running.Go(func() {
			if err := svc.Run(t.Context(), http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls[i].Add(1) })); err != nil {
				t.Error(err)
			}
		})
	}
	caller := newService("edge")
	defer caller.Close()
	gw, err := gateway.New(caller.Client(), gateway.Settings{}, gateway.Options{Services: caller.Discovery()})
	if err != nil {
		t.Fatal(err)
	}
	defer gw.Close()
	edge := httptest.NewServer(gw)
	defer edge.Close()

	// callBothWays reports how many calls failed, and how many the first instance got.
	callBothWays := func(times int) (failed, first int32) {
		before := calls[0].Load()
		for range times {
			for url, c := range map[string]*http.Client{"http://ledger/": {Transport: caller.Client()}, edge.URL + "/ledger/": edge.Client()} {
				resp, err := c.Get(url)
				if err != nil || resp.Body.Close() != nil || resp.StatusCode != http.StatusOK {
					failed++
				}
			}
		}
		return failed, calls[0].Load() - before
	}
	inUse := func() bool { failed, first := callBothWays(2); return failed == 0 && first > 0 }
	testkit.Eventually(t, "both instances to be up", func() bool {
		instances, _ := caller.Discovery().Instances(t.Context(), "ledger")
		return len(instances) == 2 && instances[0].Status == registry.Up && instances[1].Status == registry.Up
	})
	testkit.Eventually(t, "the first instance to get calls", inUse)

	sick.Store(true)
	testkit.Eventually(t, "the caller to hear of the failure", func() bool {
		return len(caller.Client().Stats()[0].Instances) == 1
	})
	if failed, first := callBothWays(50); failed != 0 || first != 0 {
		t.Errorf("%d calls failed, and %d reached the sick instance", failed, first)
	}
	sick.Store(false)
	testkit.Eventually(t, "the instance to rejoin", inUse)
}
