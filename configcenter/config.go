// Package configcenter gives a program its configuration the way Spring Boot
// and Spring Cloud Config do, and keeps it current.
//
// [Load] reads the sources. From highest to lowest they are flags, environment
// variables, application-{profile} files, application files, bootstrap files and
// defaults. A remote source ranks where spring.config.import names it, by Spring
// Boot's rules, and otherwise above the files. [Bind] and [Derive] give typed
// values that follow changes. A change is applied to all of them at once, or
// refused whole if any of them rejects it.
package configcenter

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/internal/telemetry/causes"
)

// ErrClosed is returned by a refresh that runs during or after Close.
var ErrClosed = errors.New("configuration is closed")

// Options says where configuration comes from. Nothing is taken from the
// process unless it is passed here.
type Options struct {
	// Name is the default for spring.application.name.
	Name string
	// Args are searched for --key=value; pass os.Args[1:]. A bare --key is true,
	// the last of a repeated key wins, and Java's -Dkey=value ranks just above
	// the environment. Other arguments are ignored.
	Args []string
	// Environ holds "NAME=value" entries; pass os.Environ().
	Environ []string
	// Dir is searched for bootstrap and application files, as are its config
	// folder and the folders in that; pass ".". If it is empty, only files that
	// are named are read.
	Dir string
	// Files names files or folders to read in place of that search, lowest
	// first. Each must exist. spring.config.location takes their place if set.
	Files []string
	// Defaults rank below every other source.
	Defaults map[string]string

	// Offline leaves out the config server and Sources.
	Offline bool
	// Sources returns further remote sources, highest first. It is called once,
	// with what the local sources hold. The caller closes them, after the Config.
	// See [ImportedSource] for their rank.
	Sources func(local *Snapshot) ([]Source, error)
	// Discover returns the base URLs of the named config service, with any
	// credentials in them. It is called for each fetch when
	// spring.cloud.config.discovery.enabled is set. If it is nil, the uri is used.
	Discover func(ctx context.Context, local *Snapshot, service string) ([]string, error)
	// Transport reaches the config server. Set it for a private certificate
	// authority or a client certificate.
	Transport http.RoundTripper

	// Logger logs changes, refusals and outages. If it is nil, nothing is logged.
	Logger *slog.Logger
	Hooks  Hooks
}

// Hooks observe a Config. Each may be nil, and must not block or refresh.
type Hooks struct {
	// Fetched is called after each attempt to read a remote source.
	Fetched func(ctx context.Context, took time.Duration, err error)
	// Applied is called after each attempt to apply a configuration after Load, with
	// the keys that changed or the reason for refusing it.
	Applied func(changed []string, err error)
}

// Status says how current the configuration in use is.
type Status struct {
	// Version is that of the snapshot in use, once its listeners have run.
	Version string
	// Changed is when the configuration was loaded or last changed.
	Changed time.Time
	// Refused is why the newest configuration is not in use, or nil.
	Refused error
	// Unreachable is why a remote source could not be read, or nil. The Config
	// keeps trying by itself.
	Unreachable error
	// LastGood reports that a source's content comes from the copy on disk.
	LastGood bool
}

// Err joins Refused and Unreachable.
func (s Status) Err() error { return errors.Join(s.Refused, s.Unreachable) }

