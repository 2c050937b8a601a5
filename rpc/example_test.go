package rpc_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"

	"github.com/virga/virga/internal/test/ledgerpb"
	"github.com/virga/virga/rpc"
	"github.com/virga/virga/service"
)

type books struct {
	ledgerpb.UnimplementedLedgerServer
}

func (books) Get(_ context.Context, e *ledgerpb.Entry) (*ledgerpb.Entry, error) {
	return &ledgerpb.Entry{Id: e.GetId(), Amount: 250}, nil
}

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	start := func(name string, args ...string) *service.Service {
		app := service.App{Name: name, Modules: []service.Module{rpc.Module()}}
		svc, err := app.New(ctx, service.WithArgs(append(args, "--server.port=0", "--virga.shutdown.linger=0")...), service.WithLogOutput(io.Discard))
		if err != nil {
			log.Fatal(err)
		}
		return svc
	}

	// Package ledgerpb is what protoc generates.
	provider := start("ledger")
	server, err := rpc.NewServer(provider)
	if err != nil {
		log.Fatal(err)
	}
	ledgerpb.RegisterLedgerServer(server, books{})
	stopped := make(chan error)
	go func() { stopped <- provider.Run(ctx, http.NotFoundHandler()) }()

	// With a registry, the caller needs no list.
	caller := start("orders", "--ledger.ribbon.listOfServers="+server.Addr())
	conn, err := rpc.Dial(caller, "ledger")
	if err != nil {
		log.Fatal(err)
	}
	ledger := ledgerpb.NewLedgerClient(conn)
	unknown := rpc.Fallback(func(context.Context, error) (*ledgerpb.Entry, error) { return &ledgerpb.Entry{Amount: -1}, nil })

	got, err := ledger.Get(context.Background(), &ledgerpb.Entry{Id: "11"}, unknown)
	fmt.Println(got.GetAmount(), err)
	stop()
	<-stopped
	got, err = ledger.Get(context.Background(), &ledgerpb.Entry{Id: "11"}, unknown)
	fmt.Println(got.GetAmount(), err)
	caller.Close()
	// Output:
	// 250 <nil>
	// -1 <nil>
}
