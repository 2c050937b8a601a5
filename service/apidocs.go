package service

import (
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"strings"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/transport/apidoc"
)

// errorFormat returns nil for the default format.
func (s *Service) errorFormat() httpapi.ErrorFormat {
	if s.app.ErrorFormat == nil && s.server.ProblemDetails {
		return httpapi.ProblemDetails
	}
	return s.app.ErrorFormat
}

// withAPIDocs puts the OpenAPI document of own before work, which serves own. It adds
// nothing if own has no generated handlers, or has a route for the document's path.
func (s *Service) withAPIDocs(work, own http.Handler) http.Handler {
	c, documents := s.server.APIDocs, apidoc.Attached(own)
	if len(documents) == 0 || c.Enabled != nil && !*c.Enabled {
		return work
	}
	probe := &http.Request{Method: http.MethodGet, URL: &url.URL{Path: c.Path}}
	if _, pattern := own.(*http.ServeMux).Handler(probe); strings.HasSuffix(pattern, c.Path) {
		return work
	}
	var docs http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		document, err := s.mergeAPIDocs(r, documents)
		if err != nil {
			httpapi.WriteError(w, r, err)
			return
		}
		writeJSON(w, r, http.StatusOK, document)
	})
	if s.managementListener != nil {
		s.management.Handle("GET "+c.Path, s.guard(docs))
	}
	if c.Enabled == nil {
		docs = s.guard(docs)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == c.Path && (r.Method == http.MethodGet || r.Method == http.MethodHead) {
			docs.ServeHTTP(w, r)
		} else {
			work.ServeHTTP(w, r)
		}
	})
}

// mergeAPIDocs adds to the generated documents what only the running service knows.
func (s *Service) mergeAPIDocs(r *http.Request, documents []string) (*apidoc.Document, error) {
	merged := apidoc.New(s.Name())
	for _, document := range documents {
		if err := merged.Add(document); err != nil {
			return nil, fmt.Errorf("merging the OpenAPI documents: %w", err)
		}
	}
	if s.server.ContextPath != "" {
		merged.Servers = []apidoc.Server{{URL: s.server.ContextPath}}
	}
	for range s.config.Snapshot().All("spring.security.oauth2.resourceserver") {
		merged.RequireBearer()
	}
	if format := s.errorFormat(); format != nil {
		members := ""
		if reflect.ValueOf(format).Pointer() == reflect.ValueOf(httpapi.ProblemDetails).Pointer() {
			members = apidoc.ProblemMembers
		}
		mediaType, _ := format(r, httpapi.NewError(http.StatusInternalServerError, "", ""))
		merged.SetErrors(mediaType, members)
	}
	return merged, nil
}
