package rpc

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/virga/virga/access"
	"github.com/virga/virga/internal/spring/springkeys"
)

// registerStandard adds health and reflection. Like the management endpoints, they are
// neither shed, measured nor intercepted, and need no token.
func (s *Server) registerStandard(c springkeys.GRPCServer) {
	draining := make(chan struct{})
	s.svc.OnDrain(func() { close(draining) })
	if c.Health {
		s.registerUnintercepted(healthpb.Health_ServiceDesc, &health{server: s, draining: draining})
	}
	if c.Reflection {
		reflection.Register(managed{s, draining})
	}
}

func (s *Server) registerUnintercepted(desc grpc.ServiceDesc, impl any) {
	desc.Methods = slices.Clone(desc.Methods)
	for i, m := range desc.Methods {
		desc.Methods[i].Handler = func(impl any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
			return m.Handler(impl, ctx, decode, nil)
		}
	}
	for _, m := range desc.Streams {
		s.standard["/"+desc.ServiceName+"/"+m.StreamName] = m.Handler
	}
	s.register(&desc, impl)
}

var errStopping = status.Error(codes.Unavailable, "the server is stopping")

// watchInterval is how often a Watch looks for a change.
const watchInterval = 250 * time.Millisecond

// health is grpc.health.v1. The server, named "", and each of its services have the health
// of the instance.
type health struct {
	healthpb.UnimplementedHealthServer
	server   *Server
	draining chan struct{}
}

func (h *health) status(name string) healthpb.HealthCheckResponse_ServingStatus {
	if _, known := h.server.native.GetServiceInfo()[name]; !known && name != "" {
		return healthpb.HealthCheckResponse_SERVICE_UNKNOWN
	}
	if h.server.host.Healthy() {
		return healthpb.HealthCheckResponse_SERVING
	}
	return healthpb.HealthCheckResponse_NOT_SERVING
}

func (h *health) Check(_ context.Context, req *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	current := h.status(req.GetService())
	if current == healthpb.HealthCheckResponse_SERVICE_UNKNOWN {
		return nil, status.Error(codes.NotFound, "unknown service")
	}
	return &healthpb.HealthCheckResponse{Status: current}, nil
}

func (h *health) Watch(req *healthpb.HealthCheckRequest, stream healthpb.Health_WatchServer) error {
	tick := time.NewTicker(watchInterval)
	defer tick.Stop()
	var sent healthpb.HealthCheckResponse_ServingStatus
	for draining := false; ; {
		if current := h.status(req.GetService()); current != sent {
			if err := stream.Send(&healthpb.HealthCheckResponse{Status: current}); err != nil {
				return err
			}
			sent = current
		}
		if draining {
			return errStopping
		}
		select {
		case <-tick.C:
		case <-h.draining:
			draining = true
		case <-stream.Context().Done():
			return status.FromContextError(stream.Context().Err()).Err()
		}
	}
}

// managed registers streaming services under the access rule of management.
type managed struct {
	server   *Server
	draining <-chan struct{}
}

func (m managed) GetServiceInfo() map[string]grpc.ServiceInfo {
	return m.server.native.GetServiceInfo()
}

func (m managed) RegisterService(desc *grpc.ServiceDesc, impl any) {
	guarded := *desc
	guarded.Streams = slices.Clone(desc.Streams)
	for i, method := range desc.Streams {
		guarded.Streams[i].Handler = func(impl any, stream grpc.ServerStream) error {
			switch err := m.server.svc.Access().Check(asHTTP(stream.Context())); {
			case errors.Is(err, access.ErrCredentials):
				return status.Error(codes.Unauthenticated, err.Error())
			case err != nil:
				return status.Error(codes.PermissionDenied, err.Error())
			}
			return method.Handler(impl, drainingStream{stream, m.draining})
		}
	}
	m.server.registerUnintercepted(guarded, impl)
}

// A drainingStream stops waiting for a message when the server is stopping. A tool may
// keep its stream open for as long as it runs.
type drainingStream struct {
	grpc.ServerStream
	draining <-chan struct{}
}

func (s drainingStream) RecvMsg(m any) error {
	received := make(chan error, 1)
	go func() { received <- s.ServerStream.RecvMsg(m) }() // it ends with the stream
	select {
	case err := <-received:
		return err
	case <-s.draining:
		return errStopping
	}
}

// asHTTP returns what an access policy needs to know of a call.
func asHTTP(ctx context.Context) *http.Request {
	md, _ := metadata.FromIncomingContext(ctx)
	r := &http.Request{Method: http.MethodPost, Header: toHeader(md)}
	r.Host = r.Header.Get(":authority")
	if p, ok := peer.FromContext(ctx); ok && p.Addr != nil {
		r.RemoteAddr = p.Addr.String()
	}
	return r
}
