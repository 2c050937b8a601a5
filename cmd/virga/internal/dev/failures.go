package dev

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/virga/virga/internal/platform/dashboard"
)

// failures tell the dashboard of the services that do not run as they are written. They
// are safe for concurrent use.
type failures struct {
	mu      sync.Mutex
	byLabel map[string]dashboard.Failure
}

func (f *failures) list() []dashboard.Failure {
	f.mu.Lock()
	defer f.mu.Unlock()
	// The instances of a service fail to build alike.
	return slices.Compact(slices.SortedFunc(maps.Values(f.byLabel), func(a, b dashboard.Failure) int {
		return cmp.Or(cmp.Compare(a.Service, b.Service), cmp.Compare(a.Detail, b.Detail))
	}))
}

func (f *failures) set(label string, failure dashboard.Failure) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byLabel == nil {
		f.byLabel = map[string]dashboard.Failure{}
	}
	f.byLabel[label] = failure
}

func (f *failures) clear(label string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.byLabel, label)
}

// fail names the service as the registry did, or by its label if it has never run.
func (s *supervisor) fail(what string, err error) {
	name := s.label
	if p := s.current.Load(); p != nil {
		name = p.listed.Service
	}
	// A process's last words may follow routine lines of its log.
	lines := slices.DeleteFunc(strings.Split(strings.TrimPrefix(err.Error(), s.label+": "), "\n"), func(line string) bool {
		return strings.Contains(line, " level=") && !strings.Contains(line, " level=ERROR ")
	})
	s.failures.set(s.label, dashboard.Failure{Service: name, What: what, Detail: strings.Join(lines, "\n")})
}
