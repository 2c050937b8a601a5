package configcenter

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/internal/timing"
)

var errFilesGone = errors.New("all the application's remote files are gone; if that is meant, keep one with only a comment in it")

// A slot identifies an answer from one fetch to the next.
type slot struct {
	server bool // index counts the config servers, and otherwise Config.sources
	index  int  // 0 is the highest
	early  bool // asked before the profiles were known
}

// A query is what to ask for a slot.
type query struct {
	slot
	Request
	settings *serverSettings // of a config server
	optional bool
}

// preliminary reports whether q is for the default profile, while others are active.
func (q query) preliminary(active []string) bool {
	return q.early && q.settings.profilesFor(nil) != q.settings.profilesFor(active)
}

// fetched is the newest content of one slot.
type fetched struct {
	query
	Content
	held     bool   // the source has been read, now or by an earlier run
	identity string // of the plan that it was read for
	fromCopy bool
	err      error // of the latest try
}

// answers is what the remote sources gave. It does not change once it is complete.
type answers map[slot]fetched

// sorted returns the servers' answers and then the other sources', highest first.
func (a answers) sorted() []fetched {
	order := func(first bool) int {
		if first {
			return 0
		}
		return 1
	}
	return slices.SortedFunc(maps.Values(a), func(f, g fetched) int {
		return cmp.Or(order(f.server)-order(g.server), f.index-g.index, order(!f.early)-order(!g.early))
	})
}

// final returns one answer for each source: the one that was asked for last.
func (a answers) final() []fetched {
	return slices.CompactFunc(a.sorted(), func(f, g fetched) bool { return f.server == g.server && f.index == g.index })
}

func (a answers) fromCopy() bool {
	return slices.ContainsFunc(a.sorted(), func(f fetched) bool { return f.fromCopy })
}

// spare reports whether f is of an optional server that has never answered, while
// another has. Files often import one server for development and one for
// production, and the absence of the first is no outage.
func (a answers) spare(f fetched) bool {
	other := slices.ContainsFunc(a.sorted(), func(g fetched) bool { return g.server && g.index != f.index && g.held })
	return f.server && f.optional && !f.held && other
}

func (a answers) err() error {
	var errs []error
	for _, f := range a.final() {
		if !a.spare(f) {
			errs = append(errs, f.err)
		}
	}
	return errors.Join(errs...)
}

func (c *Config) source(p *plan, q query) Source {
	if !q.server {
		return c.sources[q.index]
	}
	return serverClient{q.settings, c.opts.Transport, func(ctx context.Context, service string) ([]string, error) {
		return c.opts.Discover(ctx, p.snapshot, service)
	}}
}

// fetch asks every source that the plan leads to. One that fails keeps its earlier
// content. At start, it is first tried again as often as its settings say. The
// error is a fault in the configuration, which leaves the answers incomplete.
func (c *Config) fetch(ctx context.Context, p *plan, d *disk, earlier func(query) fetched, start bool) (answers, error) {
	all := answers{}
	fail := func(q query, err error) {
		f := earlier(q)
		f.query, f.err = q, err
		all[q.slot] = f
	}
	_, err := c.arrange(p, d, func(q query) Content {
		if f, ok := all[q.slot]; ok && reflect.DeepEqual(f.query, q) {
			return f.Content
		}
		// The two answers of a config server succeed or fail together.
		other, paired := all[slot{q.server, q.index, !q.early}]
		f := fetched{query: q, held: true, identity: p.identity(), err: other.err}
		if f.err == nil {
			f.Content, f.err = c.ask(ctx, p, q, start)
		}
		if f.err == nil && f.Absent && len(earlier(q).Layers) > 0 {
			f.err = errFilesGone
		}
		all[q.slot] = f
		if f.err != nil {
			fail(q, f.err)
			if paired {
				fail(other.query, f.err)
			}
		}
		return all[q.slot].Content
	})
	return all, err
}