// A Config is a program's current configuration. It is safe for concurrent
// use.
type Config struct {
	opts      Options
	log       *slog.Logger
	transport *http.Transport // nil if the caller gave one
	base      inputs          // defaults, environment and flags
	sources   []Source
	lastGood  *lastGood

	state atomic.Pointer[state]

	// work is held while files are read and a configuration is applied, but not
	// across a fetch. It guards the newest inputs, which may have been refused.
	work     sync.Mutex
	plan     *plan
	filesErr error
	fetched  answers
	inUse    inputs // of the snapshot in use

	// mu guards the rest, and is never held across I/O or a callback.
	mu          sync.Mutex
	stamps      stamps
	derivations []derivation
	listeners   []*listener
	status      Status
	noted       answers     // which status describes
	logged      causes.Seen // in the current outage
	next        *round

	wake    chan struct{}
	closed  <-chan struct{}
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// state is a snapshot and every value derived from it, swapped as one.
type state struct {
	snapshot *Snapshot
	values   []any // a *T for each Live[T]
}

// Load reads the configuration, then follows its sources until Close. The
// context bounds only the loading.
//
// If the config server cannot be read, Load goes on with the last-good copy
// where there is one. Otherwise it fails if the server is required, and goes on
// without it if not. Either way the Config catches up when the server is back.
func Load(ctx context.Context, opts Options) (*Config, error) {
	c, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	k := keyReader{s: c.plan.snapshot}
	if path := k.text("virga.config.last-good-file", ""); path != "" && !opts.Offline {
		c.lastGood = &lastGood{path: inDir(opts.Dir, path), log: c.log}
	}
	watch, interval := k.flag("virga.config.watch", true), k.duration("virga.config.poll-interval", 0)
	err = k.err
	if err == nil {
		err = c.fetchAtStart(ctx)
	}
	s := c.plan.snapshot
	if err == nil {
		c.inUse, s = c.build()
	}
	err = cmp.Or(err, s.fault)
	if err != nil {
		c.closeConnections()
		return nil, err
	}
	c.state.Store(&state{snapshot: s})
	c.status.Version, c.status.Changed = s.version, time.Now()
	c.lastGood.save(c.plan, c.fetched, len(c.sources), true)

	watched := len(c.stamps) > 0
	ctx, c.cancel = context.WithCancel(context.WithoutCancel(ctx))
	c.closed = ctx.Done()
	for i, source := range c.sources {
		if source, ok := source.(WatchedSource); ok {
			c.running.Go(func() { c.watchSource(ctx, source, slot{index: i}) })
		}
	}
	c.running.Go(func() { c.serveRefreshes(ctx, interval) })
	if watch && watched {
		c.running.Go(func() { c.watchFiles(ctx) })
	}
	return c, nil
}

// Read returns the configuration as it is now, for a program that will not
// follow changes. It tries each remote source once and fails if any cannot be
// read. It neither reads nor writes the last-good copy.
func Read(ctx context.Context, opts Options) (*Snapshot, error) {
	c, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	defer c.closeConnections()
	c.fetched, err = c.fetch(ctx, c.plan, c.plan.disk, func(query) fetched { return fetched{} }, false)
	if err := cmp.Or(c.fetched.err(), err); err != nil {
		return nil, err
	}
	_, s := c.build()
	if s.fault != nil {
		return nil, s.fault
	}
	return s, nil
}

func newConfig(opts Options) (*Config, error) {
	env := readEnvironment(opts.Environ)
	flags, err := readFlags(opts.Args, env)
	if err != nil {
		return nil, err
	}
	c := &Config{
		opts: opts,
		log:  cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
		base: inputs{defaults: layerFromMap("defaults", opts.Defaults), env: env, flags: flags, seed: newSeed(), dir: opts.Dir},
		wake: make(chan struct{}, 1),
	}
	if opts.Name != "" {
		c.base.defaults.Properties = append(c.base.defaults.Properties, Property{Key: "spring.application.name", Value: opts.Name})
	}
	if opts.Transport == nil {
		c.transport = newTransport()
		c.opts.Transport = c.transport
	}
	if c.plan, err = c.newPlan(newDisk()); err != nil {
		return nil, err
	}
	if opts.Sources != nil && !opts.Offline {
		if c.sources, err = opts.Sources(c.plan.snapshot); err != nil {
			return nil, err
		}
		c.plan.scope = scopeOf(c.sources)
	}
	if len(c.sources) > 0 && c.plan.nameErr != nil {
		return nil, c.plan.nameErr
	}
	return c, nil
}

// Snapshot returns the configuration in use.
func (c *Config) Snapshot() *Snapshot { return c.state.Load().snapshot }

// Status reports on the configuration in use. It does not block.
func (c *Config) Status() Status {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.status
}

// Close stops following the sources, and waits for a refresh that is in progress.
// Snapshots and live values keep their last contents.
func (c *Config) Close() {
	c.cancel()
	c.running.Wait()
	c.closeConnections()
}

func (c *Config) closeConnections() {
	if c.transport != nil {
		c.transport.CloseIdleConnections()
	}
}
