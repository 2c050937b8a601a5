// Package rpc_test measures the CPU time of a unary gRPC call, client and server
// together, beside those of grpc-go, Kratos and go-zero:
//
//	go test -tags no_k8s ./rpc -bench .
package rpc_test

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/virga/virga/bench/internal/grpcrig"
	"github.com/virga/virga/bench/internal/rig"
	"github.com/virga/virga/internal/gcballast"
	"github.com/virga/virga/internal/test/ledgerpb"
	"github.com/virga/virga/internal/test/testkit"
)

type echo struct {
	ledgerpb.UnimplementedLedgerServer
}

func (echo) Get(_ context.Context, e *ledgerpb.Entry) (*ledgerpb.Entry, error) { return e, nil }

// plain is grpc-go alone.
func plain(b *testing.B, serverOpts []grpc.ServerOption, dialOpts ...grpc.DialOption) grpc.ClientConnInterface {
	ln, server := testkit.Listen(b), grpc.NewServer(serverOpts...)
	ledgerpb.RegisterLedgerServer(server, echo{})
	go func() { _ = server.Serve(ln) }()
	b.Cleanup(server.Stop)
	conn, err := grpc.NewClient("passthrough:///"+ln.Addr().String(), append(dialOpts, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = conn.Close() })
	return conn
}

// Each kit gives a call a timeout. So does the caller of grpc-go, except where the name says otherwise.
var contenders = []struct {
	name    string
	timeout time.Duration
	open    func(*testing.B) grpc.ClientConnInterface
}{
	{"virga", 0, func(b *testing.B) grpc.ClientConnInterface {
		return grpcrig.VirgaClient(b, []string{grpcrig.VirgaServer(b, echo{})})
	}},
	{"grpc-go", 5 * time.Second, func(b *testing.B) grpc.ClientConnInterface { return plain(b, nil) }},
	{"grpc-go with no deadline", 0, func(b *testing.B) grpc.ClientConnInterface { return plain(b, nil) }},
	{"grpc-go tuned like virga", 5 * time.Second, func(b *testing.B) grpc.ClientConnInterface {
		b.Cleanup(gcballast.Hold())
		const stream, conn = 4 << 20, 16 << 20
		return plain(b, []grpc.ServerOption{
			grpc.NumStreamWorkers(uint32(16 * runtime.GOMAXPROCS(0))), grpc.StaticStreamWindowSize(stream), grpc.StaticConnWindowSize(conn),
		}, grpc.WithStaticStreamWindowSize(stream), grpc.WithStaticConnWindowSize(conn), grpc.WithDisableRetry(), grpc.WithIdleTimeout(0))
	}},
	{"kratos", 0, func(b *testing.B) grpc.ClientConnInterface {
		return grpcrig.KratosClient(b, []string{grpcrig.KratosServer(b, echo{})})
	}},
	{"go-zero", 0, func(b *testing.B) grpc.ClientConnInterface {
		return grpcrig.GoZeroClient(b, []string{grpcrig.GoZeroServer(b, echo{})})
	}},
}

func BenchmarkUnary(b *testing.B) {
	for _, callers := range []int{1, 32} {
		for _, contender := range contenders {
			b.Run(fmt.Sprintf("%d at once/%s", callers, contender.name), func(b *testing.B) {
				runtime.GC() // of what the last contender left
				c := ledgerpb.NewLedgerClient(contender.open(b))
				rig.Measure(b, os.Getpid(), slices.Repeat([]func(context.Context) error{func(ctx context.Context) error {
					if contender.timeout > 0 {
						var cancel context.CancelFunc
						ctx, cancel = context.WithTimeout(ctx, contender.timeout)
						defer cancel()
					}
					got, err := c.Get(ctx, &ledgerpb.Entry{Id: "11", Note: "Ada", Amount: 250})
					if err == nil && got.GetAmount() != 250 {
						return fmt.Errorf("got %v", got)
					}
					return err
				}}, callers))
			})
		}
	}
}
