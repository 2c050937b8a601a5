package consul_test

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/virga/virga/internal/test/consultest"
	"github.com/virga/virga/registry"
)

// host enters an instance in the catalog as an agent on another node would.
func host(t *testing.T, agent *consultest.Agent, address, service string) {
	t.Helper()
	// The client's own types have fields that Consul 1.7 refuses.
	_, err := agent.API.Raw().Write("/v1/catalog/register", map[string]any{
		"Node": "far", "Address": address, "Service": map[string]any{"ID": service, "Service": service, "Port": 9000},
		"Check": map[string]any{"CheckID": "serfHealth", "Name": "Serf Health Status", "Status": api.HealthPassing},
	}, nil, nil)
	must(t, err)
}

func removeHost(t *testing.T, agent *consultest.Agent) {
	t.Helper()
	_, err := agent.API.Catalog().Deregister(&api.CatalogDeregistration{Node: "far"}, nil)
	must(t, err)
}

func TestStrandedInstancesAreRecentAndNotKeptForEver(t *testing.T) {
	t.Parallel()
	agent := consultest.Start(t, consultest.Options{})
	c := open(t, heartbeats(agent))
	for _, service := range []string{"recent", "old"} {
		host(t, agent, "127.0.0.1", service)
		lookUp(t, c, service)
	}
	c.Age("old", time.Hour)
	removeHost(t, agent)
	for i, step := range []struct {
		service string
		age     time.Duration
		want    string
	}{{"old", 0, ""}, {"recent", 4 * time.Minute, "recent=UP"}, {"recent", 14 * time.Minute, "recent=UP"}, {"recent", 2 * time.Minute, ""}} {
		c.Age(step.service, step.age)
		if got := describe(lookUp(t, c, step.service)); got != step.want {
			t.Errorf("step %d: %q, want %q", i, got, step.want)
		}
	}
}

func TestManyStrandedServicesNeedFewConnections(t *testing.T) {
	t.Parallel()
	agent := consultest.Start(t, consultest.Options{})
	proxy := agent.Proxy(t)
	var listing atomic.Int32
	c := open(t, mock(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/catalog/nodes" {
			if n := listing.Add(1); n > 4 {
				t.Errorf("%d lists of nodes at once", n)
			}
			time.Sleep(20 * time.Millisecond) // as in a large datacenter
			listing.Add(-1)
		}
		proxy.ServeHTTP(w, r)
	}))
	for i := range 30 {
		host(t, agent, "127.0.0.1", fmt.Sprint("s", i))
		lookUp(t, c, fmt.Sprint("s", i))
	}
	removeHost(t, agent)
	var all sync.WaitGroup
	for i := range 30 {
		all.Go(func() {
			if instances, _, err := c.Watch(t.Context(), fmt.Sprint("s", i), 0); len(instances) != 1 {
				t.Errorf("%d instances, %v", len(instances), err)
			}
		})
	}
	all.Wait()
}

func TestSharedWatchSeesANodeMove(t *testing.T) {
	t.Parallel()
	agent := consultest.Start(t, consultest.Options{})
	c := open(t, heartbeats(agent))
	c.UseUpWatches()
	host(t, agent, "127.0.0.1", "ledger")
	f := new(follower)
	newCache(t, c, registry.CacheHooks{}).Subscribe("ledger", func(instances []registry.Instance) { f.Store(&instances[0].Host) })
	f.await(t, "127.0.0.1")
	for _, address := range []string{"127.0.0.2", "127.0.0.3", "127.0.0.4"} {
		host(t, agent, address, "ledger")
		f.await(t, address)
	}
}
