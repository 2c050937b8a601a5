package service

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/virga/virga/access"
	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/telemetry"
	"github.com/virga/virga/registry"
)

var errNotLoopback = errors.New("management is closed: the service listens beyond loopback and has no credentials")

// Manage serves handler at /actuator/name and below, to those who may manage
// the service. Its requests are cancelled when the service begins to drain.
//
// Where the keys move the endpoint, handler still sees paths under /actuator/name.
func (s *Service) Manage(name string, handler http.Handler) {
	s.manage(name, handler, actuator+name, actuator+name+"/")
}

func (s *Service) manage(name string, handler http.Handler, patterns ...string) {
	serve := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch s.settings.Get().management.Endpoints.Access(name) {
		case springkeys.AccessNone:
			http.NotFound(w, r)
			return
		case springkeys.AccessReadOnly:
			if r.Method != http.MethodGet && r.Method != http.MethodHead {
				w.Header().Set("Allow", "GET, HEAD")
				http.Error(w, "this endpoint is read-only", http.StatusMethodNotAllowed)
				return
			}
		case springkeys.AccessUnrestricted:
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(s.serving, cancel)()
		handler.ServeHTTP(w, r.WithContext(ctx))
	})
	guarded := s.guard(serve)
	if name == "prometheus" {
		guarded = s.openIfAnonymousMetrics(guarded, serve)
	}
	for _, pattern := range patterns {
		s.management.Handle(pattern, guarded)
	}
	s.addEndpoint(name)
}

func (s *Service) addEndpoint(name string) { s.endpoints.add(endpoint{name, s.server.Paths.Of(name)}) }

// openIfAnonymousMetrics passes a request to open, and not to guarded, while anyone may
// read the metrics.
func (s *Service) openIfAnonymousMetrics(guarded, open http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.settings.Get().anonymousMetrics && s.onManagementListener(r) {
			open.ServeHTTP(w, r)
		} else {
			guarded.ServeHTTP(w, r)
		}
	})
}

// oldBusRefresh is the name that busrefresh had before Spring Cloud 2020.
const oldBusRefresh = "bus-refresh"

// mountManagement adds the built-in endpoints, under their present paths and
// those of Spring Boot 1.
func (s *Service) mountManagement(context.Context) error {
	for _, pattern := range []string{"GET /actuator/health", "GET /actuator/health/{group}", "GET /actuator/health/{group}/{part}", "GET /health"} {
		s.management.HandleFunc(pattern, s.serveHealth)
	}
	s.addEndpoint("health")
	s.management.Handle("GET "+actuatorIndex, s.guard(http.HandlerFunc(s.serveIndex)))
	s.manage("info", http.HandlerFunc(s.serveInfo), "GET /actuator/info")
	s.manage("virga", http.HandlerFunc(s.serveState), "GET "+telemetry.Path)
	s.manage("refresh", http.HandlerFunc(s.serveRefresh), "POST /actuator/refresh", "POST /refresh")
	s.manage("serviceregistry", http.HandlerFunc(s.serveStatus), "GET /actuator/serviceregistry", "POST /actuator/serviceregistry")
	s.manage("circuitbreakers", http.HandlerFunc(s.serveBreakers), "GET /actuator/circuitbreakers")
	s.manage("circuitbreakers", http.HandlerFunc(s.forceBreaker), "POST /actuator/circuitbreakers/{name}")
	s.manage("hystrix.stream", s.commands.StreamHandler(), "GET /actuator/hystrix.stream", "GET /hystrix.stream")
	if s.opts.logger == nil { // any other has its own levels
		s.manage("loggers", http.HandlerFunc(s.serveLoggers), "GET /actuator/loggers", "GET /actuator/loggers/{name}")
		s.manage("loggers", http.HandlerFunc(s.setLogLevel), "POST /actuator/loggers/{name}")
	}

	var busRefresh http.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "this service is on no bus: when it started, neither virga.bus.url nor the keys of a bus module were set", http.StatusNotFound)
	})
	if s.bus != nil {
		busRefresh = s.bus.RefreshHandler()
	}
	s.manage("busrefresh", busRefresh, "POST /bus/refresh",
		"POST /actuator/busrefresh", "POST /actuator/busrefresh/{destination...}",
		"POST /actuator/bus-refresh", "POST /actuator/bus-refresh/{destination...}")
	s.addEndpoint(oldBusRefresh)
	return nil
}

