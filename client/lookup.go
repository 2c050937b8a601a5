package client

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	core "github.com/virga/virga/internal/call"
	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/registry"
)

const (
	maxServices = 10_000

	// absentTTL is how long the registry is not asked again for a name that it lacked.
	absentTTL = 250 * time.Millisecond
	maxAbsent = 1024
	// maxName is the longest that a host name can be.
	maxName = 253
)

// A target is where a typed client or a route sends its calls.
type target struct {
	// service names the settings and the circuits. Without a url, it also says
	// where the instances are.
	service string
	url     string
	servers string // with commas between, in place of the service's instances
}

// A serviceKey tells apart the services that cannot share a balancer or a pool.
type serviceKey struct {
	name          string // in lower case
	url, servers  string
	connect, read time.Duration // the timeouts of a route that has its own
}

func (c *Client) find(key serviceKey) *service {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.services[key]
}

// lookup returns the service that a URL's host names. Anyone may have chosen
// the host, so nothing is kept for it unless the settings or the registry know
// of it.
func (c *Client) lookup(ctx context.Context, host string) (*service, error) {
	key := serviceKey{name: strings.ToLower(host)}
	if s := c.find(key); s != nil {
		return s, nil
	}
	if key.name == "" || len(key.name) > maxName {
		return nil, errUnknown
	}
	profile, own := c.plan.Load().profile(key.name)
	switch {
	case profile.listed || own && c.discovery == nil:
		// Settings match many spellings of a name, and all of them must share one service.
		c.mu.RLock()
		s := c.byFoldedName[names.Fold(key.name)]
		c.mu.RUnlock()
		if s != nil {
			return s, nil
		}
		return c.findOrAdd(key, true)
	case c.discovery != nil:
		return c.discover(ctx, key, profile.ConnectTimeout+profile.ReadTimeout)
	case len(profile.instances) > 0:
		return c.findOrAdd(serviceKey{name: "default"}, false)
	}
	return nil, core.ErrNoSource
}

// discover adds a service if the registry has it.
func (c *Client) discover(ctx context.Context, key serviceKey, timeout time.Duration) (*service, error) {
	c.mu.RLock()
	denied, ok := c.absent[key.name]
	c.mu.RUnlock()
	if ok && time.Since(denied) < absentTTL {
		return nil, errUnknown
	}

	var exists atomic.Bool
	probe := c.discovery.Subscribe(key.name, func(instances []registry.Instance) { exists.Store(len(instances) > 0) })
	defer probe.Close() // closed last, so that the service shares its watch
	if err := core.AwaitRegistry(ctx, probe, timeout); err != nil {
		return nil, err
	}
	if exists.Load() {
		return c.findOrAdd(key, false)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.absent) >= maxAbsent {
		clear(c.absent)
	}
	c.absent[strings.Clone(key.name)] = time.Now()
	return nil, errUnknown
}

// findOrAdd returns the service under key, adding it if it is missing. With anySpelling
// set, a service with another spelling of the name matches too.
func (c *Client) findOrAdd(key serviceKey, anySpelling bool) (*service, error) {
	if s := c.find(key); s != nil {
		return s, nil
	}
	c.changing.Lock()
	defer c.changing.Unlock()
	return c.add(key, anySpelling)
}

// add is findOrAdd with c.changing held.
func (c *Client) add(key serviceKey, anySpelling bool) (*service, error) {
	if c.closed.Load() {
		return nil, ErrClosed
	}
	// Only holders of c.changing write these maps, so reading them needs no other lock.
	if s := c.services[key]; s != nil {
		return s, nil
	}
	if s := c.byFoldedName[names.Fold(key.name)]; s != nil && anySpelling {
		return s, nil
	}
	if len(c.services) >= maxServices {
		return nil, fmt.Errorf("a client holds at most %d services", maxServices)
	}
	key.name = strings.Clone(key.name)
	s, err := newService(c, key)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if anySpelling {
		c.byFoldedName[names.Fold(key.name)] = s
	}
	c.services[key] = s
	return s, nil
}
