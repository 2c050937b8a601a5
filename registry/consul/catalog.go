package consul

import (
	"context"
	"strconv"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/virga/virga/registry"
)

// dropped reports whether the catalog has lost a healthy instance that the agent
// still holds. That happens when Consul decides that a stalled agent is dead and
// removes its node. The agent returns believing that the catalog has its
// services, and finds out only at its next full sync, a minute or two later.
//
// Only an instance that was seen there counts as lost, because a token that may
// not read nodes sees none. A catalog that does not answer proves nothing, and must
// not delay a heartbeat.
func (c *Client) dropped(ctx context.Context, inst registry.Instance) bool {
	ctx, cancel := context.WithTimeout(ctx, min(time.Second, c.settings.RenewInterval()/2))
	defer cancel()
	id, q := instanceID(inst), (&api.QueryOptions{AllowStale: true}).WithContext(ctx)

	name, seen := c.listedOn.Load(id)
	if !seen {
		q.Filter = "ServiceID == " + strconv.Quote(id)
		entries, _, _ := c.consul.Catalog().Service(inst.Service, "", q)
		// An id is unique only within a node.
		if len(entries) == 1 && entries[0] != nil {
			c.listedOn.Store(id, entries[0].Node)
		}
		return false
	}
	if node, _, err := c.consul.Catalog().Node(name.(string), q); err != nil || node != nil && node.Services[id] != nil {
		return false
	}
	// Registering again would list it without its maintenance check.
	if health, _, err := c.consul.Agent().AgentHealthServiceByIDOpts(id, q); err != nil || health != api.HealthPassing {
		return false
	}
	c.listedOn.Delete(id)
	return true
}
