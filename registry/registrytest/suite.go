package registrytest

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/registry"
)

// A suite is the state of one test.
type suite struct {
	*testing.T
	ctx     context.Context
	driver  Driver
	wipe    func(*testing.T)
	stored  func(registry.Instance) registry.Instance
	service string
}

func uniqueName() string { return "suite-" + strings.ToLower(rand.Text()[:10]) }

func (s *suite) instance(n int) registry.Instance {
	return registry.Instance{ID: fmt.Sprintf("%s-%d", s.service, n), Service: s.service, Host: "127.0.0.1", Port: 20000 + n}
}

func (s *suite) register(instances ...registry.Instance) {
	s.Helper()
	for _, inst := range instances {
		if err := s.driver.Register(s.ctx, inst); err != nil {
			s.Fatalf("Register(%s): %v", inst.ID, err)
		}
	}
}

func (s *suite) deregister(inst registry.Instance) {
	s.Helper()
	if err := s.driver.Deregister(s.ctx, inst); err != nil {
		s.Fatalf("Deregister(%s): %v", inst.ID, err)
	}
}

// follow watches from a version until it sees exactly the instances in want. It
// never starts again, so a missed change fails the test.
func (s *suite) follow(service string, since registry.Version, want ...registry.Instance) registry.Version {
	s.Helper()
	var last []registry.Instance
	for {
		got, version, err := s.driver.Watch(s.ctx, service, since)
		if err != nil {
			s.Fatalf("Watch(%s): %v\nlast saw %+v\nwant     %+v", service, err, last, want)
		}
		if version == 0 {
			s.Fatal("Watch answered with version zero")
		}
		if s.sameSet(got, want) {
			return version
		}
		last, since = got, version
	}
}

func (s *suite) expect(want ...registry.Instance) registry.Version {
	s.Helper()
	return s.follow(s.service, 0, want...)
}

// await polls until done, which is what the test is waiting for.
func (s *suite) await(what string, done func() bool) {
	s.Helper()
	for !done() {
		select {
		case <-time.After(10 * time.Millisecond):
		case <-s.ctx.Done():
			s.Fatalf("timed out waiting for %s", what)
		}
	}
}

func (s *suite) sameSet(got, want []registry.Instance) bool {
	for _, w := range want {
		if s.stored != nil {
			w = s.stored(w)
		}
		if !slices.ContainsFunc(got, func(g registry.Instance) bool { return same(g, w) }) {
			return false
		}
	}
	return len(got) == len(want)
}

// same is Equal with the freedom that Run allows a driver.
func same(got, want registry.Instance) bool {
	for k, v := range want.Metadata {
		if have, ok := got.Metadata[k]; !ok || have != v {
			return false
		}
	}
	got.Metadata = want.Metadata
	got.Service, want.Service = strings.ToLower(got.Service), strings.ToLower(want.Service)
	got.Weight, want.Weight = max(got.Weight, 1), max(want.Weight, 1)
	return got.Equal(want)
}
