package httpapi

import (
	"net/http"

	"github.com/virga/virga/internal/transport/apidoc"
)

// Describe attaches an OpenAPI document to mux, as a generated Mount function does.
// A service that serves mux merges its documents and serves them at /v3/api-docs.
// mux itself shows the document to nobody.
func Describe(mux *http.ServeMux, document string) { apidoc.Attach(mux, document) }
