package service

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/transport/response"
)

// underContextPath serves inside under the context path, and outside elsewhere.
// The redirects of inside stay under the context path.
func underContextPath(contextPath string, inside, outside http.Handler) http.Handler {
	inside = http.StripPrefix(contextPath, inside)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isUnder(r.URL.Path, contextPath) {
			outside.ServeHTTP(w, r)
			return
		}
		if r.URL.Path == contextPath {
			r = r.Clone(r.Context())
			r.URL.Path, r.URL.RawPath = contextPath+"/", ""
		}
		wrapped := response.Wrap(w, r)
		wrapped.SetContextPath(contextPath)
		inside.ServeHTTP(wrapped, r)
	})
}

// withoutSessionID removes the session id that a servlet container adds to the
// end of a path for a client without cookies.
func withoutSessionID(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		const parameter = ";jsessionid="
		if strings.Contains(r.URL.Path, parameter) {
			// An escaped semicolon is part of a path variable.
			escaped, id, ok := strings.Cut(r.URL.EscapedPath(), parameter)
			if ok && !strings.Contains(id, "/") {
				r = r.Clone(r.Context())
				r.URL.Path, _ = url.PathUnescape(escaped) // EscapedPath is always valid
				r.URL.RawPath = escaped
			}
		}
		next.ServeHTTP(w, r)
	})
}

// answerUnrouted answers as Spring does where own has no route: with the allowed
// methods for OPTIONS, and for a ServeMux with errors in JSON.
func answerUnrouted(own http.Handler) http.Handler {
	mux, isMux := own.(*http.ServeMux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		missing := false
		if isMux {
			_, pattern := mux.Handler(r)
			missing = pattern == ""
		}
		if missing || r.Method == http.MethodOptions {
			w = &unrouted{ResponseWriter: w, r: r, missing: missing}
		}
		own.ServeHTTP(w, r)
	})
}

// unrouted replaces a router's 404 and 405.
type unrouted struct {
	http.ResponseWriter
	r        *http.Request
	missing  bool // a ServeMux has no route for r
	replaced bool
}

func (w *unrouted) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *unrouted) WriteHeader(status int) {
	switch allowed := w.Header().Values("Allow"); {
	case status == http.StatusMethodNotAllowed && w.r.Method == http.MethodOptions && allowed != nil:
		w.replaced = true
		w.Header().Set("Allow", strings.Join(allowed, ", ")+", OPTIONS")
		w.Header().Del("Content-Type")
		w.Header().Del("Content-Length")
		w.ResponseWriter.WriteHeader(http.StatusOK)
	case w.missing && status >= http.StatusBadRequest:
		w.replaced = true
		httpapi.WriteError(w.ResponseWriter, w.r, httpapi.NewError(status, "", ""))
	default:
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w *unrouted) Write(p []byte) (int, error) {
	if w.replaced {
		return len(p), nil
	}
	return w.ResponseWriter.Write(p)
}
