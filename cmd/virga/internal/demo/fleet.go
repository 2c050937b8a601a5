package demo

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/platform/proc"
	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/registry"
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
		if _, err := f.spawn(ctx, Provider, slices.Concat(common, keys, shared, []string{id}), f.events.listen(Provider, s.instance(i))); err != nil {
			return "", err
		}
	}
	caller, err := f.spawn(ctx, Caller, slices.Concat(common, s.CallerKeys, f.opts.Keys), f.events.listen(Caller, 0))
	if err != nil {
		return "", err
	}
	return caller.URL(), nil
}

func (f *fleet) spawn(ctx context.Context, name string, keys []string, onLine func(proc.Line)) (*proc.Process, error) {
	flags := slices.Concat([]string{"--server.port=0"}, keys, []string{"--logging.level.root=debug"})
	p, err := f.opts.spawn(ctx, child{name: name, flags: flags, awaitRegistration: name == Provider, onLine: onLine})
	if err != nil {
		return nil, err
	}
	f.members = append(f.members, p)
	f.watches.Go(func() { f.fail(p.Failure()) })
	return p, nil
}

// stop stops every process. The registry is last, so that the others can
// deregister.
func (f *fleet) stop() {
	for _, p := range slices.Backward(f.members) {
		stop(p)
	}
	f.watches.Wait()
}
