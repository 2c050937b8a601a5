package dev

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/virga/virga/internal/platform"
	"github.com/virga/virga/internal/platform/proc"
	"github.com/virga/virga/internal/spring/springkeys/serverkeys"
	"github.com/virga/virga/internal/timing"
	"github.com/virga/virga/registry"
)

const (
	// slowStart is when to say that a process is not ready yet.
	slowStart = 10 * time.Second
	// A process must outlive probation to replace one that works.
	probation = 250 * time.Millisecond
	// registryTimeout bounds each wait for the registry, or for news from it.
	registryTimeout = 5 * time.Second
	// A process has retireTimeout to stop when it is replaced, which covers a
	// service's own default, and exitTimeout when somebody is waiting.
	retireTimeout = 35 * time.Second
	exitTimeout   = 8 * time.Second
	// linger is how long callers take to hear from virga's registry.
	linger = "500ms"

	// jsonVariable outranks files and other variables. Unlike flags, it is safe
	// to give to a program that has flags of its own.
	jsonVariable = "SPRING_APPLICATION_JSON"
)

// A process is one run of a service.
type process struct {
	*proc.Process
	cmd    *exec.Cmd
	binary *binary
	mark   string // ends its instance id

	listed  registry.Instance // once it has registered
	port    int               // that its configuration names, or zero
	retired atomic.Bool
}

func (p *process) ended() bool {
	select {
	case <-p.Done():
		return true
	default:
		return false
	}
}

// name returns spring.application.name as the process has it.
func (p *process) name() string { return strings.TrimSuffix(p.listed.ID, p.mark) }

func (s *supervisor) spawn(b *binary) (*process, error) {
	p := &process{cmd: exec.Command(b.path, s.keys...), binary: b, mark: ":dev-" + strings.ToLower(rand.Text()[:8])}
	keys := s.wiring.Keys()
	maps.Copy(keys, map[string]string{
		serverkeys.KeyInstanceID: "${" + serverkeys.KeyName + ":application}" + p.mark,
		serverkeys.KeyLogFormat:  "",
		serverkeys.KeyLinger:     linger,
	})
	p.cmd.Dir, p.cmd.Env, p.cmd.SysProcAttr = s.dir, append(s.environWith(keys), "PWD="+s.dir), childAttributes()
	var err error
	if p.Process, err = proc.Launch(s.label, p.cmd, func(line proc.Line) { s.log.output(s.label, line.Raw) }); err != nil {
		return nil, err
	}
	release := s.janitor.adopt(p.Pid())
	s.working.Go(func() {
		<-p.Done()
		release()
	})
	return p, nil
}

// environWith returns the services' environment, with keys laid over it.
func (f *fleet) environWith(keys map[string]string) []string {
	object, _ := json.Marshal(keys) // only strings
	environ, earlier := slices.Clone(f.environ), ""
	for i, entry := range environ {
		if value, ok := strings.CutPrefix(entry, jsonVariable+"="); ok {
			environ, earlier = slices.Delete(environ, i, i+1), value+"\n---\n" // it is read as YAML
			break
		}
	}
	return append(environ, jsonVariable+"="+earlier+string(object))
}

// awaitReady reports whether p has come to be called, before it or ctx ends.
// The registry tells, and not its log, which is the program's to configure.
func (s *supervisor) awaitReady(ctx context.Context, p *process) bool {
	slow := time.After(slowStart)
	ready := platform.Await(ctx, func() bool {
		found := s.find(ctx, p)
		select {
		case <-slow:
			if found {
				s.log.trouble(s.label, "still waiting: its status is %s", p.listed.Status)
			} else {
				s.log.trouble(s.label, "still waiting for it to register, as it does in service.Main or Service.Run")
			}
		default:
		}
		return p.ended() || found && p.listed.Status == registry.Up
	})
	if !ready || p.ended() {
		return false
	}
	s.awaitNotice(ctx, p, true)
	if s.serving() != nil {
		timing.Sleep(ctx, probation)
	}
	return ctx.Err() == nil && !p.ended()
}

// find sets p.listed if the registry has it.
func (f *fleet) find(ctx context.Context, p *process) bool {
	names, _, _ := f.registry.Services(ctx, 0) // what cannot be seen is not there yet
	for _, name := range names {
		instances, _, _ := f.registry.Watch(ctx, name, 0)
		if i := slices.IndexFunc(instances, func(inst registry.Instance) bool { return strings.HasSuffix(inst.ID, p.mark) }); i >= 0 {
			p.listed = instances[i]
			return true
		}
	}
	return false
}

// awaitNotice waits for the gateway to hear that p has come or gone.
func (f *fleet) awaitNotice(ctx context.Context, p *process, present bool) {
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	platform.Await(ctx, func() bool { return present && p.ended() || f.gateway.Noticed(ctx, p.listed, present) })
}

// retire stops p in the background, so that a slow stop delays no rebuild.
func (s *supervisor) retire(p *process) {
	if p.retired.Swap(true) {
		return
	}
	s.working.Go(func() {
		if !p.ended() && interrupt(p.cmd.Process) != nil {
			p.Kill()
		}
		select {
		case <-p.Done():
		case <-time.After(retireTimeout):
			s.kill(p, retireTimeout)
		}
		s.deregister(p)
	})
}

func (s *supervisor) kill(p *process, after time.Duration) {
	if !p.ended() {
		s.log.trouble(s.label, "process %d has not stopped after %v, and is killed", p.Pid(), after)
		p.Kill()
	}
}

// deregister does for a process that has ended what it may not have done, so
// that nobody calls it until its lease runs out.
func (f *fleet) deregister(p *process) {
	ctx, cancel := context.WithTimeout(context.Background(), registryTimeout)
	defer cancel()
	if last := (&process{mark: p.mark}); f.find(ctx, last) {
		_ = f.registry.Deregister(ctx, last.listed) // the lease will do it otherwise
	}
}
