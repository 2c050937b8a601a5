package bus

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/virga/virga/internal/test/testkit"
)

// A relay forwards connections to a broker, and can cut or silence them.
type relay struct {
	addr   string
	silent atomic.Bool // discards what it would forward

	mu    sync.Mutex
	down  bool
	conns []net.Conn
}

func newRelay(t *testing.T, target string) *relay {
	ln := testkit.Listen(t)
	r := &relay{addr: ln.Addr().String()}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			near, err := ln.Accept()
			if err != nil {
				return
			}
			far, err := new(net.Dialer).DialContext(t.Context(), "tcp", target)
			if err != nil {
				_ = near.Close()
				continue
			}
			r.admit(near, far)
			running.Go(func() { r.pipe(near, far) })
			running.Go(func() { r.pipe(far, near) })
		}
	})
	t.Cleanup(func() {
		_ = ln.Close()
		r.setDown(true)
		running.Wait()
	})
	return r
}

func (r *relay) pipe(to, from net.Conn) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if !r.silent.Load() {
			_, _ = to.Write(buffer[:n]) // the other direction sees a failure too
		}
	}
}

func (r *relay) admit(conns ...net.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.conns = append(r.conns, conns...)
	r.cutIfDown()
}

func (r *relay) setDown(down bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.down = down
	r.cutIfDown()
}

func (r *relay) cutIfDown() {
	if !r.down {
		return
	}
	for _, conn := range r.conns {
		_ = conn.Close()
	}
	r.conns = nil
}

// interrupt is that of bustest.Harness.
func (r *relay) interrupt(*testing.T) (restore func()) {
	r.setDown(true)
	return func() { r.setDown(false) }
}

// testSilence checks that m, which is connected through r, notices a network that
// drops everything, and catches up. Meanwhile idle, which is not, must stay connected.
func testSilence(t *testing.T, r *relay, m, idle *member) {
	r.silent.Store(true)
	eventually(t, "the silence to be noticed", func() bool { return m.Err() != nil })
	r.silent.Store(false)
	r.interrupt(t)() // what was half sent is of no use
	eventually(t, "a refresh on a new connection", func() bool { return m.refreshes.Load() == 2 })
	expectRoundTrip(t, m)
	if n := idle.refreshes.Load(); n != 1 || idle.Err() != nil {
		t.Errorf("an idle instance refreshed %d times: %v", n, idle.Err())
	}
}
