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
	// slowStart is how long to wait before reporting that a process is not ready.
	slowStart = 10 * time.Second
	// minUptime is how long a new process must run before it replaces a working one.
	minUptime = 250 * time.Millisecond
	// registryTimeout limits each wait for the registry, or for an update from it.
	registryTimeout = 5 * time.Second
	// retireTimeout is how long a replaced process has to stop, and is longer than a
	// service's default shutdown timeout. exitTimeout applies instead when virga dev
	// itself is stopping.
	retireTimeout = 35 * time.Second
	exitTimeout   = 8 * time.Second
	// linger is how long clients take to get an update from virga's registry.
	linger = "500ms"

	// jsonVariable overrides files and other environment variables. Unlike flags, it
	// is safe to give to a program that has flags of its own.
	jsonVariable = "SPRING_APPLICATION_JSON"
)

// A process is one run of a service.
type process struct {
	*proc.Process
	cmd      *exec.Cmd
	binary   *binary
	idSuffix string // the suffix of its instance ID

	listed  registry.Instance // once it has registered
	port    int               // the port in its configuration, or zero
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
func (p *process) name() string { return strings.TrimSuffix(p.listed.ID, p.idSuffix) }

func (s *supervisor) spawn(b *binary) (*process, error) {
	p := &process{cmd: exec.Command(b.path, s.keys...), binary: b, idSuffix: ":dev-" + strings.ToLower(rand.Text()[:8])}
	keys := s.wiring.Keys()
	maps.Copy(keys, map[string]string{
		serverkeys.KeyInstanceID: "${" + serverkeys.KeyName + ":application}" + p.idSuffix,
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

// environWith returns the services' environment, with keys overriding it.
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

// awaitReady waits until p receives calls, and reports false if p exits or ctx
// ends first. It asks the registry, since a program can configure its log.
func (s *supervisor) awaitReady(ctx context.Context, p *process) bool {
	slow := time.After(slowStart)
	ready := platform.Await(ctx, func() bool {
		found := s.find(ctx, p)
		select {
		case <-slow:
			if found {
				s.log.errorf(s.label, "still waiting: its status is %s", p.listed.Status)
			} else {
				s.log.errorf(s.label, "still waiting for it to register, as it does in service.Main or Service.Run")
			}
		default:
		}
		return p.ended() || found && p.listed.Status == registry.Up
	})
	if !ready || p.ended() {
		return false
	}
	s.awaitGateway(ctx, p, true)
	if s.serving() != nil {
		timing.Sleep(ctx, minUptime)
	}
	return ctx.Err() == nil && !p.ended()
}

// find sets p.listed if the registry has it.
func (f *fleet) find(ctx context.Context, p *process) bool {
	names, _, _ := f.registry.Services(ctx, 0) // after an error, p counts as not yet registered
	for _, name := range names {
		instances, _, _ := f.registry.Watch(ctx, name, 0)
		if i := slices.IndexFunc(instances, func(inst registry.Instance) bool { return strings.HasSuffix(inst.ID, p.idSuffix) }); i >= 0 {
			p.listed = instances[i]
			return true
		}
	}
	return false
}

// awaitGateway waits until the gateway has added or removed p.
func (f *fleet) awaitGateway(ctx context.Context, p *process, present bool) {
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	platform.Await(ctx, func() bool { return present && p.ended() || f.gateway.Noticed(ctx, p.listed, present) })
}

// retire stops p in the background, so that a slow stop delays no rebuild.
func (s *supervisor) retire(p *process) {
	alreadyRetired := p.retired.Swap(true)
	if alreadyRetired {
		return
	}
	s.working.Go(func() {
		if !p.ended() {
			if err := interrupt(p.cmd.Process); err != nil {
				p.Kill()
			}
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
		s.log.errorf(s.label, "process %d has not stopped after %v, and is killed", p.Pid(), after)
		p.Kill()
	}
}

// deregister removes an exited process from the registry, if it is still there.
// Otherwise clients would call it until its lease expired.
func (f *fleet) deregister(p *process) {
	ctx, cancel := context.WithTimeout(context.Background(), registryTimeout)
	defer cancel()
	last := &process{idSuffix: p.idSuffix}
	registered := f.find(ctx, last)
	if registered {
		_ = f.registry.Deregister(ctx, last.listed) // on failure, the lease expires later
	}
}
