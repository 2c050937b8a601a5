package springkeys

import (
	"strings"

	"github.com/virga/virga/configcenter"
)

// A Need is a property that asks for Kubernetes or Nacos, for which a service needs a module.
type Need struct {
	configcenter.Property
	// Module is the module's name, and that of its package below registry.
	Module string
	// Source means that it asks for configuration rather than discovery.
	Source bool
	// Optional means that the service can start without it.
	Optional bool
}

// Needs returns the properties of s that ask for those modules.
func Needs(s *configcenter.Snapshot) (needs []Need) {
	p, nacosSource := NacosConfigChosenBy(s)
	if nacosSource && len(NacosImports(s)) == 0 {
		needs = append(needs, Need{Property: p, Module: "nacos", Source: true})
	}
	for _, i := range s.Imports() {
		if i.Scheme == "kubernetes" || i.Scheme == "nacos" && nacosSource {
			needs = append(needs, Need{Property: i.Property, Module: i.Scheme, Source: true, Optional: i.Optional})
		}
	}
	if p, chosen := NacosDiscoveryChosenBy(s); chosen {
		needs = append(needs, Need{Property: p, Module: "nacos"})
	}
	if p, _ := s.Lookup(KeyKubernetesDiscovery); KubernetesDiscovery(s) {
		needs = append(needs, Need{Property: p, Module: "kubernetes"})
	}
	return needs
}

// System returns the name of what is needed, as a sentence has it.
func (n Need) System() string { return strings.ToUpper(n.Module[:1]) + n.Module[1:] }
