package nacos_test

import (
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/virga/virga/internal/test/nacostest"
	"github.com/virga/virga/internal/test/rollout"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/nacos"
	"github.com/virga/virga/registry/registrytest"
)

func TestRealNacosPassesTheSuite(t *testing.T) {
	n := nacostest.Open(t)
	registrytest.Run(t, registrytest.Harness{
		Open: func(t *testing.T) registrytest.Driver {
			return open(t, nacos.Settings{Server: n.Server, Group: "SALES", Cluster: "north"})
		},
		Wipe: nacostest.Restarter(),
	})
}

func platform(t *testing.T) rollout.Platform {
	flags := nacostest.Open(t).Flags("discovery")
	return rollout.Platform{Modules: modules, Caller: flags, Provider: func(int) []string { return flags }}
}

func TestRealNacosLeavesASickInstance(t *testing.T) { rollout.SickInstance(t, platform(t)) }
func TestRealNacosRollingRestart(t *testing.T)      { rollout.RollingRestart(t, platform(t)) }

func awaitUp(t *testing.T, r *nacos.Registry, want int) {
	t.Helper()
	testkit.Eventually(t, "the instances", func() bool {
		instances, _, err := r.Watch(t.Context(), "ledger", 0)
		return err == nil && len(up(instances)) == want
	})
}

func up(instances []registry.Instance) []registry.Instance {
	return slices.DeleteFunc(slices.Clone(instances), func(inst registry.Instance) bool { return inst.Status != registry.Up })
}

func TestRealNacosTellsCallersWithinASecond(t *testing.T) {
	r := open(t, nacos.Settings{Server: nacostest.Open(t).Server})
	cache := registry.NewCache(r, registry.CacheOptions{})
	defer cache.Close()
	updates := make(chan struct{}, 100)
	cache.Subscribe("ledger", func([]registry.Instance) { updates <- struct{}{} })
	<-updates
	var delays []time.Duration
	for port := 1; port <= 11; port++ {
		start := time.Now()
		if err := r.Register(t.Context(), registry.Instance{Service: "ledger", Host: "127.0.0.1", Port: port}); err != nil {
			t.Fatal(err)
		}
		select {
		case <-updates:
		case <-time.After(testkit.MaxWait):
		}
		delays = append(delays, time.Since(start).Round(time.Millisecond))
	}
	slices.Sort(delays)
	t.Log(delays)
	if median := delays[len(delays)/2]; median > time.Second { // a busy machine may delay some
		t.Errorf("a change takes %v", median)
	}
}

func TestRealNacosKeepsGroupsApartAndObeysOperators(t *testing.T) {
	n := nacostest.Open(t)
	r, other := open(t, nacos.Settings{Server: n.Server}), open(t, nacos.Settings{Server: n.Server, Group: "OTHER"})
	if err := r.Register(t.Context(), registry.Instance{Service: "ledger", Host: "127.0.0.1", Port: 1}); err != nil {
		t.Fatal(err)
	}
	awaitUp(t, r, 1)
	awaitUp(t, other, 0)
	for _, edit := range []struct {
		enabled, weight string
		up              int
	}{{"false", "1", 0}, {"true", "0.5", 1}, {"true", "0", 0}} {
		n.Do(t, http.MethodPut, "v1/ns/instance", url.Values{
			"namespaceId": {n.Server.Namespace}, "serviceName": {"ledger"}, "ip": {"127.0.0.1"}, "port": {"1"}, "enabled": {edit.enabled}, "weight": {edit.weight},
		})
		awaitUp(t, r, edit.up)
	}
}

func TestRealNacosHoldsAPersistentInstance(t *testing.T) {
	r := open(t, nacos.Settings{Server: nacostest.Open(t).Server, Persistent: true})
	inst := registry.Instance{Service: "ledger", Host: "127.0.0.1", Port: testkit.Listen(t).Addr().(*net.TCPAddr).Port} // Nacos probes it
	if err := r.Renew(t.Context(), inst); !errors.Is(err, registry.ErrNotRegistered) {
		t.Errorf("Renew before Register: %v", err)
	}
	if err := r.Register(t.Context(), inst); err != nil {
		t.Fatal(err)
	}
	awaitUp(t, r, 1)
	if err := errors.Join(r.Renew(t.Context(), inst), r.Deregister(t.Context(), inst)); err != nil {
		t.Error(err)
	}
	awaitUp(t, r, 0)
}
