// Package denial has the errors with which gateways, HTTP services and gRPC
// services refuse a request for its credentials. Their codes are public.
package denial

import (
	"net/http"

	"github.com/virga/virga/httpapi"
)

// The errors. Wrap one with the cause, which is logged and not sent.
var (
	ErrUnauthorized = httpapi.NewError(http.StatusUnauthorized, "unauthorized", "valid credentials are required")
	ErrForbidden    = httpapi.NewError(http.StatusForbidden, "forbidden", "the credentials do not allow this request")
	ErrUnverifiable = httpapi.NewError(http.StatusServiceUnavailable, "auth_unavailable", "credentials cannot be verified now")
)
