// Package dashboard shows a fleet in a browser.
//
// It follows a registry and, while someone is watching, asks each instance for
// its state. One goroutine owns all that it learns, and sums it up in an
// immutable snapshot at every interval. Viewers only read snapshots, so neither
// their number nor their speed changes what the instances are asked.
package dashboard

import (
	"cmp"
	"context"
	"io/fs"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/registry"
)

// Settings tune a Dashboard. The zero value works.
type Settings struct {
	// Interval is how often an instance is asked. Zero means a second.
	Interval time.Duration
	// Timeout bounds the wait for its answer. Zero means two seconds.
	Timeout time.Duration
	// Rate is the most instances asked in a second; those of a larger fleet are
	// asked less often. Zero means 500.
	Rate int
	// Linger is how long the asking goes on after the last viewer has left. Zero
	// means five minutes.
	Linger time.Duration

	// Login is given to instances that ask for one, unless Logins has one for
	// their service. Instances of the Ignored services are listed but never
	// contacted. Names are compared as names.Fold does.
	Login   Login
	Logins  map[string]Login
	Ignored []string

	// Servers are watched although the registry does not list them.
	Servers []Server
}

// A Login is for HTTP basic authentication. An empty Username means "user".
type Login struct{ Username, Password string }

// Options are a Dashboard's collaborators.
type Options struct {
	// Discovery is required. The caller still owns it.
	Discovery *registry.Cache
	// Refreshes, if not nil, is shown beside the configuration.
	Refreshes *Refreshes
	// Demo, if not nil, serves /api/demo and what is below it, and makes the page
	// show the demo's controls.
	Demo http.Handler
	// Failures, if not nil, returns the services that a supervisor cannot run.
	Failures func() []Failure
	// SwaggerUI holds swagger-ui-bundle.js.gz and swagger-ui.css.gz, for the API page.
	// The command passes it in, so that users' tests, which link this package, do not need it.
	SwaggerUI fs.FS
}

// A Failure is why the newest version of a service does not run.
type Failure struct {
	Service string
	// What follows the name, as in "cannot start".
	What, Detail string
}

// A Dashboard is an http.Handler. It checks no credentials.
type Dashboard struct {
	settings  Settings
	hasDemo   bool
	refreshes *Refreshes
	listing   *listing
	asker     *asker
	lookups   lookups
	handler   http.Handler
	stop      context.CancelFunc
	running   sync.WaitGroup

	viewed  atomic.Pointer[time.Time]
	wake    chan struct{}
	session atomic.Pointer[session]
}

// A session is one stretch of time during which the fleet is watched.
type session struct {
	ready  chan struct{} // closed once there is a snapshot
	latest atomic.Pointer[snapshot]
}

// New starts following the registry. The caller must Close the result.
func New(s Settings, opts Options) *Dashboard {
	s.Interval = cmp.Or(s.Interval, time.Second)
	s.Timeout = cmp.Or(s.Timeout, 2*time.Second)
	s.Rate = cmp.Or(s.Rate, 500)
	s.Linger = cmp.Or(s.Linger, 5*time.Minute)

	ctx, stop := context.WithCancel(context.Background())
	d := &Dashboard{settings: s, hasDemo: opts.Demo != nil, refreshes: opts.Refreshes, stop: stop, wake: make(chan struct{}, 1)}
	d.listing, d.asker = follow(opts.Discovery), newAsker(s)
	d.handler = d.routes(opts)
	d.session.Store(&session{ready: make(chan struct{})})
	d.running.Go(func() {
		defer d.listing.close()
		c := newCollector(s, d.listing, d.asker)
		c.lookups, c.failures = &d.lookups, opts.Failures
		for tick := time.Tick(s.Interval); ; {
			select {
			case <-tick: // so that the next viewer learns of services that have left
				c.enrol()
			case <-d.wake:
				d.watch(ctx, c)
			case <-ctx.Done():
				return
			}
		}
	})
	return d
}

// watch runs a session, which lasts until viewers have stayed away.
func (d *Dashboard) watch(ctx context.Context, c *collector) {
	s := d.session.Load()
	c.run(ctx, func(latest *snapshot) (goOn bool) {
		if s.latest.Swap(latest) == nil {
			close(s.ready)
		}
		return time.Since(*d.viewed.Load()) < d.settings.Linger
	})
	// Emptied first, so that whoever finds the new session also wakes it.
	select {
	case <-d.wake:
	default:
	}
	d.session.Store(&session{ready: make(chan struct{})})
}

// current returns a snapshot that is at most an interval old, waiting for one
// if nobody has been watching.
func (d *Dashboard) current(ctx context.Context) (*snapshot, error) {
	d.viewed.Store(new(time.Now()))
	s := d.session.Load()
	select {
	case d.wake <- struct{}{}:
	default:
	}
	select {
	case <-s.ready:
		return s.latest.Load(), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// ServeHTTP serves the page and its data.
func (d *Dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) { d.handler.ServeHTTP(w, r) }

// Close stops all requests to instances and to the registry, and waits for them.
func (d *Dashboard) Close() {
	d.stop()
	d.running.Wait()
	d.asker.transport.CloseIdleConnections()
}
