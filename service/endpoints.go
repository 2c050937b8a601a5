package service

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/virga/virga/internal/spring/springkeys"
)

// Endpoints are mounted under these paths, whatever the keys say. A request is
// given its default path before it reaches one.
const (
	actuatorIndex = springkeys.DefaultBasePath
	actuator      = actuatorIndex + "/"
)

// An endpoint is a management endpoint, and the path at which clients find it.
type endpoint struct{ name, path string }

// An endpointTable is safe for concurrent use. Its zero value is empty.
type endpointTable struct {
	adding sync.Mutex
	list   atomic.Pointer[[]endpoint] // the longest path first
}

func (t *endpointTable) add(e endpoint) {
	t.adding.Lock()
	defer t.adding.Unlock()
	list := append(slices.Clone(t.all()), e)
	slices.SortStableFunc(list, func(a, b endpoint) int { return len(b.path) - len(a.path) })
	t.list.Store(&list)
}

func (t *endpointTable) all() []endpoint {
	if list := t.list.Load(); list != nil {
		return *list
	}
	return nil
}

// isUnder reports whether path is prefix or lies below it.
func isUnder(path, prefix string) bool {
	rest, ok := strings.CutPrefix(path, prefix)
	return ok && (rest == "" || rest[0] == '/')
}

// endpointAt returns the endpoint that serves path. The index has no name.
func (s *Service) endpointAt(path string) (endpoint, bool) {
	base := s.server.Paths.Base
	if !isUnder(path, base) {
		return endpoint{}, false
	}
	for _, e := range s.endpoints.all() {
		if isUnder(path, e.path) {
			return e, true
		}
	}
	return endpoint{path: base}, path == base && base != ""
}

// serveEndpoint passes on a request whose path is under e's.
func (s *Service) serveEndpoint(w http.ResponseWriter, r *http.Request, e endpoint) {
	if mounted := strings.TrimSuffix(actuator+e.name, "/"); mounted != e.path {
		r = r.Clone(r.Context())
		r.URL.Path = mounted + strings.TrimPrefix(r.URL.Path, e.path)
		r.URL.RawPath = mounted + strings.TrimPrefix(r.URL.RawPath, e.path) // ignored unless it spells Path
	}
	s.management.ServeHTTP(w, r)
}

// withManagement puts the management endpoints before work, which serves own.
func (s *Service) withManagement(work, own http.Handler) http.Handler {
	paths, apart := s.server.Paths, s.managementListener != nil
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path := r.URL.Path
		switch e, found := s.endpointAt(path); {
		case !s.app.Edge && (path == "/debug/vars" || path == "/debug/requests" || path == "/debug/events" || strings.HasPrefix(path, "/debug/pprof/")):
			// The libraries behind metrics, traces and the bus server put these on
			// http.DefaultServeMux unasked, and two show the command line.
			s.guard(work).ServeHTTP(w, r)
		case paths.ServerGroups[path] != "":
			s.serveHealthAt(w, r, paths.ServerGroups[path])
		case apart && e.name != "health":
			work.ServeHTTP(w, r)
		case found:
			if s.outranksRoutes(e) || !s.serveIfRouted(w, r, work, own) {
				s.serveEndpoint(w, r, e)
			}
		case paths.Base == actuatorIndex && strings.HasPrefix(path, actuator):
			http.NotFound(w, r)
		case isOldManagementPath(path):
			if !s.serveIfRouted(w, r, work, own) {
				s.management.ServeHTTP(w, r)
			}
		default:
			work.ServeHTTP(w, r)
		}
	})
}

// outranksRoutes reports whether e takes its path from a route of the service's own.
// Under a base path such as /, only those that Spring would serve there do.
func (s *Service) outranksRoutes(e endpoint) bool {
	switch {
	case s.server.Paths.Base == actuatorIndex:
		return true
	case s.managementListener != nil:
		return false
	}
	return e.name == "health" || e.name == "virga" || s.settings.Get().management.Endpoints.Included(e.name)
}

// routeManagement returns what serves a management port.
func (s *Service) routeManagement() http.Handler {
	paths := s.server.Paths
	// The OpenAPI document and the paths of Spring Boot 1 do not move.
	unmoved := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isUnder(r.URL.Path, actuatorIndex) {
			http.NotFound(w, r)
		} else {
			s.management.ServeHTTP(w, r)
		}
	})
	inside := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch e, found := s.endpointAt(r.URL.Path); {
		case paths.ManagementGroups[r.URL.Path] != "":
			s.serveHealthAt(w, r, paths.ManagementGroups[r.URL.Path])
		case found:
			s.serveEndpoint(w, r, e)
		default:
			unmoved(w, r)
		}
	})
	return underContextPath(paths.Context, inside, unmoved)
}

// isOldManagementPath reports whether Spring Boot 1 served management at path.
func isOldManagementPath(path string) bool {
	return path == "/health" || path == "/refresh" || path == "/bus/refresh" || path == "/hystrix.stream"
}
