package consul_test

import (
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/virga/virga/internal/test/consultest"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/consul"
	"github.com/virga/virga/registry/registrytest"
)

func TestContract(t *testing.T) {
	t.Parallel()
	agent := consultest.Start(t, consultest.Options{})
	registrytest.Run(t, registrytest.Harness{
		Open: func(t *testing.T) registrytest.Driver { return open(t, heartbeats(agent)) },
		Wipe: func(t *testing.T) { agent.Restart(t) },
	})
}

func TestContractOverTheSharedWatchWithoutChecks(t *testing.T) {
	t.Parallel()
	agent := consultest.Start(t, consultest.Options{})
	registrytest.Run(t, registrytest.Harness{
		Open: func(t *testing.T) registrytest.Driver {
			c := open(t, consul.Settings{Agent: agent.Connection, Check: consul.Check{Disabled: true}})
			c.UseUpWatches()
			return c
		},
		Wipe: func(t *testing.T) { agent.Restart(t) },
	})
}

func TestContractWithACLAndMutualTLS(t *testing.T) {
	t.Parallel()
	agent := consultest.Start(t, consultest.Options{ACL: true, TLS: true})
	s := heartbeats(agent)
	s.Agent.Token = agent.Token(t, "suite", `
		service_prefix "suite-" { policy = "write" }
		service_prefix "SUITE-" { policy = "write" }
		node_prefix "" { policy = "read" }`)
	registrytest.Run(t, registrytest.Harness{Open: func(t *testing.T) registrytest.Driver { return open(t, s) }})

	err := open(t, s).Register(t.Context(), instance("ledger", "a"))
	wantError(t, err, "ACL token")
	if err != nil && strings.Contains(err.Error(), s.Agent.Token) {
		t.Error("the error holds the token")
	}
	for mention, spoil := range map[string]func(*consul.Agent){
		"ACL token":     func(a *consul.Agent) { a.Token = "0b7e1a34-0000-4000-8000-000000000000" },
		"certificate":   func(a *consul.Agent) { a.CAFile = "" },
		"not other":     func(a *consul.Agent) { a.ServerName = "other" },
		"watch suite-a": func(a *consul.Agent) { a.CertFile, a.KeyFile = "", "" },
	} {
		bad := s
		spoil(&bad.Agent)
		_, _, err := open(t, bad).Watch(t.Context(), "suite-a", 0)
		wantError(t, err, mention)
	}
}

func TestAgainstOneAgent(t *testing.T) {
	t.Parallel()
	agent := consultest.Start(t, consultest.Options{})
	for name, test := range map[string]func(*testing.T, *consultest.Agent){
		"JavaReadsUs": javaReadsUs, "WeReadJava": weReadJava, "HTTPCheck": httpCheck, "TTLCheck": ttlCheck,
		"MaintenanceIsKept": maintenanceIsKept, "Queries": queries, "NamesStayNames": namesStayNames, "Ping": ping,
	} {
		t.Run(name, func(t *testing.T) { test(t, agent) })
	}
}

func javaReadsUs(t *testing.T, agent *consultest.Agent) {
	inst := instance("orders", "orders-9000")
	inst.Zone, inst.Weight, inst.Tags = "north", 3, []string{"blue"}
	inst.Metadata = map[string]string{"group": "shop", "build.id": "7"}
	c := open(t, heartbeats(agent))
	must(t, c.Register(t.Context(), inst))
	entries, _, err := agent.API.Health().Service("orders", "blue", true, nil)
	must(t, err)
	if len(entries) != 1 {
		t.Fatalf("%d instances pass at once, want 1", len(entries))
	}
	want := map[string]string{"secure": "false", "zone": "north", "group": "shop", "weight": "3", "x--build_2Eid": "7"}
	if s := entries[0].Service; !maps.Equal(s.Meta, want) || s.Address != "127.0.0.1" || s.Weights.Passing != 3 {
		t.Errorf("Consul holds %+v", s)
	}
	must(t, agent.API.Agent().UpdateTTL("service:orders-9000", "", api.HealthPassing))

	inst.Status = registry.Starting
	must(t, c.Register(t.Context(), inst))
	if entries, _, err = agent.API.Health().Service("orders", "", true, nil); err != nil || len(entries) != 0 {
		t.Errorf("a starting instance passes: %v, %v", entries, err)
	}
}

