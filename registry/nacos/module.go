package nacos

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/virga/virga/configcenter"
	nacosconfig "github.com/virga/virga/configcenter/nacos"
	keys "github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/transport/nacosapi"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/service"
)

const (
	discoveryKeys, configKeys = keys.NacosDiscoveryKeys, keys.NacosConfigKeys

	// propagation covers the 35 s for which Spring Cloud LoadBalancer keeps Nacos's answer.
	propagation = 40 * time.Second
)

// Module makes Nacos a service's registry once spring.cloud.nacos.server-addr or
// spring.cloud.nacos.discovery.server-addr is set. It makes it a source of configuration
// once spring.config.import names "nacos:", or keys under spring.cloud.nacos.config are
// set beside an address.
func Module() service.Module {
	return service.Module{Name: "nacos", ReadKeys: readKeys, Source: openSource, Registry: openRegistry}
}

func readKeys(env service.Env) ([]string, error) {
	r := keys.NewRecorder(env.Config)
	for _, key := range []string{discoveryKeys + "enabled", configKeys + "enabled", configKeys + "import-check.enabled"} {
		keys.Get(r, keys.Bool, key)
	}
	if _, on := keys.NacosDiscoveryChosenBy(env.Config); on {
		readDiscovery(r, env.Self)
	}
	if _, on := keys.NacosConfigChosenBy(env.Config); on {
		readConfig(r)
	}
	return append(r.Asked(), r.Keys()...), r.Err()
}

func openSource(env service.Env) (configcenter.Source, error) {
	if _, on := keys.NacosConfigChosenBy(env.Config); !on {
		return nil, nil
	}
	settings, err := keys.Read(env.Config, readConfig)
	if err != nil {
		return nil, err
	}
	settings.Logger = env.Logger
	return nacosconfig.New(settings)
}

// openRegistry leaves errors in the instance's keys to readKeys, since the local
// configuration may lack values that only they need.
func openRegistry(env service.Env) (*service.Registry, error) {
	if _, on := keys.NacosDiscoveryChosenBy(env.Config); !on {
		return nil, nil
	}
	r := keys.NewReader(env.Config)
	readServer(r, discoveryKeys)
	if err := r.Err(); err != nil {
		return nil, err
	}
	d := readDiscovery(r, env.Self)
	driver, err := New(d.Settings)
	if err != nil {
		return nil, err
	}
	reg := &service.Registry{
		Watcher: driver, Instance: d.instance, RenewInterval: d.renewInterval, Close: driver.Close,
		Propagation: func() time.Duration { return d.propagation },
	}
	if d.register {
		reg.Registrar = driver
	}
	for _, addr := range d.Server.Addrs {
		u, _ := nacosapi.ParseAddr(addr) // New has parsed it
		reg.Hosts = append(reg.Hosts, u.Hostname())
	}
	return reg, nil
}

// readServer reads the keys that discovery and configuration have in common, under
// the prefix of one.
func readServer(r *keys.Reader, prefix string) (s Server) {
	parse := keys.From(func(addr string) (string, error) {
		_, err := nacosapi.ParseAddr(addr)
		return addr, err
	})
	r.Accept(prefix+"server-addr", keys.NacosKeys+"server-addr")
	if s.Addrs, _ = keys.List(r, parse, prefix+"server-addr"); len(s.Addrs) == 0 {
		s.Addrs, _ = keys.List(r, parse, keys.NacosKeys+"server-addr")
	}
	keys.Set(r, &s.Username, keys.Text, prefix+"username", keys.NacosKeys+"username")
	keys.Set(r, &s.Password, keys.Text, prefix+"password", keys.NacosKeys+"password")
	keys.Set(r, &s.Namespace, keys.Text, prefix+"namespace")
	keys.Set(r, &s.ContextPath, keys.Text, prefix+"context-path")

	refuse := func(name, why string) {
		if p, _ := r.Snapshot().Lookup(prefix + name); p.Value != "" {
			r.Fail(p.Errorf("%s", why))
		}
	}
	refuse("endpoint", "an address server is not supported; remove this key, and list the nodes in "+prefix+"server-addr")
	if s.Username == "" {
		for _, name := range []string{"access-key", "ram-role-name"} {
			refuse(name, "Alibaba Cloud's credentials are not supported; set "+keys.NacosKeys+"username and password")
		}
	}
	return s
}

// discovery is how a service uses Nacos as its registry.
type discovery struct {
	Settings
	register                   bool
	instance                   registry.Instance
	renewInterval, propagation time.Duration
}

