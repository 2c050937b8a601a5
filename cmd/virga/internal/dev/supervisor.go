package dev

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A supervisor keeps the newest working build of one service running.
type supervisor struct {
	*fleet
	target

	sources    fileSet // as last listed
	binaries   []*binary
	forwarders map[int]*forwarder // nil for a port that is taken

	current   atomic.Pointer[process] // may have ended
	processes []*process              // those that may still run
	working   sync.WaitGroup
}

// run works in rounds, each of which ends when the source changes.
func (s *supervisor) run(ctx context.Context) {
	defer s.stop()
	s.log.infof(s.label, "building")
	for ctx.Err() == nil {
		began := time.Now()
		sources := s.watchSources(ctx)
		round, end := context.WithCancel(ctx)
		var watching sync.WaitGroup
		var changed string
		watching.Go(func() {
			defer end()
			changed, _ = sources.next(round)
		})
		s.deploy(round, began)
		watching.Wait()
		if changed != "" {
			s.log.infof(s.label, "%s changed; building", changed)
		}
	}
}

// deploy builds and starts the service. It then watches the configuration until
// ctx ends, since a change there may fix a failed start.
func (s *supervisor) deploy(ctx context.Context, began time.Time) {
	newest, err := s.build(ctx)
	if err == nil {
		s.keepOnly(newest)
	}
	switch {
	case ctx.Err() != nil:
		return
	case err != nil:
		s.log.errorf(s.label, "the build failed; %s\n%v", s.afterFailure(), err)
		s.fail("does not build", err)
	case s.runs(newest):
		s.failures.clear(s.label)
		s.log.infof(s.label, "the program is the same, and keeps running")
	}

	config := watch(append(s.repoFiles(), folder(s.dir, isConfigFile), tree(filepath.Join(s.dir, "config"), isConfigFile)))
	for changed, ok := "", true; ok; changed, ok = config.next(ctx) {
		if newest != nil && !s.runs(newest) {
			if changed != "" {
				began = time.Now()
				s.log.infof(s.label, "%s changed; starting", changed)
			}
			s.replace(ctx, newest, began)
		} else if p := s.serving(); p != nil {
			portsChanged := s.updateForwarders(ctx, p)
			if portsChanged {
				s.log.infof(s.label, "ready at %s", s.describeURLs(ctx, p))
			}
		}
	}
}

// replace starts b, and retires the old process only once b can be called.
func (s *supervisor) replace(ctx context.Context, b *binary, began time.Time) {
	p, err := s.spawn(b)
	if err != nil {
		s.log.errorf(s.label, "%v; %s", err, s.afterFailure())
		s.fail("cannot start", err)
		return
	}
	s.processes = append(s.processes, p)
	if !s.awaitReady(ctx, p) {
		if ctx.Err() == nil {
			s.log.errorf(s.label, "it ended at start (%s); %s", p.cmd.ProcessState, s.afterFailure())
			s.fail("cannot start", p.Failure())
		}
		s.retire(p)
		return
	}
	old := s.current.Swap(p)
	s.failures.clear(s.label)
	s.updateForwarders(ctx, p)
	if old != nil {
		s.retire(old)
		s.awaitGateway(ctx, old, false)
	}
	s.log.infof(s.label, "ready at %s (%.1f s)", s.describeURLs(ctx, p), time.Since(began).Seconds())
	s.working.Go(func() {
		<-p.Done()
		if !p.retired.Load() {
			s.fail("has ended", fmt.Errorf("%w\n%s: %s", p.Failure(), s.label, p.cmd.ProcessState))
			s.deregister(p)
			s.log.errorf(s.label, "it ended (%s); saving one of its files starts it again", p.cmd.ProcessState)
		}
	})
}

// serving returns the process that takes calls, or nil.
func (s *supervisor) serving() *process {
	if p := s.current.Load(); p != nil && !p.ended() {
		return p
	}
	return nil
}

func (s *supervisor) runs(b *binary) bool {
	p := s.serving()
	return p != nil && p.binary.sum == b.sum
}

func (s *supervisor) afterFailure() string {
	if s.serving() != nil {
		return "the old process keeps running"
	}
	return "it will start once that is mended"
}

func (s *supervisor) describeURLs(ctx context.Context, p *process) string {
	where := p.listed.URL()
	if fw := s.forwarders[p.port]; fw != nil {
		direct := p.listed
		direct.Port = p.port
		where = direct.URL()
	}
	if route := s.gateway.RouteTo(ctx, p.listed.Service); route != "" {
		where += ", through the gateway at " + route
	}
	return where
}

// keepOnly removes the binaries other than newest that no process runs.
func (s *supervisor) keepOnly(newest *binary) {
	s.processes = slices.DeleteFunc(s.processes, (*process).ended)
	s.binaries = slices.DeleteFunc(s.binaries, func(b *binary) bool {
		unused := !slices.ContainsFunc(s.processes, func(p *process) bool { return p.binary == b })
		if unused {
			b.remove()
		}
		return unused
	})
	s.binaries = append(s.binaries, newest)
}

func (s *supervisor) stop() {
	for _, fw := range s.forwarders {
		fw.stopAccepting()
	}
	for _, p := range s.processes {
		s.retire(p)
	}
	killTimer := time.AfterFunc(exitTimeout, func() {
		for _, p := range s.processes {
			s.kill(p, exitTimeout)
		}
	})
	s.working.Wait()
	killTimer.Stop()
	for _, fw := range s.forwarders {
		fw.close()
	}
}
