package registrytest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/registry"
)

func unknownServiceIsEmpty(s *suite) {
	got, version, err := s.driver.Watch(s.ctx, s.service, 0)
	if len(got) != 0 || version == 0 || err != nil {
		s.Errorf("Watch = %v, version %d, %v; want no instances, a version and no error", got, version, err)
	}
}

func fieldsSurvive(s *suite) {
	full := s.instance(1)
	full.ID = "127.0.0.1:" + s.service + ":20001"
	full.Secure, full.Zone, full.Weight = true, "north", 7
	full.Metadata = map[string]string{"version": "2.10", "Team-Name": `<a & "b"> 早安`, "management.port": "9001"}
	v6 := s.instance(2)
	v6.Host = "::1"
	s.register(full, v6)
	s.expect(full, v6)
	if err := s.driver.Renew(s.ctx, full); err != nil {
		s.Errorf("Renew: %v", err)
	}
	s.deregister(full)
	s.expect(v6)
}

func registerReplaces(s *suite) {
	inst := s.instance(1)
	inst.Metadata = map[string]string{"version": "1"}
	s.register(inst, inst)
	version := s.expect(inst)
	inst.Metadata = map[string]string{"version": "2"}
	s.register(inst)
	version = s.follow(s.service, version, inst)
	inst.Port++
	s.register(inst)
	s.follow(s.service, version, inst)
}

func statusIsReported(s *suite) {
	inst, bystander := s.instance(1), s.instance(2)
	s.register(bystander)
	version := s.expect(bystander)
	for _, inst.Status = range []registry.Status{
		registry.Starting, registry.Up, registry.Down, registry.Up, registry.OutOfService, registry.Up,
	} {
		s.register(inst)
		if err := s.driver.Renew(s.ctx, inst); err != nil {
			s.Errorf("Renew while %s: %v", inst.Status, err)
		}
		version = s.follow(s.service, version, inst, bystander)
	}
}

func namesIgnoreCase(s *suite) {
	lower, upper := s.instance(1), s.instance(2)
	upper.Service = strings.ToUpper(s.service)
	s.register(lower)
	version := s.follow(upper.Service, 0, lower)
	s.register(upper)
	s.follow(upper.Service, version, lower, upper)
	version = s.expect(lower, upper)
	s.deregister(upper)
	s.follow(s.service, version, lower)
}

func renewNeedsRegistration(s *suite) {
	inst := s.instance(1)
	if err := s.driver.Renew(s.ctx, inst); !errors.Is(err, registry.ErrNotRegistered) {
		s.Errorf("Renew before Register = %v, want ErrNotRegistered", err)
	}
	s.register(inst)
	if err := s.driver.Renew(s.ctx, inst); err != nil {
		s.Errorf("Renew = %v", err)
	}
	s.deregister(inst)
	if err := s.driver.Renew(s.ctx, inst); !errors.Is(err, registry.ErrNotRegistered) {
		s.Errorf("Renew after Deregister = %v, want ErrNotRegistered", err)
	}
}

func deregisterRemovesOne(s *suite) {
	a, b := s.instance(1), s.instance(2)
	other := s.instance(3)
	other.Service += "-other"
	s.register(a, b, other)
	s.expect(a, b)
	s.deregister(a)
	s.deregister(a)
	s.deregister(s.instance(4))
	s.expect(b)
	s.follow(other.Service, 0, other)
}

func watchHearsOfChanges(s *suite) {
	// Each change comes late enough that the watch is usually blocked by then.
	later := func(call func(context.Context, registry.Instance) error, inst registry.Instance) (wait func()) {
		var wg sync.WaitGroup
		wg.Go(func() {
			time.Sleep(50 * time.Millisecond)
			if err := call(s.ctx, inst); err != nil {
				s.Errorf("changing %s: %v", inst.ID, err)
			}
		})
		s.Cleanup(wg.Wait)
		return wg.Wait
	}
	inst := s.instance(1)
	version := s.expect()
	wait := later(s.driver.Register, inst)
	version = s.follow(s.service, version, inst)
	wait()
	wait = later(s.driver.Deregister, inst)
	s.follow(s.service, version)
	wait()
}

