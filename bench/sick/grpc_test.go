package sick

import (
	"context"
	"slices"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/virga/virga/bench/internal/grpcrig"
	"github.com/virga/virga/internal/test/ledgerpb"
	"github.com/virga/virga/internal/test/testkit"
)

// BenchmarkGRPC is the same over gRPC, against plain servers of grpc-go.
func BenchmarkGRPC(b *testing.B) {
	contenders := []contender{{"virga", virgaOverGRPC()}, {"kratos", getting(grpcrig.KratosClient)}, {"go-zero", getting(grpcrig.GoZeroClient)}}
	b.Run("killed", func(b *testing.B) {
		compare(b, overGRPC, contenders, onset, func(fleet []*instance) { fleet[0].kill() })
	})
	b.Run("answering UNAVAILABLE", func(b *testing.B) {
		compare(b, overGRPC, contenders, onset, func(fleet []*instance) { fleet[0].fails.Store(true) })
	})
	b.Run("slowed", func(b *testing.B) {
		hedging := contender{"virga-hedging", virgaOverGRPC("--virga.client.hedge.enabled=true")}
		compare(b, overGRPC, append(slices.Clip(contenders), hedging), onset, func(fleet []*instance) { fleet[0].slow.Store(true) })
	})
}

type ledger struct {
	ledgerpb.UnimplementedLedgerServer
	*instance
}

func (l ledger) Get(ctx context.Context, e *ledgerpb.Entry) (*ledgerpb.Entry, error) {
	if !l.work(ctx) {
		return nil, status.Error(codes.Unavailable, "sick")
	}
	return e, nil
}

func overGRPC(b *testing.B, i *instance) string {
	ln, server := testkit.Listen(b), grpc.NewServer()
	ledgerpb.RegisterLedgerServer(server, ledger{instance: i})
	go func() { _ = server.Serve(ln) }()
	b.Cleanup(server.Stop)
	i.kill = server.Stop
	return ln.Addr().String()
}

func virgaOverGRPC(args ...string) func(*testing.B, []string) func(context.Context) error {
	return getting(func(b *testing.B, addrs []string) grpc.ClientConnInterface {
		return grpcrig.VirgaClient(b, addrs, args...)
	})
}

func getting(dial func(*testing.B, []string) grpc.ClientConnInterface) func(*testing.B, []string) func(context.Context) error {
	return func(b *testing.B, addrs []string) func(context.Context) error {
		c := ledgerpb.NewLedgerClient(dial(b, addrs))
		return func(ctx context.Context) error {
			_, err := c.Get(ctx, &ledgerpb.Entry{Id: "11"})
			return err
		}
	}
}