func weReadJava(t *testing.T, agent *consultest.Agent) {
	for _, r := range []*api.CatalogRegistration{
		{Node: "host-a", Address: "127.0.0.2", Service: &api.AgentService{
			ID: "user-center-80", Service: "User-Center", Port: 80, Tags: []string{"secure=true", "zone=south", "plain"},
		}},
		{Node: "host-b", Address: "127.0.0.3", Service: &api.AgentService{
			ID: "user-center-80", Service: "User-Center", Address: "::1", Port: 80, Meta: map[string]string{"secure": "false", "weight": "4"},
		}},
		{Node: "host-b", Address: "127.0.0.3", Service: &api.AgentService{
			ID: "m", Service: "User-Center-management", Tags: []string{"management"},
		}},
	} {
		_, err := agent.API.Catalog().Register(r, nil)
		must(t, err)
	}
	c := open(t, heartbeats(agent))
	var got []string
	for _, i := range lookUp(t, c, "user_center") {
		got = append(got, fmt.Sprintf("%s %s %q %d", i.ID, i.URL(), i.Zone, i.Weight))
	}
	want := []string{`user-center-80@host-a https://127.0.0.2:80 "south" 0`, `user-center-80@host-b http://[::1]:80 "" 4`}
	if !slices.Equal(got, want) {
		t.Errorf("read %q, want %q", got, want)
	}
	services, _, err := c.Services(t.Context(), 0)
	if !slices.Contains(services, "user-center") || slices.Contains(services, "consul") || slices.Contains(services, "user-center-management") {
		t.Errorf("services %q, %v", services, err)
	}
}

func httpCheck(t *testing.T, agent *consultest.Agent) {
	var sick atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if sick.Load() || r.URL.Path != "/actuator/health" || r.Header.Get("X-Probe") != "yes" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	s := consul.Settings{Agent: agent.Connection, Check: consul.Check{
		Port: server.Listener.Addr().(*net.TCPAddr).Port, Interval: time.Second, Header: map[string][]string{"X-Probe": {"yes"}},
	}}
	c, inst := open(t, s), instance("probed", "probed-1")
	seen := follow(newCache(t, c, registry.CacheHooks{}), "probed")
	must(t, c.Register(t.Context(), inst))
	defer func() { must(t, c.Deregister(t.Context(), inst)) }()
	seen.await(t, "probed-1=UP")
	sick.Store(true)
	seen.await(t, "probed-1=DOWN")
	sick.Store(false)
	seen.await(t, "probed-1=UP")
	must(t, c.Renew(t.Context(), inst))

	// A restarted process does not wait for the next probe, an hour away.
	sick.Store(true)
	seen.await(t, "probed-1=DOWN")
	sick.Store(false)
	s.Check.Interval = time.Hour
	must(t, open(t, s).Register(t.Context(), inst))
	seen.await(t, "probed-1=UP")
}

func ttlCheck(t *testing.T, agent *consultest.Agent) {
	s := heartbeats(agent)
	s.Check.TTL = 300 * time.Millisecond
	c, inst := open(t, s), instance("beating", "beating-1")
	seen := follow(newCache(t, c, registry.CacheHooks{}), "beating")
	must(t, c.Register(t.Context(), inst))
	seen.await(t, "beating-1=DOWN")
	testkit.Eventually(t, "heartbeats to revive it", func() bool {
		must(t, c.Renew(t.Context(), inst))
		return *seen.Load() == "beating-1=UP"
	})
	must(t, agent.API.Agent().UpdateTTL("service:beating-1", "", api.HealthWarning))
	seen.await(t, "beating-1=DOWN")
}

