// Package httpapi is the serving half of a call: typed handlers on go-kit
// endpoints, errors that keep their status and code across the wire, and the
// header by which a caller's deadline travels.
//
// The handlers that "virga gen" writes are built from [Handle] and [Params],
// and both are meant to be used by hand as well. [Deadline] and [WriteError]
// work with any [net/http.Handler].
package httpapi
