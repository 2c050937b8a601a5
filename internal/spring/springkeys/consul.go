package springkeys

import (
	"cmp"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/configcenter/consulkv"
	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/consul"
)

const (
	consulHost      = "spring.cloud.consul.host"
	consulEnabled   = "spring.cloud.consul.enabled"
	consulDiscovery = "spring.cloud.consul.discovery."
	consulConfig    = "spring.cloud.consul.config."
)

// ConsulConfig is how a service uses Consul as its registry.
type ConsulConfig struct {
	// Enabled says that Consul is the registry. Register says whether to enter
	// Instance in it, and Unregister whether to remove it at shutdown.
	Enabled, Register, Unregister bool
	// Host is the agent's name or IP address.
	Host          string
	Client        consul.Settings
	Instance      registry.Instance
	RenewInterval time.Duration
}

// Consul reads spring.cloud.consul.discovery. base is the instance as it
// listens, which the keys may override.
func Consul(r *Reader, base registry.Instance) ConsulConfig {
	const d = consulDiscovery
	r.Accept(consulHost)
	if _, ok := ConsulChosenBy(r.Snapshot()); !ok {
		r.AcceptIf([]string{consulEnabled}, "false")
		return ConsulConfig{}
	}
	c := ConsulConfig{
		Enabled:    allOn(r, consulEnabled, d+"enabled", "spring.cloud.discovery.enabled"),
		Register:   allOn(r, d+"register", "spring.cloud.service-registry.auto-registration.enabled"),
		Unregister: allOn(r, d+"deregister"),
	}
	s := &c.Client
	s.Agent, c.Host = consulAgent(r, d+"acl-token")
	s.Check = consulCheck(r, base)
	Set(r, &s.UseAgentAddress, Bool, d+"prefer-agent-address")
	Set(r, &s.TagOverride, Bool, d+"enable-tag-override")
	Set(r, &s.ZoneKey, Text, d+"default-zone-metadata-name")
	Set(r, &s.MaxWatches, Int(1, 10_000), "virga.consul.max-watches")
	Set(r, &s.Consistency, OneOf(map[string]string{"stale": "stale", "default": "default", "consistent": "consistent"}), d+"consistency-mode")
	s.Query.Tags, _ = List(r, Text, d+"default-query-tag")
	s.Queries = map[string]consul.Query{}
	for service, tags := range r.Map(d + "server-list-query-tags") {
		s.Queries[service] = consul.Query{Tags: append([]string{}, props.SplitList(tags)...)}
	}
	for service, datacenter := range r.Map(d + "datacenters") {
		s.Queries[service] = consul.Query{Tags: s.Queries[service].Tags, Datacenter: datacenter}
	}
	// Only passing instances are called, tags are read as metadata too, the
	// service's health is what is reported, and a lost registration is made again.
	r.Accept(d+"query-passing", d+"tags-as-metadata", d+"heartbeat.use-actuator-health", d+"heartbeat.reregister-service-on-failure")

	c.Instance = consulInstance(r, base, cmp.Or(s.ZoneKey, "zone"))
	if err := s.ValidateInstance(c.Instance); err != nil && c.Enabled && c.Register {
		r.Failf(d+"metadata", "%w", err)
	}
	c.RenewInterval = s.RenewInterval()
	if ratio, ok := Get(r, Float(0.1, 0.9), d+"heartbeat.interval-ratio"); ok && s.Check.TTL > 0 {
		c.RenewInterval = time.Duration(ratio * float64(s.Check.TTL))
	}
	return c
}

func allOn(r *Reader, keys ...string) bool {
	on := true
	for _, key := range keys {
		on = Or(r, true, Bool, key) && on
	}
	return on
}

// ConsulChosenBy returns the key that makes Consul the registry: its host, or else
// an import of its configuration where Eureka is not in use.
func ConsulChosenBy(s *configcenter.Snapshot) (configcenter.Property, bool) {
	if host, ok := NewReader(s).Lookup(consulHost); ok {
		return host, true
	}
	key, _, imported := consulImport(s)
	r := NewReader(s)
	return key, imported && (len(EurekaURLs(r)) == 0 || !allOn(r, "eureka.client.enabled"))
}

