package configcenter

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/virga/virga/internal/timing"
)

// jitter shortens each wait by up to a quarter, so that the instances of a fleet
// do not all call their server at once.
const jitter = -0.25

// retryDelay returns the delay before a source that failed is tried again.
func retryDelay(failures int) time.Duration {
	return timing.Backoff{First: 500 * time.Millisecond, Max: 3 * time.Second, Jitter: jitter}.Delay(failures)
}

// A round is one refresh, shared by all who asked for it before it began.
type round struct {
	done     chan struct{}
	explicit bool // someone called Refresh
	changed  []string
	err      error
}

// Refresh reads every source again and applies the result. It returns the keys
// that were added, changed or removed, sorted, among them
// "config.client.version" if the version moved. Listeners have run by then.
//
// If the result is refused, nothing changes. If a remote source cannot be
// read, its earlier content stays while the others' changes are applied, and
// the error says so.
//
// The reading begins after the call, and calls that wait together share it.
// Ending ctx ends only the wait.
func (c *Config) Refresh(ctx context.Context) ([]string, error) {
	return c.await(ctx, c.request(true))
}

func (c *Config) await(ctx context.Context, r *round) ([]string, error) {
	select {
	case <-r.done:
		return slices.Clone(r.changed), r.err
	case <-c.closed:
		return nil, ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// request returns the round that has yet to begin.
func (c *Config) request(explicit bool) *round {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.next == nil {
		c.next = &round{done: make(chan struct{})}
		c.wake <- struct{}{} // never full: next stays set until this is received
	}
	c.next.explicit = c.next.explicit || explicit
	return c.next
}

// serveRefreshes runs the rounds, and asks for one itself while a source is
// unreachable or when interval, if not zero, has passed.
func (c *Config) serveRefreshes(ctx context.Context, interval time.Duration) {
	failures := 0
	for {
		var due <-chan time.Time
		if c.Status().Unreachable != nil {
			failures++
			due = time.After(retryDelay(failures))
		} else {
			failures = 0
			if interval > 0 {
				due = time.After(timing.Jitter(interval, jitter))
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-due:
			c.request(false)
			<-c.wake
		case <-c.wake:
		}
		c.mu.Lock()
		r := c.next
		c.next = nil
		c.mu.Unlock()
		r.changed, r.err = c.refresh(ctx, r.explicit)
		close(r.done)
	}
}

func (c *Config) refresh(ctx context.Context, explicit bool) ([]string, error) {
	c.work.Lock()
	if explicit {
		c.readFiles(ctx, true)
	}
	p, d, earlier := c.plan, c.plan.disk.clone(), c.fetched
	c.work.Unlock()

	all, fault := c.fetch(ctx, p, d, func(q query) fetched { return earlier[q.slot] }, false)
	if ctx.Err() != nil {
		return nil, ErrClosed
	}

	c.work.Lock()
	defer c.work.Unlock()
	if fault != nil {
		// The fault shows again in apply. Sources that it hid keep their content.
		found := all
		all = maps.Clone(earlier)
		maps.Copy(all, found)
	}
	c.fetched = all
	c.noteFetch()
	changed, err := c.apply()
	return changed, errors.Join(err, all.err())
}

// Override sets keys above every source for the rest of the Config's life. It
// is for facts that a program learns after loading, such as the port it was
// given. Live values and listeners follow as after Refresh, but the status, the
// log and the hooks are left alone. Refused values are forgotten.
func (c *Config) Override(values map[string]string) error {
	c.work.Lock()
	defer c.work.Unlock()
	in := c.inUse
	in.overrides = Layer{Name: "running service", Properties: slices.Concat(in.overrides.Properties, layerFromMap("", values).Properties)}
	before, changed, err := c.swap(in.build())
	if err == nil {
		c.inUse = in
		c.notify(before, changed)
	}
	return err
}

// apply starts using the newest inputs, or records why not. The caller holds
// c.work.
func (c *Config) apply() ([]string, error) {
	if c.filesErr != nil {
		c.refuse(c.filesErr)
		return nil, c.filesErr
	}
	in, s := c.build()
	before, changed, err := c.swap(s)
	if err != nil {
		c.refuse(err)
		return nil, err
	}
	c.inUse = in
	if len(changed) > 0 {
		c.log.Info("configuration changed", "version", s.version, "count", len(changed), "keys", changed[:min(len(changed), 20)])
	}
	c.notify(before, changed)
	// Only now, so that whoever sees the new version finds it in effect.
	c.mu.Lock()
	c.status.Version, c.status.Refused = s.version, nil
	c.status.LastGood = c.fetched.fromCopy()
	if len(changed) > 0 {
		c.status.Changed = time.Now()
	}
	c.mu.Unlock()
	c.lastGood.save(c.plan, c.fetched, len(c.sources), false)
	if c.opts.Hooks.Applied != nil {
		c.opts.Hooks.Applied(changed, nil)
	}
	return changed, nil
}

// swap makes s the current snapshot, and returns the state it replaced and what
// changed.
func (c *Config) swap(s *Snapshot) (before *state, changed []string, err error) {
	if s.fault != nil {
		return nil, nil, s.fault
	}
	old := c.Snapshot()
	changed = changedKeys(old, s)
	if s.version != old.version {
		changed = append(changed, "config.client.version")
		slices.Sort(changed)
	}
	before, err = c.commit(s, len(changed) > 0 || !sameOrder(old, s))
	return before, changed, err
}

func (c *Config) refuse(err error) {
	c.mu.Lock()
	repeated := c.status.Refused != nil && c.status.Refused.Error() == err.Error()
	c.status.Refused = err
	c.mu.Unlock()
	if !repeated {
		c.log.Error("configuration refused; the last good one stays in use", "error", err)
	}
	if c.opts.Hooks.Applied != nil {
		c.opts.Hooks.Applied(nil, err)
	}
}

// commit swaps in s, with every live value derived again if it differs, and
// returns the state that it replaced.
func (c *Config) commit(s *Snapshot, differs bool) (*state, error) {
	var values []any
	for {
		c.mu.Lock()
		before, pending := c.state.Load(), c.derivations[len(values):]
		if !differs {
			values, pending = before.values, nil
		}
		if len(pending) == 0 {
			c.state.Store(&state{s, values})
			c.mu.Unlock()
			return before, nil
		}
		c.mu.Unlock()
		// More may be added meanwhile, hence the loop.
		var errs []error
		for _, derive := range pending {
			v, err := derive.run(s)
			values = append(values, v)
			if err != nil && !slices.ContainsFunc(errs, func(e error) bool { return e.Error() == err.Error() }) {
				errs = append(errs, err)
			}
		}
		if len(errs) > 0 {
			return nil, errors.Join(errs...)
		}
	}
}

// watchSource refreshes whenever the source of slot i reports a change.
func (c *Config) watchSource(ctx context.Context, source WatchedSource, i slot) {
	const floor = 50 * time.Millisecond // limits the rate of a source whose Wait never blocks
	for failures := 0; ; {
		c.work.Lock()
		req, version := c.fetched[i].Request, c.fetched[i].Version
		c.work.Unlock()
		err := source.Wait(ctx, req, version)
		if ctx.Err() != nil {
			return
		}
		// A failed wait may have missed a change, and the fetch reports the outage.
		_, _ = c.await(ctx, c.request(false))
		c.work.Lock()
		if err == nil && c.fetched[i].err == nil {
			failures = 0
		} else {
			failures++
		}
		c.work.Unlock()
		if !timing.Sleep(ctx, max(floor, retryDelay(failures))) {
			return
		}
	}
}
