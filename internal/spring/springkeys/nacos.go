package springkeys

import (
	"slices"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/props"
)

// The prefixes of Spring Cloud Alibaba's keys. The module in registry/nacos reads them.
const (
	NacosKeys          = "spring.cloud.nacos."
	NacosDiscoveryKeys = NacosKeys + "discovery."
	NacosConfigKeys    = NacosKeys + "config."
)

// NacosDiscoveryChosenBy returns the address that makes Nacos a registry, unless that is
// turned off.
func NacosDiscoveryChosenBy(s *configcenter.Snapshot) (configcenter.Property, bool) {
	p, chosen := firstAddress(s, NacosDiscoveryKeys+"server-addr", NacosKeys+"server-addr")
	return p, chosen && allOn(NewReader(s), NacosDiscoveryKeys+"enabled", "spring.cloud.discovery.enabled")
}

// NacosImports returns the imports of files in Nacos.
func NacosImports(s *configcenter.Snapshot) []configcenter.Import {
	return slices.DeleteFunc(s.Imports(), func(i configcenter.Import) bool { return i.Scheme != "nacos" })
}

// NacosConfigChosenBy returns what makes Nacos a source of configuration, unless that is
// turned off: an import, or else an address beside a key of that source.
func NacosConfigChosenBy(s *configcenter.Snapshot) (configcenter.Property, bool) {
	on := allOn(NewReader(s), NacosConfigKeys+"enabled")
	if imports := NacosImports(s); len(imports) > 0 {
		return imports[0].Property, on
	}
	// Spring needs import-check where the starter is present and is not used.
	asked := slices.ContainsFunc(s.Names(NacosKeys+"config"), func(name string) bool { return props.Canonical(name) != "importcheck" })
	p, chosen := firstAddress(s, NacosConfigKeys+"server-addr", NacosKeys+"server-addr")
	return p, chosen && asked && on
}

// firstAddress returns the start of the first of the lists that is not empty.
func firstAddress(s *configcenter.Snapshot, keys ...string) (configcenter.Property, bool) {
	for _, key := range keys {
		if items, _ := s.List(key); len(items) > 0 {
			return items[0], true
		}
	}
	return configcenter.Property{}, false
}

// PreferredNacosCluster returns the cluster in which calls are to stay, or "". It takes the
// place of the zone.
func PreferredNacosCluster(r *Reader) string {
	if _, on := NacosDiscoveryChosenBy(r.Snapshot()); !on || !Or(r, false, Bool, "spring.cloud.loadbalancer.nacos.enabled") {
		return ""
	}
	return Or(r, "", Text, NacosKeys+"discovery.cluster-name")
}
