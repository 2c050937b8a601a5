package consul

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/internal/transport/consulapi"
	"github.com/virga/virga/registry"
)

var errHidden = errors.New("the ACL token may see none of its instances; it needs read access to the service and its nodes")

// Watch implements [registry.Watcher]. It also finds the instances that are
// registered under the service's [Name].
//
// An instance may outlive its agent. While a service has no other instance up,
// those whose agent is lost count as Up, and those that Consul has removed along
// with their node are kept for 15 minutes.
func (c *Client) Watch(ctx context.Context, service string, since registry.Version) ([]registry.Instance, registry.Version, error) {
	entries, index, err := c.watch(ctx, service, uint64(since))
	if err != nil {
		return nil, 0, err
	}
	list, err := c.withStranded(ctx, service, entries)
	if err != nil {
		return nil, 0, err
	}
	return list, registry.Version(index), nil
}

func (c *Client) queryFor(service string) Query {
	query := c.queries[names.Fold(service)]
	query.Datacenter = cmp.Or(query.Datacenter, c.settings.Query.Datacenter)
	if query.Tags == nil {
		query.Tags = c.settings.Query.Tags
	}
	return query
}

func (c *Client) watch(ctx context.Context, service string, since uint64) ([]*api.ServiceEntry, uint64, error) {
	spellings := slices.DeleteFunc(slices.Compact([]string{service, Name(service)}), func(s string) bool { return s == "" })
	query := c.queryFor(service)
	switch {
	case since == 0 || len(spellings) == 0:
		return c.read(ctx, spellings, query)
	case len(spellings) == 1:
		select {
		case c.watches <- struct{}{}:
			defer func() { <-c.watches }()
			return c.health(ctx, service, query, since)
		default:
		}
	}

	// Join before the first read, so that no change is missed in between.
	waiter, err := c.shared.join(ctx, query.Datacenter, service)
	if err != nil {
		return nil, 0, err
	}
	defer waiter.leave()
	entries, index, err := c.read(ctx, spellings, query)
	if err == nil && index == since {
		err = waiter.wait(ctx)
		if err == nil {
			entries, index, err = c.read(ctx, spellings, query)
		}
	}
	if err == nil && index < since {
		err = c.consul.Wrap("watch "+service, consulapi.ErrReset)
	}
	return entries, index, err
}

// read looks a service up without blocking.
func (c *Client) read(ctx context.Context, spellings []string, query Query) (all []*api.ServiceEntry, latest uint64, err error) {
	if len(spellings) == 0 {
		return nil, 0, errors.New("consul: the service name is empty")
	}
	if err := c.reads.Acquire(ctx, 1); err != nil {
		return nil, 0, err
	}
	defer c.reads.Release(1)
	for _, service := range spellings {
		entries, index, err := c.health(ctx, service, query, 0)
		if err != nil {
			return nil, 0, err
		}
		all, latest = append(all, entries...), max(latest, index)
	}
	return all, latest, nil
}

func (c *Client) health(ctx context.Context, service string, query Query, since uint64) ([]*api.ServiceEntry, uint64, error) {
	return get(ctx, c, "watch "+service, query.Datacenter, since, func(q *api.QueryOptions) ([]*api.ServiceEntry, *api.QueryMeta, error) {
		entries, meta, err := c.consul.Health().ServiceMultipleTags(service, query.Tags, false, q)
		if err == nil && len(entries) == 0 && meta.ResultsFilteredByACLs {
			err = errHidden
		}
		return entries, meta, err
	})
}

// Services implements [registry.Lister]. It leaves out Consul's own service and
// the ones that spring-cloud-consul adds for management ports, since a gateway
// would give each a route.
func (c *Client) Services(ctx context.Context, since registry.Version) ([]string, registry.Version, error) {
	catalog, index, err := c.catalog(ctx, c.settings.Query.Datacenter, uint64(since))
	if err != nil {
		return nil, 0, err
	}
	var services []string
	for name, tags := range catalog {
		name = strings.ToLower(name)
		management := strings.HasSuffix(name, "-management") && slices.Contains(tags, "management")
		if name != "consul" && !management {
			services = append(services, name)
		}
	}
	listed := make(map[string]bool, len(catalog))
	for name := range catalog {
		listed[serviceKey(name)] = true
	}
	for _, name := range c.lastUp.names() {
		if listed[serviceKey(name)] || c.queryFor(name).Datacenter != c.settings.Query.Datacenter {
			continue
		}
		stranded, err := c.stranded(ctx, name)
		if err != nil {
			return nil, 0, err
		}
		for _, e := range stranded {
			services = append(services, strings.ToLower(e.Service.Service))
		}
	}
	slices.Sort(services)
	return slices.Compact(services), registry.Version(index), nil
}

func (c *Client) catalog(ctx context.Context, datacenter string, since uint64) (map[string][]string, uint64, error) {
	return get(ctx, c, "list services", datacenter, since, c.consul.Catalog().Services)
}

func (c *Client) nodes(ctx context.Context, datacenter string, since uint64) ([]*api.Node, uint64, error) {
	return get(ctx, c, "list nodes", datacenter, since, c.consul.Catalog().Nodes)
}

// get makes one query, which blocks until the index passes since unless that is
// zero. what names the query in an error.
func get[T any](ctx context.Context, c *Client, what, datacenter string, since uint64, query func(*api.QueryOptions) (T, *api.QueryMeta, error)) (result T, index uint64, err error) {
	index, err = c.consul.Query(ctx, what, since, func(q *api.QueryOptions) (meta *api.QueryMeta, err error) {
		q.Datacenter = datacenter
		q.AllowStale = cmp.Or(c.settings.Consistency, "stale") == "stale"
		q.RequireConsistent = c.settings.Consistency == "consistent"
		result, meta, err = query(q)
		return meta, err
	})
	return result, index, err
}