// consulImport returns the highest import of Consul that has an address, or else the
// highest.
func consulImport(s *configcenter.Snapshot) (key configcenter.Property, address string, ok bool) {
	for _, i := range s.Imports() {
		named, _, _ := strings.Cut(strings.TrimPrefix(i.Location, "//"), "/")
		if i.Scheme == "consul" && (named != "" || address == "") {
			key, address, ok = i.Property, named, true
		}
	}
	return key, address, ok
}

// consulAgent reads how to reach the agent. The address of an import replaces the
// host and port keys.
func consulAgent(r *Reader, tokenKey string) (a consul.Agent, host string) {
	_, address, _ := consulImport(r.Snapshot())
	const tls = "virga.consul.tls."
	Set(r, &a.Token, Text, tokenKey, "spring.cloud.consul.token", "consul.token")
	Set(r, &a.CAFile, Text, tls+"ca-file")
	Set(r, &a.CertFile, Text, tls+"cert-file")
	Set(r, &a.KeyFile, Text, tls+"key-file")
	Set(r, &a.ServerName, Text, tls+"server-name")
	Set(r, &a.Timeout, Duration(time.Millisecond, time.Millisecond), "virga.consul.timeout")
	scheme := "http"
	if a.CAFile != "" || a.CertFile != "" || a.ServerName != "" {
		scheme = "https"
	}
	Set(r, &scheme, httpScheme, "spring.cloud.consul.scheme")
	port := strconv.Itoa(Or(r, 8500, Int(1, 65535), "spring.cloud.consul.port"))
	path := strings.Trim(Or(r, "", Text, "spring.cloud.consul.path"), "/")

	// People also write a port or a whole URL in the host key.
	host = strings.TrimSpace(cmp.Or(address, Or(r, "localhost", Text, consulHost)))
	if written, rest, ok := strings.Cut(host, "://"); ok {
		var writtenPath string
		host, writtenPath, _ = strings.Cut(rest, "/")
		scheme, path = written, cmp.Or(writtenPath, path)
	}
	if h, p, err := net.SplitHostPort(host); err == nil {
		host, port = h, p
	}
	host = strings.Trim(host, "[]")
	a.Address = strings.TrimSuffix(scheme+"://"+net.JoinHostPort(host, port)+"/"+path, "/")
	if err := a.Validate(); err != nil {
		r.Failf(consulHost, "%w", err)
	}
	return a, host
}

var httpScheme = OneOf(map[string]string{"http": "http", "https": "https"})

func consulCheck(r *Reader, self registry.Instance) (c consul.Check) {
	const d = consulDiscovery
	seconds := Duration(time.Second, time.Millisecond)
	c.Disabled = !allOn(r, d+"register-health-check")
	Set(r, &c.Port, Int(1, 65535), d+"management-port")
	c.Path = Or(r, registeredPath(r, "health", c.Port != 0 && c.Port != self.Port), Text, d+"health-check-path")
	// The main port has only bare health, so any other endpoint is checked where it is served.
	if port, err := strconv.Atoi(self.Metadata["management.port"]); err == nil && c.Port == 0 {
		p := managementPaths(NewReader(r.snapshot), true)
		if p.Context+p.Base != "" && strings.HasPrefix(c.Path, p.Context+p.Base+"/") && !strings.HasPrefix(c.Path, p.Of("health")) {
			c.Port = port
		}
	}
	Set(r, &c.Interval, seconds, d+"health-check-interval")
	Set(r, &c.Timeout, seconds, d+"health-check-timeout")
	Set(r, &c.DeregisterAfter, seconds, d+"health-check-critical-timeout")
	Set(r, &c.TLSSkipVerify, Bool, d+"health-check-tls-skip-verify")
	Set(r, &c.URL, From(func(url string) (string, error) {
		return url, consul.Settings{Check: consul.Check{URL: url}}.Validate()
	}), d+"health-check-url")
	for _, name := range r.Names(d + "health-check-headers") {
		if c.Header == nil {
			c.Header = map[string][]string{}
		}
		c.Header[name], _ = List(r, Text, d+"health-check-headers."+name)
	}

	units := map[string]time.Duration{"ms": time.Millisecond, "s": time.Second, "m": time.Minute, "h": time.Hour}
	unit := Or(r, time.Second, OneOf(units), d+"heartbeat.ttl-unit")
	ttl := Or(r, 30*time.Second, Duration(unit, 100*time.Millisecond), d+"heartbeat.ttl", d+"heartbeat.ttl-value")
	if Or(r, false, Bool, d+"heartbeat.enabled") {
		c.TTL = ttl
	}
	return c
}

