package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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

func (s *Service) openRegistry(ctx context.Context) (err error) {
	m := readMembership(springkeys.NewReader(s.config.Snapshot()), s.self, s.managementPort())
	if m.open == nil {
		return nil
	}
	if m.register {
		if err := s.checkReachable(ctx, m); err != nil {
			return err
		}
	}
	if s.driver, err = m.open(s.log); err != nil {
		return err
	}
	s.OnClose(s.driver.close)
	s.membership = m
	s.chosenStatus.Store(uint32(m.instance.Status))
	if m.instance.Status == registry.Starting { // over by the time Run registers
		s.chosenStatus.Store(uint32(registry.Up))
	}
	if !m.fetch {
		return nil
	}
	hooks := s.observer.CacheHooks()
	// The registry may have come back empty; do not wait for the heartbeat.
	hooks.Recovered = func(string) {
		if registration := s.registration.Load(); registration != nil {
			registration.RenewNow()
		}
	}
	s.discovery = registry.NewCache(s.driver.watcher, registry.CacheOptions{Logger: s.log, Hooks: hooks})
	s.OnClose(s.discovery.Close)
	return nil
}

// checkReachable refuses to hand other machines an address that would make them
// call themselves.
func (s *Service) checkReachable(ctx context.Context, m membership) error {
	if !tcpAddr(s.listener).IP.IsLoopback() && !access.IsLoopback(m.instance.Host) {
		return nil
	}
	remote := slices.IndexFunc(m.hosts, func(host string) bool { return !isThisMachine(ctx, host) })
	switch {
	case remote < 0:
		return nil
	case isThisMachine(ctx, m.instance.Host):
		return fmt.Errorf("cannot register the loopback address %s with the remote registry %s: set %s=0.0.0.0, or to an address that other machines can reach",
			m.instance.Host, m.hosts[remote], springkeys.KeyAddress)
	default: // right only if a proxy stands there
		s.log.Warn("registering an address on which the service does not listen", "address", m.instance.Addr(), "listening", s.Addr())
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
	m := s.membership
	if !m.register {
		return func() time.Duration { return 0 }
	}
	s.log.Info("advertising", "address", m.instance.Addr(), "default", s.self.Host, "reason", s.hostReason)
	inst := m.instance
	inst.Status = s.statusToAnnounce()
	registration := registry.Announce(s.driver.Registrar, inst, registry.RegistrationOptions{RenewInterval: m.renewInterval, Logger: s.log})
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
		if !m.unregister {
			registration.Abandon()
			return 0
		}
		ctx, cancel := context.WithTimeout(s.life, deregisterTimeout)
		defer cancel()
		if err := registration.Close(ctx); err != nil {
			s.log.Warn("cannot deregister; a registry that holds this instance will evict it", "error", err)
			return 0
		}
		return s.driver.propagation()
	}
}

// findConfigServer looks the config server up in the registry that the local
// files name. It can run before the service has a port, so it uses a client of
// its own and leaves errors in the instance's keys to the check of the whole.
func (s *Service) findConfigServer(ctx context.Context, local *configcenter.Snapshot, name string) ([]string, error) {
	m := readMembership(springkeys.NewReader(local), registry.Instance{}, 0)
	if m.open == nil {
		return nil, errors.New("the config server is to be found by discovery, but no registry is configured")
	}
	d, err := m.open(s.log)
	if err != nil {
		return nil, err
	}
	defer d.close()
	instances, _, err := d.watcher.Watch(ctx, name, 0)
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