func maintenanceIsKept(t *testing.T, agent *consultest.Agent) {
	c, inst := open(t, heartbeats(agent)), instance("serviced", "serviced-1")
	must(t, c.Register(t.Context(), inst))
	must(t, agent.API.Agent().EnableServiceMaintenance(inst.ID, "disk swap"))
	for _, inst.Status = range []registry.Status{registry.Down, registry.Up} {
		must(t, c.Register(t.Context(), inst))
		must(t, c.Renew(t.Context(), inst))
		if got := describe(lookUp(t, c, "serviced")); got != "serviced-1=OUT_OF_SERVICE" {
			t.Errorf("after registering as %s: %s", inst.Status, got)
		}
	}
	must(t, agent.API.Agent().DisableServiceMaintenance(inst.ID))
	follow(newCache(t, c, registry.CacheHooks{}), "serviced").await(t, "serviced-1=UP")
}

func queries(t *testing.T, agent *consultest.Agent) {
	s := heartbeats(agent)
	s.UseAgentAddress, s.Consistency = true, "consistent"
	s.Query.Tags = []string{"blue"}
	s.Queries = map[string]consul.Query{"TAGGED_B": {Tags: []string{"green"}}, "far": {Datacenter: "dc9"}}
	c := open(t, s)
	for _, service := range []string{"tagged-a", "tagged-b"} {
		for _, tag := range []string{"blue", "green"} {
			inst := instance(service, service+"-"+tag)
			inst.Host, inst.Tags = "127.0.0.9", []string{tag}
			must(t, c.Register(t.Context(), inst))
		}
	}
	found := append(lookUp(t, c, "tagged-a"), lookUp(t, c, "tagged-b")...)
	if got := describe(found); got != "tagged-a-blue=UP tagged-b-green=UP" || found[0].Host != "127.0.0.1" {
		t.Errorf("found %+v, want one of each at the node's address", found)
	}
	_, _, err := c.Watch(t.Context(), "far", 0)
	wantError(t, err, "datacenter")
}

func ping(t *testing.T, agent *consultest.Agent) {
	must(t, open(t, heartbeats(agent)).Ping(t.Context()))
	if open(t, mock(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })).Ping(t.Context()) == nil {
		t.Error("an agent that hangs up counts as answering")
	}
}

func namesStayNames(t *testing.T, agent *consultest.Agent) {
	c := open(t, heartbeats(agent))
	odd := instance("a b?c#d", "50% off?x=1#é")
	must(t, c.Register(t.Context(), odd))
	must(t, c.Renew(t.Context(), odd))
	if got := describe(lookUp(t, c, odd.Service)); got != odd.ID+"=UP" {
		t.Errorf("found %q", got)
	}
	if err := c.Deregister(t.Context(), instance("other", "x/../"+odd.ID)); err == nil || len(lookUp(t, c, odd.Service)) != 1 {
		t.Errorf("an id with dot segments gave %v, or removed another instance", err)
	}
	must(t, c.Deregister(t.Context(), odd))
	if left := lookUp(t, c, odd.Service); len(left) != 0 {
		t.Errorf("still there: %v", left)
	}
	_, _, err := c.Watch(t.Context(), "", 0)
	wantError(t, err, "empty")
}

func TestAWeightAboveConsulsLimit(t *testing.T) {
	t.Parallel()
	c := open(t, heartbeats(consultest.Start(t, consultest.Options{})))
	heavy := instance("heavy", "a")
	heavy.Weight = 100_000
	must(t, c.Register(t.Context(), heavy))
	testkit.Eventually(t, "the weight to come back", func() bool {
		got := lookUp(t, c, "heavy")
		return len(got) == 1 && got[0].Weight == heavy.Weight
	})
}
