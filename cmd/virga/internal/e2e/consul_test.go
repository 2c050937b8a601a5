package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/virga/virga/internal/test/consultest"
	"github.com/virga/virga/internal/test/testkit"
)

func onConsul(agent *consultest.Agent, more ...string) []string {
	return append(more, "--spring.cloud.consul.host=127.0.0.1", fmt.Sprint("--spring.cloud.consul.port=", agent.Port))
}

func awaitPassingInConsul(t *testing.T, agent *consultest.Agent, name string, want int) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprint(want, " passing instances of ", name), func() bool {
		entries, _, err := agent.API.Health().Service(name, "", true, nil)
		return err == nil && len(entries) == want
	})
}

// keepShopping calls the shop until the function it returns is called, and fails
// the test if the user center does not answer a call. That function first lets
// some more calls through.
func keepShopping(t *testing.T, business *server) (stop func()) {
	url := business.URL() + "/api/v1/business/get/11"
	awaitBody(t, url, `"degraded":false`)
	var calls atomic.Int32
	var stopped atomic.Bool
	var wg sync.WaitGroup
	wg.Go(func() {
		for tick := time.Tick(5 * time.Millisecond); !stopped.Load() && t.Context().Err() == nil; <-tick {
			_, body := request(t, http.MethodGet, url)
			if !strings.Contains(body, `"degraded":false`) && t.Context().Err() == nil {
				t.Errorf("call %d: %s", calls.Load(), body)
			}
			calls.Add(1)
		}
	})
	t.Cleanup(wg.Wait)
	return func() {
		enough := calls.Load() + 100
		testkit.Eventually(t, "more calls", func() bool { return calls.Load() >= enough })
		stopped.Store(true)
		wg.Wait()
	}
}

func TestShopSurvivesAConsulThatLosesEverything(t *testing.T) {
	agent := consultest.Start(t, consultest.Options{})
	users := start(t, "shop-user-center", onConsul(agent, "--spring.cloud.consul.discovery.instance-zone=north",
		"--spring.cloud.consul.discovery.health-check-interval=1s")...)
	stop := keepShopping(t, start(t, "shop-business", onConsul(agent)...))
	registered := func() string {
		awaitPassingInConsul(t, agent, "shop-user-center", 1)
		entries, _, err := agent.API.Health().Service("shop-user-center", "", true, nil)
		if err != nil {
			t.Fatal(err)
		}
		e := entries[0]
		check := e.Checks[slices.IndexFunc(e.Checks, func(c *api.HealthCheck) bool { return c.ServiceID != "" })]
		return fmt.Sprint(e.Service.ID, " ", e.Service.Meta["zone"], " ", check.CheckID, " ", check.Type)
	}
	id := "shop-user-center-" + strings.TrimPrefix(users.Addr, "127.0.0.1:")
	want := id + " north service:" + id + " http"
	if got := registered(); got != want {
		t.Errorf("registered as %q, want %q", got, want)
	}
	agent.Restart(t)
	if got := registered(); got != want {
		t.Errorf("registered again as %q, want %q", got, want)
	}
	stop()

	if err := users.Stop(t.Context()); err != nil {
		t.Error(err)
	}
	if left, _, err := agent.API.Catalog().Service("shop-user-center", "", nil); err != nil || len(left) != 0 {
		t.Errorf("after a clean stop: %v, %v", left, err)
	}
}

func TestKillingTheConsulLeaderAndThenTheRestFailsNoCall(t *testing.T) {
	agents := consultest.Cluster(t)
	leader := consultest.Leader(t, agents)
	followers := slices.DeleteFunc(slices.Clone(agents), func(a *consultest.Agent) bool { return a == leader })
	// The worst case: the only provider is registered with the leader itself.
	start(t, "shop-user-center", onConsul(leader)...)
	business := start(t, "shop-business", onConsul(followers[0])...)
	stop := keepShopping(t, business)
	node, err := leader.API.Agent().NodeName()
	if err != nil {
		t.Fatal(err)
	}

	leader.Kill()
	awaitPassingInConsul(t, followers[0], "shop-user-center", 0)
	// Consul would remove the dead server by itself, some seconds later.
	testkit.Eventually(t, "the provider to go with its node", func() bool {
		_ = followers[0].API.Agent().ForceLeave(node) // tried again until it has worked
		left, _, err := followers[0].API.Catalog().Service("shop-user-center", "", nil)
		return err == nil && len(left) == 0
	})
	stop()
	stop = keepShopping(t, business)
	for _, agent := range followers {
		agent.Kill()
	}
	stop()
}

func TestAWriteToConsulChangesTheRunningShop(t *testing.T) {
	agent := consultest.Start(t, consultest.Options{})
	write := func(yaml string) {
		if _, err := agent.API.KV().Put(&api.KVPair{Key: "config/shop-business/data", Value: []byte(yaml)}, nil); err != nil {
			t.Fatal(err)
		}
	}
	write("shop.coupons.new-recommender: false")
	business := start(t, "shop-business", onConsul(agent, "--spring.config.import=consul:", "--spring.cloud.consul.config.format=yaml")...)
	url := business.URL() + "/api/v1/business/coupons?total=100"
	answer := func() string { _, body := request(t, http.MethodGet, url); return body }
	old := answer()
	write("shop.coupons.new-recommender: true")
	testkit.Eventually(t, "the other recommender", func() bool { return answer() != old })

	write("shop.coupons.new-recommender: false\nhystrix.command.default.execution.isolation.thread.timeoutInMilliseconds: banana")
	testkit.Eventually(t, "the refusal", func() bool { return business.logged("consul:config/shop-business/data:2") > 0 })
	if answer() == old {
		t.Error("half of a refused change was applied")
	}
}

func TestConsulChecksHealthUnderTheBasePath(t *testing.T) {
	agent := consultest.Start(t, consultest.Options{})
	start(t, "shop-user-center", onConsul(agent, "--management.endpoints.web.base-path=/manage", "--spring.cloud.consul.discovery.health-check-interval=1s")...)
	testkit.Eventually(t, "Consul's own check to pass", func() bool {
		checks, _ := agent.API.Agent().Checks() // the catalog learns of a new output only after minutes
		for _, check := range checks {
			return strings.Contains(check.Output, "/manage/health: 200")
		}
		return false
	})
}
