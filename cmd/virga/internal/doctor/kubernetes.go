package doctor

import (
	"github.com/virga/virga/internal/spring/check"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/registry/kubernetes"
	"github.com/virga/virga/service"
)

// readKubernetesKeys reads the keys of the module, which a service is taken to have.
func readKubernetesKeys(r *springkeys.Reader, part springkeys.Part) {
	if part == springkeys.PartBus {
		return
	}
	keys, err := kubernetes.Module().ReadKeys(service.Env{Config: r.Snapshot()})
	r.Accept(keys...)
	for _, err := range unjoin(err) {
		r.Fail(err)
	}
}

// checkKubernetes notes what the report cannot show.
func (e *exam) checkKubernetes(part springkeys.Part) {
	enabled, _ := e.snapshot.Lookup(springkeys.KeyKubernetesDiscovery)
	used := springkeys.KubernetesDiscovery(e.snapshot)
	for _, i := range e.snapshot.Imports() {
		if i.Scheme == "kubernetes" {
			enabled, used = i.Property, true
			e.add(check.At(i.Property, check.Note, "the API server is not asked, so the keys of ConfigMaps and Secrets are missing from this report", ""))
		}
	}
	if used && part == springkeys.PartService {
		e.add(check.At(enabled, check.Note, "a service needs a module to use Kubernetes",
			"add kubernetes.Module(), from registry/kubernetes, to service.App.Modules"))
	}
}
