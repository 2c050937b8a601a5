package service

import (
	"net/http"
	"slices"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/springkeys"
)

const kubernetesPackage = "registry/kubernetes"

func (s *Service) linksKubernetes() bool {
	return slices.ContainsFunc(s.modules, func(m Module) bool { return m.Name == "kubernetes" })
}

// checkKubernetes refuses discovery through Kubernetes without its module.
func (s *Service) checkKubernetes(r *springkeys.Reader) {
	if springkeys.KubernetesDiscovery(r.Snapshot()) && !s.linksKubernetes() {
		r.Fail(errNotLinked(r, kubernetesPackage, springkeys.KeyKubernetesDiscovery))
	}
}

// checkKubernetesImports does the same for an import, but only logs an optional one.
func (s *Service) checkKubernetesImports(local *configcenter.Snapshot) error {
	for _, i := range local.Imports() {
		if i.Scheme != "kubernetes" || s.linksKubernetes() {
			continue
		}
		err := notLinked(i.Property, kubernetesPackage)
		if !i.Optional {
			return err
		}
		s.log.Warn("going on without an optional import", "error", err)
	}
	return nil
}

// openIfAnonymousMetrics passes a request to open, and not to guarded, while anyone may
// read the metrics.
func (s *Service) openIfAnonymousMetrics(guarded, open http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.settings.Get().anonymousMetrics && s.onManagementListener(r) {
			open.ServeHTTP(w, r)
		} else {
			guarded.ServeHTTP(w, r)
		}
	})
}
