package service

import (
	"path"
	"slices"
	"time"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/configcenter/consulkv"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/registry/consul"
	"github.com/virga/virga/registry/eureka"
)

// withBuiltIn puts the modules that every service has before those of an app.
func withBuiltIn(modules []Module) []Module {
	return slices.Concat([]Module{
		{Name: "consul", ReadKeys: readConsulKeys, Source: openConsulKV, Registry: openConsul},
		{Name: "eureka", ReadKeys: readEurekaKeys, Registry: openEureka},
	}, modules)
}

func readConsulKeys(env Env) ([]string, error) {
	r := springkeys.NewReader(env.Config)
	springkeys.ConsulKV(r)
	springkeys.Consul(r, env.Self)
	return r.Keys(), r.Err()
}

func openConsulKV(env Env) (configcenter.Source, error) {
	r := springkeys.NewReader(env.Config)
	settings, on := springkeys.ConsulKV(r)
	if err := r.Err(); err != nil || !on {
		return nil, err
	}
	settings.Logger = env.Logger
	return consulkv.New(settings)
}

// openConsul, like openEureka, leaves errors in the keys to ReadKeys: the local
// configuration may lack values that only the instance's own keys need.
func openConsul(env Env) (*Registry, error) {
	c := springkeys.Consul(springkeys.NewReader(env.Config), env.Self)
	if !c.Enabled {
		return nil, nil
	}
	agent, err := consul.New(c.Client)
	if err != nil {
		return nil, err
	}
	reg := &Registry{
		Watcher: agent, Instance: c.Instance, RenewInterval: c.RenewInterval, NoDeregister: !c.Unregister,
		Hosts: []string{c.Host}, Close: agent.Close,
		// Spring Cloud LoadBalancer keeps Consul's answer for 35 s, and Ribbon for 30 s.
		Propagation: func() time.Duration { return 40 * time.Second },
	}
	if c.Register {
		reg.Registrar = agent
	}
	return reg, nil
}

// readEureka reads nothing if Consul is the registry.
func readEureka(env Env) (c springkeys.EurekaConfig, r *springkeys.Reader) {
	r = springkeys.NewReader(env.Config)
	if !springkeys.Consul(springkeys.NewReader(env.Config), env.Self).Enabled {
		c = springkeys.Eureka(r, env.Self)
	}
	return c, r
}

func readEurekaKeys(env Env) ([]string, error) {
	_, r := readEureka(env)
	return r.Keys(), r.Err()
}

func openEureka(env Env) (*Registry, error) {
	c, _ := readEureka(env)
	if !c.Enabled {
		return nil, nil
	}
	peers, err := eureka.New(c.Client, eureka.Options{Logger: env.Logger})
	if err != nil {
		return nil, err
	}
	reg := &Registry{
		Watcher: peers, NoDiscovery: !c.Fetch,
		Instance: c.Instance, RenewInterval: c.RenewInterval, IgnoreHealth: !c.FollowHealth, NoDeregister: !c.Unregister,
		Hosts: c.Hosts, Propagation: peers.Propagation, Close: peers.Close,
	}
	if c.Register {
		reg.Registrar = peers
	}
	return reg, nil
}

// missingModules returns an error for each property that needs Kubernetes or Nacos, if
// the service lacks that module.
func (s *Service) missingModules(config *configcenter.Snapshot) (required, optional []error) {
	for _, need := range springkeys.Needs(config) {
		switch err := notLinked(need.Property, "registry/"+need.Module); {
		case slices.ContainsFunc(s.modules, func(m Module) bool { return m.Name == need.Module }):
		case need.Optional:
			optional = append(optional, err)
		default:
			required = append(required, err)
		}
	}
	return required, optional
}

// errNotLinked returns the error for a configuration that needs the module in
// virga's package pkg. It names the first of the keys that is set.
func errNotLinked(r *springkeys.Reader, pkg string, keys ...string) error {
	p, _ := r.Lookup(keys...)
	return notLinked(p, pkg)
}

func notLinked(p configcenter.Property, pkg string) error {
	return p.Errorf(`this needs a module that is not linked: import "github.com/virga/virga/%s" and add %s.Module() to service.App.Modules`,
		pkg, path.Base(pkg))
}
