package service

import (
	"cmp"
	"log/slog"
	"maps"
	"strconv"
	"time"

	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/consul"
	"github.com/virga/virga/registry/eureka"
)

// A membership is what the configuration asks of whichever registry is in use.
// The zero value means that none is.
type membership struct {
	open                                      func(*slog.Logger) (driver, error)
	hosts                                     []string // the registry's
	register, unregister, fetch, followHealth bool
	instance                                  registry.Instance
	renewInterval                             time.Duration
}

// A driver is an open client of a registry.
type driver struct {
	registry.Registrar
	watcher registry.Watcher
	// propagation is how long callers take to hear of a deregistration.
	propagation func() time.Duration
	close       func()
}

// readMembership chooses Consul if its host is set, and otherwise Eureka if its
// URL is.
func readMembership(r *springkeys.Reader, self registry.Instance, managementPort int) membership {
	if managementPort != 0 {
		metadata := map[string]string{"management.port": strconv.Itoa(managementPort)}
		maps.Copy(metadata, self.Metadata)
		self.Metadata = metadata
	}
	// Bare health answers on the service's own port too, so Consul needs no other.
	if c := springkeys.Consul(r, self); c.Enabled {
		return membership{
			hosts:    []string{c.Host},
			register: c.Register, unregister: c.Unregister, fetch: true, followHealth: true,
			instance: c.Instance, renewInterval: c.RenewInterval,
			open: func(*slog.Logger) (driver, error) {
				agent, err := consul.New(c.Client)
				if err != nil {
					return driver{}, err
				}
				return driver{agent, agent, func() time.Duration { return registeredQuiet }, agent.Close}, nil
			},
		}
	}

	c := springkeys.Eureka(r, self)
	if !c.Enabled {
		return membership{}
	}
	return membership{
		hosts:    c.Hosts,
		register: c.Register, unregister: c.Unregister, fetch: c.Fetch, followHealth: c.FollowHealth,
		instance: c.Instance, renewInterval: c.RenewInterval,
		open: func(log *slog.Logger) (driver, error) {
			peers, err := eureka.New(c.Client, eureka.Options{Logger: log})
			if err != nil {
				return driver{}, err
			}
			return driver{peers, peers, func() time.Duration { return cmp.Or(peers.Propagation(), registeredQuiet) }, peers.Close}, nil
		},
	}
}
