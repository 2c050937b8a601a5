package configcenter

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/virga/virga/internal/timing"
)

// A plan is the local sources, and what they say to ask of the remote ones. It
// does not change.
type plan struct {
	files    local
	snapshot *Snapshot // of the local sources alone
	request  Request
	nameErr  error           // matters only if a source is to be asked
	server   *serverSettings // nil if there is none
}

// fetched is the newest content of one remote source.
type fetched struct {
	Content
	held     bool   // the source has been read, now or by an earlier run
	identity string // of the plan that it was read for
	fromCopy bool
	err      error // of the latest try
}

func (c *Config) newPlan(files local) (*plan, error) {
	in := c.base
	in.files, in.profiles = files.layers, files.profiles
	p := &plan{files: files, snapshot: in.build()}
	k := keyReader{s: p.snapshot}
	p.request = Request{Name: k.text("spring.application.name", "application"), Profiles: orDefault(files.profiles)}
	if c.opts.Offline {
		return p, nil
	}
	p.nameErr = k.err
	var err error
	if p.server, err = readServerSettings(p.snapshot, files.imports, p.request); err != nil {
		return nil, err
	}
	if p.server == nil {
		return p, nil
	}
	if c.opts.Discover == nil && len(p.server.urls) > 0 {
		p.server.service = ""
	}
	if p.server.service != "" && c.opts.Discover == nil {
		key, _ := p.snapshot.Lookup("spring.cloud.config.discovery.enabled")
		return nil, key.Errorf("there is no registry in which to find the config server; set spring.cloud.config.uri")
	}
	if p.server.name == "" {
		return nil, p.nameErr
	}
	return p, nil
}

// asksTheSame reports whether content fetched for p is right for q too.
func (p *plan) asksTheSame(q *plan) bool {
	return reflect.DeepEqual(p.request, q.request) && reflect.DeepEqual(p.server, q.server)
}

// source returns remote source i, or nil for a config server not in use.
func (c *Config) source(p *plan, i int) Source {
	switch {
	case i > 0:
		return c.sources[i-1]
	case p.server == nil:
		return nil
	}
	return serverClient{p.server, c.opts.Transport, func(ctx context.Context, service string) ([]string, error) {
		return c.opts.Discover(ctx, p.snapshot, service)
	}}
}

// fetch tries every source once. One that fails keeps its earlier content.
func (c *Config) fetch(ctx context.Context, p *plan, earlier []fetched) ([]fetched, error) {
	all := slices.Clone(earlier)
	for i := range all {
		c.fetchOne(ctx, p, i, &all[i])
	}
	return all, fetchErrors(all)
}

func (c *Config) fetchOne(ctx context.Context, p *plan, i int, f *fetched) {
	source := c.source(p, i)
	if source == nil {
		*f = fetched{}
		return
	}
	start := time.Now()
	content, err := source.Fetch(ctx, p.request)
	if c.opts.Hooks.Fetched != nil {
		c.opts.Hooks.Fetched(ctx, time.Since(start), err)
	}
	if f.err = err; err == nil {
		*f = fetched{Content: content, held: true, identity: p.identity()}
	}
}

func fetchErrors(all []fetched) error {
	var errs []error
	for _, f := range all {
		errs = append(errs, f.err)
	}
	return errors.Join(errs...)
}

func (c *Config) fetchAtStart(ctx context.Context) error {
	c.fetched, _ = c.fetch(ctx, c.plan, c.fetched)
	if server := c.plan.server; server != nil {
		backoff := timing.Backoff{First: server.retry.pause, Max: server.retry.atMost, Multiplier: server.retry.multiplier}
		for try := int64(1); c.fetched[0].err != nil && try < server.retry.attempts; try++ {
			pause := backoff.Delay(int(try))
			c.log.WarnContext(ctx, "config server is not ready; trying again", "error", c.fetched[0].err, "pause", pause)
			if !timing.Sleep(ctx, pause) {
				break
			}
			c.fetchOne(ctx, c.plan, 0, &c.fetched[0])
		}
	}
	if ctx.Err() != nil {
		return errors.Join(ctx.Err(), fetchErrors(c.fetched))
	}
	c.lastGood.restore(c.plan, c.fetched)
	for i, f := range c.fetched {
		source, ok := c.source(c.plan, i).(interface{ Optional() bool })
		if !f.held && f.err != nil && (!ok || !source.Optional()) {
			return f.err
		}
	}
	c.noteFetch()
	return nil
}

// noteFetch brings the status up to date with c.fetched, and logs the start
// and the end of an outage.
func (c *Config) noteFetch() {
	err := fetchErrors(c.fetched)
	copied := slices.ContainsFunc(c.fetched, func(f fetched) bool { return f.fromCopy })
	c.mu.Lock()
	before := c.status.Unreachable
	c.status.Unreachable, c.status.LastGood = err, c.status.LastGood || copied
	c.mu.Unlock()
	switch {
	case err != nil && before == nil:
		c.log.Warn("cannot read remote configuration; will keep trying", "error", err, "last_good_copy", copied)
	case err == nil && before != nil:
		c.log.Info("remote configuration can be read again")
	}
}

// build returns the newest inputs and their snapshot.
func (c *Config) build() (inputs, *Snapshot) {
	in := c.base
	in.files, in.profiles = c.plan.files.layers, c.plan.files.profiles
	in.overrides = c.inUse.overrides
	var versions []string
	for _, f := range c.fetched {
		in.remote = append(in.remote, f.Layers...)
		if f.Version != "" {
			versions = append(versions, f.Version)
		}
	}
	if len(in.remote)+len(versions)+len(in.overrides.Properties) == 0 {
		return in, c.plan.snapshot
	}
	slices.Reverse(in.remote)
	in.version = strings.Join(versions, "+")
	return in, in.build()
}
