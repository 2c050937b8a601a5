package kubernetes

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/virga/virga/configcenter"
	kubeconfig "github.com/virga/virga/configcenter/kubernetes"
	keys "github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/transport/kubeapi"
	"github.com/virga/virga/service"
)

const (
	root          = "spring.cloud.kubernetes."
	discoveryKeys = root + "discovery."
)

// Module lets a service find others through Kubernetes, once
// spring.cloud.kubernetes.discovery.enabled is true, and read ConfigMaps and Secrets,
// once spring.config.import names "kubernetes:".
func Module() service.Module {
	return service.Module{Name: "kubernetes", ReadKeys: readKeys, Source: openSource, Registry: openRegistry}
}

func readKeys(env service.Env) ([]string, error) {
	r := keys.NewRecorder(env.Config)
	keys.Get(r, keys.Bool, keys.KeyKubernetesDiscovery)
	keys.Get(r, keys.Bool, keys.KeyKubernetes)
	if keys.KubernetesDiscovery(env.Config) {
		readDiscovery(r, env)
	}
	if len(imports(env.Config)) > 0 {
		readConfig(r, env)
	}
	return append(r.Asked(), r.Keys()...), r.Err()
}

func imports(s *configcenter.Snapshot) []configcenter.Import {
	return slices.DeleteFunc(s.Imports(), func(i configcenter.Import) bool { return i.Scheme != "kubernetes" })
}

func openRegistry(env service.Env) (*service.Registry, error) {
	if !keys.KubernetesDiscovery(env.Config) {
		return nil, nil
	}
	r := keys.NewReader(env.Config)
	settings := readDiscovery(r, env)
	if err := r.Err(); err != nil {
		return nil, err
	}
	reg, err := New(settings)
	if errors.Is(err, kubeapi.ErrNoCluster) {
		return nil, fmt.Errorf("%w; set it, or %s=false", kubeapi.ErrNoCluster, keys.KeyKubernetesDiscovery)
	} else if err != nil {
		return nil, err
	}
	return &service.Registry{Watcher: reg, Close: reg.Close}, nil
}

func openSource(env service.Env) (configcenter.Source, error) {
	named := imports(env.Config)
	if len(named) == 0 || !keys.KubernetesOn(env.Config) {
		return nil, nil
	}
	r := keys.NewReader(env.Config)
	settings := readConfig(r, env)
	if err := r.Err(); err != nil {
		return nil, err
	}
	source, err := kubeconfig.New(settings)
	switch {
	case err == nil:
		return source, nil
	case errors.Is(err, kubeapi.ErrNoCluster) && !slices.ContainsFunc(named, func(i configcenter.Import) bool { return !i.Optional }):
		env.Logger.Info("going on without the optional import kubernetes:", "reason", err)
		return nil, nil
	}
	return nil, named[0].Property.Errorf("%w", err)
}

func parseNamespace(p configcenter.Property) (string, error) {
	name, err := p.Text()
	if err == nil && !kubeapi.IsLabel(name) {
		err = p.Errorf("%q cannot name a namespace", p.Masked())
	}
	return name, err
}

func readLabels(r *keys.Reader, key string) map[string]string {
	labels := r.Map(key)
	if err := kubeapi.CheckLabels(labels); err != nil {
		r.Failf(key, "%w", err)
	}
	return labels
}

// refuse records an error for each of the keys that is set. They are not among those
// that are read, so it looks in the snapshot.
func refuse(r *keys.Reader, why string, names ...string) {
	for _, name := range names {
		if items, _ := r.Snapshot().List(root + name); len(items) > 0 {
			r.Fail(items[0].Errorf("%w: %s", keys.ErrUnenforced, why))
		}
	}
}

func readCluster(r *keys.Reader, env service.Env) Cluster {
	refuse(r, "the API server and the credentials are the pod's, or those in KUBECONFIG",
		"client.master-url", "client.ca-cert-file", "client.ca-cert-data", "client.client-cert-file", "client.client-cert-data",
		"client.oauth-token", "client.username")
	return Cluster{Environ: env.Environ, Namespace: keys.Or(r, "", parseNamespace, root+"client.namespace")}
}

