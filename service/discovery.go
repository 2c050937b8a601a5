package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/virga/virga/access"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/observe"
	"github.com/virga/virga/registry"
)

const (
	resolveTimeout    = 2 * time.Second
	deregisterTimeout = 5 * time.Second
)

// openDrivers returns the registries that env configures. At most one has a Registrar.
// It adds what must be closed to closers.
func (s *Service) openDrivers(env Env, closers *cleanups) (all []*Registry, _ error) {
	var registrar string
	for _, m := range s.modules {
		if m.Registry == nil {
			continue
		}
		reg, err := m.Registry(env)
		if err != nil {
			return nil, fmt.Errorf("module %s: %w", m.Name, err)
		}
		if reg == nil {
			continue
		}
		if reg.Close != nil {
			closers.add(reg.Close)
		}
		if reg.Registrar != nil {
			if registrar != "" {
				return nil, fmt.Errorf("both %s and %s are configured to register the service; turn that off for one", registrar, m.Name)
			}
			registrar = m.Name
		}
		all = append(all, reg)
	}
	return all, nil
}

func (s *Service) openRegistry(ctx context.Context) error {
	all, err := s.openDrivers(s.env(s.config.Snapshot(), s.self, registryLog), &s.onClose)
	if len(all) == 0 {
		return err
	}
	s.registry = *all[0]
	var watchers []registry.Watcher
	for _, reg := range all {
		if reg.Registrar != nil {
			s.registry = *reg
		}
		if reg.Watcher != nil && !reg.NoDiscovery {
			watchers = append(watchers, reg.Watcher)
		}
	}
	if status := s.registry.Instance.Status; status != registry.Starting { // the start is over when Run registers
		s.chosenStatus.Store(uint32(status))
	}
	if s.registry.Instance.Service == "" {
		s.registry.Instance = s.self
	}
	if s.registry.Registrar != nil {
		if err := s.checkReachable(ctx, s.registry.Instance, s.registry.Hosts); err != nil {
			return err
		}
	}
	if len(watchers) == 0 {
		return nil
	}
	hooks := s.observer.CacheHooks()
	// The registry may have come back empty; do not wait for the heartbeat.
	hooks.Recovered = func(string) {
		if registration := s.registration.Load(); registration != nil {
			registration.RenewNow()
		}
	}
	s.discovery = registry.NewMergedCache(watchers, registry.CacheOptions{Logger: s.NamedLogger(registryLog), Hooks: hooks})
	s.OnClose(s.discovery.Close)
	return nil
}

// checkReachable refuses to register a loopback address with a remote registry,
// because other machines would then call themselves.
func (s *Service) checkReachable(ctx context.Context, inst registry.Instance, registryHosts []string) error {
	if !tcpAddr(s.listener).IP.IsLoopback() && !access.IsLoopback(inst.Host) {
		return nil
	}
	remote := slices.IndexFunc(registryHosts, func(host string) bool { return !isThisMachine(ctx, host) })
	switch {
	case remote < 0:
		return nil
	case isThisMachine(ctx, inst.Host):
		return fmt.Errorf("cannot register the loopback address %s with the remote registry %s: set %s=0.0.0.0, or to an address that other machines can reach",
			inst.Host, registryHosts[remote], springkeys.KeyAddress)
	default: // correct only if a proxy listens there
		s.log.Warn("registering an address on which the service does not listen", "address", inst.Addr(), "listening", s.Addr())
		return nil
	}
}

// isThisMachine reports whether host is loopback, or a name that only means it.
func isThisMachine(ctx context.Context, host string) bool {
	if access.IsLoopback(host) {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	return err == nil && !slices.ContainsFunc(addrs, func(a netip.Addr) bool { return !a.Unmap().IsLoopback() })
}

// register announces the service. The function returned takes it out again, and
// says how long callers need to notice: zero if they never will.
func (s *Service) register() (deregister func() time.Duration) {
	reg, inst := s.registry, s.registry.Instance
	if reg.Registrar == nil {
		return func() time.Duration { return 0 }
	}
	s.log.Info("advertising", "address", inst.Addr(), "default", s.self.Host, "reason", s.hostReason)
	inst.Status = s.statusToAnnounce()
	if added := maps.Clone(s.extensions.metadata); added != nil {
		maps.Copy(added, inst.Metadata)
		inst.Metadata = added
	}
	registration := registry.Announce(reg.Registrar, inst, registry.RegistrationOptions{RenewInterval: reg.RenewInterval, Logger: s.NamedLogger(registryLog)})
	s.registration.Store(registration)
	if err := s.observer.Watch(observe.Sources{Registration: registration}); err != nil {
		s.log.Warn("the registration has no metrics", "error", err)
	}
	s.OnClose(registration.Abandon)

	ctx, stop := context.WithCancel(s.life)
	var following sync.WaitGroup
	following.Go(func() { s.followHealth(ctx, registration) })
	s.OnClose(following.Wait)

	return func() time.Duration {
		stop()
		if reg.NoDeregister {
			registration.Abandon()
			return 0
		}
		ctx, cancel := context.WithTimeout(s.life, deregisterTimeout)
		defer cancel()
		if err := registration.Close(ctx); err != nil {
			s.log.Warn("cannot deregister; a registry that holds this instance will evict it", "error", err)
			return 0
		}
		if reg.Propagation == nil {
			return registeredQuiet
		}
		return cmp.Or(reg.Propagation(), registeredQuiet)
	}
}

// findConfigServer looks the config server up in the registries that the local
// files name. It can run before the service has a port, so it opens drivers of
// its own.
func (s *Service) findConfigServer(ctx context.Context, local *configcenter.Snapshot, name string) ([]string, error) {
	var closers cleanups
	defer closers.run()
	all, err := s.openDrivers(s.env(local, registry.Instance{}, registryLog), &closers)
	if err != nil {
		return nil, err
	}
	var watchers []registry.Watcher
	for _, reg := range all {
		if reg.Watcher != nil {
			watchers = append(watchers, reg.Watcher)
		}
	}
	if len(watchers) == 0 {
		return nil, errors.New("the config server is to be found by discovery, but no registry is configured")
	}
	cache := registry.NewMergedCache(watchers, registry.CacheOptions{})
	defer cache.Close()
	instances, err := cache.Instances(ctx, name)
	if err != nil {
		return nil, err
	}
	var urls []string
	for _, inst := range instances {
		u, err := url.Parse(inst.URL())
		if err != nil || inst.Status != registry.Up {
			continue
		}
		if password := inst.Metadata["password"]; password != "" {
			u.User = url.UserPassword(cmp.Or(inst.Metadata["user"], "user"), password)
		}
		urls = append(urls, u.JoinPath(inst.Metadata["configPath"]).String())
	}
	return urls, nil
}
