package consul

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/virga/virga/registry"
)

// strandedFor is time for someone to restart a dead agent.
const strandedFor = 15 * time.Minute

// Seconds after a server dies, Consul removes its node and every instance that
// was registered there. Those processes run on, with no agent to register with.
// So when a service loses its last instances together with their nodes, rather
// than by their own deregistration, they are stranded and still reported.
type lastUp struct {
	mu       sync.Mutex
	services map[string]survivors // by name in lower case
}

type survivors struct {
	entries []*api.ServiceEntry
	since   time.Time // when they were first found stranded
}

// withStranded converts an answer, adding stranded instances if none is up.
func (c *Client) withStranded(ctx context.Context, service string, entries []*api.ServiceEntry) ([]registry.Instance, error) {
	entries = slices.DeleteFunc(entries, func(e *api.ServiceEntry) bool { return e == nil || e.Service == nil || e.Node == nil })
	var up []*api.ServiceEntry
	anyUp := false
	for _, e := range entries {
		if status(e.Service.ID, e.Checks) != registry.Up {
			continue
		}
		anyUp = true
		// A node without an agent goes only when someone removes it on purpose.
		if slices.ContainsFunc(e.Checks, func(c *api.HealthCheck) bool { return c != nil && c.CheckID == agentCheck }) {
			up = append(up, e)
		}
	}
	if anyUp {
		c.lastUp.set(service, survivors{entries: up})
		return instances(entries, c.settings.ZoneKey), nil
	}
	stranded, err := c.stranded(ctx, service)
	return instances(append(entries, stranded...), c.settings.ZoneKey), err
}

// stranded returns the instances last seen up whose nodes have gone.
func (c *Client) stranded(ctx context.Context, service string) ([]*api.ServiceEntry, error) {
	last := c.lastUp.get(service)
	if len(last.entries) == 0 {
		return nil, nil
	}
	if last.since.IsZero() {
		last.since = time.Now()
	}
	present := map[string]bool{}
	_, err := c.query(ctx, "list nodes", c.queryFor(service).Datacenter, 0, func(q *api.QueryOptions) (*api.QueryMeta, error) {
		nodes, meta, err := c.consul.Catalog().Nodes(q)
		for _, n := range nodes {
			if n != nil {
				present[n.Node] = true
			}
		}
		return meta, err
	})
	if err != nil {
		return nil, err
	}
	last.entries = slices.DeleteFunc(slices.Clone(last.entries), func(e *api.ServiceEntry) bool {
		return present[e.Node.Node] || time.Since(last.since) > strandedFor
	})
	c.lastUp.set(service, last)
	return last.entries, nil
}

func (l *lastUp) get(service string) survivors {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.services[strings.ToLower(service)]
}

func (l *lastUp) set(service string, s survivors) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(s.entries) == 0 {
		delete(l.services, strings.ToLower(service))
	} else {
		l.services[strings.ToLower(service)] = s
	}
}

func (l *lastUp) names() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.services))
}
