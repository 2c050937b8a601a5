// Package kubernetes finds services through the Kubernetes API: a Service's name
// resolves to its pods, as its EndpointSlices list them. Nothing registers, since
// Kubernetes follows each pod's readiness itself.
//
// [Module] adds this, and the configuration of package configcenter/kubernetes, to a
// service, on the keys of Spring Cloud Kubernetes.
package kubernetes

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/virga/virga/internal/transport/kubeapi"
	"github.com/virga/virga/registry"
)

// A Cluster says how to reach the API server. Its Environ, usually [os.Environ], gives
// KUBECONFIG or else the pod's service account. Its Namespace replaces theirs.
type Cluster = kubeapi.Cluster

// Settings configure a [Registry]. Zero values have Spring's defaults.
type Settings struct {
	Cluster Cluster
	// Namespaces are searched in place of the cluster's default one, or every namespace
	// with AllNamespaces. Services of one name in several of them count as one.
	Namespaces    []string
	AllNamespaces bool
	// ServiceLabels hides the Services that lack any of these labels.
	ServiceLabels map[string]string
	// PrimaryPort names the port to call where a Service has several, and no label
	// primary-port-name. After it come "https", "http" and the first.
	PrimaryPort string
	// SecurePorts speak TLS. Nil means 443 and 8443.
	SecurePorts []int
	// IncludeNotReady reports pods that are not ready as up, unless they are terminating.
	IncludeNotReady bool
	Metadata        Metadata
}

// Metadata says what an instance's metadata holds.
type Metadata struct {
	// Labels, Annotations and Ports are the Service's. The default prefix of Ports is "port.".
	Labels, Annotations, Ports Part
	// PodLabels and PodAnnotations add the pod's own, which take precedence. They need the
	// permission to list and watch pods.
	PodLabels, PodAnnotations bool
}

// A Part is one kind of metadata.
type Part struct {
	Omit   bool
	Prefix string
}

// Validate reports the first setting that cannot work.
func (s Settings) Validate() error {
	for _, namespace := range append([]string{s.Cluster.Namespace}, s.Namespaces...) {
		if namespace != "" && !kubeapi.IsLabel(namespace) {
			return fmt.Errorf("kubernetes: %q cannot name a namespace", namespace)
		}
	}
	return kubeapi.CheckLabels(s.ServiceLabels)
}

// A Registry is a [registry.Watcher] and a [registry.Lister]. It watches a Service
// only while it is asked for it, and is safe for concurrent use.
type Registry struct {
	settings Settings
	client   *kubeapi.Client
	// namespaces holds "" for all.
	namespaces []string
	instances  *watches[registry.Instance]
	names      *watches[string]
}

// New reads the credentials, but does not contact the API server. The caller must
// Close the Registry.
func New(s Settings) (*Registry, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	client, err := kubeapi.Open(s.Cluster)
	if err != nil {
		return nil, err
	}
	if s.SecurePorts == nil {
		s.SecurePorts = []int{443, 8443}
	}
	if s.Metadata.Ports.Prefix == "" {
		s.Metadata.Ports.Prefix = "port."
	}
	r := &Registry{settings: s, client: client}
	r.namespaces = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(s.Namespaces))), func(name string) bool { return name == "" })
	if s.AllNamespaces {
		r.namespaces = []string{""}
	} else if len(r.namespaces) == 0 {
		r.namespaces = []string{client.Namespace}
	}
	r.instances, r.names = newWatches(r.followService), newWatches(r.followNames)
	return r, nil
}

// Close ends all watches and waits for them.
func (r *Registry) Close() {
	r.instances.close()
	r.names.close()
	r.client.Close()
}

// Watch implements [registry.Watcher]. The name "orders.shop" means the Service orders
// in the namespace shop, as do its longer forms in the cluster's DNS.
//
// A pod that is not ready is [registry.Down]. A terminating one is
// [registry.OutOfService], unless it still serves and no other pod is ready.
func (r *Registry) Watch(ctx context.Context, service string, since registry.Version) ([]registry.Instance, registry.Version, error) {
	return r.instances.await(ctx, strings.ToLower(service), since)
}