// closedToAll reports whether nobody may manage the service. On a listener that
// others can reach, a local address proves nothing: it may be a proxy's.
func (s *Service) closedToAll() bool {
	ln := s.listener
	if s.managementListener != nil {
		ln = s.managementListener
	}
	return s.Access().Password == "" && !tcpAddr(ln).IP.IsLoopback()
}

// onManagementListener reports whether r came in where management is served.
// Where that is a port of its own, the main port gives only bare health.
func (s *Service) onManagementListener(r *http.Request) bool {
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return s.managementListener == nil || local != nil && local.Port == tcpAddr(s.managementListener).Port
}

func (s *Service) managementPolicy() access.Policy {
	policy := s.Access()
	policy.Anonymous = false // opens virga's servers, never management
	return policy
}

func (s *Service) admits(r *http.Request) bool {
	return !s.closedToAll() && s.managementPolicy().Check(r) == nil
}

// guard passes on only the requests of those who may manage the service.
func (s *Service) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !s.onManagementListener(r) {
			http.NotFound(w, r)
			return
		}
		if s.closedToAll() {
			http.Error(w, errNotLoopback.Error(), http.StatusForbidden)
			return
		}
		s.managementPolicy().Protect(next).ServeHTTP(w, r)
	})
}

func (s *Service) serveRefresh(w http.ResponseWriter, r *http.Request) {
	changed, err := s.config.Refresh(r.Context())
	if err == nil {
		writeJSON(w, r, http.StatusOK, append([]string{}, changed...))
		return
	}
	status := http.StatusServiceUnavailable
	if s.config.Status().Refused != nil {
		status = http.StatusUnprocessableEntity
	}
	writeJSON(w, r, status, struct {
		Message string   `json:"message"`
		Changed []string `json:"changed,omitempty"`
	}{err.Error(), changed})
}

// serveStatus reads the status that the service announces, or lets an operator
// take it out of service and put it back.
func (s *Service) serveStatus(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Status string `json:"status"`
	}
	if r.Method != http.MethodPost {
		status, _ := s.checkHealth()
		body.Status = status.String()
		writeJSON(w, r, http.StatusOK, body)
		return
	}
	if json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<10)).Decode(&body) == nil {
		for _, status := range []registry.Status{registry.Up, registry.Down, registry.OutOfService} {
			if strings.EqualFold(body.Status, status.String()) {
				s.chosenStatus.Store(uint32(status))
				s.announceHealth()
				w.WriteHeader(http.StatusNoContent)
				return
			}
		}
	}
	http.Error(w, `want {"status":"UP"}, "DOWN" or "OUT_OF_SERVICE"`, http.StatusBadRequest)
}

// serveInfo answers with the info.* keys, nested, and what Go knows of the build.
func (s *Service) serveInfo(w http.ResponseWriter, r *http.Request) {
	type object = map[string]any
	build := object{"name": s.Name(), "go": runtime.Version()}
	if info, ok := debug.ReadBuildInfo(); ok {
		build["version"] = info.Main.Version
	}
	root := object{"build": build}
	for p := range s.config.Snapshot().All("info") {
		path, node := props.Split(p.Key)[1:], root
		if len(path) == 0 {
			continue
		}
		for _, name := range path[:len(path)-1] {
			child, ok := node[name].(object)
			if !ok {
				child = object{}
				node[name] = child
			}
			node = child
		}
		node[path[len(path)-1]] = p.Masked()
	}
	writeJSON(w, r, http.StatusOK, root)
}
