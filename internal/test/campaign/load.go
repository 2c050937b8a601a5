//go:build linux

package main

import (
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/internal/test/ledgerpb"
)

// A flow is a part of the load. Its calls start at a steady pace, whether or not
// earlier ones have ended.
type flow struct {
	kind  kind
	every time.Duration
	burst int // how many start together
	send  sender
}

func (l *load) flows() []flow {
	const tenth = time.Second / 10
	t, ledger := l.fleet.transfer, ledgerpb.NewLedgerClient(l.fleet.grpc)
	return []flow{
		{get, tenth, 1, l.getAccount(0)},
		{get, tenth, 1, l.getAccount(l.fleet.hurry)},
		{order, tenth, 1, l.postOrder},
		{grpcRead, tenth, 1, unary(ledger.Get)},
		{grpcWrite, tenth, 1, unary(ledger.Add)},
		{grpcStream, time.Second, 1, l.watch(2 * t)},
		// More than half of all calls, which would open a shared circuit, and in runs
		// that would eject an instance.
		{failing, 3 * tenth, 12, l.getFailing},
		{poll, time.Second / 2, 1, l.longPoll},
		{stream, time.Second, 1, l.followStream(2 * t)},
		{upload, 2 * time.Second, 1, l.postSlowly(true)},
		{upload, 2 * time.Second, 1, l.postSlowly(false)},
		{download, 2 * time.Second, 1, l.getSlowly(bytesIn(t, readerRate), readerRate, t)},
		// By default this fills the kernel's buffers, and outlasts the client timeout.
		{download, 2 * t, 1, l.getSlowly(4*bytesIn(t, readerRate), slowestRate, 7*t)},
	}
}

// A load is steady traffic through the gateway.
type load struct {
	fleet   *fleet
	url     string
	slow    *http.Transport
	number  atomic.Int64
	paused  atomic.Bool
	stop    context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	short *sync.WaitGroup // the GETs and POSTs that have started since collect
	ended []call
}

func newLoad(f *fleet) *load {
	// With HTTP/1.1 and a small buffer, the gateway feels how slowly a client reads.
	dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err == nil {
			limitBuffers(conn.(*net.TCPConn))
		}
		return conn, err
	}
	return &load{
		fleet: f, url: f.members[gateway][0].url() + "/" + string(shop), stop: func() {}, short: new(sync.WaitGroup),
		slow: &http.Transport{DialContext: dial, TLSClientConfig: f.trust.Clone(), DisableKeepAlives: true},
	}
}

func (l *load) start(ctx context.Context) {
	pace, stop := context.WithCancel(ctx)
	l.stop = stop
	l.paused.Store(false)
	for _, f := range l.flows() {
		l.running.Go(func() {
			for tick := time.Tick(f.every); pace.Err() == nil; {
				for range f.burst {
					l.begin(ctx, f)
				}
				select {
				case <-tick:
				case <-pace.Done():
				}
			}
		})
	}
}

// pause makes slow clients finish at full speed, and returns when the last call has
// ended.
func (l *load) pause() {
	l.paused.Store(true)
	l.stop()
	l.running.Wait()
}

func (l *load) begin(ctx context.Context, f flow) {
	l.mu.Lock()
	defer l.mu.Unlock()
	done := func() {}
	if f.kind.mustSucceed() || f.kind == order || f.kind == grpcWrite {
		l.short.Add(1)
		done = l.short.Done
	}
	l.running.Go(func() {
		defer done()
		c := l.call(ctx, f.kind, f.send)
		l.mu.Lock()
		defer l.mu.Unlock()
		l.ended = append(l.ended, c)
	})
}

func (l *load) call(ctx context.Context, k kind, send sender) call {
	c := call{number: l.number.Add(1), kind: k, start: time.Now()}
	c.outcome, c.answer = send(ctx, c)
	c.end = time.Now()
	return c
}

// collect waits for the GETs and POSTs in flight, and returns the calls that have
// ended since it was last called. Longer ones go on through later steps.
func (l *load) collect() []call {
	l.mu.Lock()
	short := l.short
	l.short = new(sync.WaitGroup)
	l.mu.Unlock()
	short.Wait()

	l.mu.Lock()
	defer l.mu.Unlock()
	calls := l.ended
	l.ended = nil
	return calls
}
