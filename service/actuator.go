package service

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"

	"github.com/virga/virga/internal/spring/springkeys"
)

// The media types of Spring Boot's actuator. Spring Boot Admin takes plain JSON
// for the format of Spring Boot 1.
const (
	actuatorV2 = "application/vnd.spring-boot.actuator.v2+json"
	actuatorV3 = "application/vnd.spring-boot.actuator.v3+json"
)

// mediaType returns the latest of the actuator's media types that r names, or
// else plain JSON.
func mediaType(r *http.Request) string {
	accept := strings.Join(r.Header.Values("Accept"), ",")
	for _, name := range []string{actuatorV3, actuatorV2} {
		if strings.Contains(accept, name) {
			return name
		}
	}
	return "application/json"
}

func writeJSON[T any](w http.ResponseWriter, r *http.Request, status int, body T) {
	w.Header().Set("Content-Type", mediaType(r))
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the caller has left
}

// serveIndex answers the base path with a link to each endpoint that is served.
func (s *Service) serveIndex(w http.ResponseWriter, r *http.Request) {
	endpoints := s.settings.Get().management.Endpoints
	if !endpoints.Index {
		http.NotFound(w, r)
		return
	}
	self := url.URL{Scheme: "http", Host: r.Host, Path: s.server.Paths.Base}
	if r.TLS != nil {
		self.Scheme = "https"
	}
	if sent, err := url.ParseRequestURI(r.RequestURI); err == nil {
		self.Path = sent.Path // r.URL has lost the context path
	}
	type link struct {
		Href      string `json:"href"`
		Templated bool   `json:"templated"`
	}
	links := map[string]link{"self": {Href: self.String()}}
	for _, e := range s.endpoints.all() {
		if endpoints.Access(e.name) != springkeys.AccessNone && e.name != oldBusRefresh && (e.name != "busrefresh" || s.bus != nil) {
			links[e.name] = link{Href: self.JoinPath(strings.TrimPrefix(e.path, s.server.Paths.Base)).String()}
		}
	}
	if health, ok := links["health"]; ok {
		links["health-path"] = link{Href: health.Href + "/{*path}", Templated: true}
	}
	if loggers, ok := links["loggers"]; ok {
		links["loggers-name"] = link{Href: loggers.Href + "/{name}", Templated: true}
	}
	writeJSON(w, r, http.StatusOK, map[string]map[string]link{"_links": links})
}
