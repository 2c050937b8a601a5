// Package hosting is what a service offers to a server of another protocol than
// HTTP. Package service provides a [Host], and package rpc uses it.
package hosting

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
)

// A Host is a service. Listen, Divert and Advertise must be called before it runs.
type Host interface {
	// Listen binds a further port, which the service closes. portKey is for errors.
	Listen(address string, port int, portKey string) (net.Listener, error)
	// TLS returns the configuration of the service's own listener, or nil.
	TLS() *tls.Config
	// RegisteredPort returns the port at which others are told to reach that listener.
	RegisteredPort() int
	// Divert offers take each HTTP/2 request to the service's own listener, before
	// anything else sees it. That includes the preface of a connection without TLS,
	// as a request with the method PRI. take reports whether it has handled it.
	Divert(take func(http.ResponseWriter, *http.Request) bool)
	// Advertise adds to the metadata that the service registers. A value in the
	// configuration takes precedence.
	Advertise(key, value string)
	// Healthy reports whether the service's health is UP.
	Healthy() bool
	// Serve gives a request what one over HTTP gets: metrics, the trace, baggage, a
	// request scope, load shedding unless it is a stream, and a part in deciding when
	// to stop. It calls either Handle or Refuse.
	Serve(ctx context.Context, route string, stream bool, r Request)
}

// A Request is one call to a hosted server.
type Request interface {
	// Values returns those of one header, whose name is in lower case, or nil.
	Values(name string) []string
	// Header returns a copy of its headers.
	Header() http.Header
	// Foreign reports whether it came from any client but virga's.
	Foreign() bool
	// Handle does its work, and returns the HTTP equivalent of its status.
	Handle(ctx context.Context) (status int)
	// Refuse answers in place of Handle, given the load shedder's error.
	Refuse(ctx context.Context, cause error) (status int)
}
