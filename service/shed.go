package service

import "net/http"

// shedding puts next behind the load shedder, while virga.shed.enabled is set.
// Management never gets this far, except that /health is first tried on the
// service's own handler.
func (s *Service) shedding(next http.Handler) http.Handler {
	guarded := s.shedder.Wrap(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.settings.Get().shed && !isOldManagementPath(r.URL.Path) {
			guarded.ServeHTTP(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}