func readDiscovery(r *keys.Reader, self registry.Instance) discovery {
	flag := func(usual bool, key string) bool { return keys.Or(r, usual, keys.Bool, key) }
	millis := keys.Duration(time.Millisecond, time.Millisecond)
	r.Accept("spring.cloud.discovery.enabled")
	register, automatic := flag(true, discoveryKeys+"register-enabled"), flag(true, "spring.cloud.service-registry.auto-registration.enabled")
	d := discovery{
		Settings: Settings{
			Server:        readServer(r, discoveryKeys),
			Group:         keys.Or(r, "", keys.Text, discoveryKeys+"group"),
			Cluster:       keys.Or(r, "", keys.Text, discoveryKeys+"cluster-name"),
			Weight:        keys.Opt(r, keys.Float(0, 10_000), discoveryKeys+"weight"),
			Persistent:    !flag(true, discoveryKeys+"ephemeral"),
			ClusterAsZone: keys.PreferredNacosCluster(r) != "",
			PollInterval:  keys.Or(r, 0, millis, "virga.nacos.poll-interval"),
		},
		register:      register && automatic,
		instance:      self,
		renewInterval: DefaultRenewInterval,
		propagation:   keys.Or(r, propagation, keys.Duration(time.Millisecond, 0), discoveryKeys+"graceful-shutdown-wait-time"),
	}
	// Instances are always followed as they change, and kept while Nacos is away.
	r.Accept(discoveryKeys+"watch.enabled", discoveryKeys+"watch-delay", discoveryKeys+"failure-tolerance-enabled")

	inst := &d.instance
	keys.Set(r, &inst.Service, keys.Text, discoveryKeys+"service")
	keys.Set(r, &inst.Host, keys.Text, discoveryKeys+"ip")
	if port := keys.Or(r, -1, keys.Int(-1, 65535), discoveryKeys+"port"); port > 0 {
		inst.Port = port
	}
	keys.Set(r, &inst.Secure, keys.Bool, discoveryKeys+"secure")
	if !flag(true, discoveryKeys+"instance-enabled") {
		inst.Status = registry.OutOfService
	}
	inst.ID, inst.Metadata = inst.Addr(), map[string]string{}
	maps.Copy(inst.Metadata, self.Metadata)
	maps.Copy(inst.Metadata, r.Map(discoveryKeys+"metadata"))
	inst.Zone = cmp.Or(inst.Metadata[zoneKey], inst.Zone)

	// Nacos reads an instance's timeouts from its metadata.
	for name, key := range map[string]string{
		"heart-beat-interval": intervalKey, "heart-beat-timeout": "preserved.heart.beat.timeout", "ip-delete-timeout": "preserved.ip.delete.timeout",
	} {
		if value, set := keys.Get(r, millis, discoveryKeys+name); set {
			inst.Metadata[key] = strconv.FormatInt(value.Milliseconds(), 10)
		}
	}
	if ms, _ := strconv.Atoi(inst.Metadata[intervalKey]); ms > 0 {
		d.renewInterval = time.Duration(ms) * time.Millisecond
	}
	return d
}

func readConfig(r *keys.Reader) nacosconfig.Settings {
	s := nacosconfig.Settings{
		Server:  readServer(r, configKeys),
		Group:   keys.Or(r, "", keys.Text, configKeys+"group"),
		NoWatch: !keys.Or(r, true, keys.Bool, configKeys+"refresh-enabled"),
		Extension: keys.Or(r, "", keys.OneOf(map[string]string{"properties": "properties", "yml": "yml", "yaml": "yaml", "json": "json"}),
			configKeys+"file-extension"),
	}
	keys.Set(r, &s.Server.Timeout, keys.Duration(time.Millisecond, time.Millisecond), configKeys+"timeout")
	if len(keys.NacosImports(r.Snapshot())) > 0 {
		keys.Set(r, &s.PreferRemote, keys.OneOf(map[string]bool{"local": false, "remote": true}), configKeys+"preference")
		return s
	}
	keys.Set(r, &s.Name, keys.Text, configKeys+"prefix", configKeys+"name")
	refreshed, _ := keys.List(r, keys.Text, configKeys+"refreshable-dataids")
	shared, _ := keys.List(r, keys.Text, configKeys+"shared-dataids")
	for _, id := range shared {
		s.Shared = append(s.Shared, nacosconfig.File{DataID: id, Refresh: slices.Contains(refreshed, id)})
	}
	for _, list := range []string{"shared-configs", "ext-config", "extension-configs"} {
		s.Shared = append(s.Shared, readFiles(r, configKeys+list)...)
	}
	return s
}

// readFiles reads a list whose items are data IDs, or sections with one.
func readFiles(r *keys.Reader, list string) (files []nacosconfig.File) {
	indexes := r.Names(list)
	if len(indexes) == 0 {
		ids, _ := keys.List(r, keys.Text, list)
		for _, id := range ids {
			files = append(files, nacosconfig.File{DataID: id})
		}
	}
	for _, index := range indexes {
		item := list + "." + index
		if _, set := r.Lookup(item+".data-id", item); !set {
			r.Failf(item, "it needs a data-id")
		}
		files = append(files, nacosconfig.File{
			DataID:  keys.Or(r, "", keys.Text, item+".data-id", item),
			Group:   keys.Or(r, "", keys.Text, item+".group"),
			Refresh: keys.Or(r, false, keys.Bool, item+".refresh"),
		})
	}
	return files
}
