package rpc_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/status"

	"github.com/virga/virga/internal/test/ledgerpb"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/rpc"
	"github.com/virga/virga/service"
	"github.com/virga/virga/service/servicetest"
)

type entry = ledgerpb.Entry

// A ledger serves any number of instances. It echoes, unless answer is set.
type ledger struct {
	ledgerpb.UnimplementedLedgerServer
	answer func(context.Context, *entry) (*entry, error)
	setup  func(*service.Service, *rpc.Server)
	opts   []grpc.ServerOption

	mu   sync.Mutex
	runs map[string]int // by the entry's id
}

func (l *ledger) Get(ctx context.Context, e *entry) (*entry, error) { return l.Add(ctx, e) }

func (l *ledger) Add(ctx context.Context, e *entry) (*entry, error) {
	l.mu.Lock()
	if l.runs == nil {
		l.runs = map[string]int{}
	}
	l.runs[e.GetId()]++
	l.mu.Unlock()
	if l.answer != nil {
		return l.answer(ctx, e)
	}
	return e, nil
}

func (l *ledger) Chat(stream ledgerpb.Ledger_ChatServer) error {
	for {
		e, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			e, err = l.Add(stream.Context(), e)
		}
		if err == nil {
			err = stream.Send(e)
		}
		if err != nil {
			return err
		}
	}
}

func (l *ledger) ran(id string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.runs[id]
}

// app serves l, and answers "http" to GET /.
func (l *ledger) app(modules ...service.Module) service.App {
	return service.App{Name: "ledger", Modules: append(modules, rpc.Module()), Build: func(svc *service.Service) (http.Handler, error) {
		server, err := rpc.NewServer(svc, l.opts...)
		if err != nil {
			return nil, err
		}
		svc.Provide(server)
		ledgerpb.RegisterLedgerServer(server, l)
		if l.setup != nil {
			l.setup(svc, server)
		}
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "http") }), nil
	}}
}

// startCaller starts a service with the given keys, and returns its client of the ledger.
func startCaller(t *testing.T, fleet *servicetest.Fleet, keys ...string) (ledgerpb.LedgerClient, *servicetest.Instance) {
	t.Helper()
	inst := fleet.Start(callerApp(), keys...)
	return dialLedger(t, inst), inst
}

func callerApp(modules ...service.Module) service.App {
	return service.App{Name: "caller", Modules: append(modules, rpc.Module()), Build: func(*service.Service) (http.Handler, error) {
		return http.NotFoundHandler(), nil
	}}
}

func dialLedger(t *testing.T, from *servicetest.Instance) ledgerpb.LedgerClient {
	t.Helper()
	conn, err := rpc.Dial(from.Service(), "ledger")
	if err != nil {
		t.Fatal(err)
	}
	return ledgerpb.NewLedgerClient(conn)
}

func grpcAddr(inst *servicetest.Instance) string {
	server, _ := service.Provided[*rpc.Server](inst.Service())
	return server.Addr()
}

// dialPlain connects to an instance with grpc-go alone.
func dialPlain(t *testing.T, inst *servicetest.Instance, opts ...grpc.DialOption) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient("passthrough:///"+grpcAddr(inst),
		append([]grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}, opts...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func wantCode(t *testing.T, what string, err error, want codes.Code) {
	t.Helper()
	if got := status.Code(err); got != want {
		t.Errorf("%s: code %v, want %v; error: %v", what, got, want, err)
	}
}

// listeners are the ways in which a server gets its calls.
var listeners = map[string][]string{
	"shared port":          nil,
	"shared port with h2c": {"server.http2.enabled=true"},
	"own port":             {"spring.grpc.server.port=0"},
}

type unary func(context.Context, *entry, ...grpc.CallOption) (*entry, error)

func TestMain(m *testing.M) {
	encoding.RegisterCodec(jsonCodec{})
	testkit.Main(m)
}

// openChat returns a stream that has carried a message both ways.
func openChat(ctx context.Context, t *testing.T, c ledgerpb.LedgerClient) ledgerpb.Ledger_ChatClient {
	t.Helper()
	chat, err := c.Chat(ctx)
	if err != nil {
		t.Fatal(err)
	}
	say(t, chat, "hello")
	return chat
}

func say(t *testing.T, chat ledgerpb.Ledger_ChatClient, id string) *entry {
	t.Helper()
	_ = chat.Send(&entry{Id: id}) // Recv has the error
	got, err := chat.Recv()
	if got.GetId() != id {
		t.Fatalf("sent %q, and got %v, %v", id, got, err)
	}
	return got
}

func closeChat(t *testing.T, chat ledgerpb.Ledger_ChatClient) {
	t.Helper()
	_ = chat.CloseSend()
	if _, err := chat.Recv(); !errors.Is(err, io.EOF) {
		t.Errorf("the stream ended with %v", err)
	}
}