func (c *Config) ask(ctx context.Context, p *plan, q query, start bool) (Content, error) {
	var r retry
	if start && q.server {
		r = q.settings.retry
	}
	for try := 1; ; try++ {
		began := time.Now()
		content, err := c.source(p, q).Fetch(ctx, q.Request)
		// A server may serve this application only under its real profiles.
		if status, ok := errors.AsType[*statusError](err); ok && q.preliminary(p.local.profiles) &&
			(status.code == http.StatusNotFound || status.code == http.StatusForbidden) {
			err = nil
		}
		if c.opts.Hooks.Fetched != nil {
			c.opts.Hooks.Fetched(ctx, time.Since(began), err)
		}
		if err == nil || int64(try) >= r.attempts {
			return content, err
		}
		pause := timing.Backoff{First: r.pause, Max: r.atMost, Multiplier: r.multiplier}.Delay(try)
		c.log.WarnContext(ctx, "config server is not ready; trying again", "error", err, "pause", pause)
		if !timing.Sleep(ctx, pause) {
			return content, err
		}
	}
}

func (c *Config) fetchAtStart(ctx context.Context) error {
	var err error
	c.fetched, err = c.fetch(ctx, c.plan, c.plan.disk, c.lastGood.restorer(c.plan, len(c.sources)), true)
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return errors.Join(err, c.fetched.err())
	}
	for _, f := range c.fetched.final() {
		// A source that is optional may be absent, but its files may not be malformed.
		if _, malformed := errors.AsType[*props.Error](f.err); !f.held && (!f.optional || malformed) {
			return f.err
		}
		if c.fetched.spare(f) {
			c.log.WarnContext(ctx, "going on without an optional config server", "error", f.err)
		}
	}
	c.noteFetch()
	return nil
}

// noteFetch brings the status up to date with c.fetched, and logs the causes
// and the end of an outage.
func (c *Config) noteFetch() {
	err, copied := c.fetched.err(), c.fetched.fromCopy()
	c.mu.Lock()
	before := c.status.Unreachable
	c.noted = c.fetched
	c.status.Unreachable, c.status.LastGood = err, c.status.LastGood || copied
	if err == nil {
		c.logged = nil
	}
	isNew := err != nil && c.logged.Add(err)
	c.mu.Unlock()
	switch {
	case isNew:
		c.log.Warn("cannot read remote configuration; will keep trying", "error", err, "last_good_copy", copied)
	case err == nil && before != nil:
		c.log.Info("remote configuration can be read again")
	}
}

// arrangeFetched ranks the plan's files with what has been fetched. It also reports
// whether that is all that the plan asks for. The caller holds c.work.
func (c *Config) arrangeFetched(p *plan) (in inputs, current bool, _ error) {
	asked := map[slot]query{}
	in, err := c.arrange(p, p.disk, func(q query) Content {
		asked[q.slot] = q
		return c.fetched[q.slot].Content
	})
	return in, maps.EqualFunc(asked, c.fetched, func(q query, f fetched) bool { return reflect.DeepEqual(q, f.query) }), err
}

// build returns the newest inputs and their snapshot. The caller holds c.work.
func (c *Config) build() (inputs, *Snapshot) {
	in, current, err := c.arrangeFetched(c.plan)
	c.watch(c.plan.disk)
	if err != nil {
		return in, &Snapshot{fault: err}
	}
	if !current && c.fetched.err() == nil {
		c.request(false) // the files changed during the fetch; after an error, a retry follows anyway
	}
	in.overrides = c.inUse.overrides
	if len(c.fetched)+len(in.overrides.Properties) == 0 {
		return in, c.plan.snapshot
	}
	var versions []string
	for _, f := range c.fetched.final() {
		if f.Version != "" {
			versions = append(versions, f.Version)
		}
	}
	in.version = strings.Join(versions, "+")
	return in, in.build()
}