func consulInstance(r *Reader, inst registry.Instance, zoneKey string) registry.Instance {
	const d = consulDiscovery
	inst.Service = consul.Name(Or(r, inst.Service, Text, d+"service-name"))
	ip, hostname := Or(r, "", Text, d+"ip-address"), Or(r, "", Text, d+"hostname")
	if Or(r, false, Bool, d+"prefer-ip-address") {
		hostname = ""
	}
	inst.Host = cmp.Or(hostname, ip, inst.Host)
	Set(r, &inst.Port, Int(1, 65535), d+"port")
	if scheme, ok := Get(r, httpScheme, d+"scheme"); ok {
		inst.Secure = scheme == "https"
	}

	// Spring leaves the host out of the id, so replicas that share an agent
	// replace each other. Only on loopback is there no such replica.
	addr, _ := netip.ParseAddr(inst.Host)
	id := inst.Service + "-" + strconv.Itoa(inst.Port)
	withHost, explicit := Get(r, Bool, d+"include-hostname-in-instance-id")
	if withHost || (!explicit && !addr.IsLoopback() && inst.Host != "localhost") {
		id = inst.Host + "-" + id
	}
	inst.ID = consul.Name(Or(r, id, Text, d+"instance-id"))

	metadata := map[string]string{}
	maps.Copy(metadata, inst.Metadata)
	tags, _ := List(r, Text, d+"tags")
	for _, tag := range tags {
		if k, v, ok := strings.Cut(tag, "="); ok && k == zoneKey {
			inst.Zone = v
		}
	}
	maps.Copy(metadata, r.Map(d+"metadata"))
	if group, ok := Get(r, Text, d+"instance-group"); ok {
		metadata["group"] = group
	}
	inst.Tags, inst.Metadata = slices.Concat(inst.Tags, tags), metadata
	inst.Zone = Or(r, cmp.Or(metadata[zoneKey], inst.Zone), Text, d+"instance-zone")
	Set(r, &inst.Weight, Int(1, 65535), d+"metadata.weight")
	return inst
}

// ConsulKV reads spring.cloud.consul.config, and reports whether Consul is a
// source of configuration: it is if spring.config.import has a consul: entry or
// one of those keys is set, unless it is turned off.
func ConsulKV(r *Reader) (s consulkv.Settings, on bool) {
	const c = consulConfig
	_, _, imported := consulImport(r.Snapshot())
	if !imported && len(r.Names(strings.TrimSuffix(c, "."))) == 0 {
		return s, false
	}
	s.Agent, _ = consulAgent(r, c+"acl-token")
	s.Optional = !allOn(r, c+"fail-fast")
	s.NoWatch = !allOn(r, c+"watch.enabled")
	Set(r, &s.Format, OneOf(map[string]consulkv.Format{
		"KEY_VALUE": consulkv.KeyValue, "YAML": consulkv.YAML, "PROPERTIES": consulkv.Properties, "FILES": consulkv.Files,
	}), c+"format")
	var listed bool
	s.Prefixes, listed = List(r, Text, c+"prefixes", c+"prefix")
	if listed && len(s.Prefixes) == 0 {
		s.Prefixes = []string{""}
	}
	Set(r, &s.Name, Text, c+"name")
	Set(r, &s.DefaultContext, Text, c+"default-context")
	Set(r, &s.ProfileSeparator, Text, c+"profile-separator")
	Set(r, &s.DataKey, Text, c+"data-key")
	Set(r, &s.WatchDelay, Duration(time.Millisecond, time.Millisecond), c+"watch.delay")
	if Set(r, &s.Agent.WaitTime, Duration(time.Second, time.Second), c+"watch.wait-time") {
		s.Agent.WaitTime = min(s.Agent.WaitTime, 10*time.Minute) // as Consul itself would
	}
	return s, allOn(r, consulEnabled, c+"enabled")
}
