package nacos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/virga/virga/internal/timing"
	"github.com/virga/virga/internal/transport/nacosapi"
	"github.com/virga/virga/registry"
)

// slowInterval is how often changes that are not urgent are looked for: a second spelling
// of a service's name, and a service that has lost its last instance.
const slowInterval = 5 * time.Second

// Watch implements [registry.Watcher]. Nacos's HTTP API cannot wait for a change, so it polls.
func (r *Registry) Watch(ctx context.Context, service string, since registry.Version) ([]registry.Instance, registry.Version, error) {
	return poll(ctx, since, r.settings.PollInterval, func() ([]registry.Instance, error) { return r.instances(ctx, strings.ToLower(service)) })
}

// Services implements [registry.Lister]. It leaves out the services without an instance,
// which Nacos lists for a minute or more.
func (r *Registry) Services(ctx context.Context, since registry.Version) ([]string, registry.Version, error) {
	return poll(ctx, since, max(r.settings.PollInterval, time.Second), func() ([]string, error) { return r.populatedServices(ctx) })
}

// poll returns the first result of fetch whose digest, which is its version, is not since.
func poll[T any](ctx context.Context, since registry.Version, interval time.Duration, fetch func() ([]T, error)) ([]T, registry.Version, error) {
	for {
		if since != 0 && !timing.Sleep(ctx, timing.Jitter(interval, -0.2)) {
			return nil, 0, ctx.Err()
		}
		items, err := fetch()
		if err != nil {
			return nil, 0, cmp.Or(ctx.Err(), err)
		}
		digest := fnv.New64a()
		fmt.Fprintf(digest, "%#v", items)
		if version := registry.Version(digest.Sum64() | 1); version != since {
			return items, version, nil
		}
	}
}

// A catalog is the names of the group's services. Nacos tells names apart by their case,
// and package registry does not.
type catalog struct {
	spellings map[string][]string // by the name in lower case; replaced, never changed
	fetched   time.Time
}

// spellings returns the catalog, which all watches share. It may be older if it has the
// wanted service.
func (r *Registry) spellings(ctx context.Context, wanted string) (map[string][]string, error) {
	select {
	case r.listing <- struct{}{}:
		defer func() { <-r.listing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	c := &r.catalog
	if age := time.Since(c.fetched); age < r.settings.PollInterval || age < slowInterval && c.spellings[wanted] != nil {
		return c.spellings, nil
	}
	params := r.params("")
	params.Del("serviceName")
	params.Set("pageNo", "1")
	params.Set("pageSize", strconv.Itoa(math.MaxInt32))
	var answer struct{ Doms []string }
	asked := time.Now()
	if err := r.api.JSON(ctx, nacosapi.Request{Method: http.MethodGet, Path: "v1/ns/service/list", Params: params}, &answer); err != nil {
		return nil, err
	}
	if answer.Doms == nil {
		return nil, errors.New("nacos: the answer has no list of services")
	}
	*c = catalog{map[string][]string{}, asked}
	for _, name := range answer.Doms {
		key := strings.ToLower(name)
		c.spellings[key] = append(c.spellings[key], name)
	}
	return c.spellings, nil
}

func (r *Registry) populatedServices(ctx context.Context) (names []string, _ error) {
	spellings, err := r.spellings(ctx, "")
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	before := r.populated
	r.mu.Unlock()
	populated := map[string]time.Time{}
	for name := range spellings {
		if time.Since(before[name]) < slowInterval {
			populated[name] = before[name]
			continue
		}
		hosts, err := r.hosts(ctx, spellings[name])
		if err != nil {
			return nil, err
		}
		if len(hosts) > 0 {
			populated[name] = time.Now()
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.populated = populated
	return slices.Sorted(maps.Keys(populated)), nil
}

// A host is an instance as Nacos sends it. Nacos leaves out those that are not enabled.
type host struct {
	IP          string
	Port        int
	Weight      float64
	Healthy     bool
	ClusterName string
	Metadata    map[string]string
}

func (r *Registry) hosts(ctx context.Context, spellings []string) (hosts []host, _ error) {
	for _, name := range spellings {
		var answer struct{ Hosts []host }
		if err := r.api.JSON(ctx, nacosapi.Request{Method: http.MethodGet, Path: instancePath + "/list", Params: r.params(name)}, &answer); err != nil {
			return nil, err
		}
		if answer.Hosts == nil {
			return nil, errors.New("nacos: the answer has no list of instances")
		}
		hosts = append(hosts, answer.Hosts...)
	}
	return hosts, nil
}

// instances returns those of a service whose name is in lower case, sorted.
func (r *Registry) instances(ctx context.Context, service string) ([]registry.Instance, error) {
	spellings, err := r.spellings(ctx, service)
	if err != nil {
		return nil, err
	}
	hosts, err := r.hosts(ctx, spellings[service])
	if err != nil {
		return nil, err
	}
	scale := 1.0
	if slices.ContainsFunc(hosts, func(h host) bool { return h.Weight != math.Trunc(h.Weight) }) {
		scale = 100 // Nacos's least weight is 0.01
	}
	instances := make([]registry.Instance, len(hosts))
	for i, h := range hosts {
		instances[i] = h.instance(service, scale)
		if r.settings.ClusterAsZone {
			instances[i].Zone = h.ClusterName
		}
	}
	slices.SortFunc(instances, func(a, b registry.Instance) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Status, b.Status))
	})
	return instances, nil
}

func (h host) instance(service string, weightScale float64) registry.Instance {
	inst := registry.Instance{
		Service: service, Host: strings.Trim(h.IP, "[]"), Port: h.Port, Status: h.status(), Weight: int(math.Round(h.Weight * weightScale)),
		Secure: strings.EqualFold(h.Metadata[secureKey], "true"), Zone: h.Metadata[zoneKey],
		Metadata: map[string]string{clusterKey: h.ClusterName},
	}
	inst.ID = cmp.Or(h.Metadata[idKey], inst.Addr())
	maps.Copy(inst.Metadata, h.Metadata)
	return inst
}

// status is Up for exactly the instances that Java's client would call.
func (h host) status() registry.Status {
	if h.Healthy && h.Weight > 0 {
		return registry.Up
	}
	for _, status := range []registry.Status{registry.Down, registry.Starting, registry.OutOfService, registry.Unknown} {
		if h.Metadata[statusKey] == status.String() {
			return status
		}
	}
	if h.Healthy {
		return registry.OutOfService
	}
	return registry.Down
}
