package consul_test

import (
	"errors"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/virga/virga/internal/test/consultest"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry"
)

func TestInstanceThatTheCatalogDroppedIsListedAgain(t *testing.T) {
	t.Parallel()
	agent := consultest.Start(t, consultest.Options{})
	client, inst := open(t, heartbeats(agent)), instance("ledger", "ledger-1")
	checks := func() (n int) {
		entries, _, _ := agent.API.Health().Service("ledger", "", true, nil)
		for _, e := range entries {
			for _, check := range e.Checks {
				if check.ServiceID == inst.ID {
					n++
				}
			}
		}
		return n
	}
	// The agent's own full sync may mend the catalog first, hence the repetition.
	testkit.Eventually(t, "a heartbeat to notice", func() bool {
		must(t, client.Register(t.Context(), inst))
		must(t, client.Renew(t.Context(), inst))
		_, err := agent.API.Catalog().Deregister(&api.CatalogDeregistration{Node: "single", ServiceID: inst.ID}, nil)
		must(t, err)
		return errors.Is(client.Renew(t.Context(), inst), registry.ErrNotRegistered)
	})
	must(t, client.Register(t.Context(), inst))
	if n := checks(); n != 1 { // an agent syncs before it answers
		t.Errorf("the catalog has the instance with %d checks", n)
	}
}
