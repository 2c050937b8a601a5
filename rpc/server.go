package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/virga/virga/auth"
	"github.com/virga/virga/internal/platform/faults"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/telemetry/series"
	"github.com/virga/virga/internal/transport/hosting"
	"github.com/virga/virga/service"
)

// handshakeTimeout limits a new connection, since grpc-go does not stop until each has
// finished its handshake.
const handshakeTimeout = 5 * time.Second

// A Server serves gRPC for a service, which starts and stops it. Pass it to the generated
// functions that register a server. Its methods must be called before the service runs.
type Server struct {
	svc  *service.Service
	host hosting.Host
	log  *slog.Logger
	addr string

	// native has connections of its own. shared, unless nil, takes the calls that arrive on
	// those of the HTTP server. They are apart because a graceful stop would cut the latter off.
	native, shared *grpc.Server

	tokens tokenChecker     // nil without the module resourceserver
	faults *faults.Injector // nil outside tests
	public map[string]bool

	// These hold the streaming methods by their full names.
	streams  map[string]bool
	standard map[string]grpc.StreamHandler
}

// A tokenChecker is the module resourceserver.
type tokenChecker interface {
	// Verifier returns nil while no tokens are required.
	Verifier() *auth.Verifier
}

// NewServer returns the service's gRPC server. It shares the service's port, unless
// spring.grpc.server.port gives it another. Call it once, from the app's Build.
//
// Interceptors in opts run after load shedding and the check of the token, and not for health
// or reflection. Those for streams must come from [grpc.ChainStreamInterceptor]. TLS comes
// from the configuration. The middleware of [service.Service.Use] is for HTTP, and does not run.
func NewServer(svc *service.Service, opts ...grpc.ServerOption) (*Server, error) {
	m, err := moduleOf(svc)
	if err != nil {
		return nil, err
	}
	if m.hasServer.Swap(true) {
		return nil, errors.New("rpc: the service already has a server")
	}
	s := &Server{
		svc: svc, host: m.host, log: svc.NamedLogger("virga.rpc"), public: map[string]bool{},
		streams: map[string]bool{}, standard: map[string]grpc.StreamHandler{},
	}
	s.tokens, _ = service.Provided[tokenChecker](svc)
	s.faults, _ = service.Provided[*faults.Injector](svc)

	c := m.config.Server
	opts = slices.Concat(serverOptions(c), []grpc.ServerOption{grpc.StreamInterceptor(s.guardStream)}, opts)
	if err := checkOptions(opts); err != nil {
		return nil, err
	}
	switch {
	case !c.Enabled:
		s.native = grpc.NewServer(opts...)
		svc.OnClose(s.native.Stop)
	case c.Port == nil:
		s.shareListener(opts)
	default:
		if err := s.listen(c, opts); err != nil {
			return nil, fmt.Errorf("rpc: %w", err)
		}
	}
	s.registerStandard(c)
	return s, nil
}

func serverOptions(c springkeys.GRPCServer) []grpc.ServerOption {
	opts := []grpc.ServerOption{
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.StaticStreamWindowSize(streamWindow), grpc.StaticConnWindowSize(connWindow),
		grpc.MaxHeaderListSize(uint32(cmp.Or(c.MaxMetadataBytes, 64<<10))),
		grpc.KeepaliveParams(keepalive.ServerParameters{
			Time: c.KeepAliveTime, Timeout: c.KeepAliveTimeout,
			MaxConnectionIdle: c.MaxIdle, MaxConnectionAge: c.MaxAge, MaxConnectionAgeGrace: c.MaxAgeGrace,
		}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: c.PermitTime, PermitWithoutStream: c.PermitWithoutCalls}),
	}
	if c.MaxMessageBytes > 0 {
		opts = append(opts, grpc.MaxRecvMsgSize(c.MaxMessageBytes))
	}
	return opts
}

// checkOptions turns the panic with which grpc-go refuses a second interceptor into an error.
func checkOptions(opts []grpc.ServerOption) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("rpc: use grpc.ChainStreamInterceptor and grpc.ChainUnaryInterceptor: %v", value)
		}
	}()
	grpc.NewServer(opts...).Stop()
	return nil
}

// newNative returns a server that reuses goroutines, whose stacks have already grown. A
// call that finds them all busy gets a new one.
func newNative(opts []grpc.ServerOption) *grpc.Server {
	workers := grpc.NumStreamWorkers(uint32(16 * runtime.GOMAXPROCS(0)))
	return grpc.NewServer(append([]grpc.ServerOption{workers}, opts...)...)
}

// Addr returns the host:port on which gRPC is served, or "" if it is turned off.
func (s *Server) Addr() string { return s.addr }

// Public marks methods as needing no token, as [auth.Public] does a route. Their names are
// such as "/shop.Stock/Get", for which generated code has constants.
func (s *Server) Public(methods ...string) {
	for _, name := range methods {
		s.public[name] = true
	}
}

// RegisterService implements [grpc.ServiceRegistrar].
func (s *Server) RegisterService(desc *grpc.ServiceDesc, impl any) {
	guarded := *desc
	guarded.Methods = slices.Clone(desc.Methods)
	for i, m := range desc.Methods {
		name := "/" + desc.ServiceName + "/" + m.MethodName
		guarded.Methods[i].Handler = func(impl any, ctx context.Context, decode func(any) error, next grpc.UnaryServerInterceptor) (any, error) {
			r := &request{server: s, name: name, ctx: ctx, impl: impl, unary: m.Handler, decode: decode, interceptor: next}
			s.host.Serve(ctx, name, false, r)
			return r.reply, r.err
		}
	}
	for _, m := range desc.Streams {
		s.streams["/"+desc.ServiceName+"/"+m.StreamName] = true
	}
	s.register(&guarded, impl)
}

// guardStream is the first interceptor of every stream. Unlike those of a unary call, the
// others run outside the method's handler.
func (s *Server) guardStream(impl any, stream grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
	name := info.FullMethod
	if handler := s.standard[name]; handler != nil {
		return handler(impl, stream)
	}
	r := &request{server: s, name: name, ctx: stream.Context(), impl: impl, streaming: next, stream: stream}
	if !s.streams[name] {
		name = series.Unknown // the client chose it, and a grpc.UnknownServiceHandler takes it
	}
	s.host.Serve(r.ctx, name, true, r)
	return r.err
}

func (s *Server) register(desc *grpc.ServiceDesc, impl any) {
	s.native.RegisterService(desc, impl)
	if s.shared != nil {
		s.shared.RegisterService(desc, impl)
	}
}
