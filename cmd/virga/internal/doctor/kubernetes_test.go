package doctor

import "testing"

func TestKubernetesKeysAreChecked(t *testing.T) {
	expect(t, files{"application.yml": `spring.config.import: "kubernetes:"
spring.cloud.kubernetes:
  config.sources: [{name: a, labels: {team: b}}]
  discovery:
    enabled: true
    primary-port-nam: web
    namespaces: [Shop]
`},
		"application.yml:7 error|cannot name a namespace",
		"application.yml:6 warning|primary-port-name",
		"application.yml:1 note|Kubernetes is not asked",
		"application.yml:1 note|kubernetes.Module()")
	expect(t, files{"application.yml": "spring.cloud.kubernetes.discovery.all-namespaces: true"}, "warning|not in use")
	expect(t, files{"application.yml": "zuul.prefix: /api\nspring.cloud.kubernetes.discovery.enabled: true"}, "application.yml:2 error|every Service")
}
