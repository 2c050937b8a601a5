package registry_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/static"
)

func TestMain(m *testing.M) { testkit.Main(m) }

var errDown = errors.New("registry is down")

// flaky is an in-memory registry that can go down and come back, with or
// without its data.
type flaky struct {
	mu      sync.Mutex
	data    *static.Registry
	up      context.Context
	crash   context.CancelFunc
	watches int
	writes  []string
}

func newFlaky(instances ...registry.Instance) *flaky {
	f := &flaky{}
	f.start(instances...)
	return f
}

func (f *flaky) start(instances ...registry.Instance) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.data = static.New(instances...)
	f.up, f.crash = context.WithCancel(context.Background())
}

func (f *flaky) state() (*static.Registry, context.Context) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.data, f.up
}

func ask[T any](ctx context.Context, f *flaky, query func(context.Context, *static.Registry) (T, registry.Version, error)) (T, registry.Version, error) {
	data, up := f.state()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(up, cancel)()
	answer, version, err := query(ctx, data)
	if up.Err() != nil {
		err = errDown
	}
	return answer, version, err
}

func (f *flaky) Watch(ctx context.Context, service string, since registry.Version) ([]registry.Instance, registry.Version, error) {
	f.mu.Lock()
	f.watches++
	f.mu.Unlock()
	return ask(ctx, f, func(ctx context.Context, r *static.Registry) ([]registry.Instance, registry.Version, error) {
		return r.Watch(ctx, service, since)
	})
}

func (f *flaky) Services(ctx context.Context, since registry.Version) ([]string, registry.Version, error) {
	return ask(ctx, f, func(ctx context.Context, r *static.Registry) ([]string, registry.Version, error) {
		return r.Services(ctx, since)
	})
}

func (f *flaky) write(name string, do func(*static.Registry) error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.up.Err() != nil {
		return errDown
	}
	f.writes = append(f.writes, name)
	return do(f.data)
}

func (f *flaky) Register(ctx context.Context, inst registry.Instance) error {
	return f.write("register", func(r *static.Registry) error { return r.Register(ctx, inst) })
}

func (f *flaky) Renew(ctx context.Context, inst registry.Instance) error {
	return f.write("renew", func(r *static.Registry) error { return r.Renew(ctx, inst) })
}

func (f *flaky) Deregister(ctx context.Context, inst registry.Instance) error {
	return f.write("deregister", func(r *static.Registry) error { return r.Deregister(ctx, inst) })
}

func ledgers(ids ...string) []registry.Instance {
	var instances []registry.Instance
	for _, id := range ids {
		instances = append(instances, registry.Instance{ID: id, Service: "ledger", Host: "127.0.0.1", Port: 1})
	}
	return instances
}
