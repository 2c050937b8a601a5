package service

import (
	"net/http"
	"slices"
	"strings"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/transport/response"
	"github.com/virga/virga/observe"
	"github.com/virga/virga/resilience"
)

// route returns what serves the main listener: management, and around the
// service's own handler the caller's deadline, the request scope, load
// shedding and middleware.
func (s *Service) route(own http.Handler) http.Handler {
	// The server recovers too, but here the log has the route and the trace.
	inner := recoverPanics(own)
	if !s.app.Edge {
		inner = finishRequests(recoverPanics(answerUnrouted(own)))
	}
	for _, wrap := range slices.Backward(s.extensions.last) {
		inner = recoverPanics(wrap(inner, own))
	}
	for _, wrap := range slices.Backward(s.extensions.middleware) {
		inner = recoverPanics(wrap(inner))
	}
	inner = s.withBaggage(inner)
	inner = s.limitBodies(s.shedding(inner))
	if s.app.Edge {
		inner = returnTraceID(inner)
	} else {
		inner = scoped(httpapi.Deadline(inner))
	}
	observed := s.observer.Handler(inner)
	work := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.traffic.arrive(w, r)
		if response.Wrap(w, r).Trying() { // most likely a probe, which is no 404
			inner.ServeHTTP(w, r)
		} else {
			observed.ServeHTTP(w, r)
		}
	})
	root := s.withManagement(s.withAPIDocs(work, own), own)
	if s.server.ContextPath != "" {
		// Management also answers outside the context path, where registries and
		// probes look for it by default.
		root = underContextPath(s.server.ContextPath, root, s.withManagement(http.NotFoundHandler(), nil))
	}
	if s.app.Edge {
		return root // a gateway passes the path on as it is
	}
	return withoutSessionID(root)
}

// finishRequests records the route and removes uploaded files. next may set both
// in a copy of the request, which the server does not see.
func finishRequests(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			observe.SetRoute(w, r.Pattern)
			if r.MultipartForm != nil {
				_ = r.MultipartForm.RemoveAll() // the handler may have moved the files
			}
		}()
		next.ServeHTTP(w, r)
	})
}

// scoped gives each request a scope. No other handler has the request yet, so it
// need not be copied.
func scoped(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		*r = *r.WithContext(resilience.WithRequestScope(r.Context()))
		next.ServeHTTP(w, r)
	})
}

// serveIfRouted lets work serve r if own has a route for it, and reports
// whether it did. A ServeMux can be asked; any other handler has to be tried.
func (s *Service) serveIfRouted(w http.ResponseWriter, r *http.Request, work, own http.Handler) bool {
	if mux, ok := own.(*http.ServeMux); ok {
		_, pattern := mux.Handler(r)
		if pattern == "" {
			return false
		}
		if !strings.HasSuffix(pattern, "/") {
			work.ServeHTTP(w, r)
			return true
		}
	}
	// A 404 in JSON may be an API's own "no such thing", which must not lead to a
	// refresh. But echo and a gateway say "no such route" in JSON too, so the
	// endpoints that only read do not make that distinction.
	anyType := s.app.Edge || r.Method == http.MethodGet || r.Method == http.MethodHead
	return response.Wrap(w, r).Try(work, r, func(status int) bool {
		return (status == http.StatusNotFound || status == http.StatusMethodNotAllowed) &&
			(anyType || !strings.Contains(w.Header().Get("Content-Type"), "json"))
	})
}
