package springkeys

import "github.com/virga/virga/configcenter"

// The keys of Spring Cloud Kubernetes that matter outside its module.
const (
	KeyKubernetes          = "spring.cloud.kubernetes.enabled"
	KeyKubernetesDiscovery = "spring.cloud.kubernetes.discovery.enabled"
	KeyKubernetesLabels    = "spring.cloud.kubernetes.discovery.service-labels"
)

// KubernetesDiscovery reports whether s asks to find services through Kubernetes.
func KubernetesDiscovery(s *configcenter.Snapshot) bool {
	r := NewReader(s)
	return Or(r, false, Bool, KeyKubernetesDiscovery) && allOn(r, KeyKubernetes, "spring.cloud.discovery.enabled")
}

// KubernetesOn is false if s turns all of Kubernetes off.
func KubernetesOn(s *configcenter.Snapshot) bool { return allOn(NewReader(s), KeyKubernetes) }
