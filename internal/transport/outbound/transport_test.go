//go:build unix

package outbound

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/virga/virga/internal/test/testkit"
)

// The tests of this file and of transport_reply_test.go hold both transports to
// one contract.

func TestMain(m *testing.M) { testkit.Main(m) }

var transports = map[string]bool{"std": false, "direct": true} // the value is FastPath

// A rig is a transport and an instance that speaks through bare sockets.
type rig struct {
	*testing.T
	Transport
	fastPath bool
	addr     string

	accepted, ended, requests atomic.Int64
}

func newRig(t *testing.T, name string) *rig {
	r := &rig{T: t, fastPath: transports[name]}
	r.configure(Settings{IdleTimeout: time.Hour})
	return r
}

func (r *rig) configure(p Settings) {
	p.ConnectTimeout, p.FastPath = testkit.MaxWait, r.fastPath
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
	*net.TCPConn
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
			p := &peer{TCPConn: c.(*net.TCPConn), rig: r, number: r.accepted.Add(1)}
			p.reader = bufio.NewReader(io.TeeReader(c, &p.wire))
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

func (p *peer) awaitClose() { _, _ = io.Copy(io.Discard, p.TCPConn) }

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
	req, err := http.NewRequest(method, "http://"+r.addr+"/", strings.NewReader(body)) //nolint:noctx // the transport takes its own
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

func TestTransportKeepsBytes(t *testing.T) {
	eachTransport(t, func(r *rig) {
		r.listen(mirror)
		x := r.exchange("PATCH", "größe")
		x.Request.URL = &url.URL{Scheme: "http", Host: r.addr, Opaque: "/a%2fb/%7E/{x};v=1", RawQuery: "q=c++&%zz"}
		x.Request.Header = http.Header{"User-Agent": nil, "x-lower": {"caf\xe9"}, "X-Two": {"a,\tb", ""}}
		want := "PATCH /a%2fb/%7E/{x};v=1?q=c++&%zz HTTP/1.1\r\nHost: stock\r\nContent-Length: 7\r\n" +
			"X-Two: a,\tb\r\nX-Two: \r\nx-lower: caf\xe9\r\n\r\ngröße"
		if got := r.succeed(x).body; got != want {
			r.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestTransportRefusesWhatHTTPCannotCarry(t *testing.T) {
	eachTransport(t, func(r *rig) {
		r.listen(mirror)
		for _, spoil := range []func(*http.Request){
			func(req *http.Request) { req.Header["X-Note"] = []string{"a\r\nX-Admin: yes"} },
			func(req *http.Request) { req.Header["X-Note"] = []string{"a\x00"} },
			func(req *http.Request) { req.Header["User-Agent"] = []string{"a\nb"} },
			func(req *http.Request) { req.Header["X-Admin: yes\r\nX-Note"] = []string{"a"} },
			func(req *http.Request) { req.Header[""] = []string{"a"} },
			func(req *http.Request) { req.Trailer = http.Header{"X-Sum": {"a\r\n"}} },
			func(req *http.Request) { req.Method = "GET /admin" },
		} {
			x, body := r.exchange("POST", "x"), &closeCounter{Reader: strings.NewReader("x")}
			x.Request.Body = body
			spoil(x.Request)
			r.wantFailure(r.do(x), ErrInvalidRequest, false)
			r.wantCount("closes of the body", &body.closes, 1)
		}
		r.wantCount("connections", &r.accepted, 0)

		x := r.exchange("GET", "")
		x.Request.URL.RawQuery = "a HTTP/1.1\r\nX-Admin: yes"
		r.wantFailure(r.do(x), nil, false)
		x = r.exchange("POST", "short")
		x.Request.ContentLength = 9
		r.wantFailure(r.do(x), nil, false)
		x = r.exchange("POST", "too long")
		x.Request.ContentLength = 3
		r.wantFailure(r.do(x), nil, false)
		r.wantCount("requests", &r.requests, 0)

		x = r.exchange("GET", "")
		x.Request.Host = "stock\r\nX-Admin: yes"
		if got := r.succeed(x).body; strings.Contains(got, "X-Admin") {
			r.Errorf("the instance got %q", got)
		}
	})
}

type closeCounter struct {
	io.Reader
	closes atomic.Int64
}

func (c *closeCounter) Close() error {
	c.closes.Add(1)
	return nil
}

func TestTransportCarriesBodiesOfAnySize(t *testing.T) {
	eachTransport(t, func(r *rig) {
		r.listen(mirror)
		for _, size := range []int{0, 1, 4096, SmallBody, SmallBody + 1, 4 << 20} {
			body := strings.Repeat("0123456789abcdef", size/16+1)[:size]
			if got := r.succeed(r.exchange("PUT", body)).body; !strings.HasSuffix(got, "\r\n\r\n"+body) {
				r.Errorf("a body of %d bytes came back in %d", size, len(got))
			}
		}
		x := r.exchange("POST", "abc")
		x.Request.ContentLength, x.Request.Trailer, x.Streamed = -1, http.Header{"X-Sum": {"6"}}, true
		if got := r.succeed(x).body; !strings.HasSuffix(got, "3\r\nabc\r\n0\r\nX-Sum: 6\r\n\r\n") {
			r.Errorf("a chunked request arrived as %q", got)
		}
	})
}

// A request with headers this large cannot leave in one write.
func oversized(x *Exchange) *Exchange {
	x.Request.Header.Set("X-Padding", strings.Repeat("x", 8<<20))
	return x
}

func TestTransportFinishesALongWrite(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	eachTransport(t, func(r *rig) {
		r.listen(func(p *peer) {
			for wire := p.next(); wire != ""; wire = p.next() {
				p.say(ok(wire[len(wire)-4:]))
			}
		})
		for _, x := range []*Exchange{oversized(r.exchange("POST", "tail")), r.exchange("POST", "tail")} {
			if got := r.succeed(x).body; got != "tail" {
				r.Errorf("the request ended in %q", got)
			}
		}
	})
}

func TestTransportHearsAnEarlyAnswer(t *testing.T) {
	eachTransport(t, func(r *rig) {
		r.listen(func(p *peer) {
			_, _ = p.reader.ReadString('\n')
			p.say("HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno")
			<-r.Context().Done()
		})
		for i, x := range []*Exchange{
			oversized(r.exchange("POST", "x")), r.exchange("POST", strings.Repeat("x", 16<<20)), r.exchange("GET", ""),
		} {
			if e := r.succeed(x); e.resp.StatusCode != http.StatusRequestEntityTooLarge || e.body != "no" {
				r.Errorf("got %s %q", e.resp.Status, e.body)
			}
			r.wantCount("connections", &r.accepted, int64(i+1))
		}
	})
}

func TestTransportWaitsForContinue(t *testing.T) {
	eachTransport(t, func(r *rig) {
		r.listen(func(p *peer) {
			if req, err := http.ReadRequest(p.reader); err == nil {
				p.say("HTTP/1.1 100 Continue\r\n\r\n")
				body, _ := io.ReadAll(req.Body)
				p.say(ok(req.Header.Get("Expect") + " " + string(body)))
			}
		})
		x := r.exchange("POST", "abc")
		x.Request.Header.Set("Expect", "100-continue")
		if got := r.succeed(x).body; got != "100-continue abc" {
			r.Errorf("got %q", got)
		}
	})
}

func TestTransportServesAClientTrace(t *testing.T) {
	eachTransport(t, func(r *rig) {
		r.listen(mirror)
		var heard atomic.Int64
		ctx := httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{GotFirstResponseByte: func() { heard.Add(1) }})
		if e := r.begin(ctx, r.exchange("HEAD", "")); e.err != nil {
			r.Fatal(e.err)
		}
		r.wantCount("first bytes", &heard, 1)
	})
}

func TestTransportTellsNeverSentFromMaybeSent(t *testing.T) {
	eachTransport(t, func(r *rig) {
		r.listen(func(p *peer) { p.next() })
		r.wantFailure(r.do(r.exchange("POST", "x")), nil, true)
		r.wantFailure(r.do(r.exchange("GET", "")), nil, true)
		r.wantCount("requests", &r.requests, 2)

		x := r.exchange("POST", "x")
		x.ConnectTimeout = -time.Second
		r.wantFailure(r.do(x), ErrConnectTimeout, false)

		gone, cancel := context.WithCancel(r.Context())
		cancel()
		r.wantFailure(r.begin(gone, r.exchange("POST", "x")), context.Canceled, false)

		// The local end of a connection is a port that is taken, and not listening.
		holder, err := new(net.Dialer).DialContext(r.Context(), "tcp", r.addr)
		if err != nil {
			r.Fatal(err)
		}
		defer holder.Close()
		r.addr = holder.LocalAddr().String()
		e := r.do(r.exchange("POST", "x"))
		r.wantFailure(e, nil, false)
		if op, ok := errors.AsType[*net.OpError](e.err); !ok || op.Op != "dial" {
			r.Errorf("error %v, want one of dialling", e.err)
		}
	})
}

// awaitNoticed waits until a transport can know what has befallen its one idle
// connection: net/http's has closed it, or the news has reached ours.
func (r *rig) awaitNoticed() {
	r.Helper()
	if direct, ok := r.Transport.(*directTransport); ok {
		c := direct.idle.take(r.addr, time.Now())
		if c != nil {
			_ = c.socket.Await(func(fd uintptr) bool {
				_, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
				return !errors.Is(err, syscall.EAGAIN)
			})
			direct.idle.put(c)
		}
		return
	}
	r.awaitEnded(r.accepted.Load())
}

func TestTransportSendsNothingOnASpoiledConnection(t *testing.T) {
	for name, spoil := range map[string]func(*peer){
		"closed":     func(p *peer) { _ = p.CloseWrite() },
		"written to": func(p *peer) { p.say("HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n") },
	} {
		t.Run(name, func(t *testing.T) {
			eachTransport(t, func(r *rig) {
				idle := make(chan struct{}, 1)
				r.listen(func(p *peer) {
					p.next()
					p.say(ok("fresh"))
					<-idle
					spoil(p)
					p.next()
				})
				for i := range int64(5) {
					if got := r.succeed(r.exchange("POST", "x")).body; got != "fresh" {
						r.Errorf("got %q", got)
					}
					idle <- struct{}{}
					r.awaitNoticed()
					r.wantCount("requests", &r.requests, i+1)
				}
			})
		})
	}
}

func TestTransportResendsOnlySafeRequests(t *testing.T) {
	eachTransport(t, func(r *rig) {
		// Each connection closes just as its second request arrives.
		r.listen(func(p *peer) {
			p.next()
			p.say(ok(""))
			p.next()
		})
		r.succeed(r.exchange("GET", ""))
		for _, method := range []string{"GET", "HEAD", "OPTIONS"} {
			r.succeed(r.exchange(method, ""))
		}
		r.wantCount("requests", &r.requests, 7)
		for _, method := range []string{"POST", "PUT", "DELETE"} {
			before, x := r.requests.Load(), r.exchange(method, "")
			x.Request.Header.Set("Idempotency-Key", "k")
			r.wantFailure(r.do(x), nil, true)
			r.wantCount("requests", &r.requests, before+1)
			r.succeed(r.exchange("GET", ""))
		}
	})
}

func TestTransportClosesIdleConnections(t *testing.T) {
	eachTransport(t, func(r *rig) {
		r.listen(mirror)
		busy := r.begin(r.Context(), r.exchange("GET", ""))
		r.succeed(r.exchange("GET", ""))
		r.CloseIdle()
		r.awaitEnded(1)
		if _, err := io.Copy(io.Discard, busy.resp.Body); err != nil {
			r.Fatal(err)
		}
		r.awaitEnded(2)

		r.configure(Settings{IdleTimeout: 30 * time.Millisecond})
		for i := range int64(2) {
			r.succeed(r.exchange("GET", ""))
			r.awaitEnded(3 + i)
		}
	})
}

func TestTransportLetsGoOfWhatTheInstanceClosed(t *testing.T) {
	eachTransport(t, func(r *rig) {
		r.listen(func(p *peer) {
			p.next()
			p.say(ok(""))
			_ = p.CloseWrite()
			p.awaitClose()
		})
		r.succeed(r.exchange("GET", ""))
		r.awaitEnded(1)
	})
}

func TestTransportKeepsCallersApart(t *testing.T) {
	for _, limit := range []int{0, 2} {
		t.Run(fmt.Sprint("limit=", limit), func(t *testing.T) {
			eachTransport(t, func(r *rig) {
				r.configure(Settings{IdleTimeout: time.Hour, MaxConnections: limit})
				r.listen(mirror)
				var wg sync.WaitGroup
				for caller := range 8 {
					wg.Go(func() {
						for i := range 50 {
							mark := fmt.Sprint(caller, "/", i)
							x := r.exchange("POST", mark)
							x.Streamed = i%10 == 0
							if e := r.do(x); !strings.HasSuffix(e.body, "\n"+mark) {
								r.Errorf("%s got %q, error %v", mark, e.body, e.err)
							}
						}
					})
				}
				wg.Wait()
				if n := r.accepted.Load(); n > 100 || limit > 0 && n > 8 {
					r.Errorf("%d connections", n)
				}
			})
		})
	}
}
