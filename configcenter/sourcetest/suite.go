package sourcetest

import (
	"context"
	"maps"
	"strings"
	"testing"

	"github.com/virga/virga/configcenter"
)

// A suite is the state of one test.
type suite struct {
	*testing.T
	ctx     context.Context
	harness Harness
	req     configcenter.Request
	source  configcenter.Source
}

func (s *suite) put(profile string, v values) { s.harness.Put(s.T, s.req.Name, profile, v) }

// expect fetches once, checks the keys under "shop", and returns the version.
func (s *suite) expect(want values) string {
	s.Helper()
	snapshot, err := configcenter.Read(s.ctx, configcenter.Options{
		Name: s.req.Name, Args: []string{"--spring.profiles.active=" + strings.Join(s.req.Profiles, ",")},
		Sources: func(*configcenter.Snapshot) ([]configcenter.Source, error) {
			return []configcenter.Source{s.source}, nil
		},
	})
	if err != nil {
		s.Fatalf("Fetch: %v", err)
	}
	got := values{}
	for p := range snapshot.All("shop") {
		got[p.Key] = p.Value
	}
	if !maps.Equal(got, want) {
		s.Fatalf("fetched %v, want %v", got, want)
	}
	return snapshot.Version()
}

func (s *suite) watched() configcenter.WatchedSource {
	source, ok := s.source.(configcenter.WatchedSource)
	if !ok {
		s.Skip("the source has no Wait")
	}
	return source
}
