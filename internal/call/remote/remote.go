// Package remote is the contract between package client and a protocol other than
// HTTP. The client runs the command, the retry loop and the hooks. The protocol makes
// each attempt, and describes its result in HTTP's terms, so that both are judged alike.
package remote

import (
	"context"
	"crypto/tls"
	"net/http"
	"time"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/transport/tlsfiles"
	"github.com/virga/virga/registry"
)

// A Spec names a method of a service.
type Spec struct {
	Service string
	// Servers, if set, lists the instances in place of the service's own, with commas between.
	Servers string
	// Command names the method's circuit, and Path its route.
	Command, Path string
}

// A Procedure calls one method. It is safe for concurrent use.
type Procedure interface {
	// Call returns the answer of the last attempt, which is nil if the call failed or its
	// fallback ran. For a stream, release must be called when that has ended.
	Call(ctx context.Context, c Call) (answer Answer, release func(), err error)
}

// A Call is one request to a Procedure.
type Call struct {
	Protocol Protocol
	// Header belongs to the call from then on. It may be nil.
	Header http.Header
	// Idempotent means that the request may be applied twice.
	Idempotent bool
	// Stream means that an attempt succeeds once it is open, and goes on using its context.
	Stream bool
	// Fallback may be nil.
	Fallback func(ctx context.Context, cause error) error
}

// A Protocol makes the attempts of one call. Its methods may run concurrently, and
// after the call has returned.
type Protocol interface {
	// Send makes an attempt. It must return when ctx ends.
	Send(ctx context.Context, to Destination, header http.Header, deadline time.Time) Result
	// Probe reports whether the instance responds before ctx ends, without running a handler.
	Probe(ctx context.Context, to Destination) bool
}

// A Destination is an instance, and how to connect to it.
type Destination struct {
	Instance registry.Instance
	// Secure means that the settings ask for TLS, whatever the instance offers.
	Secure bool
	TLS    *tls.Config
	// TLSFiles, if not nil, adds certificates and authorities to TLS.
	TLSFiles                    *tlsfiles.Files
	ConnectTimeout, IdleTimeout time.Duration
}

// A Result is how an attempt ended. It has either Answer and Status, or Err.
type Result struct {
	Answer  Answer
	Status  int
	Refusal httpapi.Refusal
	// Err is as from an HTTP transport; see package outbound.
	Err error
	// Sent is false only if the instance cannot have started work on the request.
	Sent bool
}

// An Answer is an instance's response.
type Answer interface {
	// Err returns an error that holds an [*httpapi.Error], unless the status is 200.
	Err() error
}