func readDiscovery(r *keys.Reader, env service.Env) Settings {
	flag := func(usual bool, name string) bool { return keys.Or(r, usual, keys.Bool, discoveryKeys+name) }
	part := func(name string) Part {
		return Part{Omit: !flag(true, "metadata.add-"+name), Prefix: keys.Or(r, "", keys.Text, discoveryKeys+"metadata."+name+"-prefix")}
	}
	s := Settings{
		Cluster:         readCluster(r, env),
		AllNamespaces:   flag(false, "all-namespaces"),
		ServiceLabels:   readLabels(r, keys.KeyKubernetesLabels),
		PrimaryPort:     keys.Or(r, "", keys.Text, discoveryKeys+"primary-port-name"),
		IncludeNotReady: flag(false, "include-not-ready-addresses"),
		Metadata: Metadata{
			Labels: part("labels"), Annotations: part("annotations"), Ports: part("ports"),
			PodLabels: flag(false, "metadata.add-pod-labels"), PodAnnotations: flag(false, "metadata.add-pod-annotations"),
		},
	}
	s.Namespaces, _ = keys.List(r, parseNamespace, discoveryKeys+"namespaces")
	if ports, set := keys.List(r, keys.Int(1, 65535), discoveryKeys+"known-secure-ports"); set {
		s.SecurePorts = append([]int{}, ports...)
	}
	r.Accept(discoveryKeys + "use-endpoint-slices")
	refuse(r, "the expression is not evaluated, so every Service would be found; use "+keys.KeyKubernetesLabels, "discovery.filter")
	return s
}

func readConfig(r *keys.Reader, env service.Env) kubeconfig.Settings {
	s := kubeconfig.Settings{Cluster: readCluster(r, env), NoWatch: !keys.Or(r, true, keys.Bool, root+"reload.enabled"), Logger: env.Logger}
	flag := func(usual bool, name string) bool { return keys.Or(r, usual, keys.Bool, root+name) }
	configMaps, secrets := readSelectors(r, root+"config."), readSelectors(r, root+"secrets.")
	if enabled, api := flag(true, "config.enabled"), flag(true, "config.enable-api"); enabled && api {
		s.ConfigMaps = configMaps
	}
	// Spring Cloud Kubernetes 3 reads Secrets once enable-api is true, and 5 once enabled is.
	if api := flag(flag(false, "secrets.enabled"), "secrets.enable-api"); api && flag(true, "secrets.enabled") {
		s.Secrets = secrets
	}
	refuse(r, "mounted files would not be read; import them with spring.config.import=configtree:FOLDER/ or file:PATH", "config.paths", "secrets.paths")
	return s
}

// readSelectors reads the keys that ConfigMaps and Secrets have in common.
func readSelectors(r *keys.Reader, prefix string) (selectors []kubeconfig.Selector) {
	read := func(prefix string, s kubeconfig.Selector) kubeconfig.Selector {
		keys.Set(r, &s.Name, keys.Text, prefix+"name")
		keys.Set(r, &s.Namespace, parseNamespace, prefix+"namespace")
		keys.Set(r, &s.NameAsPrefix, keys.Bool, prefix+"use-name-as-prefix")
		s.NoProfiles = !keys.Or(r, !s.NoProfiles, keys.Bool, prefix+"include-profile-specific-sources")
		if labels := readLabels(r, prefix+"labels"); labels != nil {
			s.Labels = labels
		}
		return s
	}
	// Spring reads the named object also where there are labels.
	add := func(s kubeconfig.Selector) {
		named := s
		named.Labels = nil
		selectors = append(selectors, named)
		if s.Labels != nil {
			selectors = append(selectors, s)
		}
	}
	r.Accept(prefix + "fail-fast") // the import says whether it is optional
	shared := read(prefix, kubeconfig.Selector{})
	for _, index := range r.Names(prefix + "sources") {
		entry := prefix + "sources." + index + "."
		s := read(entry, shared)
		s.Prefix = keys.Or(r, "", keys.Text, entry+"explicit-prefix")
		if s.NameAsPrefix {
			s.Prefix = cmp.Or(s.Prefix, s.Name)
		}
		add(s)
	}
	if selectors == nil {
		shared.NameAsPrefix = false // it applies only to the entries of sources
		add(shared)
	}
	return selectors
}
