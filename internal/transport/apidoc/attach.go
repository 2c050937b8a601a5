// Package apidoc carries the OpenAPI documents of generated handlers from their
// ServeMux to the service that serves them, and merges them.
package apidoc

import (
	"net/http"
	"net/url"
	"strconv"
)

// host can be no real host's name (RFC 2606). A ServeMux cannot list its routes, so
// the documents are handlers at the paths /0, /1 and so on of this host.
const host = "openapi.invalid"

type attached string

func (attached) ServeHTTP(w http.ResponseWriter, r *http.Request) { http.NotFound(w, r) }

// Attach adds a document to mux.
func Attach(mux *http.ServeMux, document string) {
	mux.Handle(host+"/"+strconv.Itoa(len(own(mux))), attached(document))
}

// Attached returns the documents of handler, if it is a ServeMux, and of the ServeMux
// to which it leaves all other paths.
func Attached(handler http.Handler) []string {
	mux, ok := handler.(*http.ServeMux)
	if !ok {
		return nil
	}
	return append(own(mux), Attached(find(mux, "/none"))...)
}

func own(mux *http.ServeMux) (documents []string) {
	for {
		document, ok := find(mux, "/"+strconv.Itoa(len(documents))).(attached)
		if !ok {
			return documents
		}
		documents = append(documents, string(document))
	}
}

func find(mux *http.ServeMux, path string) http.Handler {
	handler, _ := mux.Handler(&http.Request{Method: http.MethodGet, Host: host, URL: &url.URL{Path: path}})
	return handler
}
