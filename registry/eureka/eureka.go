// Package eureka is the registry driver for Eureka: virga's own server, Spring
// Cloud's or Netflix's.
//
// A [Client] follows all watched services with one loop. From virga's server it
// fetches only those services, and learns of each change at once; it polls a stock
// Eureka for deltas, as a Java client does.
package eureka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/eureka/internal/wire"
)

// Settings configure a Client. Only URLs is required.
type Settings struct {
	// URLs are the servers' service URLs, such as http://localhost:8761/eureka/,
	// in order of preference. A user:password@ in one is sent as basic
	// authentication, and appears in no log or error.
	URLs []string
	// FetchInterval is how often a stock Eureka is polled. Zero means 30 s.
	FetchInterval time.Duration
	// DisableDelta fetches a stock Eureka's whole registry every time.
	DisableDelta bool
	// ConnectTimeout bounds a connection attempt. Zero means 5 s.
	ConnectTimeout time.Duration
	// ReadTimeout is how long a server may be silent before the next is tried.
	// A long poll lasts half of it. Zero means 8 s.
	ReadTimeout time.Duration
	// Instance adds to every instance that the client registers.
	Instance InstanceSettings
}

// Validate reports the first setting that New would refuse.
func (s Settings) Validate() error {
	switch _, err := wire.ParseEndpoints(s.URLs); {
	case len(s.URLs) == 0:
		return errors.New("no service URL is given")
	case err != nil:
		return fmt.Errorf("service %w", err)
	case min(s.FetchInterval, s.ConnectTimeout, s.ReadTimeout, s.Instance.RenewInterval, s.Instance.LeaseDuration) < 0:
		return errors.New("an interval or timeout is negative")
	}
	if renew, lease := s.Instance.lease(); lease < renew {
		return fmt.Errorf("a lease of %v would run out between heartbeats %v apart", lease, renew)
	}
	return nil
}

// Options are a Client's optional collaborators. The zero value works.
type Options struct {
	// Transport carries the calls, for example with a private CA or a client certificate.
	// Nil means one of the client's own. ConnectTimeout applies only to that.
	Transport http.RoundTripper
	// Logger logs each failover to another server. If it is nil, nothing is logged.
	Logger *slog.Logger
}

// A Client is a [registry.Registrar], [registry.Watcher] and [registry.Lister].
// It is safe for concurrent use.
type Client struct {
	settings  Settings
	endpoints []wire.Endpoint
	transport http.RoundTripper
	log       *slog.Logger

	current atomic.Int64           // the endpoint that answered last
	callers atomic.Pointer[string] // its wire.CallersHeader
	hub     *hub

	written   atomic.Pointer[serverRun] // that took the last write
	refillEnd atomic.Pointer[time.Time] // until when the fetched list is incomplete

	mu        sync.Mutex
	dirty     map[wire.Key]wire.Stamp // of each registered instance
	lastDirty wire.Stamp

	stop      context.CancelFunc
	running   sync.WaitGroup
	closeIdle func()
}

var (
	_ registry.Registrar = (*Client)(nil)
	_ registry.Watcher   = (*Client)(nil)
	_ registry.Lister    = (*Client)(nil)

	_ registry.RestartWatcher = (*Client)(nil)
	_ registry.Refiller       = (*Client)(nil)
)

// New returns a client. It contacts no server until it is used, so a registry
// that is down is no error. The caller must Close it.
func New(settings Settings, opts Options) (*Client, error) {
	if err := settings.Validate(); err != nil {
		return nil, fmt.Errorf("eureka: %w", err)
	}
	settings.FetchInterval = cmp.Or(settings.FetchInterval, 30*time.Second)
	settings.ReadTimeout = cmp.Or(settings.ReadTimeout, 8*time.Second)
	c := &Client{
		settings: settings, transport: opts.Transport,
		log: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
		hub: newHub(), dirty: map[wire.Key]wire.Stamp{}, closeIdle: func() {},
	}
	c.written.Store(&serverRun{superseded: make(chan struct{})})
	c.endpoints, _ = wire.ParseEndpoints(settings.URLs)
	if c.transport == nil {
		own := wire.NewTransport(cmp.Or(settings.ConnectTimeout, 5*time.Second))
		c.transport, c.closeIdle = own, own.CloseIdleConnections
	}
	ctx, stop := context.WithCancel(context.Background())
	c.stop = stop
	c.running.Go(func() { newFetcher(c).run(ctx) })
	return c, nil
}

