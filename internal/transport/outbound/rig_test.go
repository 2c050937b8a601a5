//go:build unix

package outbound

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/internal/transport/socket"
)

// The tests in transport_test.go and transport_reply_test.go use this rig to hold both
// transports to one contract.

func TestMain(m *testing.M) { testkit.Main(m) }

var transports = map[string]struct{ fastPath, secure bool }{
	"std": {}, "direct": {fastPath: true}, "std over TLS": {secure: true}, "direct over TLS": {fastPath: true, secure: true},
}

// A rig is a transport and an instance that speaks through bare sockets.
type rig struct {
	*testing.T
	Transport
	fastPath       bool
	scheme, addr   string
	server, client *tls.Config // nil without TLS

	accepted, ended, requests atomic.Int64
}

func newRig(t *testing.T, name string) *rig {
	r := &rig{T: t, fastPath: transports[name].fastPath, scheme: "http"}
	if transports[name].secure {
		r.scheme = "https"
		r.server, r.client = testkit.TLS(t)
		r.server.NextProtos, r.server.DynamicRecordSizingDisabled = []string{"http/1.1"}, true
	}
	r.configure(Settings{IdleTimeout: time.Hour})
	return r
}

func (r *rig) configure(p Settings) {
	p.ConnectTimeout, p.FastPath, p.TLS = testkit.MaxWait, r.fastPath, r.client
	r.Transport = New(p)
	r.Cleanup(r.CloseIdle)
}

func eachTransport(t *testing.T, test func(r *rig)) {
	t.Parallel()
	for name := range transports {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newRig(t, name))
		})
	}
}

// A peer is the instance's end of a connection.
type peer struct {
	socket.Stream
	rig    *rig
	number int64 // from 1
	reader *bufio.Reader
	wire   bytes.Buffer // what has been read
}

// listen starts the instance, which runs script on each connection and then
// closes it.
func (r *rig) listen(script func(p *peer)) {
	listener := testkit.Listen(r)
	r.addr = listener.Addr().String()
	ctx, stop := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			c, err := listener.Accept()
			if err != nil {
				return
			}
			p := &peer{Stream: c.(socket.Stream), rig: r, number: r.accepted.Add(1)}
			if r.server != nil {
				p.Stream = tls.Server(c, r.server)
			}
			p.reader = bufio.NewReader(io.TeeReader(p.Stream, &p.wire))
			context.AfterFunc(ctx, func() { _ = c.Close() })
			wg.Go(func() {
				script(p)
				_ = c.Close()
				r.ended.Add(1)
			})
		}
	})
	r.Cleanup(func() {
		_ = listener.Close()
		stop()
		wg.Wait()
	})
}

// next reads a whole request and returns its bytes, or "" if none comes.
func (p *peer) next() string {
	p.wire.Reset()
	req, err := http.ReadRequest(p.reader)
	if err == nil {
		_, err = io.Copy(io.Discard, req.Body)
	}
	if err != nil {
		return ""
	}
	p.rig.requests.Add(1)
	return p.wire.String()
}

func (p *peer) say(text string) { _, _ = io.WriteString(p, text) }

func (p *peer) awaitClose() { _, _ = io.Copy(io.Discard, p.Stream) }

func ok(body string) string {
	return fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
}

// mirror answers each request with its bytes.
func mirror(p *peer) {
	for wire := p.next(); wire != ""; wire = p.next() {
		p.say(ok(wire))
	}
}

// exchange returns one whose limits a busy machine does not reach.
func (r *rig) exchange(method, body string) *Exchange {
	req, err := http.NewRequest(method, r.scheme+"://"+r.addr+"/", strings.NewReader(body)) //nolint:noctx // the transport takes its own
	if err != nil {
		r.Fatal(err)
	}
	req.Host = "stock"
	return &Exchange{Request: req, ConnectTimeout: testkit.MaxWait, ReadTimeout: testkit.MaxWait, Streamed: OpenEnded(req)}
}

// An ending is all that came of an exchange.
type ending struct {
	resp         *http.Response
	body         string
	sent         bool
	err, bodyErr error
}

func (r *rig) begin(ctx context.Context, x *Exchange) (e ending) {
	x.Start = time.Now()
	e.resp, e.sent, e.err = r.RoundTrip(ctx, x) //nolint:bodyclose // by the caller
	return e
}

func (r *rig) do(x *Exchange) ending {
	e := r.begin(r.Context(), x)
	if e.err == nil {
		body, err := io.ReadAll(e.resp.Body)
		e.body, e.bodyErr = string(body), errors.Join(err, e.resp.Body.Close())
	}
	return e
}

func (r *rig) succeed(x *Exchange) ending {
	r.Helper()
	e := r.do(x)
	if e.err != nil || e.bodyErr != nil || !e.sent {
		r.Fatalf("sent %v, error %v, then %v", e.sent, e.err, e.bodyErr)
	}
	return e
}

func (r *rig) wantFailure(e ending, target error, sent bool) {
	r.Helper()
	if e.err == nil || target != nil && !errors.Is(e.err, target) || e.sent != sent {
		r.Fatalf("error %v, sent %v; want error %v, sent %v", e.err, e.sent, target, sent)
	}
}

func (r *rig) wantCount(what string, counter *atomic.Int64, want int64) {
	r.Helper()
	if got := counter.Load(); got != want {
		r.Fatalf("%d %s, want %d", got, what, want)
	}
}

func (r *rig) awaitEnded(n int64) {
	r.Helper()
	testkit.Eventually(r, "connections to end", func() bool { return r.ended.Load() == n })
}
