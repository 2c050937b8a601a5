// Package sourcetest checks a [configcenter.Source] against its contract. The
// config server's client and Consul's source pass it, and yours can run it too.
package sourcetest

import (
	"context"
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/configcenter"
)

// timeout limits each test. A passing test does not wait for it.
const timeout = time.Minute

// A Harness gives the suite a store to work on. Tests run one at a time, and may
// share a store: each uses application names of its own.
type Harness struct {
	// Open returns a source, and closes it with t.Cleanup. It is called once for
	// each test, before Put, with the request that the test will make.
	Open func(t *testing.T, req configcenter.Request) configcenter.Source
	// Put replaces what the store holds for an application and a profile. An empty
	// profile means the values for all profiles.
	Put func(t *testing.T, application, profile string, values map[string]string)
	// Stop makes the store unreachable. If it is nil, the last test is skipped.
	Stop func(t *testing.T)
}

type values = map[string]string

// Run runs the suite as subtests of t. If the source is a
// [configcenter.WatchedSource], it also checks Wait.
func Run(t *testing.T, h Harness) {
	tests := []struct {
		name string
		run  func(*suite)
	}{
		{"ValuesAreUnchanged", valuesAreUnchanged},
		{"OtherApplicationsAreLeftOut", otherApplicationsAreLeftOut},
		{"LaterProfilesWin", laterProfilesWin},
		{"ChangesAreFetched", changesAreFetched},
		{"WaitReportsChanges", waitReportsChanges},
		{"WaitBlocksUntilCanceled", waitBlocksUntilCanceled},
		{"OutageIsAnError", outageIsAnError},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			defer cancel()
			req := configcenter.Request{Name: "suite-" + strings.ToLower(rand.Text()[:10]), Profiles: []string{"first", "second"}}
			test.run(&suite{T: t, ctx: ctx, harness: h, req: req, source: h.Open(t, req)})
		})
	}
}

func valuesAreUnchanged(s *suite) {
	want := values{"shop.branch": "00417", "shop.release": "2.10", "shop.serial": "9007199254740993", "shop.motto": "早安 Zürich"}
	s.put("", want)
	s.expect(want)
	s.put("", values{"shop.owner": "${spring.application.name}"}) // the client fills placeholders
	s.expect(values{"shop.owner": s.req.Name})
}

func otherApplicationsAreLeftOut(s *suite) {
	s.harness.Put(s.T, s.req.Name+"2", "", values{"shop.a": "other"})
	s.expect(values{})
}

func laterProfilesWin(s *suite) {
	s.put("", values{"shop.a": "all", "shop.b": "all", "shop.c": "all"})
	s.put("second", values{"shop.c": "second"})
	s.put("first", values{"shop.b": "first", "shop.c": "first"})
	s.put("inactive", values{"shop.a": "inactive"})
	s.expect(values{"shop.a": "all", "shop.b": "first", "shop.c": "second"})
}

func changesAreFetched(s *suite) {
	s.put("", values{"shop.a": "1", "shop.b": "1"})
	before := s.expect(values{"shop.a": "1", "shop.b": "1"})
	s.put("", values{"shop.a": "2"})
	if after := s.expect(values{"shop.a": "2"}); after != "" && after == before {
		s.Errorf("the content changed, but its version is still %q", after)
	}
}

func waitReportsChanges(s *suite) {
	source := s.watched()
	s.put("", values{"shop.a": "1"})
	version := s.expect(values{"shop.a": "1"})
	s.put("", values{"shop.a": "2"})
	if err := source.Wait(s.ctx, s.req, version); err != nil {
		s.Fatalf("Wait missed a change made before it was called: %v", err)
	}

	version = s.expect(values{"shop.a": "2"})
	waited := make(chan error, 1)
	go func() { waited <- source.Wait(s.ctx, s.req, version) }()
	time.Sleep(50 * time.Millisecond) // so that Wait has usually begun; either order must work
	s.put("second", values{"shop.a": "3"})
	if err := <-waited; err != nil {
		s.Fatalf("Wait missed a change: %v", err)
	}
}

func waitBlocksUntilCanceled(s *suite) {
	source := s.watched()
	s.put("", values{"shop.a": "1"})
	version := s.expect(values{"shop.a": "1"})
	ctx, cancel := context.WithTimeout(s.ctx, 200*time.Millisecond)
	defer cancel()
	for calls := 1; ctx.Err() == nil; calls++ { // Wait may return early, but not every time
		if calls > 100 {
			s.Fatal("Wait does not block while nothing changes")
		}
		_ = source.Wait(ctx, s.req, version)
	}
}

// An empty result would remove every key from a running service.
func outageIsAnError(s *suite) {
	if s.harness.Stop == nil {
		s.Skip("the harness has no Stop")
	}
	s.put("", values{"shop.a": "1"})
	s.expect(values{"shop.a": "1"})
	s.harness.Stop(s.T)
	if content, err := s.source.Fetch(s.ctx, s.req); err == nil {
		s.Errorf("Fetch from an unreachable store = %+v, want an error", content)
	}
}
