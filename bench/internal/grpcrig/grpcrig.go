// Package grpcrig starts gRPC servers and clients of virga and its peers, each with its
// own defaults. Everything binds and dials loopback.
package grpcrig

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	kratoslog "github.com/go-kratos/kratos/v2/log"
	"github.com/go-kratos/kratos/v2/middleware/recovery"
	"github.com/go-kratos/kratos/v2/registry"
	kratosgrpc "github.com/go-kratos/kratos/v2/transport/grpc"
	"google.golang.org/grpc"

	"github.com/virga/virga/internal/gcballast"
	"github.com/virga/virga/internal/test/ledgerpb"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/rpc"
	"github.com/virga/virga/service"
)

var serial atomic.Int64

func newService(b *testing.B, args ...string) *service.Service {
	b.Helper()
	app := service.App{Name: "bench", Modules: []service.Module{rpc.Module()}}
	svc, err := app.New(b.Context(), service.WithDir(""), service.WithEnviron(), service.WithLogOutput(io.Discard),
		service.WithCircuitPrefix(fmt.Sprint(serial.Add(1), "/")), service.WithArgs(append(args, "--server.port=0")...))
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(svc.Close)
	return svc
}

// VirgaServer has metrics, load shedding and panic recovery, on the service's own port. Like
// every service under [service.Main], it has the heap ballast.
func VirgaServer(b *testing.B, impl ledgerpb.LedgerServer) (addr string) {
	b.Helper()
	b.Cleanup(gcballast.Hold())
	svc := newService(b)
	server, err := rpc.NewServer(svc)
	if err != nil {
		b.Fatal(err)
	}
	ledgerpb.RegisterLedgerServer(server, impl)
	go func() { _ = svc.Run(context.Background(), http.NotFoundHandler()) }() // until it is closed
	return server.Addr()
}

// VirgaClient has a balancer, retries, a breaker, a bulkhead, timeouts and metrics. args are flags.
func VirgaClient(b *testing.B, addrs []string, args ...string) grpc.ClientConnInterface {
	b.Helper()
	conn, err := rpc.Dial(newService(b, append(args, "--ledger.ribbon.listOfServers="+strings.Join(addrs, ","))...), "ledger")
	if err != nil {
		b.Fatal(err)
	}
	return conn
}

// KratosServer has a timeout and panic recovery, as in Kratos's project template.
func KratosServer(b *testing.B, impl ledgerpb.LedgerServer) (addr string) {
	b.Helper()
	kratoslog.SetLogger(kratoslog.NewStdLogger(io.Discard))
	ln := testkit.Listen(b)
	server := kratosgrpc.NewServer(kratosgrpc.Listener(ln), kratosgrpc.Address(ln.Addr().String()), kratosgrpc.Middleware(recovery.Recovery()))
	ledgerpb.RegisterLedgerServer(server, impl)
	go func() { _ = server.Start(context.Background()) }()
	b.Cleanup(server.Server.Stop)
	return ln.Addr().String()
}

// KratosClient has a balancer and a timeout, but no breaker, retries or metrics.
func KratosClient(b *testing.B, addrs []string) grpc.ClientConnInterface {
	b.Helper()
	kratoslog.SetLogger(kratoslog.NewStdLogger(io.Discard))
	conn, err := kratosgrpc.DialInsecure(b.Context(), kratosgrpc.WithEndpoint("discovery:///ledger"), kratosgrpc.WithDiscovery(KratosRegistry("grpc", addrs)))
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = conn.Close() })
	return conn
}

// KratosRegistry returns a registry for one client, whose instances never change.
func KratosRegistry(scheme string, addrs []string) registry.Discovery {
	f := &fixed{stopped: make(chan struct{})}
	for _, addr := range addrs {
		f.instances = append(f.instances, &registry.ServiceInstance{ID: addr, Name: "users", Endpoints: []string{scheme + "://" + addr}})
	}
	return f
}

// fixed is a Kratos registry, and its watcher, whose instances never change.
type fixed struct {
	instances []*registry.ServiceInstance
	told      bool
	stopped   chan struct{}
}

func (f *fixed) GetService(context.Context, string) ([]*registry.ServiceInstance, error) {
	return f.instances, nil
}

func (f *fixed) Watch(context.Context, string) (registry.Watcher, error) { return f, nil }

func (f *fixed) Next() ([]*registry.ServiceInstance, error) {
	if f.told {
		<-f.stopped
		return nil, context.Canceled
	}
	f.told = true
	return f.instances, nil
}

func (f *fixed) Stop() error {
	close(f.stopped)
	return nil
}
