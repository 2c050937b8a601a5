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

// strandedFor is how long stranded instances are kept. It leaves time for someone
// to restart a dead agent.
const strandedFor = 15 * time.Minute

// lastUp remembers the instances of each service that were last seen up. Seconds
// after a server dies, Consul removes its node and every instance that was
// registered there. Those processes keep running, with no agent to register with.
// So when a service loses its last instances together with their nodes, rather
// than by their own deregistration, they are stranded and still reported.
type lastUp struct {
	mu       sync.Mutex
	services map[string]survivors // by name in lower case
}

type survivors struct {
	entries []*api.ServiceEntry
	until   time.Time // when they are forgotten
	lost    bool      // they have been found stranded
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
		// A watch sees them again within twice recheckInterval. Without a watch, they may
		// have deregistered normally long before their nodes were removed.
		c.lastUp.set(service, survivors{entries: up, until: time.Now().Add(strandedFor + 2*c.shared.recheckInterval())})
		return instances(entries, c.settings.ZoneKey), nil
	}
	stranded, err := c.stranded(ctx, service)
	return instances(append(entries, stranded...), c.settings.ZoneKey), err
}

// stranded returns the instances last seen up whose nodes have gone.
func (c *Client) stranded(ctx context.Context, service string) ([]*api.ServiceEntry, error) {
	last := c.lastUp.get(service)
	if time.Now().After(last.until) {
		c.lastUp.set(service, survivors{})
		return nil, nil
	}
	if !last.lost {
		last.lost, last.until = true, time.Now().Add(strandedFor)
	}
	// One dead server can strand every service at once.
	if err := c.reads.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.reads.Release(1)
	nodes, _, err := c.nodes(ctx, c.queryFor(service).Datacenter, 0)
	if err != nil {
		return nil, err
	}
	last.entries = slices.DeleteFunc(slices.Clone(last.entries), func(e *api.ServiceEntry) bool {
		return slices.ContainsFunc(nodes, func(n *api.Node) bool { return n != nil && n.Node == e.Node.Node })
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
