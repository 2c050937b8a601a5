package rpc_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/virga/virga/auth"
	"github.com/virga/virga/auth/resourceserver"
	"github.com/virga/virga/internal/test/ledgerpb"
	"github.com/virga/virga/internal/test/mockissuer"
	"github.com/virga/virga/rpc"
	"github.com/virga/virga/service"
	"github.com/virga/virga/service/servicetest"
)

func TestInterceptorsRunInsideTheGuards(t *testing.T) {
	issuer := mockissuer.New(t)
	intercept := func(ctx context.Context) error {
		return errors.New("hunter2 of " + auth.Caller(ctx).Subject) // it panics without a caller
	}
	l := &ledger{
		setup: func(_ *service.Service, s *rpc.Server) { s.Public(ledgerpb.Ledger_Watch_FullMethodName) },
		opts: []grpc.ServerOption{
			grpc.ChainStreamInterceptor(func(_ any, s grpc.ServerStream, _ *grpc.StreamServerInfo, _ grpc.StreamHandler) error {
				return intercept(s.Context())
			}),
			grpc.UnaryInterceptor(func(ctx context.Context, _ any, _ *grpc.UnaryServerInfo, _ grpc.UnaryHandler) (any, error) {
				return nil, intercept(ctx)
			}),
			grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error { return nil }),
		},
	}
	inst := servicetest.New(t).Start(l.app(resourceserver.Module()), "spring.security.oauth2.resourceserver.jwt.jwk-set-uri="+issuer.KeysURL)
	plain := dialPlain(t, inst)
	c := ledgerpb.NewLedgerClient(plain)

	chat, _ := c.Chat(t.Context())
	_, err := chat.Recv()
	wantCode(t, "no token", err, codes.Unauthenticated)
	wantCode(t, "an unknown method", plain.Invoke(t.Context(), "/other.Service/Get", &entry{}, &entry{}), codes.Unauthenticated)
	watch, _ := c.Watch(t.Context(), &entry{})
	_, err = watch.Recv()
	wantCode(t, "a panic", err, codes.Internal)
	chat, _ = c.Chat(metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+issuer.JWT(mockissuer.Claims{"sub": "ada"})))
	if _, err = chat.Recv(); status.Code(err) != codes.Internal || strings.Contains(err.Error(), "hunter2") || !strings.Contains(inst.Log(), "hunter2 of ada") {
		t.Errorf("a private error: %v\n%s", err, inst.Log())
	}

	health := healthpb.NewHealthClient(plain)
	_, err = health.Check(t.Context(), &healthpb.HealthCheckRequest{})
	wantCode(t, "health", err, codes.OK)
	changes, _ := health.Watch(t.Context(), &healthpb.HealthCheckRequest{})
	_, err = changes.Recv()
	wantCode(t, "a watch of health", err, codes.OK)
}

func TestAStreamInterceptorThatWouldRunFirstIsRefused(t *testing.T) {
	first := grpc.StreamInterceptor(func(any, grpc.ServerStream, *grpc.StreamServerInfo, grpc.StreamHandler) error { return nil })
	_, err := rpc.NewServer(servicetest.New(t).Start(callerApp()).Service(), first)
	if err == nil || !strings.Contains(err.Error(), "ChainStreamInterceptor") {
		t.Errorf("got %v", err)
	}
}

func TestTheCallersOwnRefusalCountsAgainstNothing(t *testing.T) {
	fleet := servicetest.New(t)
	fleet.Start(new(ledger).app())
	caller, refusals := fleet.Start(callerApp()), 0
	conn, err := rpc.Dial(caller.Service(), "ledger", grpc.WithUnaryInterceptor(
		func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			if md, _ := metadata.FromOutgoingContext(ctx); md["tenant"] == nil {
				refusals++
				return status.Error(codes.InvalidArgument, "no tenant")
			}
			return next(ctx, method, req, reply, cc, opts...)
		}))
	if err != nil {
		t.Fatal(err)
	}
	c := ledgerpb.NewLedgerClient(conn)
	const calls = 100
	for range calls {
		_, err := c.Get(t.Context(), &entry{}, rpc.Fallback(func(context.Context, error) (*entry, error) { return &entry{}, nil }))
		wantCode(t, "with no tenant", err, codes.InvalidArgument)
	}
	if _, err := c.Get(metadata.AppendToOutgoingContext(t.Context(), "tenant", "a"), &entry{}); err != nil || refusals != calls {
		t.Errorf("after %d refusals: %v", refusals, err)
	}
}

// jsonCodec is a codec of grpc-go's older kind.
type jsonCodec struct{}

func (jsonCodec) Name() string                       { return "json" }
func (jsonCodec) Marshal(v any) ([]byte, error)      { return json.Marshal(v) }
func (jsonCodec) Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v) }

func TestACodecOfTheOlderKind(t *testing.T) {
	fleet := servicetest.New(t)
	fleet.Start(new(ledger).app())
	c, _ := startCaller(t, fleet)
	for _, opt := range []grpc.CallOption{grpc.CallContentSubtype("json"), grpc.ForceCodec(jsonCodec{})} {
		if got, err := c.Add(t.Context(), &entry{Id: "a"}, opt); got.GetId() != "a" {
			t.Errorf("%T: got %v, %v", opt, got, err)
		}
	}
}
