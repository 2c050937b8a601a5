package kitsd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-kit/kit/endpoint"
	"github.com/go-kit/kit/sd"
	kitlb "github.com/go-kit/kit/sd/lb"

	"github.com/virga/virga/lb"
	"github.com/virga/virga/registry"
)

// A Balancer is a go-kit lb.Balancer that chooses by the rules of package lb.
//
// It learns from each call. An endpoint's error counts against the instance,
// unless the caller's context has ended or the error has a StatusCode method
// that gives less than 500.
type Balancer struct {
	balancer     *lb.Balancer
	factory      sd.Factory
	log          *slog.Logger
	subscription *registry.Subscription
	targets      atomic.Pointer[map[string]*target] // by address
}

// A target is one instance's endpoint. It is closed when the instance has gone
// and the last call to it has ended.
type target struct {
	call   endpoint.Endpoint
	closer io.Closer
	users  atomic.Int64 // calls, plus one while the instance is listed
}

func (t *target) acquire() bool {
	for n := t.users.Load(); n > 0; n = t.users.Load() {
		if t.users.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

func (t *target) release() {
	if t.users.Add(-1) == 0 && t.closer != nil {
		_ = t.closer.Close() // nobody is left to tell
	}
}

// NewBalancer follows a service, and has factory make an endpoint of each
// instance's host:port. It waits for the registry's first answer or failure, or
// for the end of ctx, which has no later effect. Only invalid settings are an
// error. The caller must Close the result.
func NewBalancer(ctx context.Context, cache *registry.Cache, service string, factory sd.Factory, s lb.Settings, o lb.Options) (*Balancer, error) {
	balancer, err := lb.New(s, o)
	if err != nil {
		return nil, err
	}
	b := &Balancer{balancer: balancer, factory: factory, log: o.Logger}
	b.targets.Store(new(map[string]*target))
	b.subscription = cache.Subscribe(service, b.update)
	_ = b.subscription.Wait(ctx) // the cache logs a failure and keeps trying
	return b, nil
}

// Close stops following the service. Endpoints are closed as their calls end.
func (b *Balancer) Close() {
	b.subscription.Close()
	b.update(nil)
}

// Endpoint implements go-kit's lb.Balancer. The instance is chosen each time the
// endpoint is called, so the result may also be kept and used again.
func (b *Balancer) Endpoint() (endpoint.Endpoint, error) {
	if len(*b.targets.Load()) == 0 {
		return nil, kitlb.ErrNoEndpoints
	}
	return b.call, nil
}

func (b *Balancer) call(ctx context.Context, request any) (any, error) {
	for ctx.Err() == nil {
		pick, err := b.balancer.Pick(lb.Request{})
		if err != nil {
			return nil, fmt.Errorf("%w: %w", kitlb.ErrNoEndpoints, err)
		}
		if t := (*b.targets.Load())[pick.Addr()]; t != nil && t.acquire() {
			return t.serve(ctx, request, &pick)
		}
		pick.Release() // the set is changing right now
		runtime.Gosched()
	}
	return nil, ctx.Err()
}

func (t *target) serve(ctx context.Context, request any, pick *lb.Pick) (any, error) {
	defer t.release()
	defer pick.Release()
	response, err := t.call(ctx, request)
	var status interface{ StatusCode() int }
	switch {
	case err == nil, errors.As(err, &status) && status.StatusCode() < http.StatusInternalServerError:
		pick.Report(lb.Success)
	case ctx.Err() != nil:
		pick.Report(lb.Canceled)
	case status != nil:
		pick.Report(lb.ServerError)
	default:
		pick.Report(lb.Failure)
	}
	return response, err
}

func (b *Balancer) update(instances []registry.Instance) {
	old, next := *b.targets.Load(), map[string]*target{}
	var usable []registry.Instance
	for _, inst := range instances {
		addr := inst.Addr()
		if inst.Status != registry.Up || next[addr] != nil {
			continue
		}
		t := old[addr]
		if t == nil {
			call, closer, err := b.factory(addr)
			if err != nil {
				if b.log != nil {
					b.log.Warn("cannot make an endpoint", "service", inst.Service, "instance", addr, "error", err)
				}
				continue
			}
			t = &target{call: call, closer: closer}
			t.users.Store(1)
		}
		next[addr], usable = t, append(usable, inst)
	}
	b.balancer.SetInstances(usable)
	for addr, t := range *b.targets.Swap(&next) {
		if next[addr] == nil {
			t.release()
		}
	}
}

// FromBalancer makes a rule, for [lb.Settings.Custom], of a go-kit balancer such
// as the one from lb.NewRoundRobin. Calls to that balancer come one at a time.
// The endpoints it is offered stand for the candidates, and send nothing.
func FromBalancer(build func(sd.Endpointer) kitlb.Balancer) lb.Chooser {
	var mu sync.Mutex
	offered := new(standIns)
	balancer := build(offered)
	return func(_ lb.Request, candidates lb.Candidates) int {
		mu.Lock()
		defer mu.Unlock()
		offered.resize(candidates.Len())
		chosen, err := balancer.Endpoint()
		if err != nil {
			return -1
		}
		response, _ := chosen(context.Background(), nil)
		if index, ok := response.(int); ok {
			return index
		}
		return -1
	}
}

// standIns are endpoints that answer with their own index.
type standIns struct {
	all []endpoint.Endpoint
	n   int
}

func (s *standIns) resize(n int) {
	for s.n = n; len(s.all) < n; {
		index := len(s.all)
		s.all = append(s.all, func(context.Context, any) (any, error) { return index, nil })
	}
}

func (s *standIns) Endpoints() ([]endpoint.Endpoint, error) { return slices.Clone(s.all[:s.n]), nil }
