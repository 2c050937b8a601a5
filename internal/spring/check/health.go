package check

import (
	"strings"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/springkeys"
)

// movedHealth reports a registry that is told to check health at its default path,
// from which other keys have moved it.
func movedHealth(s *configcenter.Snapshot) (findings []Finding) {
	const usual = springkeys.DefaultBasePath + "/health"
	served := springkeys.Server(springkeys.NewReader(s)).Paths.Of("health")
	for _, key := range []string{"spring.cloud.consul.discovery.health-check-path", "eureka.instance.health-check-url-path"} {
		if p, _ := s.Lookup(key); served != usual && strings.HasPrefix(p.Value, usual) {
			findings = append(findings, At(p, Warning, "the registry would get 404: health is served at "+served, "remove this key, whose default follows that path"))
		}
	}
	return findings
}
