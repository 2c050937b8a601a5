package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/virga/virga/auth"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/transport/denial"
	"github.com/virga/virga/internal/transport/grpcwire"
	"github.com/virga/virga/shed"
)

// A request is one call to a registered method, as a [hosting.Request].
type request struct {
	server *Server
	name   string
	ctx    context.Context // as it arrived
	impl   any

	// It has either these,
	unary       grpc.MethodHandler
	decode      func(any) error
	interceptor grpc.UnaryServerInterceptor
	// or these.
	streaming grpc.StreamHandler
	stream    grpc.ServerStream

	reply any
	err   error
}

func (r *request) Values(name string) []string { return metadata.ValueFromIncomingContext(r.ctx, name) }

func (r *request) Header() http.Header {
	md, _ := metadata.FromIncomingContext(r.ctx)
	return toHeader(md)
}

func (r *request) Foreign() bool {
	agent := r.Values("user-agent")
	// A gateway passes its client's user agent on, and adds the header.
	return (len(agent) == 0 || !strings.HasPrefix(agent[0], userAgent)) && r.Values("x-request-timeout-ms") == nil
}

func (r *request) Handle(ctx context.Context) (httpStatus int) {
	defer func() {
		if value := recover(); value != nil {
			httpStatus = r.end(ctx, fmt.Errorf("panic: %v\n%s", value, debug.Stack()))
		}
	}()
	var err error
	if faults := r.server.faults; faults == nil {
		err = r.run(ctx)
	} else if injected := faults.Do(ctx, func() { err = r.run(ctx) }); injected != nil {
		err = injected
	}
	return r.end(ctx, err)
}

func (r *request) run(ctx context.Context) error {
	ctx, err := r.authenticate(ctx)
	switch {
	case err != nil:
	case r.unary != nil:
		r.reply, err = r.unary(r.impl, ctx, r.decode, r.interceptor)
	default:
		err = r.streaming(r.impl, serverStream{r.stream, ctx})
	}
	return err
}

// A serverStream is a stream with another context.
type serverStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s serverStream) Context() context.Context { return s.ctx }

// authenticate returns ctx with the caller. As over HTTP, an invalid token is refused even
// for a public method.
func (r *request) authenticate(ctx context.Context) (context.Context, error) {
	if r.server.tokens == nil {
		return ctx, nil
	}
	verifier := r.server.tokens.Verifier()
	if verifier == nil {
		return ctx, nil
	}
	switch id, err := verifier.Verify(ctx, r.Values("authorization")); {
	case err == nil:
		return auth.WithCaller(ctx, id), nil
	case errors.Is(err, auth.ErrNoCredentials) && r.server.public[r.name]:
		return ctx, nil
	case errors.Is(err, auth.ErrUnavailable):
		return ctx, cmp.Or[error](ctx.Err(), denial.ErrUnverifiable.Wrap(err))
	default:
		return ctx, denial.ErrUnauthorized.Wrap(err)
	}
}

// end logs err and makes it the call's status. It returns the HTTP equivalent.
func (r *request) end(ctx context.Context, err error) int {
	if err == nil {
		return http.StatusOK
	}
	public := publicStatus(ctx, err)
	r.err = public.Err()
	httpStatus, level := grpcwire.HTTPStatus(uint32(public.Code())), slog.LevelDebug
	if httpStatus >= http.StatusInternalServerError {
		level = slog.LevelError
	}
	r.server.log.LogAttrs(ctx, level, "request failed",
		slog.String("route", r.name), slog.String("code", public.Code().String()), slog.Any("error", err))
	return httpStatus
}

func (r *request) Refuse(ctx context.Context, cause error) int {
	code, reason := codes.DeadlineExceeded, httpapi.Expired
	if errors.Is(cause, shed.ErrOverloaded) {
		code, reason = codes.Unavailable, httpapi.Overloaded
	}
	_ = grpc.SetTrailer(ctx, metadata.Pairs(refusedTrailer, string(reason))) // it fails only if the caller has left
	r.err = status.Error(code, "the request was not started: "+string(reason))
	return grpcwire.HTTPStatus(uint32(code))
}
