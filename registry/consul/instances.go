package consul

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/virga/virga/registry"
)

// agentCheck is the check by which Consul says whether a node's agent answers.
const agentCheck = "serfHealth"

// instances converts Consul's answer, in an order that does not vary.
func instances(entries []*api.ServiceEntry, zoneKey string) []registry.Instance {
	slices.SortFunc(entries, func(a, b *api.ServiceEntry) int {
		return cmp.Or(cmp.Compare(a.Service.ID, b.Service.ID), cmp.Compare(a.Node.Node, b.Node.Node))
	})
	uses := make(map[string]int, len(entries))
	for _, e := range entries {
		uses[e.Service.ID]++
	}
	list := make([]registry.Instance, len(entries))
	var orphans []int
	anyUp := false
	for i, e := range entries {
		list[i] = instance(e, zoneKey)
		if uses[e.Service.ID] > 1 { // Consul's ids are unique only within a node
			list[i].ID += "@" + e.Node.Node
		}
		if list[i].Status == registry.Up && agentLost(e.Checks) {
			orphans = append(orphans, i)
		} else if list[i].Status == registry.Up {
			anyUp = true
		}
	}
	// An instance whose agent has died may still be alive. Other instances are
	// preferred, but using it is better than failing every call.
	if anyUp {
		for _, i := range orphans {
			list[i].Status = registry.Unknown
		}
	}
	return list
}

func instance(e *api.ServiceEntry, zoneKey string) registry.Instance {
	s := e.Service
	metadata := readMetadata(s.Meta, s.Tags)
	weight := s.Weights.Passing
	if weight <= 1 {
		weight, _ = strconv.Atoi(metadata["weight"]) // anything else is no weight
	}
	return registry.Instance{
		ID:       s.ID,
		Service:  s.Service,
		Host:     strings.Trim(cmp.Or(s.Address, e.Node.Address, e.Node.Node), "[]"),
		Port:     s.Port,
		Secure:   strings.EqualFold(metadata["secure"], "true"),
		Status:   status(s.ID, e.Checks),
		Zone:     metadata[zoneKey],
		Weight:   max(weight, 0),
		Tags:     s.Tags,
		Metadata: metadata,
	}
}

// status ranks maintenance over what the instance says of itself, and that over
// any other check. A warning counts as failing, as it does for Consul's own
// filter on passing instances.
func status(id string, checks api.HealthChecks) registry.Status {
	result := registry.Up
	for _, c := range checks {
		switch {
		case c == nil || c.Status == api.HealthPassing || c.CheckID == agentCheck:
		case c.CheckID == api.NodeMaint || strings.HasPrefix(c.CheckID, api.ServiceMaintPrefix):
			return registry.OutOfService
		case c.CheckID == statusCheck(id):
			result = registry.Down
			for _, s := range []registry.Status{registry.Starting, registry.OutOfService, registry.Unknown} {
				if c.Notes == s.String() {
					result = s
				}
			}
		case result == registry.Up:
			result = registry.Down
		}
	}
	return result
}

func agentLost(checks api.HealthChecks) bool {
	return slices.ContainsFunc(checks, func(c *api.HealthCheck) bool {
		return c != nil && c.CheckID == agentCheck && c.Status != api.HealthPassing
	})
}
