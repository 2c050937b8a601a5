package service

import "net/http"

// withBaggage has the named headers of each request follow it into the log and its calls.
func (s *Service) withBaggage(next http.Handler) http.Handler {
	if s.app.Edge {
		return s.baggage.ProxyHandler(next)
	}
	return s.baggage.Handler(next)
}
