package service

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/spring/springkeys"
)

// limitBodies answers 413 to a request whose stated length is over its limit. A
// body of unknown length fails with [http.MaxBytesError] when it passes the limit.
func (s *Service) limitBodies(next http.Handler) http.Handler {
	limits := s.server.MaxBodyBytes
	if limits == (springkeys.BodyLimits{}) {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var limit int64
		switch kind := strings.ToLower(r.Header.Get("Content-Type")); {
		case strings.HasPrefix(kind, "multipart/"):
			limit = limits.Multipart
		case strings.HasPrefix(kind, "application/x-www-form-urlencoded"):
			limit = limits.Form
		}
		if limit == 0 || limits.Any > 0 && limits.Any < limit {
			limit = limits.Any
		}
		if limit > 0 && r.ContentLength > limit {
			s.beforeRefusal(w, r)
			httpapi.WriteError(w, r, httpapi.NewError(http.StatusRequestEntityTooLarge, "body_too_large", fmt.Sprintf("the body is over the limit of %d bytes", limit)))
			return
		}
		if limit > 0 && r.ContentLength < 0 {
			r.Body = http.MaxBytesReader(w, r.Body, limit)
		}
		next.ServeHTTP(w, r)
	})
}
