package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/platform/proc"
	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/registry"
)

const (
	startTimeout = 30 * time.Second
	stopTimeout  = time.Second
)

// A fleet is the processes of one scenario.
type fleet struct {
	opts    Options
	fail    context.CancelCauseFunc // ends the scenario
	events  *recorder
	members []*proc.Process
	watches sync.WaitGroup
}

// start runs the registry, unless the user's keys name one, then the providers
// and the caller, and returns the caller's URL.
func (f *fleet) start(ctx context.Context, s Scenario) (string, error) {
	given, err := configcenter.Read(ctx, configcenter.Options{Args: f.opts.Keys, Offline: true})
	if err != nil {
		return "", err
	}
	r := springkeys.NewReader(given)
	common := []string{"--virga.shutdown.linger=0"}
	idKey := "--eureka.instance.instance-id="
	switch {
	case springkeys.Consul(r, registry.Instance{Service: Provider}).Enabled:
		idKey = "--spring.cloud.consul.discovery.instance-id="
	case len(springkeys.EurekaURLs(r)) == 0:
		embedded, err := f.spawn(ctx, "registry", nil, nil)
		if err != nil {
			return "", err
		}
		common = append(common, "--eureka.client.service-url.defaultZone="+embedded.URL()+"/eureka/")
	}

	// Only one process can listen on a port, so the user's port keys go to the
	// caller alone.
	shared := slices.DeleteFunc(slices.Clone(f.opts.Keys), func(key string) bool {
		name, _, _ := strings.Cut(strings.TrimPrefix(key, "--"), "=")
		return strings.HasSuffix(props.Canonical(name), springkeys.KeyPort)
	})
	for i, keys := range s.Providers {
		id := fmt.Sprintf("%sdemo-%d-%d", idKey, os.Getpid(), i+1) // registries list by id
		if err := f.startProvider(ctx, s.instance(i), slices.Concat(common, keys, shared, []string{id})); err != nil {
			return "", err
		}
	}
	caller, err := f.spawn(ctx, Caller, slices.Concat(common, s.CallerKeys, f.opts.Keys), f.events.listen(Caller, 0))
	if err != nil {
		return "", err
	}
	return caller.URL(), nil
}

// startProvider starts a provider and waits until it has registered.
func (f *fleet) startProvider(ctx context.Context, instance int, keys []string) error {
	registered, record := newRegistration(Provider), f.events.listen(Provider, instance)
	_, err := f.spawn(ctx, Provider, keys, func(line proc.Line) {
		registered.readLine(line)
		record(line)
	})
	if err != nil {
		return err
	}
	return registered.wait(ctx)
}

func (f *fleet) spawn(ctx context.Context, name string, keys []string, onLine func(proc.Line)) (*proc.Process, error) {
	args := slices.Concat(f.opts.Child[1:], []string{name, "--server.port=0"}, keys, []string{proc.JSONLog, "--logging.level.root=debug"})
	starting, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	p, err := proc.Start(starting, name, exec.Command(f.opts.Child[0], args...), func(line proc.Line) {
		if warning := keyWarning(line, f.opts.Keys); warning != "" && name == Caller {
			f.opts.Warn(warning)
		}
		if onLine != nil {
			onLine(line)
		}
	})
	if err != nil {
		return nil, err
	}
	f.members = append(f.members, p)
	f.watches.Go(func() { f.fail(p.Failure()) })
	return p, nil
}

// keyWarning returns the warning in line if it is about one of the user's keys,
// and "" otherwise.
func keyWarning(line proc.Line, given []string) string {
	if line.Level != "WARN" {
		return ""
	}
	key := attributesOf(line).Key
	if !slices.ContainsFunc(given, func(arg string) bool { return strings.HasPrefix(arg, "--"+key+"=") }) {
		return ""
	}
	return strings.TrimSuffix(key+": "+line.Message+"; "+attributesOf(line).Fix, "; ")
}

// stop stops every process. The registry is last, so that the others can
// deregister.
func (f *fleet) stop() {
	for _, p := range slices.Backward(f.members) {
		stop(p)
	}
	f.watches.Wait()
}

func stop(p *proc.Process) {
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	_ = p.Stop(ctx) // the results are complete, so the exit status does not matter
}

func attributesOf(line proc.Line) (attributes struct{ Key, Fix, Error string }) {
	_ = json.Unmarshal([]byte(line.Raw), &attributes) // a line with a message is JSON
	return attributes
}
