package kubernetes

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/virga/virga/internal/transport/kubeapi"
	"github.com/virga/virga/registry"
)

// These types have the fields of the API's objects that are read.
type (
	serviceObject struct {
		kubeapi.Object
		Spec struct {
			Type       string
			Selector   map[string]string
			IPFamilies []string
			Ports      []port
		}
	}
	endpointSlice struct {
		kubeapi.Object
		AddressType string
		Ports       []port
		Endpoints   []endpoint
	}
	port struct {
		Name, Protocol, AppProtocol string
		Port                        int
	}
	endpoint struct {
		Addresses []string
		// A condition that is unknown counts as ready, serving and not terminating.
		Conditions struct {
			Ready, Serving *bool
			Terminating    bool
		}
		TargetRef struct{ Name, UID string }
		Zone      string
	}
)

// A view is what is known of a service in one namespace, or in all.
type view struct {
	settings  *Settings
	services  *mirror[serviceObject]
	slices    *mirror[endpointSlice]
	startPods func(kubeapi.Query) *mirror[kubeapi.Object]
	pods      map[string]*mirror[kubeapi.Object] // by namespace
}

// A candidate is a pod whose status is still to be decided.
type candidate struct {
	registry.Instance
	state readiness
}

// appendPods appends the service's pods, and reports whether they are known.
func (v *view) appendPods(all []candidate) (_ []candidate, known bool) {
	services, servicesListed := v.services.all()
	endpoints, slicesListed := v.slices.all()
	podsListed := v.followPods(services)
	if !servicesListed || !slicesListed || !podsListed {
		return nil, false
	}
	for _, service := range services {
		own := slices.DeleteFunc(slices.Clone(endpoints), func(s endpointSlice) bool { return s.Metadata.Namespace != service.Metadata.Namespace })
		all = v.settings.appendCandidates(all, service, own, v.pods[service.Metadata.Namespace])
	}
	return all, true
}

// followPods keeps a mirror of the pods that each Service selects, if their metadata is
// wanted. It reports whether all have been listed.
func (v *view) followPods(services []serviceObject) (listed bool) {
	if !v.settings.Metadata.readsPods() {
		return true
	}
	old := v.pods
	v.pods, listed = map[string]*mirror[kubeapi.Object]{}, true
	for _, service := range services {
		namespace, selector := service.Metadata.Namespace, service.Spec.Selector
		if len(selector) == 0 {
			continue
		}
		m := old[namespace]
		if m != nil && maps.Equal(m.query.Labels, selector) {
			delete(old, namespace)
		} else {
			m = v.startPods(kubeapi.Query{Resource: kubeapi.Pods, Namespace: namespace, Labels: selector, MetadataOnly: true})
		}
		v.pods[namespace], listed = m, listed && m.listed()
	}
	for _, m := range old {
		m.stop()
	}
	return listed
}

// A readiness is an endpoint's conditions. The controller writes one slice at a time,
// so a pod can be in two that disagree. Then the higher value is used.
type readiness int

const (
	notReady readiness = iota
	ready
	draining // terminating, and still serving
	stopped
)

func (s *Settings) readinessOf(e endpoint) readiness {
	switch c := e.Conditions; {
	case c.Terminating && (c.Serving == nil || *c.Serving):
		return draining
	case c.Terminating:
		return stopped
	case c.Ready == nil || *c.Ready || s.IncludeNotReady:
		return ready
	}
	return notReady
}

// appendCandidates appends each pod in the slices once, and reorders them. pods may be nil.
func (s *Settings) appendCandidates(all []candidate, service serviceObject, endpoints []endpointSlice, pods *mirror[kubeapi.Object]) []candidate {
	// A pod with two addresses is called at that of the Service's first family.
	rank := func(slice endpointSlice) int {
		return slices.Index(append(slices.Clip(service.Spec.IPFamilies), slice.AddressType), slice.AddressType)
	}
	slices.SortStableFunc(endpoints, func(a, b endpointSlice) int { return rank(a) - rank(b) })
	size := 0
	for _, slice := range endpoints {
		size += len(slice.Endpoints)
	}
	all = slices.Grow(all, size)
	position := make(map[string]int, size)
	for _, slice := range endpoints {
		port, ok := s.portOf(service, slice)
		if !ok {
			continue
		}
		shared := registry.Instance{
			Service: service.Metadata.Name, Port: port.Port, Secure: s.isSecure(service, port), Metadata: s.Metadata.of(service, slice),
		}
		for _, e := range slice.Endpoints {
			if len(e.Addresses) == 0 {
				continue
			}
			inst := shared
			inst.Host, inst.ID = e.Addresses[0], e.TargetRef.UID
			if inst.ID == "" {
				inst.ID = inst.Addr()
			}
			if i, seen := position[inst.ID]; seen {
				all[i].state = max(all[i].state, s.readinessOf(e))
				continue
			}
			if pods != nil {
				inst.Metadata = s.Metadata.withPod(inst.Metadata, pods.get(service.Metadata.Namespace+"/"+e.TargetRef.Name).Metadata)
			}
			inst.Zone, inst.Weight = cmp.Or(inst.Metadata["zone"], e.Zone), weightOf(inst.Metadata)
			position[inst.ID] = len(all)
			all = append(all, candidate{inst, s.readinessOf(e)})
		}
	}
	return all
}

