package rpc

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/virga/virga/client"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/transport/grpcwire"
)

// A callError is the error of a call, with its gRPC status.
type callError struct {
	error
	status *status.Status
	// answered means that the status is the instance's, and not made up by the client.
	answered bool
}

func (e *callError) Unwrap() error              { return e.error }
func (e *callError) GRPCStatus() *status.Status { return e.status }

// withStatus gives the client's error a status: the fallback's, the instance's, or else
// one that says why there was no answer.
func withStatus(err error) error {
	if failed, ok := errors.AsType[*client.Error](err); ok && failed.Fallback != nil {
		if s, ok := status.FromError(failed.Fallback); ok {
			return &callError{err, s, true}
		}
	}
	if a, ok := errors.AsType[*attempt](err); ok {
		return &callError{err, a.status, true}
	}
	code := codes.Unavailable
	switch s, ok := status.FromError(err); {
	case errors.Is(err, context.DeadlineExceeded):
		code = codes.DeadlineExceeded
	case errors.Is(err, context.Canceled):
		code = codes.Canceled
	case ok:
		code = s.Code()
	}
	return &callError{err, status.New(code, err.Error()), false}
}

// A statusError has a gRPC status.
type statusError interface {
	error
	GRPCStatus() *status.Status
}

// publicStatus returns what the caller is told of a handler's error. As over HTTP, the
// text of an error is sent only if it was written for the caller.
func publicStatus(ctx context.Context, err error) *status.Status {
	if failed, ok := errors.AsType[*callError](err); ok && !failed.answered {
		return bareStatus(failed.status.Code()) // its text has the addresses of instances
	}
	if public, ok := errors.AsType[statusError](err); ok && public.GRPCStatus() != nil {
		return public.GRPCStatus()
	}
	public := httpapi.PublicError(ctx, err)
	return status.New(codes.Code(grpcwire.Code(public.Status)), cmp.Or(public.Message, public.Code, http.StatusText(public.Status)))
}

func bareStatus(code codes.Code) *status.Status { return status.New(code, code.String()) }
