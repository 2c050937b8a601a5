//go:build no_k8s

package grpcrig

import (
	"testing"

	"github.com/zeromicro/go-zero/core/conf"
	"github.com/zeromicro/go-zero/core/logx"
	"github.com/zeromicro/go-zero/core/stat"
	"github.com/zeromicro/go-zero/zrpc"
	"google.golang.org/grpc"

	"github.com/virga/virga/internal/test/ledgerpb"
	"github.com/virga/virga/internal/test/testkit"
)

// GoZeroServer has its default middleware, but without the statistics, which encode each
// request as JSON for the log.
func GoZeroServer(b *testing.B, impl ledgerpb.LedgerServer) (addr string) {
	b.Helper()
	silenceGoZero()
	var c zrpc.RpcServerConf
	if err := conf.FillDefault(&c); err != nil {
		b.Fatal(err)
	}
	c.Name, c.ListenOn, c.Middlewares.Stat = "ledger", testkit.FreeAddr(b), false
	c.DevServer.Enabled = false // it would listen on every address
	registered := make(chan *grpc.Server, 1)
	server, err := zrpc.NewServer(c, func(s *grpc.Server) {
		ledgerpb.RegisterLedgerServer(s, impl)
		registered <- s
	})
	if err != nil {
		b.Fatal(err)
	}
	go server.Start() // it listens before it registers, and returns only after a signal
	b.Cleanup((<-registered).Stop)
	return c.ListenOn
}

// GoZeroClient has its default middleware: a balancer, a breaker, a timeout and tracing.
func GoZeroClient(b *testing.B, addrs []string) grpc.ClientConnInterface {
	b.Helper()
	silenceGoZero()
	var c zrpc.RpcClientConf
	if err := conf.FillDefault(&c); err != nil {
		b.Fatal(err)
	}
	c.Endpoints = addrs
	client, err := zrpc.NewClient(c)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = client.Conn().Close() })
	return client.Conn()
}

func silenceGoZero() {
	logx.Disable()
	stat.DisableLog()
}
