package bus_test

import (
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/bus/server"
	"github.com/virga/virga/internal/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t testing.TB, s server.Settings) *server.Server {
	t.Helper()
	srv, err := server.Start(s, server.Options{})
	must(t, err)
	t.Cleanup(srv.Close)
	return srv
}

func connect(t testing.TB, url, id string, o bus.Options) *bus.Bus {
	t.Helper()
	b, err := bus.Connect(bus.Settings{URLs: []string{url}, ID: id}, o)
	must(t, err)
	t.Cleanup(b.Close)
	return b
}

func rawClient(t testing.TB, url string) *nats.Conn {
	t.Helper()
	nc, err := nats.Connect(url)
	must(t, err)
	t.Cleanup(nc.Close)
	return nc
}

// origin stands for a config server: it holds the newest version.
type origin struct{ atomic.Value }

func newOrigin() *origin {
	o := new(origin)
	o.Store("v1")
	return o
}

type replica struct {
	*bus.Bus
	held      atomic.Value
	refreshes atomic.Int64
	// during runs inside a refresh, between fetching and holding.
	during atomic.Pointer[func(context.Context) error]
}

// join returns once the replica has made its first refresh.
func (o *origin) join(t testing.TB, url, id string) *replica {
	t.Helper()
	r := o.start(t, url, id)
	holds(t, o.Load().(string), r)
	return r
}

func (o *origin) start(t testing.TB, url, id string) *replica {
	t.Helper()
	r := new(replica)
	r.held.Store("")
	r.Bus = connect(t, url, id, bus.Options{Refresh: func(ctx context.Context) (string, error) {
		r.refreshes.Add(1)
		fetched := o.Load().(string)
		if f := r.during.Load(); f != nil {
			if err := (*f)(ctx); err != nil {
				return r.held.Load().(string), err
			}
		}
		r.held.Store(fetched)
		return fetched, nil
	}})
	return r
}

func (r *replica) set(f func(context.Context) error) { r.during.Store(&f) }

// block makes refreshes wait until release is called.
func (r *replica) block() (release func()) {
	gate := make(chan struct{})
	r.set(func(ctx context.Context) error {
		select {
		case <-gate:
		case <-ctx.Done():
		}
		return ctx.Err()
	})
	return func() { close(gate) }
}

func holds(t testing.TB, version string, replicas ...*replica) {
	t.Helper()
	for _, r := range replicas {
		testkit.Eventually(t, r.ID()+" to hold "+version, func() bool { return r.held.Load() == version })
	}
}

// A link is a network path to a server that can be cut.
type link struct {
	addr string

	mu    sync.Mutex
	down  bool
	conns []net.Conn
}

func newLink(t testing.TB, target string) *link {
	ln := testkit.Listen(t)
	l := &link{addr: ln.Addr().String()}
	t.Cleanup(l.cut)
	go func() {
		for {
			near, err := ln.Accept()
			if err != nil {
				return
			}
			l.carry(near, strings.TrimPrefix(target, "nats://"))
		}
	}()
	return l
}

func (l *link) carry(near net.Conn, target string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.down {
		near.Close()
		return
	}
	far, err := net.Dial("tcp", target)
	if err != nil {
		near.Close()
		return
	}
	l.conns = append(l.conns, near, far)
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		to.Close()
	}
	go pipe(near, far)
	go pipe(far, near)
}

func (l *link) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = true
	for _, c := range l.conns {
		c.Close()
	}
	l.conns = nil
}

func (l *link) mend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = false
}

func disconnected(t testing.TB, b *bus.Bus) {
	t.Helper()
	testkit.Eventually(t, "the disconnection", func() bool { return b.Err() != nil })
}
