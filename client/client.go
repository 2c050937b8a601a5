// Package client calls services by name.
//
// A [Client] is an [http.RoundTripper] that takes the host of a URL for the name
// of a service. It picks an instance, retries on another where that is safe,
// tells the instance how long it has, and guards the whole call with one
// deadline and a circuit breaker. Typed clients and the gateway are built on the
// same path.
package client

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/registry"
	"github.com/virga/virga/resilience"
)

// Options are a Client's collaborators. All are optional, and the caller still
// owns them.
type Options struct {
	// Discovery finds the services that have no Servers, Instances or URL of their own.
	Discovery *registry.Cache
	// Commands holds the breakers, bulkheads and overall timeouts. Nil means a
	// private set with the default settings.
	Commands *resilience.Set
	// Logger logs ejections, failed health checks, and calls to services that have
	// [Service.Log] set. Nil is silent.
	Logger *slog.Logger
	Hooks  Hooks
}

// A Client calls services by name. It is safe for concurrent use, and one is
// enough for a program.
type Client struct {
	discovery *registry.Cache
	commands  *resilience.Set
	private   bool // Close must close commands
	logger    *slog.Logger
	hooks     Hooks
	plan      atomic.Pointer[plan]
	tokens    atomic.Pointer[TokenSource]
	closed    atomic.Bool

	// changing is held to add, reconfigure or remove services. Calls to services
	// that exist never wait for it.
	changing sync.Mutex

	mu           sync.RWMutex
	services     map[serviceKey]*service
	byFoldedName map[string]*service  // the services that a URL's host matched in the settings
	absent       map[string]time.Time // when the registry last lacked each name
}

// New returns a Client, or the error of s.Validate. It contacts nothing until a
// service is first needed. The caller must Close it.
func New(s Settings, o Options) (*Client, error) {
	p, err := s.compile(o.Logger)
	if err != nil {
		return nil, err
	}
	c := &Client{
		discovery:    o.Discovery,
		commands:     o.Commands,
		private:      o.Commands == nil,
		logger:       cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		hooks:        o.Hooks,
		services:     map[serviceKey]*service{},
		byFoldedName: map[string]*service{},
		absent:       map[string]time.Time{},
	}
	if c.private {
		if c.commands, err = resilience.NewSet(resilience.Config{}, resilience.Options{Logger: o.Logger}); err != nil {
			return nil, err
		}
	}
	c.plan.Store(p)
	return c, nil
}

// Update replaces the settings, unless they are invalid. Calls in progress end
// under the old ones. What is known of instances, budgets and breakers is kept,
// and so are connections unless a setting of theirs has changed.
func (c *Client) Update(s Settings) error {
	p, err := s.compile(c.logger)
	if err != nil {
		return err
	}
	c.changing.Lock()
	defer c.changing.Unlock()
	if c.closed.Load() {
		return ErrClosed
	}
	c.plan.Store(p)
	for _, s := range c.all() {
		s.configure(p)
	}
	return nil
}

// Close stops following the registry and checking health, and closes idle
// connections. Calls in progress may finish; later ones fail with [ErrClosed].
func (c *Client) Close() {
	c.changing.Lock()
	defer c.changing.Unlock()
	c.closed.Store(true)
	for _, s := range c.all() {
		s.close()
	}
	if c.private {
		c.commands.Close()
	}
}

// CloseIdleConnections closes the connections that no call is using.
// [net/http.Client.CloseIdleConnections] calls it.
func (c *Client) CloseIdleConnections() {
	for _, s := range c.all() {
		s.config.Load().closeIdle()
	}
}

func (c *Client) all() []*service {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Values(c.services))
}
