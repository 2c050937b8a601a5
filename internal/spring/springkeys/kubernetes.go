package springkeys

import "github.com/virga/virga/configcenter"

// The keys of Spring Cloud Kubernetes that matter outside its module.
const (
	KeyKubernetesDiscovery = "spring.cloud.kubernetes.discovery.enabled"
	KeyKubernetesLabels    = "spring.cloud.kubernetes.discovery.service-labels"
)

// KubernetesDiscovery reports whether s asks to find services through Kubernetes.
func KubernetesDiscovery(s *configcenter.Snapshot) bool {
	r := NewReader(s)
	return Or(r, false, Bool, KeyKubernetesDiscovery) && allOn(r, "spring.cloud.kubernetes.enabled", "spring.cloud.discovery.enabled")
}
