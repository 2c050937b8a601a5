package consul_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/virga/virga/internal/test/consultest"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry"
)

func TestThreeHundredServicesNeedFewConnections(t *testing.T) {
	t.Parallel()
	agent := consultest.Start(t, consultest.Options{})
	upstream := &http.Transport{MaxIdleConnsPerHost: 32}
	t.Cleanup(upstream.CloseIdleConnections)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: agent.Connection.Address})
	proxy.Transport = upstream
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	counter := httptest.NewUnstartedServer(proxy)
	var connections atomic.Int32
	counter.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			connections.Add(1)
		case http.StateClosed:
			connections.Add(-1)
		default:
		}
	}
	counter.Start()
	t.Cleanup(counter.Close)

	s := heartbeats(agent)
	writer := open(t, s)
	s.Agent.Address = counter.URL
	cache := newCache(t, open(t, s), registry.CacheHooks{
		Failed: func(service string, err error) { t.Errorf("watching %s: %v", service, err) },
	})
	var followers []*follower
	for i := range 300 {
		followers = append(followers, follow(cache, fmt.Sprint("service-", i)))
	}
	for _, f := range followers {
		f.await(t, "")
	}
	most := connections.Load()
	for i := 0; i < 300; i += 59 {
		inst := instance(fmt.Sprint("service-", i), "a")
		must(t, writer.Register(t.Context(), inst))
		followers[i].await(t, "a=UP")
		must(t, agent.API.Agent().EnableNodeMaintenance(""))
		followers[i].await(t, "a=OUT_OF_SERVICE")
		must(t, agent.API.Agent().DisableNodeMaintenance())
		must(t, writer.Deregister(t.Context(), inst))
		followers[i].await(t, "")
		most = max(most, connections.Load())
	}
	t.Log("at most", most, "connections")
	if most > 30 {
		t.Errorf("%d connections, want about 17", most)
	}
}

func TestCallersKeepTheirInstancesWhileServersDie(t *testing.T) {
	t.Parallel()
	agents := consultest.Cluster(t)
	leader := consultest.Leader(t, agents)
	survivors := slices.DeleteFunc(slices.Clone(agents), func(a *consultest.Agent) bool { return a == leader })
	onLeader, onSurvivor := open(t, heartbeats(leader)), open(t, heartbeats(survivors[0]))
	must(t, onLeader.Register(t.Context(), instance("ledger", "a")))
	must(t, onSurvivor.Register(t.Context(), instance("ledger", "b")))
	must(t, onLeader.Register(t.Context(), instance("billing", "only")))

	var dying atomic.Bool
	hooks := registry.CacheHooks{Changed: func(service string, instances []registry.Instance) {
		if dying.Load() && !slices.ContainsFunc(instances, func(i registry.Instance) bool { return i.Status == registry.Up }) {
			t.Errorf("%s was left with %q", service, describe(instances))
		}
	}}
	cache := newCache(t, onSurvivor, hooks)
	ledger, billing := follow(cache, "ledger"), follow(cache, "billing")
	cutOff := follow(newCache(t, onLeader, hooks), "ledger")
	ledger.await(t, "a=UP b=UP")
	cutOff.await(t, "a=UP b=UP")
	billing.await(t, "only=UP")

	leaderNode, err := leader.API.Agent().NodeName()
	must(t, err)
	dying.Store(true)
	leader.Kill()
	newcomer := registry.Announce(onSurvivor, instance("ledger", "c"), registry.RegistrationOptions{})
	// Consul would remove the dead server by itself, some seconds later.
	testkit.Eventually(t, "the dead server to be removed", func() bool {
		_ = survivors[0].API.Agent().ForceLeave(leaderNode) // it has no effect until the death is noticed
		return *ledger.Load() == "b=UP c=UP"
	})
	must(t, newcomer.Close(t.Context()))
	ledger.await(t, "b=UP")
	cutOff.await(t, "a=UP b=UP")
	services, _, err := onSurvivor.Services(t.Context(), 0)
	if got := describe(lookUp(t, onSurvivor, "billing")); got != "only=UP" || !slices.Contains(services, "billing") {
		t.Errorf("stranded: instances %q, services %q, %v", got, services, err)
	}
	must(t, onSurvivor.Register(t.Context(), instance("billing", "relief")))
	billing.await(t, "relief=UP")

	// With no quorum left, a caller that starts now still finds its service.
	survivors[1].Kill()
	if got := describe(lookUp(t, open(t, heartbeats(survivors[0])), "billing")); got != "relief=UP" {
		t.Errorf("without a quorum: %q", got)
	}
}
