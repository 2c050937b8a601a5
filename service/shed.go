package service

import (
	"net/http"

	"github.com/virga/virga/internal/transport/response"
)

// shedding puts next behind the load shedder, while virga.shed.enabled is set.
// Management never gets this far, except that a path such as /health is first tried on the
// service's own handler.
func (s *Service) shedding(next http.Handler) http.Handler {
	guarded := s.shedder.Wrap(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.settings.Get().shed && !isOldManagementPath(r.URL.Path) && !response.Wrap(w, r).Trying() {
			guarded.ServeHTTP(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

// A corsHandler is a handler, such as a gateway, that has a CORS policy.
type corsHandler interface {
	AddCORSHeaders(http.ResponseWriter, *http.Request)
}

// beforeRefusal lets a web page read a refusal that the handler never sees.
func (s *Service) beforeRefusal(w http.ResponseWriter, r *http.Request) {
	if s.cors != nil {
		s.cors.AddCORSHeaders(w, r)
	}
}