// instancesOf takes the pods of a service in all its namespaces.
func instancesOf(pods []candidate) []registry.Instance {
	anyReady := slices.ContainsFunc(pods, func(p candidate) bool { return p.state == ready })
	all := make([]registry.Instance, len(pods))
	for i, p := range pods {
		switch {
		case p.state == notReady:
			p.Status = registry.Down
		case p.state == stopped, p.state == draining && anyReady: // as kube-proxy does
			p.Status = registry.OutOfService
		}
		all[i] = p.Instance
	}
	return all
}

func weightOf(metadata map[string]string) int {
	text, ok := metadata["weight"]
	if !ok {
		return 0
	}
	weight, _ := strconv.Atoi(text)
	return max(weight, 0)
}

// portOf returns the port at which to call a slice's pods. The Service's ports decide
// its name, so pods that lack that port are left out, and not called at another.
func (s *Settings) portOf(service serviceObject, slice endpointSlice) (port, bool) {
	offered := service.Spec.Ports
	if len(offered) == 0 { // a headless Service needs none
		offered = slice.Ports
	}
	var names []string
	for _, p := range offered {
		if p.Protocol == "TCP" {
			names = append(names, p.Name)
		}
	}
	if len(names) == 0 {
		return port{}, false
	}
	name := names[0]
	for _, preferred := range []string{"http", "https", cmp.Or(service.Metadata.Labels["primary-port-name"], s.PrimaryPort)} { // the last wins
		if slices.Contains(names, preferred) {
			name = preferred
		}
	}
	for _, p := range slice.Ports {
		if p.Name == name && p.Port != 0 {
			return p, true
		}
	}
	return port{}, false
}

func (s *Settings) isSecure(service serviceObject, p port) bool {
	isTrue := func(value string) bool { return slices.Contains([]string{"true", "on", "yes", "1"}, value) }
	return isTrue(service.Metadata.Labels["secured"]) || isTrue(service.Metadata.Annotations["secured"]) ||
		slices.Contains(s.SecurePorts, p.Port) || p.Name == "https" || strings.EqualFold(p.AppProtocol, "https")
}

// roleLabel keeps a gateway from routing to a Service, so no setting omits or renames it.
const roleLabel = "virga-role"

// of returns the metadata that the pods of a slice share.
func (m Metadata) of(service serviceObject, slice endpointSlice) map[string]string {
	ports := map[string]string{}
	for _, p := range slice.Ports {
		if p.Name != "" {
			ports[p.Name] = strconv.Itoa(p.Port)
		}
	}
	metadata := map[string]string{}
	m.Labels.add(metadata, service.Metadata.Labels)
	m.Annotations.add(metadata, service.Metadata.Annotations)
	m.Ports.add(metadata, ports)
	if role := service.Metadata.Labels[roleLabel]; role != "" {
		metadata[roleLabel] = role
	}
	metadata["k8s_namespace"], metadata["type"] = service.Metadata.Namespace, service.Spec.Type
	return metadata
}

func (m Metadata) withPod(shared map[string]string, pod kubeapi.Metadata) map[string]string {
	metadata := maps.Clone(shared)
	Part{Omit: !m.PodLabels}.add(metadata, pod.Labels)
	Part{Omit: !m.PodAnnotations}.add(metadata, pod.Annotations)
	return metadata
}

// lastApplied is the annotation in which kubectl keeps a whole manifest. That of a pod
// has its environment variables.
const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

func (p Part) add(metadata, values map[string]string) {
	for key, value := range values {
		if !p.Omit && key != lastApplied {
			metadata[p.Prefix+key] = value
		}
	}
}
