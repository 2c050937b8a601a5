//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	warmUp = 3 * time.Second
	// loadAfterStep is how long the load goes on after a step has settled.
	loadAfterStep = time.Second
)

// A record is what happened in one step. Its calls are those that ended in it.
type record struct {
	number  int
	fault   string
	victim  string
	calls   []call
	settled time.Duration
}

// A campaign applies the faults to one fleet.
type campaign struct {
	*fleet
	load   *load
	report *report
}

// run returns an error if the campaign could not be carried out. Its folder,
// with the log of every process, is kept after that or a violation.
func run(ctx context.Context, o options) (r *report, err error) {
	dir, err := os.MkdirTemp("", "virga-campaign-")
	if err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(dir, "fleet.log"))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	running, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	f := &fleet{
		options: o, dir: dir, abort: abort, log: log.New(file, "", log.Ltime|log.Lmicroseconds),
	}
	r = &report{options: o, log: file.Name(), ledger: &f.ledger}
	if err = f.start(running); err == nil {
		c := campaign{f, newLoad(f), r}
		err = c.runSteps(running)
		c.load.pause()
	}
	err = cmp.Or(context.Cause(running), err)
	abort(nil)
	f.close()
	r.checkCalls()

	if ctx.Err() != nil || err == nil && len(r.violations) == 0 {
		return r, errors.Join(err, os.RemoveAll(dir))
	}
	if err != nil {
		return r, fmt.Errorf("after %d steps: %w; the log is %s", max(len(r.records)-1, 0), err, r.log)
	}
	return r, nil
}

func (c campaign) runSteps(ctx context.Context) (err error) {
	// The gateway looks a service up when it is first called.
	if _, err := await(ctx, maxWait, func() error {
		c.load.call(ctx, get, c.load.getAccount(0))
		return c.disagreement(ctx)
	}); err != nil {
		return fmt.Errorf("the fleet did not form: %w", err)
	}
	c.load.start(ctx)
	if err := sleep(ctx, warmUp); err != nil {
		return err
	}
	c.load.pause()
	c.report.records = []record{{fault: "none", calls: c.load.collect()}}
	if c.report.before, err = c.usages(ctx); err != nil {
		return err
	}

	random, start := rand.New(rand.NewPCG(c.seed, 0)), time.Now()
	over := func() bool { return c.duration > 0 && time.Since(start) >= c.duration }
	for {
		c.load.start(ctx)
		for _, s := range round(c.options, random) {
			if over() {
				break
			}
			if err := c.runStep(ctx, s); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
		}
		c.load.pause()
		last := &c.report.records[len(c.report.records)-1]
		last.calls = append(last.calls, c.load.collect()...)
		c.report.length = time.Since(start)
		if c.report.after, err = c.checkLeaks(ctx, c.report.before); err != nil {
			c.report.violate(leak, *last, err.Error())
		}
		if c.duration == 0 || over() || ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

// runStep applies one fault, heals it, and times the fleet's return to agreement.
func (c campaign) runStep(ctx context.Context, s step) error {
	r := record{number: len(c.report.records), fault: s.name, victim: s.member(c.fleet).name}
	c.log.Printf("===== step %d: %s (%s)", r.number, r.fault, r.victim)
	healed := func() {}
	if s.victim == s.about && slices.Contains([]part{gateway, shop, users}, s.victim) {
		healed = c.ledger.beginOutage(s.member(c.fleet), s.impact)
	}
	heal, err := s.apply(ctx, c.fleet, s)
	if err != nil {
		return err
	}
	fmt.Fprintf(c.progress, "%s %2d %s (%s): ", c.registry, r.number, r.fault, r.victim)
	disturbed := make(chan error, 1)
	go func() { disturbed <- c.changeDuringFault(ctx, s) }()
	if err := errors.Join(heal(), <-disturbed); err != nil {
		return err
	}
	healed()
	if err := c.awaitConsul(ctx); err != nil {
		return err
	}
	c.log.Printf("===== healed")
	c.settle(ctx, &r)
	if c.repo.bad {
		if err := errors.Join(sleep(ctx, s.hold), c.push(ctx, "")); err != nil {
			return err
		}
		c.settle(ctx, &r)
	}
	if err := sleep(ctx, loadAfterStep); err != nil {
		return err
	}
	r.calls = c.load.collect()
	c.report.records = append(c.report.records, r)
	fmt.Fprintln(c.progress, c.report.count(r))
	return nil
}

// settle waits for agreement, past the bound too, to learn by how much it is missed.
func (c campaign) settle(ctx context.Context, r *record) {
	var last, overdue error
	start := time.Now()
	took, err := await(ctx, maxWait, func() error {
		err := c.disagreement(ctx)
		last = cmp.Or(err, last)
		if overdue == nil && time.Since(start) > c.options.settle {
			overdue = cmp.Or(last, errors.New("the instances were slow to say"))
		}
		return err
	})
	r.settled = max(r.settled, took)
	switch {
	case err != nil:
		c.report.violate(unsettled, *r, fmt.Sprintf("after %v: %v", maxWait, err))
	case overdue != nil:
		c.report.violate(unsettled, *r, fmt.Sprintf("it took %v; at the bound: %v", took.Round(time.Millisecond), overdue))
	}
}
