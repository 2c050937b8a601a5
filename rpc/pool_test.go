package rpc_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/virga/virga/internal/test/ledgerpb"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/rpc"
	"github.com/virga/virga/service/servicetest"
)

// A wire is a connection that can be cut without either end being told.
type wire struct {
	net.Conn
	cut, closed atomic.Bool
}

func (w *wire) Write(p []byte) (int, error) {
	if w.cut.Load() {
		return len(p), nil
	}
	return w.Conn.Write(p)
}

func (w *wire) Close() error {
	w.closed.Store(true)
	return w.Conn.Close()
}

// startWired returns a client of a healthy ledger, and its latest connection.
func startWired(t *testing.T, keys ...string) (ledgerpb.LedgerClient, *atomic.Pointer[wire]) {
	t.Helper()
	fleet, latest := servicetest.New(t), new(atomic.Pointer[wire])
	fleet.Start(new(ledger).app())
	conn, err := rpc.Dial(fleet.Start(callerApp(), keys...).Service(), "ledger", grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			return nil, err
		}
		w := &wire{Conn: conn}
		latest.Store(w)
		return w, nil
	}))
	if err != nil {
		t.Fatal(err)
	}
	c := ledgerpb.NewLedgerClient(conn)
	if _, err := c.Get(t.Context(), &entry{}); err != nil {
		t.Fatal(err)
	}
	return c, latest
}

func TestAConnectionIsKeptUntilItFallsSilent(t *testing.T) {
	t.Parallel()
	c, latest := startWired(t, "ribbon.ReadTimeout=1000")
	first := latest.Load()
	_, err := c.Get(t.Context(), &entry{})
	wantCode(t, "a second call", err, codes.OK)
	if latest.Load() != first {
		t.Error("a healthy connection was replaced")
	}
	first.cut.Store(true)
	_, err = c.Get(t.Context(), &entry{})
	wantCode(t, "a call that is retried", err, codes.OK)
	testkit.Eventually(t, "the silent connection to be closed", first.closed.Load)
}

func TestAStreamThatGetsNoAnswerRetiresItsConnection(t *testing.T) {
	t.Parallel()
	c, latest := startWired(t)
	first := latest.Load()
	for _, cut := range []bool{false, true} {
		first.cut.Store(cut)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		chat, err := c.Chat(ctx)
		wantCode(t, "opening", err, codes.OK)
		if latest.Load() != first {
			t.Fatal("a healthy connection was replaced")
		}
		_ = chat.Send(&entry{})
		for err == nil {
			_, err = chat.Recv()
		}
		cancel()
	}
	testkit.Eventually(t, "the silent connection to be closed", first.closed.Load)
}

func TestAnIdleConnectionIsClosed(t *testing.T) {
	t.Parallel()
	c, latest := startWired(t, "ribbon.ConnIdleEvictTimeMilliSeconds=20")
	testkit.Eventually(t, "the connection to be closed", latest.Load().closed.Load)
	_, err := c.Add(t.Context(), &entry{})
	wantCode(t, "a later call", err, codes.OK)
}