func watchMissesNothing(s *suite) {
	a, b := s.instance(1), s.instance(2)
	s.register(a)
	old := s.expect(a)
	s.register(b)
	s.deregister(a)
	s.expect(b)
	s.follow(s.service, old, b)
}

func watchBlocksUntilCanceled(s *suite) {
	inst := s.instance(1)
	s.register(inst)
	version := s.expect(inst)
	ctx, cancel := context.WithCancel(s.ctx)
	defer time.AfterFunc(300*time.Millisecond, cancel).Stop()
	defer cancel()
	for range 10 {
		var err error
		if _, version, err = s.driver.Watch(ctx, s.service, version); err != nil {
			if !errors.Is(err, context.Canceled) || s.ctx.Err() != nil {
				s.Errorf("canceled Watch = %v, want context.Canceled at once", err)
			}
			return
		}
	}
	s.Error("Watch answered 10 times in a row although nothing changed")
}

func manyWriters(s *suite) {
	version := s.expect()
	var stayed []registry.Instance
	var wg sync.WaitGroup
	defer wg.Wait()
	for n := range 16 {
		inst, leaves := s.instance(n), n%2 == 0
		if !leaves {
			stayed = append(stayed, inst)
		}
		wg.Go(func() {
			err := errors.Join(s.driver.Register(s.ctx, inst), s.driver.Renew(s.ctx, inst))
			if leaves {
				err = errors.Join(err, s.driver.Deregister(s.ctx, inst))
			}
			if err != nil {
				s.Errorf("%s: %v", inst.ID, err)
			}
		})
	}
	s.follow(s.service, version, stayed...)
}

func servicesAreListed(s *suite) {
	lister, ok := s.driver.(registry.Lister)
	if !ok {
		s.Skip("the driver is not a Lister")
	}
	var version registry.Version
	until := func(listed bool) {
		s.Helper()
		for {
			names, next, err := lister.Services(s.ctx, version)
			if err != nil || next == 0 {
				s.Fatalf("Services = version %d, %v, while waiting for listed=%t", next, err, listed)
			}
			all := strings.Join(names, " ")
			if !slices.IsSorted(names) || all != strings.ToLower(all) || len(slices.Compact(slices.Clone(names))) != len(names) {
				s.Fatalf("Services = %q, want distinct lower-case names in order", names)
			}
			version = next
			if slices.Contains(names, s.service) == listed {
				return
			}
		}
	}
	inst := s.instance(1)
	inst.Service = strings.ToUpper(s.service)
	until(false)
	s.register(inst)
	until(true)
	s.deregister(inst)
	until(false)
}

func recoversFromWipe(s *suite) {
	if s.wipe == nil {
		s.Skip("the harness cannot wipe its registry")
	}
	inst, newcomer := s.instance(1), s.instance(2)
	inst.Zone, inst.Metadata = "north", map[string]string{"version": "3"}
	reg := registry.Announce(s.driver, inst, registry.RegistrationOptions{RenewInterval: 100 * time.Millisecond})
	defer func() {
		if err := reg.Close(s.ctx); err != nil {
			s.Errorf("closing the registration: %v", err)
		}
	}()
	cache := registry.NewCache(s.driver, registry.CacheOptions{})
	defer cache.Close()
	var seen atomic.Pointer[[]registry.Instance]
	durable, _ := s.driver.(registry.Durable)
	believed := durable != nil && durable.Durable()
	cache.Subscribe(s.service, func(instances []registry.Instance) {
		if before := seen.Swap(&instances); before != nil && len(*before) > 0 && len(instances) == 0 && !believed {
			s.Error("the cache was emptied, so the driver must have hidden the outage from it")
		}
	})
	cached := func(want ...registry.Instance) func() bool {
		return func() bool { got := seen.Load(); return got != nil && s.sameSet(*got, want) }
	}
	s.await("the instance to be cached", cached(inst))

	s.wipe(s.T)
	s.await("the instance to register again", func() bool {
		got, _, err := s.driver.Watch(s.ctx, s.service, 0)
		return err == nil && s.sameSet(got, []registry.Instance{inst})
	})
	s.register(newcomer)
	s.await("the cache to follow the new registry", cached(inst, newcomer))
}