// Services implements [registry.Lister].
func (r *Registry) Services(ctx context.Context, since registry.Version) ([]string, registry.Version, error) {
	return r.names.await(ctx, "", since)
}

// locate returns a Service's own name and where to look for it. That is nowhere for a
// name that no Service can have.
func (r *Registry) locate(service string) (name string, namespaces []string) {
	switch labels := strings.Split(service, "."); {
	case !kubeapi.IsLabel(labels[0]):
	case len(labels) == 1:
		return service, r.namespaces
	case kubeapi.IsLabel(labels[1]) && (len(labels) == 2 || labels[2] == "svc"):
		return labels[0], labels[1:2]
	}
	return "", nil
}

// explain adds the Role that discovery needs to an error about a permission.
func (r *Registry) explain(err error, namespace string) error {
	needs := []kubeapi.Query{{Resource: kubeapi.Services, Namespace: namespace}, {Resource: kubeapi.EndpointSlices, Namespace: namespace}}
	if r.settings.Metadata.readsPods() {
		needs = append(needs, kubeapi.Query{Resource: kubeapi.Pods, Namespace: namespace})
	}
	return kubeapi.WithRole(err, "virga-discovery", namespace, needs)
}

func (m Metadata) readsPods() bool { return m.PodLabels || m.PodAnnotations }

// followNames publishes the names of the Services until it fails.
func (r *Registry) followNames(ctx context.Context, _ string, publish func([]string)) error {
	group, ctx := errgroup.WithContext(ctx)
	changed := make(signal, 1)
	var mirrors []*mirror[kubeapi.Object]
	for _, namespace := range r.namespaces {
		q := kubeapi.Query{Resource: kubeapi.Services, Namespace: namespace, Labels: r.settings.ServiceLabels, MetadataOnly: true}
		mirrors = append(mirrors, startMirror[kubeapi.Object](ctx, group, r, q, changed))
	}
	changed.serve(ctx, func() (int, bool) {
		names := map[string]bool{}
		for _, m := range mirrors {
			services, listed := m.all()
			if !listed {
				return 0, false
			}
			for _, s := range services {
				names[s.Metadata.Name] = true
			}
		}
		publish(slices.Sorted(maps.Keys(names)))
		return len(names), true
	})
	return group.Wait()
}

// followService publishes the instances of a service until it fails.
func (r *Registry) followService(ctx context.Context, service string, publish func([]registry.Instance)) error {
	group, ctx := errgroup.WithContext(ctx)
	changed := make(signal, 1)
	name, namespaces := r.locate(service)
	var views []*view
	for _, namespace := range namespaces {
		services := kubeapi.Query{Resource: kubeapi.Services, Namespace: namespace, Name: name, Labels: r.settings.ServiceLabels}
		endpoints := kubeapi.Query{Resource: kubeapi.EndpointSlices, Namespace: namespace, Labels: map[string]string{"kubernetes.io/service-name": name}}
		views = append(views, &view{
			settings: &r.settings,
			services: startMirror[serviceObject](ctx, group, r, services, changed),
			slices:   startMirror[endpointSlice](ctx, group, r, endpoints, changed),
			startPods: func(q kubeapi.Query) *mirror[kubeapi.Object] {
				return startMirror[kubeapi.Object](ctx, group, r, q, changed)
			},
		})
	}
	changed.notify() // there may be no mirror to do so
	changed.serve(ctx, func() (int, bool) {
		var all []candidate
		for _, v := range views {
			var listed bool
			if all, listed = v.appendPods(all); !listed {
				return 0, false
			}
		}
		publish(instancesOf(all))
		return len(all), true
	})
	return group.Wait()
}

// Durable implements [registry.Durable]. The address of a pod that has gone may soon be
// another service's.
func (*Registry) Durable() bool { return true }