// Close ends every watch, with [registry.ErrClosed], and waits for the fetch
// loop. It deregisters nothing.
func (c *Client) Close() {
	c.stop()
	c.running.Wait()
	c.hub.close()
	c.closeIdle()
}

// Watch implements [registry.Watcher].
//
// As in Spring, a service is a virtual address (vipAddress). Instances without
// one are found by their application's name. So are all instances of an
// application if no instance has that name as its virtual address.
func (c *Client) Watch(ctx context.Context, service string, since registry.Version) ([]registry.Instance, registry.Version, error) {
	p, err := c.hub.await(ctx, serviceSubject(service), since)
	return p.instances, p.version, err
}

// Services implements [registry.Lister], with the names of the applications.
func (c *Client) Services(ctx context.Context, since registry.Version) ([]string, registry.Version, error) {
	p, err := c.hub.await(ctx, subject{names: true}, since)
	return p.names, p.version, err
}

// Propagation estimates how long callers take to notice a change, such as the
// Deregister that has just returned, based on the server that answered last.
//
// With virga's server that is half a second, unless clients that poll are using
// it. For those it is the fetch interval, but at least Java's default of 30 s, and
// 40 s for a balancer's cache. A stock Eureka's response cache adds 30 s. It is
// zero if no server has answered.
func (c *Client) Propagation() time.Duration {
	// Spring Cloud LoadBalancer's cache lasts 35 s, and Ribbon's 30 s. The rest is
	// for the time that fetches and replication take.
	const javaFetch, balancerCache, responseCache = 30 * time.Second, 40 * time.Second, 30 * time.Second
	polling := max(c.settings.FetchInterval, javaFetch) + balancerCache
	switch callers := c.callers.Load(); {
	case callers == nil:
		return 0
	case *callers == wire.Watching:
		return 500 * time.Millisecond
	case *callers == wire.Polling:
		return polling
	}
	return polling + responseCache
}

// Ping returns nil if any of the servers answers before ctx ends.
func (c *Client) Ping(ctx context.Context) error {
	errs := make([]error, len(c.endpoints))
	var pings sync.WaitGroup
	for i, endpoint := range c.endpoints {
		pings.Go(func() {
			// No service has this name, so the answer costs a server nothing.
			req := wire.Request{Method: http.MethodGet, Path: "apps/-", ReadTimeout: c.settings.ReadTimeout}
			if _, err := endpoint.Call(ctx, c.transport, req); err != nil {
				errs[i] = fmt.Errorf("%s: %w", endpoint, err)
			}
		})
	}
	pings.Wait()
	if slices.Contains(errs, nil) {
		return nil
	}
	return errors.Join(errs...)
}

// failover calls try for each server in turn, from the one that answered last,
// until it succeeds. timeout is how long that server may be silent.
func (c *Client) failover(ctx context.Context, try func(server int, timeout time.Duration) error) error {
	var failures error
	first, count := int(c.current.Load()), len(c.endpoints)
	for n := range count {
		server, timeout := (first+n)%count, c.settings.ReadTimeout
		// A frozen server must leave time for the others.
		if deadline, ok := ctx.Deadline(); ok && n < count-1 {
			timeout = min(timeout, time.Until(deadline)/time.Duration(count-n))
		}
		err := try(server, timeout)
		if err == nil {
			if n > 0 && c.current.CompareAndSwap(int64(first), int64(server)) {
				c.log.Warn("moved to another registry server", "server", c.endpoints[server].String(), "error", failures)
			}
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		err = fmt.Errorf("%s: %w", c.endpoints[server], err)
		if failures != nil {
			err = fmt.Errorf("%w; %w", failures, err)
		}
		failures = err
	}
	return failures
}
